"""Tensor ops, variables, tapes and functional control flow."""

import ast
import math

from tigon.refactor.engine import (
    calls,
    coercions,
    containers,
    iteration,
    labels,
    operators,
    rewrites,
    shapes,
    tensors,
)
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Container
from tigon.refactor.engine.models import forms
from tigon.refactor.engine.models.plain import attach_hooks
from tigon.refactor.engine.record import Certainty, Via
from tigon.refactor.engine.values import (
    DYNAMIC,
    FORM_FLAGS,
    FROM_SHAPE,
    GRADIENT,
    INT,
    KERAS,
    NEST,
    NONE,
    OBJECT,
    OPEN,
    OPEN_SIZE,
    PASSED,
    SETTING,
    SHAPE_FLAGS,
    STAGED_INT,
    TIGON,
    UNRANKED,
    VARIES,
    Atom,
    Library,
    Shape,
    Tensor,
    TensorKind,
    Value,
    const,
    join,
    join_all,
    library,
    only_constant,
    scalar,
    tensor,
    varies,
)
from tigon.refactor.knowledge import Effect, Openness, tracing

_TAKES_AXIS_SECOND = ("expand_dims", "concat", "stack", "squeeze", "argmax", "argmin", "cumsum")
_WRITES = ("write", "unstack", "scatter")
_DTYPE_KEYWORDS = ("dtype", "out_type", "output_type")


