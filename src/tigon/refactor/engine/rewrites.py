"""Where TensorFlow's graph optimiser computes something else than eager code does.

Each rewrite is exact for real numbers, and joins an op to the one before it:

    (1 - p) + 1e-9      becomes    (1 + 1e-9) - p, which is 0 at p = 1
    log(softmax(x))     becomes    log_softmax(x), which never is -inf
    floor(x / 0.1)      becomes    floor(x * 10)

So a tensor's flags say what kind of op made it, and the op that takes it looks at those.

Those rewrites are listed, since they change more than rounding. For the last digit the list is of
the other kind: an op may round otherwise unless it is a single kernel that joins no neighbour.
"""

import ast
import math
from collections.abc import Sequence

from tigon.refactor.engine import tensors
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.values import (
    EXP,
    EXTREME,
    FACTOR,
    LITERAL,
    LOGITS,
    MEAN,
    OFFSET,
    ONE_PLUS,
    ORDERED,
    PARTIAL,
    PASSED,
    PRODUCT,
    ROOT,
    SCALED,
    SETTING,
    SQUASHED,
    SUM,
    UNKNOWN,
    Atom,
    Const,
    Tensor,
    Value,
    only_constant,
)
from tigon.refactor.knowledge import Effect, tracing

# A constant in this range moves within a sum at the cost of ordinary rounding.
_MODERATE = (2.0**-10, 2.0**12)
_GAIN = 100  # a factor that lifts the rounding of a difference into sight
_TOLERANCE = 1e-5  # one that rounding may decide

_OPERATORS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "realdiv": "truediv",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
    "floormod": "mod",
    "power": "pow",
    "bias_add": "add",
}
_ORDERS = ("lt", "le", "gt", "ge")
_BOUNDED = ("asin", "acos", "acosh", "atanh")  # a last digit takes 1 out of their domain
_MAKES = {
    "exp": EXP,
    **dict.fromkeys(("reduce_mean", "mean"), MEAN),
    **dict.fromkeys(_ORDERS, ORDERED),
    **dict.fromkeys(("rsqrt", "log", "log1p", "softsign", *_BOUNDED), PARTIAL),
    **dict.fromkeys(("sqrt", "norm"), PARTIAL | ROOT),
}
# A graph may drop these, and join the ops on either side.
_DROPPED = {
    *("identity", "stop_gradient", "negative", "reshape", "ensure_shape", "transpose", "squeeze"),
    *("expand_dims", "tile", "broadcast_to"),
}
_JOINABLE = SUM | OFFSET | PRODUCT | FACTOR | ROOT
# These keep a last digit that is off, and those make a whole step of it.
_CARRY = {"clip_by_value", "maximum", "minimum", "abs", *_DROPPED}
_STEPS = ("floor", "ceil", "round", "rint", "sign", "floordiv", "mod", "to an integer")
_EXTREMES = ("reduce_max", "reduce_min", "max", "min", "max_pool", "max_pool1d", "max_pool2d")
_TAKES = {
    "log": (ONE_PLUS | SQUASHED, "the logarithm of a softmax, or of 1 + x"),
    "logical_not": (ORDERED, "the opposite of a comparison, which is another for NaN"),
    **dict.fromkeys(_EXTREMES, (PARTIAL, "the extreme of values that may be NaN")),
    **dict.fromkeys(
        (*_STEPS, *_ORDERS, *_BOUNDED, "eq", "ne"), (SCALED, "a quotient whose last digit decides")
    ),
}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "pow")
_EXACT_OPERATORS = {*_ORDERS, *_STEPS, "eq", "ne", "and", "or", "xor", "lshift", "rshift"}
_CENTRING = {"moments", "batch_normalization", "reduce_std", "reduce_variance", "std", "var"}
_NORMALISING = {"sqrt", "rsqrt", "sign"}
_WHOLE = ("int32", "int64")
_HALVES = ("float16", "bfloat16")
Nodes = Sequence[ast.AST | None]


