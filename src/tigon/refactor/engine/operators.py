"""Arithmetic, comparison, subscripts and formatting."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from tigon.refactor.engine import (
    calls,
    classes,
    coercions,
    containers,
    iteration,
    rewrites,
    shapes,
    tensors,
)
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Bound, Class, Closure, Container, Instance, Wrapper
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    BOOL,
    FROM_SHAPE,
    LOGITS,
    MANY,
    MAYBE_NUMBER,
    NONE,
    OPEN_SIZE,
    OUTSIDE,
    PASSED,
    SETTING,
    SHAPE_FLAGS,
    SQUASHED,
    STAGED_INT,
    TIGON,
    UNKNOWN,
    UNREADABLE,
    VARIES,
    Atom,
    Const,
    Library,
    Opaque,
    Tensor,
    TensorKind,
    Value,
    const,
    join,
    join_all,
    only_constant,
    scalar,
    tensor,
    varies,
)
from tigon.refactor.knowledge import Effect

MAX_PAIRS = 9
ANY_ARRAY = "array"  # the library state that stands for an array that we cannot single out

_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
}
NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_PRECEDENCE: tuple[TensorKind, ...] = (
    "symbolic",
    "ragged",
    "sparse",
    "dense",
    "variable",
    "nest",
    "array",
)

_OF_ARRAYS = SHAPE_FLAGS | PASSED | TIGON  # the flags that arithmetic on arrays keeps
Operands = tuple[ast.AST | None, ast.AST | None]


def binary(
    frame: Frame, name: str, left: Value, right: Value, nodes: Operands = (None, None)
) -> Value:
    if name == "mod" and any(atom.plain == "str" for atom in left):
        return text(frame, right)
    if name == "truediv" or name in _COMPARISONS:
        rewrites.note_gain(frame, name, left, right, nodes)
    result: Value = ()
    changing = varies(left) or varies(right)
    if len(left) * len(right) > MAX_PAIRS:
        left, right = _thinned(frame, left), _thinned(frame, right)
    for a in left:
        for b in right:
            result = join(result, _binary(frame, name, a, b, changing, nodes))
    if (
        name not in _COMPARISONS
        and len(left) + len(right) > 2
        and (_is_retyped(left, right) or _is_retyped(right, left))
    ):
        frame.note(Effect.UNSETTLED_BRANCH)
    if tensors.flags_of(left + right) & PASSED or STAGED_INT in left + right:
        coercions.note_coercion(frame, left, right, nodes[0])
        coercions.note_coercion(frame, right, left, nodes[1])
    return result


def _is_retyped(value: Value, other: Value) -> bool:
    """Whether a Python bool or float that control flow has made a tensor meets another dtype."""
    for atom in value:
        dtype = {"bool": "bool", "float": "float32"}.get(atom.plain or "")
        if dtype and tensor("dense", dtype, ()) in value:
            allowed = (dtype,) if dtype == "bool" else (dtype, None)
            return any(isinstance(a, Tensor) and a.dtype not in allowed for a in other)
    return False


def _thinned(frame: Frame, value: Value) -> Value:
    """As few operands as give the same results: one container of a kind, and no mere objects."""
    kept: Value = ()
    for atom in value:
        if isinstance(atom, Container):
            atom = containers.collection(
                frame, atom.kind, containers.contents(frame, atom), "operand"
            )
        elif isinstance(atom, (Bound, Closure, Class, Wrapper)):
            continue
        kept = join(kept, (atom,))
    return kept


def text(frame: Frame, value: Value) -> Value:
    """Turn `value` into a string, as `str`, `%` and f-strings do."""
    parts = containers.leaves(frame, value)
    frame.note_if_traced(Effect.FORMAT, parts, "")
    calls.hand_over(frame, calls.functions_in(parts))
    for atom in parts:
        if isinstance(atom, Instance):
            atom.traits.add("reflected")  # as by "{0.loss}".format(model)
            frame.note(Effect.UNTESTED_OP, "the text of an object")
    return (scalar("str", varies(value)),)


def note_work(frame: Frame, operands: Value, flags: int) -> None:
    frame.note(Effect.TIGON_WORK if flags & TIGON else Effect.WORK)
    for atom in operands:
        if isinstance(atom, Tensor) and atom.kind == "variable":
            frame.note(Effect.USES_WEIGHTS, subject=atom.origin)
            shapes.note_variables(frame, (atom,))


def new_array(frame: Frame, dtype: str | None, shape: Any, flags: int) -> Tensor:
    return tensor("array", dtype, shape, flags, frame.container("memory"))


def overwrite(frame: Frame, value: Value, counted: bool = False) -> None:
    """Change the arrays in `value` in place."""
    for atom in value:
        if isinstance(atom, Tensor) and atom.kind == "array" and atom.origin is not None:
            if atom.origin is MANY:
                frame.write(frame.solver.library_state(ANY_ARRAY), (), counted, certain=False)
            else:
                frame.write(atom.origin.rest, (), counted)
            if atom.flags & PASSED:
                frame.note(Effect.NUMPY, "an assignment to its elements", Certainty.IF_ARRAYS)


def subscript(frame: Frame, value: Value, key: Value) -> Value:
    result: Value = ()
    for atom in value:
        if isinstance(atom, Container):
            frame.note_if_traced(Effect.NEEDS_VALUE, key, "as an index into a Python container")
            found = containers.mark_arrays(containers.item(frame, atom, key), passed=True)
            if atom.special == "defaultdict":
                containers.may_change(frame, (atom,))
        else:
            found = _subscript(frame, atom, key)
        result = join(result, found)
    return result


def sliced(frame: Frame, value: Value, bounds: list[Value]) -> Value:
    """`value[lower:upper:step]`, where a bound that is left out is None."""
    result: Value = ()
    for atom in value:
        if isinstance(atom, Container):
            frame.note_if_traced(Effect.NEEDS_VALUE, join_all(bounds), "to slice a Python list")
            result = join(result, (_slice_container(frame, atom, bounds),))
        elif isinstance(atom, Tensor):
            shape = atom.shape and (None, *atom.shape[1:])
            flags = slice_flags(frame, bounds)
            result = join(result, _part(frame, atom, shape or None, join_all(bounds), flags))
        else:
            frame.note_if_traced(Effect.UNTESTED_OP, join_all(bounds), "a slice by a tensor")
            result = join(result, _subscript(frame, atom, (SETTING,)))
    return result


def slice_flags(frame: Frame, bounds: list[Value]) -> int:
    """A window whose two ends both move is taken to keep its size."""
    if shapes.is_data(join_all(bounds)):
        return shapes.opened(frame)
    return VARIES if varies(bounds[0]) != varies(bounds[1]) else 0


def store_item(frame: Frame, value: Value, key: Value, new: Value) -> None:
    overwrite(frame, value, counted=True)
    for atom in value:
        if isinstance(atom, Container):
            frame.note_if_traced(Effect.NEEDS_VALUE, key, "as an index into a Python container")
            containers.store(frame, atom, key, new)
        elif isinstance(atom, Tensor):
            if atom.kind == "array":
                parts = containers.leaves(frame, join(new, key))
                frame.note_if_traced(Effect.NUMPY, parts, "an array's element")
        elif isinstance(atom, Instance) and classes.defines(atom.cls, "__setitem__"):
            calls.call_with(frame, classes.own_method(frame, atom, "__setitem__"), key, new)
        elif atom is not NONE:
            name = only_constant(key)
            frame.write_opaque(atom, "[]", ())
            frame.write_opaque(atom, f"[{name}]", new)


def _subscript(frame: Frame, atom: Atom, key: Value) -> Value:
    if isinstance(atom, Tensor):
        by_position = all(index.plain == "int" for index in key)
        shape = atom.shape[1:] if atom.shape and by_position else None
        indices = containers.leaves(frame, key)
        parts = [
            part
            for whole in key
            if isinstance(whole, Container)
            for part in (whole, *containers.contents(frame, whole))
        ]
        if atom.flags & PASSED and any(getattr(part, "kind", "") == "list" for part in parts):
            frame.note(Effect.NUMPY, "indexing by a list", Certainty.IF_ARRAYS)
        masked = any(isinstance(index, Tensor) and index.dtype == "bool" for index in indices)
        return _part(frame, atom, shape, indices, shapes.opened(frame) if masked else 0)
    if isinstance(atom, Instance):
        if iteration.is_dataset(atom):
            return (atom,)  # one split of several
        if atom.role == "namespace":
            return frame.read(atom.cell(only_constant(key))) or (SETTING,)
        return calls.call_with(frame, classes.method(frame, atom, "__getitem__"), key)
    if atom.plain or atom is SETTING:
        frame.note_if_traced(Effect.NEEDS_VALUE, key, "as an index into Python data")
    if isinstance(atom, Opaque):
        frame.read(frame.solver.library_state("[]"))
        return join((atom,), frame.peek(frame.solver.library_state(f"[{only_constant(key)}]")))
    if isinstance(atom, (Class, Library)):
        return (atom,)  # a generic alias
    return (scalar("str"),) if atom.plain else ()


def _part(frame: Frame, whole: Tensor, shape: Any, indices: Value, flags: int) -> Value:
    flags |= whole.flags & ~(LOGITS | SQUASHED) | tensors.flags_of(indices) & SHAPE_FLAGS
    frame.note(Effect.MAY_NOT_FIT)
    frame.note_if_traced(Effect.MAY_RAISE, indices, "")
    if whole.kind == "array":
        if flags & PASSED:
            fancy = tuple(atom for atom in indices if isinstance(atom, Tensor) and atom.shape != ())
            if fancy:
                frame.note(Effect.NUMPY, "indexing by an array", Certainty.IF_ARRAYS)
        else:
            frame.note_if_traced(Effect.NUMPY, indices, "an array's index")
    elif whole.kind == "variable":
        note_work(frame, (whole,), flags)
        return (tensor("dense", whole.dtype, shape, flags, whole.origin),)
    elif whole.kind != "nest":
        note_work(frame, (), flags)
    return (tensor(whole.kind, whole.dtype, shape, flags, whole.origin),)


def _slice_container(frame: Frame, source: Container, bounds: list[Value]) -> Container:
    items = containers.positions(frame, source)
    limits = [only_constant(bound, "") for bound in bounds]
    if items is None or limits[2] == 0 or not all(isinstance(x, int | None) for x in limits):
        made = containers.collection(frame, source.kind, containers.contents(frame, source))
        if varies(bounds[0]) != varies(bounds[1]):
            containers.make_uneven(frame, made)
        return made
    return containers.sequence(frame, source.kind, items[slice(*limits)])


def _binary(frame: Frame, name: str, a: Atom, b: Atom, changing: bool, nodes: Operands) -> Value:
    """One pair of operands. `changing` says that a Python number among them varies."""
    if isinstance(a, Instance) and classes.defines(a.cls, f"__{name}__"):
        return calls.call_with(frame, classes.own_method(frame, a, f"__{name}__"), (b,))
    if isinstance(b, Instance) and classes.defines(b.cls, f"__r{name}__"):
        return calls.call_with(frame, classes.own_method(frame, b, f"__r{name}__"), (a,))
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        if NONE in (a, b) and name not in _COMPARISONS:
            return ()
        return _on_tensors(frame, name, a, b, nodes)
    if UNREADABLE in (a, b):
        return (UNREADABLE,)
    if UNKNOWN in (a, b):
        return (UNKNOWN,)
    if STAGED_INT in (a, b) and name not in ("add", "sub", *_COMPARISONS):
        frame.note(Effect.UNSETTLED_BRANCH)  # an int32 overflows, and has no negative powers
    if name in ("truediv", "floordiv", "mod") and not (isinstance(b, Const) and b.value):
        frame.note(Effect.MAY_NOT_FIT)
    if name in _COMPARISONS:
        if isinstance(a, Container) and isinstance(b, Container):
            frame.note_if_traced(Effect.NEEDS_VALUE, containers.leaves(frame, (a, b)), "to compare")
        return (tensor("dense", "bool", ()),) if STAGED_INT in (a, b) else (BOOL,)
    if isinstance(a, Container) or isinstance(b, Container):
        return _on_containers(frame, name, a, b)
    types = a.plain, b.plain
    if None in types:
        if NONE in (a, b):
            return ()
        plain = all(
            kind or atom in (SETTING, OUTSIDE) for kind, atom in zip(types, (a, b), strict=True)
        )
        return (scalar("float", True) if changing else SETTING,) if plain else (UNKNOWN,)
    if (
        isinstance(a, Const)
        and isinstance(b, Const)
        and not changing
        and "str" not in types
        and name in _FOLDED
        and b.value != 0
        and max(abs(a.value), abs(b.value)) < 2**62
    ):
        return (const(_FOLDED[name](a.value, b.value)),)
    if "str" in types:
        return (scalar("str", changing),)
    if "float" in types or name == "truediv":
        return (tensor(shape=()),) if STAGED_INT in (a, b) else (scalar("float", changing),)
    return tuple(x for x in (STAGED_INT, OPEN_SIZE) if x in (a, b)) or (scalar("int", changing),)


def _on_tensors(frame: Frame, name: str, a: Atom, b: Atom, nodes: Operands) -> Value:
    """An operator of which an operand is a tensor or an array."""
    operands = [atom for atom in (a, b) if isinstance(atom, Tensor)]
    kind = min(operands[0].kind, operands[-1].kind, key=_PRECEDENCE.index)
    flags = operands[0].flags | operands[-1].flags
    left, right = tensors.type_of(frame, (a,)), tensors.type_of(frame, (b,))
    shape = (tensors.product if name == "matmul" else tensors.broadcast)(left.shape, right.shape)
    if kind != "array" and len(operands) == 1:  # the other may be a list of arrays
        coercions.note_among(frame, [(a,), (b,)])
    made = 0
    if kind != "array" or flags & PASSED:
        note_work(frame, (a, b), flags)
        made = rewrites.apply(frame, name, (a,), (b,), nodes)
        if name == "matmul" or not tensors.fit(left, right):
            frame.note(Effect.MAY_NOT_FIT)
        if name in ("floordiv", "mod", "pow") and not _is_positive(b):
            frame.note(Effect.MAY_RAISE)
    if len(operands) == 1:
        coercions.note_unknown(frame, (a, b))
    if kind == "array":
        if flags & PASSED and name in _FOLDED and "bool" in (left.dtype, right.dtype):
            frame.note(Effect.NUMPY, "arithmetic on booleans", Certainty.IF_ARRAYS)
        elif flags & PASSED and not _is_alike_in_numpy(name, left, right):
            frame.note(Effect.UNTESTED_OP, "arithmetic on these arrays", Certainty.IF_ARRAYS)
        dtype = "bool" if name in _COMPARISONS else _promoted(name, left, right)
        if UNKNOWN in (a, b):
            return (UNKNOWN,)
        return (new_array(frame, dtype, shape, flags & _OF_ARRAYS | made),)
    dtype = None
    for operand in operands:
        dtype = dtype or (None if operand.is_array else operand.dtype)
    if name in _COMPARISONS:
        dtype = "bool"
    elif name == "truediv" and not tensors.is_float(dtype):
        dtype = None
    origin = next(x.origin for x in operands if x.kind == kind) if kind == "symbolic" else None
    if any(x.flags & MAYBE_NUMBER and x.dtype == "bool" for x in operands):
        frame.note(Effect.UNSETTLED_BRANCH)  # eagerly it is a Python bool, and so a number
    made |= operands[0].flags & operands[-1].flags & MAYBE_NUMBER
    kept = SHAPE_FLAGS | TIGON | (FROM_SHAPE if name in _COMPARISONS else shapes.folded((a, b)))
    return (
        tensor(
            "dense" if kind in ("nest", "variable") else kind,
            dtype,
            shape,
            flags & kept | made,
            origin,
        ),
    )


def _is_positive(atom: Atom) -> bool:
    return isinstance(atom, Const) and atom.plain in ("int", "float") and atom.value > 0


def _is_alike_in_numpy(name: str, a: tensors.InferredType, b: tensors.InferredType) -> bool:
    """Whether NumPy and TensorFlow are known to give one result, of one dtype."""
    dtypes = {operand.dtype for operand in (a, b) if not (operand.weak and operand.shape == ())}
    integers = () if name in ("floordiv", "mod", "pow") else ("int32", "int64")  # for 0 and -1
    return len(dtypes) == 1 and dtypes <= {"float32", "float64", *integers}


def _promoted(name: str, a: tensors.InferredType, b: tensors.InferredType) -> str | None:
    """NumPy 2's promotion, for the plain cases."""
    if a.weak:
        a, b = b, a
    if b.weak and b.shape != ():  # a list becomes an array first
        b = tensors.InferredType(tensors.strong(b, tensors.ARRAY_DEFAULTS), b.shape)
    if a.dtype is None or b.dtype is None:
        return None
    if b.weak or a.dtype == b.dtype:
        widens = name == "truediv" or b.dtype == "float"
        return "float64" if widens and not tensors.is_float(a.dtype) else a.dtype
    return "float64" if "float64" in (a.dtype, b.dtype) else None


def _on_containers(frame: Frame, name: str, a: Atom, b: Atom) -> Value:
    sources = [atom for atom in (a, b) if isinstance(atom, Container)]
    kind = sources[0].kind
    if kind == "dict":
        pairs = [pair for source in sources for pair in containers.entries(frame, source)]
        return (containers.mapping(frame, pairs),)
    parts = [containers.positions(frame, source) for source in sources]
    if name == "add" and len(parts) == 2 and parts[0] is not None and parts[1] is not None:
        return (containers.sequence(frame, kind, parts[0] + parts[1]),)
    items = join_all(containers.contents(frame, source) for source in sources)
    if name == "add" and len(sources) == 1:
        items = join(items, (SETTING,))
    made = containers.collection(frame, kind, items)
    if varies((a,)) or varies((b,)) or any(source.uneven for source in sources):
        containers.make_uneven(frame, made)
    return (made,)
