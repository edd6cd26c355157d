"""NumPy and its kin: they need values, and they make arrays."""

from tigon.refactor.engine import calls, containers, operators, tensors
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import traced
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    NONE,
    OPEN_SIZE,
    SETTING,
    VARIES,
    Shape,
    Tensor,
    Value,
    join_all,
    library,
    only_constant,
    scalar,
    tensor,
    varies,
)
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.numpy import SIZE_POSITIONS


@model("array")
def _array(request: LibraryCall) -> Value:
    """A NumPy function or method. It needs the values of any tensors that it is given."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    member = "member" in traits
    flags = 0
    certainties = []
    for value in [request.subject] * member + arguments.values():
        parts = containers.leaves(frame, value)
        flags |= tensors.flags_of(parts) & VARIES
        certainties += [traced((atom,)) for atom in parts if atom is not OPEN_SIZE]
        certainties += [Certainty.CERTAIN] * (OPEN_SIZE in parts)
    if certainty := max(filter(None, certainties), default=None):
        name = f".{request.last}" if member else request.name
        frame.note(Effect.NUMPY, f"`{name}`", certainty)
    calls.escape(frame, arguments)
    operators.overwrite(frame, arguments.get(2 if "binary" in traits else -1, "out"))
    if "overwrites" in traits:
        target = request.subject if member else arguments.get(0)
        operators.overwrite(frame, target)
        return calls.MODELS["take"](request) if request.last == "shuffle" else ()
    if frame.drops_result and not request.api.effect and ".testing." not in request.name:
        containers.may_change(frame, join_all([request.subject, *arguments.values()]))
    if "plain" in traits:
        return (SETTING,)
    dtype, shape, grows = _result_type(request)
    if traits & {"converts", "keeps"} and containers.is_uneven(frame, request.subject):
        grows |= VARIES
    if "resizes" in traits:
        frame.resizing.add(frame.node)
    if "number" in traits and not _size(request):
        given = join_all(arguments.values())
        if all(atom.plain for atom in given):  # a Python number, of which TensorFlow makes 32 bits
            return (scalar("float" if "float64" in traits else "int", varies=True),)
        dtype = None
    made = operators.new_array(frame, dtype, shape, flags | grows)
    result: Value = (made,)
    if "view" in traits or "copy" in arguments.keywords:  # it shares the memory of its source
        sources = (a for a in request.subject if isinstance(a, Tensor) and a.kind == "array")
        result = join_all((tensor("array", dtype, shape, made.flags, a.origin),) for a in sources)
        result = result or (made,)
    return (containers.collection(frame, "list", result),) if "several" in traits else result


def _result_type(request: LibraryCall) -> tuple[str | None, Shape, int]:
    """The dtype and shape of the result, and `VARIES` if its shape does."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    found = tensors.type_of(frame, request.subject) if traits & {"converts", "keeps"} else None
    dtype = found and tensors.strong(found, tensors.ARRAY_DEFAULTS)
    shape, flags = found.shape if found and "converts" in traits else None, 0
    position = -1
    if "float64" in traits:
        dtype = "float64"
    if "promotes" in traits:
        others = (a for value in arguments.values() for a in value if a.plain is None)
        if any(a is not NONE and getattr(a, "dtype", None) != dtype for a in others):
            dtype = None
    if "filled" in traits:
        shape, flags = tensors.shape_named(frame, arguments.get(0, "shape"))
        position = 1 if dtype else 2
    elif "converts" in traits:
        position = 0 if "member" in traits else 1
    elif "counts" in traits:
        bounds = tensors.type_of(frame, join_all(arguments.positional[:3]))
        dtype, shape = tensors.strong(bounds, tensors.ARRAY_DEFAULTS), (None,)
        flags = VARIES if len(arguments.positional) == 1 and varies(arguments.get(0)) else 0
    elif request.api.effect is Effect.RANDOM:
        shape, flags = tensors.shape_named(frame, _size(request))
    if "typed" in traits:
        dtype = request.last
    elif given := tensors.given_dtype(arguments, position):
        is_spelled = isinstance(only_constant(given), str) or given == (library("builtins.object"),)
        dtype = tensors.dtype_named(given, numpy=True) or ("object" if is_spelled else None)
    return dtype, shape, flags


def _size(request: LibraryCall) -> Value:
    """The shape that a random draw is asked for, if any."""
    frame, arguments = request.frame, request.arguments
    if request.last not in ("rand", "randn"):
        return arguments.get(SIZE_POSITIONS.get(request.last, -1), "size")
    if arguments.more or not arguments.positional:
        return arguments.more and (SETTING,)
    return (containers.sequence(frame, "tuple", arguments.positional),)


@model("to_numpy")
def _to_numpy(request: LibraryCall) -> Value:
    frame = request.frame
    frame.note(Effect.EAGER_ONLY, f".{request.last}()")
    found = tensors.type_of(frame, request.subject)
    flags = tensors.flags_of(request.subject) & VARIES
    return (operators.new_array(frame, found.dtype, found.shape, flags),)


@model("load_data")
def _load_data(request: LibraryCall) -> Value:
    frame = request.frame
    array = (operators.new_array(frame, "uint8" if request.api.traits else None, None, 0),)
    pair = (containers.sequence(frame, "tuple", [array, array], tag="split"),)
    return (containers.sequence(frame, "tuple", [pair, pair]),)


@model("array_batches")
def _array_batches(request: LibraryCall) -> Value:
    frame = request.frame
    array = (operators.new_array(frame, "float32", None, 0),)
    pair = containers.sequence(frame, "tuple", [array, array])
    return (containers.collection(frame, "iterator", (pair,)),)