@model("op")
def _op(request: LibraryCall) -> Value:
    """Note what an op does and needs, and work out its result from the traits of its row."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    operands: Value = (request.receiver,) if request.receiver else ()
    for value in arguments.values():
        operands += containers.leaves(frame, value)
    flags = _framework(request) | tensors.flags_of(operands) & (SHAPE_FLAGS | TIGON)
    _note_tracing(request)
    if "idle" not in traits:
        operators.note_work(frame, operands, flags)
    if "composite" in traits:
        frame.note(Effect.MODEL_WORK)
    if "several" in traits or "data_shape" in traits:
        frame.note(Effect.READS_SHAPE)
        if "several" in traits:
            shapes.require(
                frame, flags, Openness.BATCH if request.last == "unstack" else Openness.SIZES
            )
    elif request.name.startswith(("tf.nn.", "tf.image.", "tf.signal.")) and "unary" not in traits:
        frame.note(Effect.READS_SHAPE, subject=request.name)
        shapes.require(frame, flags, Openness.SIZES)
    elif not traits & {"keeps_dtype", "converts", "broadcasts", "measures"}:
        shapes.require(frame, flags, Openness.RANK)
    if "resizes" in traits:
        frame.resizing.add(frame.node)
    _check_name(request)
    _note_coercions(request)
    coercions.note_unknown(frame, operands)
    if STAGED_INT in operands and request.last != "cast":
        frame.note(Effect.UNSETTLED_BRANCH)
    if not _always_fits(request):
        frame.note(Effect.MAY_NOT_FIT)
    if request.last not in tracing.TOTAL_KERNELS:
        frame.note(Effect.MAY_RAISE)
    kind: TensorKind = "nest" if "several" in traits else "dense"
    origin = None
    for atom in operands:
        if not isinstance(atom, Tensor):
            if atom.is_function:
                calls.call_back(frame, (atom,), (NEST,))
        elif atom.kind == "symbolic":
            kind, origin = "symbolic", atom.origin
        elif atom.kind in ("sparse", "ragged") and kind == "dense":
            kind = "nest"
    if kind != "symbolic":
        kind = "sparse" if "sparse" in traits else "ragged" if "ragged" in traits else kind
    flags |= _shape_flags(request, operands, flags) | _note_arithmetic(request, operands)
    if kind == "nest" and request.last[:1].isupper() and "raw_ops" not in request.name:
        flags |= OBJECT
    if not traits or kind == "nest":
        return (tensor(kind, flags=flags, origin=origin),)
    shape, grows = _shape(request)
    if shape is not None:
        is_static = None not in shape and OPEN not in shape
        flags &= ~SHAPE_FLAGS if is_static else ~UNRANKED
    flags |= grows
    return (tensor(kind, _dtype(request), shape, flags, origin),)


def _framework(request: LibraryCall) -> int:
    return TIGON if request.name.startswith("tigon.") else 0


def _note_tracing(request: LibraryCall) -> None:
    """Note whether a graph is known to run the op as eager code does."""
    frame, name = request.frame, request.name
    if tracing.draws(name):
        frame.note(Effect.DRAWS, name)
    elif name not in tracing.COMPARED:
        if not (name.startswith("<") and tracing.is_followed(name)):
            frame.note(Effect.UNTESTED_OP, name)
    elif len(request.arguments.values()) > tracing.PLAIN_ARITY.get(name, math.inf):
        frame.note(Effect.UNTESTED_OP, f"{name} with these options")
    else:
        forms.check(request)
    if "iterates" in request.api.traits or request.last == "concatenate":
        iteration.python_elements(frame, request.subject)


def _note_arithmetic(request: LibraryCall, operands: Value) -> int:
    """Note what a graph would compute another way, and give the flags that say what this is."""
    frame, arguments, name = request.frame, request.arguments, request.last
    if "crossentropy" in name:
        rewrites.note_cross_entropy(frame, operands)
    elif name in ("gather", "embedding_lookup", "take"):
        frame.note(Effect.GATHERS)
    elif name.endswith("cast") and not tensors.is_float(_dtype(request)):
        name = "to an integer"
    traits = request.api.traits
    if "filled" in traits and "idle" in traits:
        return rewrites.literal(arguments.get(1, "value") if name == "fill" else ())
    if "converts" in traits and name != "to an integer":  # it may return its very argument
        subject = request.subject
        given = containers.leaves(frame, subject)
        is_python = all(not isinstance(atom, Tensor) or atom.is_array for atom in given)
        if is_python:
            return rewrites.literal(given, is_list=given is not subject)
        return tensors.flags_of(given) & FORM_FLAGS
    if "composite" in traits or tracing.draws(request.name):  # each has a rule of its own
        return 0
    nodes = getattr(frame.node, "args", ())
    flags = rewrites.apply(
        frame, name, request.subject, arguments.get(1, "y", "bias", "axis"), nodes
    )
    return flags | rewrites.squashing(frame, request.name)


def _always_fits(request: LibraryCall) -> bool:
    """Whether the op can be traced whatever the shapes of its operands, or those are known."""
    traits, values = request.api.traits, request.arguments.values()
    if "broadcasts" in traits and len(values) == 2:
        return tensors.fit(*(tensors.type_of(request.frame, value) for value in values))
    if traits & {"converts", "unary", "filled", "measures", "broadcasts"}:
        return True
    return bool(traits & {"reduces", "reduces_whole", "keeps_shape"}) and not any(
        atom.plain in (None, "int") for value in values[1:] for atom in value
    )


def _shape_flags(request: LibraryCall, operands: Value, inherited: int) -> int:
    """What the op itself adds to the flags that its result takes from its operands."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    flags = FROM_SHAPE if "measures" in traits else 0
    if "filled" not in traits:
        flags |= shapes.folded(operands)
    if traits & {"literal", "resizes"} and containers.is_uneven(frame, request.subject):
        flags |= VARIES
    squeezes_all = request.last == "squeeze" and len(arguments.values()) == 1
    axis = arguments.get(
        1 if "reduces" in traits or request.last in _TAKES_AXIS_SECOND else -1, "axis"
    )
    if "data_rank" in traits or shapes.is_data(axis):
        flags |= shapes.opened(frame, Openness.RANK)
    elif squeezes_all and inherited & DYNAMIC:
        shapes.require(frame, inherited, Openness.BATCH)
    elif _shape_depends_on_data(request):
        flags |= shapes.opened(frame)
    return flags


