"""`tf.data`: a dataset is an object that knows what its elements look like."""

import ast
from collections.abc import Callable

from tigon.refactor.engine import calls, containers, iteration, operators, tensors
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Container
from tigon.refactor.engine.record import Via
from tigon.refactor.engine.values import (
    NEST,
    TRUE,
    VARIES,
    Atom,
    Shape,
    Tensor,
    Value,
    join,
    join_all,
    only_constant,
    tensor,
)
from tigon.refactor.knowledge import Effect


def _dataset(frame: Frame, element: Value) -> Value:
    made = frame.instance("dataset")
    frame.solver.grow(made.cell(iteration.ELEMENT), element)
    return (made,)


def _element(request: LibraryCall) -> Value:
    return iteration.elements(request.frame, request.subject)


def _as_tensors(
    frame: Frame,
    value: Value,
    reshape: Callable[[tuple[int | None, ...]], Shape] = lambda shape: shape,
    flags: int = 0,
    leaf_kind: str | None = None,
) -> Value:
    def convert(atom: Atom) -> Value:
        found = tensors.type_of(frame, (atom,))
        if not isinstance(atom, (Tensor, Container)) and found.dtype is None:
            return (NEST,)
        kind = atom.kind if isinstance(atom, Tensor) else "dense"
        shape = None if found.shape is None else reshape(found.shape)
        dtype = tensors.strong(found, tensors.TENSOR_DEFAULTS)
        varying = flags | tensors.flags_of((atom,)) & VARIES
        if kind in ("sparse", "ragged", "nest"):
            return (tensor("nest", flags=varying),)
        return (tensor("dense", dtype, shape, varying),)

    if len(value) > 2:  # so many alternatives tell nothing of the structure
        return (NEST,)
    return containers.map_leaves(frame, value, convert, leaf_kind=leaf_kind)


def _apply(frame: Frame, function: Value, element: Value) -> Value:
    """`tf.data` traces the function, and spreads a tuple over its parameters."""
    result: Value = ()
    with frame.inside(via=Via.STAGED):
        for atom in element if function else ():
            is_tuple = isinstance(atom, Container) and atom.kind == "tuple" and not atom.record
            items = containers.positions(frame, atom) if isinstance(atom, Container) else None
            given = Arguments(items if is_tuple and items is not None else [(atom,)])
            given.fallback = (NEST,)
            result = join(result, calls.call(frame, function, given))
    return result


@model("dataset")
def _unknown_dataset(request: LibraryCall) -> Value:
    frame = request.frame
    frame.note(Effect.UNTESTED_OP, request.last)
    with frame.inside(via=Via.STAGED):
        calls.call_back(frame, join_all(request.arguments.values()), (NEST,))
    counts = "int64" in request.api.traits and not request.arguments.keywords
    made = _dataset(frame, (tensor("dense", "int64", ()) if counts else NEST,))
    if "splits" in request.api.traits:  # a dataset, or any structure of them
        return (*made, containers.collection(frame, "list", made))
    return made


@model("dataset_of")
def _of(request: LibraryCall) -> Value:
    start = 1 if "sliced" in request.api.traits else 0
    element = _as_tensors(request.frame, request.subject, lambda s: s[start:], leaf_kind="list")
    return _dataset(request.frame, element)


@model("dataset_from_generator")
def _from_generator(request: LibraryCall) -> Value:
    frame = request.frame
    with frame.inside(via=Via.DETACHED):
        calls.call_back(frame, request.arguments.get(0, "generator"), (NEST,))
    sizes = (node.value for node in ast.walk(frame.node) if isinstance(node, ast.Constant))
    is_open = (
        None in sizes
        or not {"output_signature", "output_shapes"} & request.arguments.keywords.keys()
    )
    return _dataset(frame, (tensor("nest", flags=VARIES if is_open else 0),))


@model("dataset_same")
def _same(request: LibraryCall) -> Value:
    if request.last == "shuffle":
        request.frame.note(Effect.DRAWS, "shuffle")
    if request.last in ("filter", "take_while"):
        _apply(request.frame, request.arguments.get(0, "predicate"), _element(request))
    return request.subject


@model("dataset_merge")
def _merge(request: LibraryCall) -> Value:
    frame = request.frame
    sources = containers.leaves(frame, join(request.subject, request.arguments.get(0)))
    return _dataset(frame, iteration.elements(frame, sources))


@model("dataset_zip")
def _zip(request: LibraryCall) -> Value:
    frame, given = request.frame, request.arguments.positional
    structure = request.subject if len(given) < 2 else (containers.sequence(frame, "tuple", given),)
    element = containers.map_leaves(frame, structure, lambda a: iteration.elements(frame, (a,)))
    return _dataset(frame, element)


@model("dataset_batch")
def _batch(request: LibraryCall) -> Value:
    frame, arguments = request.frame, request.arguments
    if "padded" in request.api.traits:
        return _dataset(frame, _as_tensors(frame, _element(request), lambda _: None, VARIES))
    full = arguments.get(1, "drop_remainder") == (TRUE,)
    size = only_constant(arguments.get(0, "batch_size")) if full else None
    size = size if isinstance(size, int) and size > 0 else None

    def batched(shape: tuple[int | None, ...]) -> Shape:
        return (size, *shape) if len(shape) < tensors.MAX_RANK else None

    return _dataset(frame, _as_tensors(frame, _element(request), batched))


@model("dataset_map")
def _map(request: LibraryCall) -> Value:
    frame = request.frame
    result = _apply(frame, request.arguments.get(0, "map_func"), _element(request))
    if "flattens" in request.api.traits:
        return _dataset(frame, iteration.elements(frame, result))
    if any(isinstance(atom, Container) and atom.kind == "list" for atom in result):
        return _dataset(frame, (NEST,))
    return _dataset(frame, _as_tensors(frame, result, leaf_kind="list"))


@model("dataset_apply")
def _apply_to_dataset(request: LibraryCall) -> Value:
    functions = calls.functions_in(request.arguments.get(0))
    if len(functions) < len(request.arguments.get(0)) or not functions:
        return _dataset(request.frame, (NEST,))
    return calls.call_with(request.frame, functions, request.subject)


@model("dataset_enumerate")
def _enumerate(request: LibraryCall) -> Value:
    index = (tensor("dense", "int64", ()),)
    pair = containers.sequence(request.frame, "tuple", [index, _element(request)])
    return _dataset(request.frame, (pair,))


@model("dataset_numpy")
def _as_numpy(request: LibraryCall) -> Value:
    frame = request.frame

    def to_array(atom: Atom) -> Value:
        found = tensors.type_of(frame, (atom,))
        return (operators.new_array(frame, found.dtype, found.shape, 0),)

    element = containers.map_leaves(frame, _element(request), to_array)
    return (containers.collection(frame, "iterator", element),)