def apply(frame: Frame, op: str, left: Value, right: Value = (), nodes: Nodes = ()) -> int:
    """Note it if the op would be rewritten with what made its operands. Give its result's flags."""
    op = _OPERATORS.get(op, op)
    flags, is_whole = 0, op != "truediv"
    for atom in left + right:
        if isinstance(atom, Tensor):
            flags |= atom.flags
            is_whole &= atom.dtype in _WHOLE
            if atom.dtype in _HALVES and op in _ARITHMETIC:
                frame.note(Effect.REWRITTEN, "arithmetic in half precision")
    if op in _TAKES and flags & _TAKES[op][0]:
        frame.note(Effect.REWRITTEN, _TAKES[op][1])
    if op in _CENTRING or (op == "sub" and flags & MEAN) or _is_softmax_across(op, right):
        frame.note(Effect.CENTRES)
    elif op in _NORMALISING:
        frame.note(Effect.NORMALISES)
    if op in _ARITHMETIC:
        is_whole &= not any(atom.plain == "float" for atom in left + right)
        return flags & LITERAL if is_whole else _arithmetic(frame, op, flags, left, right, nodes)
    if op not in tracing.SINGLE_KERNELS and op not in _EXACT_OPERATORS:
        frame.note(Effect.REGROUPED)
    kept = (SCALED if op in _CARRY else 0) | (_JOINABLE if op in _DROPPED else 0)
    return _MAKES.get(op, 0) | flags & kept


def _arithmetic(frame: Frame, op: str, flags: int, left: Value, right: Value, nodes: Nodes) -> int:
    """A sum, product or power of floats. `flags` are those of both operands."""
    first, second, *_ = *nodes, None, None
    before, after = _constants(frame, left, first), _constants(frame, right, second)
    made = literal((*before, *after)) if before and after else 0
    if made and not frame.scope.parameters:  # no argument can be among these constants
        return made
    if (0 if op in ("add", "sub") else 1) in _sizes(before + after):  # the op may be dropped
        made |= flags & _JOINABLE
    if op in ("add", "sub"):
        products = [any(getattr(a, "flags", 0) & PRODUCT for a in side) for side in (left, right)]
        if flags & SUM or (op == "add" and all(products)):  # a common factor is taken out
            frame.note(Effect.REGROUPED)
        return made | _sum(frame, op, flags, before + after) | flags & SCALED
    if op == "pow":  # for some exponents it becomes a root or a product
        frame.note(Effect.REGROUPED)
        return made
    is_exact = _are_powers_of_two(right) or (op == "mul" and _are_powers_of_two(left))
    if not is_exact and (op == "truediv" or flags & PRODUCT):
        frame.note(Effect.REGROUPED)
    return made | _product(frame, op, flags, before, after)


def forget(value: Value) -> Value:
    """`value` on the next trip of a graph's loop. No op is joined to one of an earlier trip."""
    return tuple(a.with_flags(a.flags & ~_JOINABLE) if isinstance(a, Tensor) else a for a in value)


def note_gain(frame: Frame, op: str, left: Value, right: Value, nodes: Nodes) -> None:
    """Note an operator, on tensors or on numbers, that brings a last digit into sight.

    Such are a difference quotient, a test against a tolerance, and a test for equal floats.
    """
    if op == "truediv":
        is_difference = isinstance(getattr(nodes[0], "op", None), ast.Sub)
        amplifies = is_difference and any(0 < size <= 1 / _GAIN for size in _sizes(right))
    elif op in _ORDERS:
        amplifies = any(0 < size <= _TOLERANCE for size in _sizes(left + right))
    else:
        amplifies = op in ("eq", "ne") and all(any(map(_is_measured, v)) for v in (left, right))
    if amplifies:
        frame.note(Effect.AMPLIFIES)


def literal(parts: Value, is_list: bool = False) -> int:
    """The flags of a tensor made of these constants. Unknown numbers in a list are data."""
    known = (atom for atom in parts if isinstance(atom, Const) or not is_list)
    return LITERAL if all(map(_is_moderate, known)) else LITERAL | EXTREME


def squashing(frame: Frame, name: str) -> int:
    """The flags of the result of the library function `name`, if it is a softmax or a sigmoid."""
    if not name.endswith((".softmax", ".sigmoid")):
        return 0
    frame.note(Effect.SQUASHES)
    if name.startswith("keras.activations."):
        return LOGITS
    return SQUASHED if name.startswith("tf.") else SQUASHED | LOGITS