def _shape_depends_on_data(request: LibraryCall) -> bool:
    traits, values = request.api.traits, request.arguments.values()
    if "counts" in traits:
        return any(map(shapes.is_data, values))
    if request.last in tracing.SIZE_ARGUMENTS:
        position, keywords = tracing.SIZE_ARGUMENTS[request.last]
        sizes = request.arguments.get(position, *keywords)
        return shapes.is_data(containers.leaves(request.frame, sizes))
    return "data_shape" in traits or ("data_shape_alone" in traits and len(values) == 1)


def _check_name(request: LibraryCall) -> None:
    name = request.arguments.get(1 if "unary" in request.api.traits else -1, "name")
    if name and request.name.startswith("tf."):
        if tensors.dtype_named(name) and isinstance(name[0], Library):
            request.frame.note(Effect.BAD_NAME, "a dtype")
        elif all(atom.plain in ("int", "float", "bool") for atom in name):
            request.frame.note(Effect.BAD_NAME, "a number or bool")
        _check_spelling(request.frame, name)


def _check_spelling(frame: Frame, name: Value) -> None:
    if isinstance(text := only_constant(name), str) and not labels.is_valid("0" + text):
        frame.note(Effect.BAD_NAME, "text with a space or sign that a graph forbids")
    elif not labels.is_known_valid(frame, name):
        frame.note(Effect.UNTESTED_OP, "an op or scope with this name")


@model("name_scope")
def _name_scope(request: LibraryCall) -> Value:
    _check_spelling(request.frame, request.subject)
    return (SETTING,)


@model("print")
def _print(request: LibraryCall) -> Value:
    """`tf.print` lays out an array, a container or an object as Python does, if run eagerly."""
    for atom in join_all(request.arguments.positional):
        if not atom.plain and getattr(atom, "kind", "") not in ("dense", "variable"):
            request.frame.note(Effect.UNTESTED_OP, "tf.print of this value")
    return (NONE,)


@model("label")
def _label(request: LibraryCall) -> Value:
    """A variable keeps its name and device in a trace. A tensor gets others."""
    if getattr(request.receiver, "kind", "") == "dense":
        request.frame.note(Effect.TESTS_MODE, f".{request.last}")
    return (SETTING,)


@model("component")
def _component(request: LibraryCall) -> Value:
    """A part of a sparse or ragged tensor, whose number of values a trace leaves open."""
    return (tensor(flags=shapes.opened(request.frame) & ~VARIES),)


def _note_coercions(request: LibraryCall) -> None:
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    spelled: list[ast.AST | None] = [*getattr(frame.node, "args", ())[:2], None, None]
    if "pairs" in traits and len(arguments.positional) > 1:
        pair = [coercions.operands(frame, value) for value in arguments.positional[:2]]
        for this, other in ((0, 1), (1, 0)):
            coercions.note_coercion(frame, pair[this], pair[other], spelled[this])
    elif "composite" not in traits:
        coercions.note_among(frame, arguments.values(), "indexes" in traits)
    if "literal" in traits and request.name.startswith("tf."):
        parts = coercions.operands(frame, request.subject)
        if request.name == "tf.constant":
            frame.note_if_traced(Effect.NEEDS_VALUE, parts, "by `tf.constant`")
        elif given := arguments.get(
            1, "dtype", "dtype_hint"
        ):  # it converts an array, but only checks a tensor
            wanted = tensor(dtype=tensors.dtype_named(given))
            coercions.note_coercion(frame, parts, (wanted,), spelled[0])


