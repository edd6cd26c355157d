"""Whether an op is called in a form for which a graph is known to convert as eager code does.

Eager code gives `0` the dtype of `x` in `tf.maximum(0, x)`, takes a tensor wherever an option
belongs, and casts an array to whatever the op needs. A graph does none of that.
"""

from tigon.refactor.engine import calls, coercions, tensors
from tigon.refactor.engine.calls import LibraryCall
from tigon.refactor.engine.frame import traced
from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import NONE, PASSED, SETTING, Atom, Tensor, Value
from tigon.refactor.knowledge import Effect, tracing

_INTEGERS = ("int32", "int64")


def check(request: LibraryCall) -> None:
    """Note a form of call that has not been compared."""
    frame, arguments = request.frame, request.arguments
    if "composite" in request.api.traits:  # Keras converts the labels and predictions itself
        calls.check_options(frame, request.name, arguments, 2)
        return
    count = tracing.OPERANDS.get(request.last, 2 if "pairs" in request.api.traits else 1)
    operands = arguments.positional[:count]
    options: dict[int | str, Value] = dict(enumerate(arguments.positional[count:], count))
    sizes = tracing.SIZE_ARGUMENTS.get(request.last, (-1, ()))
    if keywords := arguments.keywords:
        operands += [keywords[name] for name in tracing.OPERAND_KEYWORDS if name in keywords]
        for name, value in keywords.items():
            if name not in tracing.OPERAND_KEYWORDS:
                options[sizes[0] if name in sizes[1] else name] = value
    for position, value in options.items():
        parts = coercions.operands(frame, value)
        given = [atom for atom in parts if traced((atom,))]
        if given and (position != sizes[0] or any(atom.is_array for atom in given)):
            _note(request, "with a tensor as an option", tuple(given))
    for position, value in enumerate(operands):
        for atom in coercions.operands(frame, value):
            if isinstance(atom, Tensor) and atom.is_array and not _suits(request, position, atom):
                _note(request, "with an array of this dtype", (atom,))
    if len(operands) > 1 and not _has_one_dtype(request, operands):
        _note(request, "with a Python value before a tensor", ())
    if not _has_ranks(request):
        _note(request, "with a vector for a number, or the reverse", ())


def are_scalars(value: Value) -> bool:
    return all(
        atom.shape == () if isinstance(atom, Tensor) else not isinstance(atom, Container)
        for atom in value
    )


def _note(request: LibraryCall, how: str, culprits: Value) -> None:
    certainty = traced(culprits) or Certainty.CERTAIN
    request.frame.note(Effect.UNTESTED_OP, f"{request.name} {how}", certainty)


def _suits(request: LibraryCall, position: int, array: Tensor) -> bool:
    """Whether the op would take the array in its own dtype."""
    traits, name = request.api.traits, request.last
    if request.name.startswith(("tf.nn.", "tf.image.", "tf.signal.")) and "indexes" not in traits:
        return array.dtype == "float32" or "unary" in traits
    if not array.flags & PASSED:
        return True
    if name.startswith("logical_") or (name == "where" and position == 0):
        return array.dtype == "bool"
    if name == "one_hot" or ("indexes" in traits and (position or "keeps_dtype" not in traits)):
        return array.dtype in _INTEGERS
    takes_any = traits & {"keeps_dtype", "converts", "measures", "pairs", "int64"}
    return bool(takes_any) or array.dtype == "float32"


def _has_one_dtype(request: LibraryCall, operands: list[Value]) -> bool:
    """In a graph the first operand sets the dtype of the others, even if it is no tensor."""
    if request.last in tracing.ADAPT_FIRST_OPERAND or request.api.traits & {"indexes", "counts"}:
        return True
    first, *others = operands[1:] if request.last == "where" else operands
    partners = [a for value in others for a in value if isinstance(a, Tensor) and traced((a,))]
    loose = tuple(filter(_is_loose, first))
    if not loose or not partners:
        return True
    dtype = tensors.strong(tensors.type_of(request.frame, loose), tensors.TENSOR_DEFAULTS)
    return dtype is not None and partners[0].dtype == dtype


def _is_loose(atom: Atom) -> bool:
    """Whether it is a number, a list or an array that the op converts."""
    if isinstance(atom, Tensor):
        return atom.is_array and not atom.flags & PASSED
    return atom is not NONE and (atom is SETTING or bool(atom.plain) or isinstance(atom, Container))


def _has_ranks(request: LibraryCall) -> bool:
    """Eager kernels take a vector of one element for a number, and a number for such a shape."""
    arguments, name = request.arguments, request.last
    if name == "fill":
        dims = arguments.get(0, "dims")
        is_vector = all(isinstance(a, Container) or getattr(a, "shape", ()) for a in dims)
        return is_vector and are_scalars(arguments.get(1, "value"))
    if name == "range":
        return all(map(are_scalars, arguments.values()))
    if name == "linspace":
        return are_scalars(arguments.get(2, "num"))
    return name != "concat" or are_scalars(arguments.get(1, "axis"))