def note_cross_entropy(frame: Frame, operands: Value) -> None:
    """Keras clips the probabilities, unless it finds the logits from which they were made."""
    flags = SQUASHED | LOGITS if UNKNOWN in operands else 0
    for atom in operands:
        flags |= getattr(atom, "flags", 0) & (SQUASHED | LOGITS)
    if flags:
        frame.note(Effect.CROSS_ENTROPY, subject=flags)


def _sum(frame: Frame, op: str, flags: int, constants: list[Atom]) -> int:
    """A graph moves a constant term into the sum before it, and folds it with that one's."""
    terms = [atom for atom in constants if not isinstance(atom, Const) or atom.value]
    if not terms:
        return SUM | flags & OFFSET
    may_be_one = any(not isinstance(atom, Const) or atom.value == 1 for atom in terms)
    if flags & OFFSET or (flags & SUM and not all(map(_is_moderate, terms))):
        frame.note(Effect.REWRITTEN, "a constant that is added to a sum")
    elif flags & EXP and may_be_one and op == "sub":
        frame.note(Effect.REWRITTEN, "exp(x) - 1")
    return SUM | OFFSET | (ONE_PLUS if may_be_one and op == "add" else 0)


def _product(frame: Frame, op: str, flags: int, left: list[Atom], right: list[Atom]) -> int:
    """A graph does the same with a factor, and multiplies by the reciprocal of a divisor."""
    sizes = _sizes(left + right)
    divides = op == "truediv" and bool(right)
    if flags & SUM and any(0 < size <= 1 / _GAIN if divides else size >= _GAIN for size in sizes):
        frame.note(Effect.AMPLIFIES)
    if op == "truediv" and flags & ROOT:  # it multiplies by a reciprocal root
        flags |= SCALED
    if 0 in sizes:
        frame.note(Effect.REWRITTEN, "a product with zero, which drops a NaN")
    if all(map(_is_power_of_two, left + right)):
        return PRODUCT | flags & (SCALED | FACTOR)
    if flags & FACTOR:
        frame.note(Effect.REWRITTEN, "a product with two constants")
    elif divides or flags & PRODUCT:
        flags |= SCALED
    return PRODUCT | FACTOR | flags & SCALED


def _constants(frame: Frame, value: Value, node: ast.AST | None) -> list[Atom]:
    """The atoms that a graph would hold as constants. A parameter is none, but for an epsilon."""
    found = []
    for atom in value:
        if not isinstance(atom, Tensor):
            is_constant = bool(atom.plain) or atom is SETTING
        elif atom.is_array:
            is_constant = not atom.flags & PASSED
        else:
            is_constant = bool(atom.flags & (EXTREME if _is_parameter(frame, node) else LITERAL))
        if is_constant:
            found.append(atom)
    return found


def _is_parameter(frame: Frame, node: ast.AST | None) -> bool:
    return getattr(node, "id", None) in frame.scope.parameters


def _is_moderate(constant: Atom) -> bool:
    if isinstance(constant, Tensor):  # an array with several elements is taken for data
        return constant.shape != () if constant.is_array else not constant.flags & EXTREME
    if not isinstance(constant, Const) or constant.plain == "str":
        return constant.plain in ("int", "bool")
    return not constant.value or bool(_MODERATE[0] <= abs(constant.value) <= _MODERATE[1])


def _is_softmax_across(op: str, axis: Value) -> bool:
    """Whether it is a softmax over another axis than that of a layer's units."""
    return op.endswith("softmax") and bool(axis) and only_constant(axis) != -1


def _is_measured(atom: Atom) -> bool:
    """Whether it is a float that the program has computed."""
    if isinstance(atom, Tensor):
        return tensors.is_float(atom.dtype)
    return atom.plain == "float" and not isinstance(atom, Const)


def _sizes(constants: Sequence[Atom]) -> list[float]:
    return [abs(a.value) for a in constants if isinstance(a, Const) and a.plain in ("int", "float")]


def _are_powers_of_two(value: Value) -> bool:
    return bool(value) and all(map(_is_power_of_two, value))


def _is_power_of_two(constant: Atom) -> bool:
    if not isinstance(constant, Const) or constant.plain == "str" or abs(constant.value) > 2**62:
        return False
    return abs(math.frexp(constant.value)[0]) == 0.5