def _dtype(request: LibraryCall) -> str | None:
    """The result's dtype: the one asked for, the first operand's, or the op's default."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    if given := arguments.get(1 if "converts" in traits else -1, *_DTYPE_KEYWORDS):
        return tensors.dtype_named(given)
    if "bool" in traits:
        return "bool"
    if "sparse" in traits and "idle" in traits:
        values = tensors.type_of(frame, arguments.get(1, "values"))
        return tensors.strong(values, tensors.TENSOR_DEFAULTS)
    if traits & {"keeps_dtype", "converts", "literal"}:
        found = tensors.type_of(frame, request.subject)
        if found.weak and "pairs" in traits:
            found = tensors.type_of(frame, arguments.get(1))
        elif "pairs" in traits and any(getattr(a, "kind", "") == "array" for a in request.subject):
            return None
        dtype = tensors.strong(found, tensors.TENSOR_DEFAULTS)
        unsure = _framework(request) or (dtype or "").startswith("complex")
        return None if unsure else dtype
    for value in arguments.positional[1:]:  # a dtype may be passed by position
        if any(a.plain == "str" or not _is_data(a) for a in value):
            return tensors.dtype_named(value)
    if _framework(request):
        return None
    if "counts" in traits:
        bounds = [arguments.get(i, name) for i, name in enumerate(("start", "limit", "delta"))]
        return tensors.strong(tensors.type_of(frame, join_all(bounds)), tensors.TENSOR_DEFAULTS)
    default = next((name for name in ("float32", "int32", "int64") if name in traits), None)
    if default is None and "filled" in traits:
        found = tensors.type_of(frame, arguments.get(1, "value"))
        return tensors.strong(found, tensors.TENSOR_DEFAULTS)
    return default


def _is_data(atom: Atom) -> bool:
    return isinstance(atom, (Tensor, Container)) or atom is NONE or atom.plain is not None


def _shape(request: LibraryCall) -> tuple[Shape, int]:
    """The result's shape, and `VARIES` if a Python size that sets it does."""
    frame, arguments, traits = request.frame, request.arguments, request.api.traits
    if "filled" in traits:
        return tensors.shape_named(frame, arguments.get(0, "shape", "dims"))
    if "reshapes" in traits:
        return tensors.shape_named(frame, arguments.get(1, "shape"))
    if "counts" in traits:
        return (None,), VARIES if len(arguments.values()) == 1 and varies(request.subject) else 0
    if "measures" in traits:
        return (None,) if request.last == "shape" else (), 0
    if "literal" in traits and (given := arguments.get(2, "shape")):
        return tensors.shape_named(frame, given)
    if "sparse" in traits:
        return tensors.shape_named(
            frame, arguments.get(2, "dense_shape") if "idle" in traits else ()
        )
    first = tensors.type_of(frame, request.subject).shape
    if "ragged" in traits:
        plain = "literal" in traits and len(arguments.values()) == 1 and first and len(first) > 1
        return (first[0], *[None] * (len(first) - 1)) if first and plain else None, 0
    if traits & {"keeps_shape", "converts"}:
        return first, 0
    if "reduces" in traits:
        return tensors.reduced(first, arguments.get(1, "axis"), arguments.get(2, "keepdims")), 0
    if "reduces_whole" in traits:
        return () if len(arguments.values()) == 1 else None, 0
    if "broadcasts" in traits and len(arguments.values()) <= 2:
        other = arguments.values()[-1] if arguments.values() else ()
        return tensors.broadcast(first, tensors.type_of(frame, other).shape), 0
    if "multiplies" in traits and len(arguments.values()) == len(arguments.positional) == 2:
        return tensors.product(first, tensors.type_of(frame, arguments.get(1)).shape), 0
    return None, 0


@model("variable")
def _variable(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    frame.note(Effect.CREATES_VARIABLE, request.last)
    found = tensors.NOT_KNOWN
    if "named_shape" not in request.api.traits:
        initial = arguments.get(0, "initial_value")
        calls.call_back(frame, initial, ())
        found = tensors.type_of(frame, initial)
    dtype = tensors.strong(found, tensors.TENSOR_DEFAULTS) if not _framework(request) else None
    if given := tensors.given_dtype(arguments):
        dtype = tensors.dtype_named(given)
    origin = frame.container("memory")
    flags = _framework(request) | (KERAS if request.name.startswith(("<", "keras.")) else 0)
    for name in ("constraint", "regularizer", "initializer"):
        calls.hand_over(frame, arguments.keywords.get(name, ()))
    attach_hooks(frame, arguments.keywords)
    calls.call_back(
        frame, calls.functions_in(arguments.keywords.get("initializer", ())), (SETTING,)
    )
    if any(map(tensors.draws_weights, arguments.values())):
        frame.note(Effect.DRAWS, "an initializer")
    may_be_open = not {"shape", "validate_shape"}.isdisjoint(arguments.keywords)
    if may_be_open and "named_shape" not in request.api.traits:
        found = found._replace(shape=None)
        flags |= DYNAMIC | UNRANKED
    return (tensor("variable", dtype, found.shape, flags, origin),)


@model("assign")
def _assign(request: LibraryCall) -> Value:
    frame, position = request.frame, int("indexes" in request.api.traits)
    value = coercions.operands(frame, request.arguments.get(position, "value", "delta", "updates"))
    frame.note(Effect.UPDATES_VARIABLE)
    operators.note_work(frame, (), tensors.flags_of(request.subject))
    coercions.note_unknown(frame, value)
    shape = tensors.type_of(frame, request.subject).shape
    if shape != () and (shape is None or shape != tensors.type_of(frame, value).shape):
        frame.note(Effect.MAY_NOT_FIT)
    spelled = next(iter(getattr(frame.node, "args", ())[position:]), None)
    coercions.note_coercion(frame, value, request.subject, spelled)
    return request.subject


@model("hold")
def _hold(request: LibraryCall) -> Value:
    """An object made of tensors, such as a TensorArray, takes some in."""
    coercions.note_among(request.frame, [request.subject, *request.arguments.values()])
    if _drops_result(request.frame.node, request.frame.statement):
        request.frame.note(Effect.DROPS_WRITE, request.last)
    elif isinstance(request.frame.statement, ast.Return):
        request.frame.note(Effect.DROPS_WRITE, request.last, subject="if the caller does")
    return request.subject


def _drops_result(call: ast.AST, statement: ast.AST) -> bool:
    """Whether the array that is written to goes on being used, in place of the one returned."""
    written = call
    while isinstance(written, ast.Call) and getattr(written.func, "attr", "") in _WRITES:
        written = getattr(written.func, "value", written)
    if isinstance(statement, ast.Assign):
        kept = [part for target in statement.targets for part in getattr(target, "elts", [target])]
        is_new = isinstance(written, ast.Call)
        return not is_new and ast.unparse(written) not in map(ast.unparse, kept)
    return isinstance(statement, ast.Expr)


@model("set_shape")
def _set_shape(request: LibraryCall) -> Value:
    """It changes the tensor in place, which we follow only for a local name."""
    frame, subject = request.frame, request.receiver
    name = getattr(getattr(getattr(frame.node, "func", None), "value", None), "id", None)
    if isinstance(subject, Tensor) and name and frame.locals.get(name) == (subject,):
        frame.locals[name] = (subject.with_flags(subject.flags & ~UNRANKED),)
    return (NONE,)


@model("shape")
def _static_shape(request: LibraryCall) -> Value:
    frame = request.frame
    subject = next((atom for atom in request.subject if isinstance(atom, Tensor)), NEST)
    shapes.note_variables(frame, request.subject)
    if (
        certainty := frame.note_if_traced(Effect.READS_SHAPE, (subject,), "")
    ) and subject.flags & DYNAMIC:
        frame.note(Effect.READS_VARYING_SHAPE, certainty=certainty)
    some = scalar("int", bool(subject.flags & VARIES))
    if subject.shape is None:
        return (containers.collection(frame, "shape", (some,)),)
    sizes = [some if n is None else OPEN_SIZE if n == OPEN else const(n) for n in subject.shape]
    return (containers.sequence(frame, "shape", [(size,) for size in sizes]),)


@model("shape_object")
def _shape_object(request: LibraryCall) -> Value:
    sizes = containers.leaves(request.frame, request.subject)
    request.frame.note_if_traced(Effect.NEEDS_VALUE, sizes, "by `TensorShape`")
    return request.subject or (SETTING,)


@model("rank")
def _rank(request: LibraryCall) -> Value:
    request.frame.note_if_traced(Effect.READS_SHAPE, request.subject, "")
    shapes.require(request.frame, tensors.flags_of(request.subject), Openness.RANK)
    return (INT,)


@model("dtype")
def _dtype_of(request: LibraryCall) -> Value:
    if tensors.flags_of(request.subject) & PASSED:  # NumPy's dtypes are not TensorFlow's
        request.frame.note(Effect.UNTESTED_OP, ".dtype of an array", Certainty.IF_ARRAYS)
    dtype = tensors.type_of(request.frame, request.subject).dtype
    return (library(f"tf.{dtype}"),) if dtype else (SETTING,)


@model("spec")
def _spec(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    made = frame.instance("spec")
    made.made_by = request.last
    frame.fill(made, "shape", arguments.get(0, "shape") or (NONE,))
    frame.fill(made, "dtype", arguments.get(1, "dtype") or (library("tf.float32"),))
    return (made,)


@model("gradient")
def _gradient(request: LibraryCall) -> Value:
    frame = request.frame
    frame.note(Effect.USES_TAPE, subject=request.receiver)
    frame.note(Effect.GRADIENT)
    frame.note(Effect.MODEL_WORK)

    def gradient(source: Atom) -> Value:
        if getattr(source, "kind", "") != "variable":
            frame.note(Effect.DIFFERENTIATES_TENSOR)
        found = tensors.type_of(frame, (source,))
        shape = found.shape if request.last == "gradient" else None
        flags = tensors.flags_of((source,)) & TIGON | GRADIENT
        is_tensor = isinstance(source, Tensor) and source.kind != "nest"
        return (tensor("dense", found.dtype, shape, flags), NONE) if is_tensor else (NEST,)

    return containers.map_leaves(frame, request.arguments.get(1, "sources"), gradient) or (NEST,)


@model("py_function")
def _py_function(request: LibraryCall) -> Value:
    frame = request.frame
    frame.note(Effect.WORK)
    given = NEST if request.last == "py_function" else operators.new_array(frame, None, None, 0)
    with frame.inside(via=Via.DETACHED):
        calls.call_back(frame, request.arguments.get(0, "func"), (given,))
    return (tensor("nest", flags=shapes.opened(frame, Openness.RANK)),)


@model("map_structure")
def _map_structure(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    columns = [containers.leaves(frame, value) for value in arguments.positional[1:]]
    if arguments.more:
        columns.append(containers.leaves(frame, arguments.more))
    with frame.repeating():
        leaf = calls.call(frame, arguments.get(0), Arguments(columns))
    return containers.map_leaves(frame, arguments.get(1), lambda _: leaf)


@model("flatten")
def _flatten(request: LibraryCall) -> Value:
    parts = containers.leaves(request.frame, request.subject)
    return (containers.collection(request.frame, "list", parts),)


@model("strategy_run")
def _strategy_run(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    given = Arguments([])
    for atom in arguments.get(1, "args"):
        items = containers.positions(frame, atom) if isinstance(atom, Container) else None
        if items is not None and not given.positional:
            given.positional = items
        else:
            given.more = join(given.more, containers.leaves(frame, (atom,)))
    given.more_keywords = containers.leaves(frame, arguments.get(2, "kwargs"))
    with frame.inside(replicated=True):
        return calls.call(frame, arguments.get(0, "fn"), given)
