"""The elementwise ops, with NumPy's answers where TensorFlow's own differ.

A formula takes the operands' dtype, and then the operands.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from tigon.backends.tensorflow.graph_writer import Edge
from tigon.backends.tensorflow.integers import from_ordered, held, ordered, wrapped
from tigon.core.dtypes import DType, bool_, float64, int64, real_dtype, uint32, uint64
from tigon.ops.math.special_formulas import FORMULAS as SPECIAL
from tigon.ops.random.threefry import encrypt

Formula = Callable[..., Edge]

_ERF_FLAT_FROM = 30  # Beyond this, `erf` and `erfc` are constant even in float64.


def part(z: Edge, op: str) -> Edge:
    return z.then(op, result=real_dtype(z.dtype), Tout=real_dtype(z.dtype))


def convert(x: Edge, source: DType, target: DType) -> Edge:
    """A cast. A float that an integer type cannot hold saturates, and NaN becomes zero."""
    if target == bool_:
        return x.ne(0)
    if source.kind == "c" and target.kind != "c":
        x = part(x, "Real")
    if target.kind not in "iu":
        return (x.cast(uint64) if source == uint64 else x).cast(target)
    if source.kind in "biu":
        return wrapped(x.cast(int64), target)
    limits = np.iinfo(target)
    is_high, raised = x >= float(limits.max + 1), x.then("Maximum", x.like(float(limits.min)))
    safe = (is_high | x.ne(x)).select(0, raised)
    return is_high.select(-1 if target == uint64 else limits.max, held(safe.cast(target)))


def _copysign(a: Edge, b: Edge) -> Edge:
    bits = np.dtype(f"i{a.dtype.itemsize}")
    sign = np.iinfo(bits).min
    return ((a.bitcast(bits) & ~sign) | (b.bitcast(bits) & sign)).bitcast(a.dtype)


def _is_live(dtype: DType, x: Edge) -> Edge:
    bits = np.dtype(f"i{real_dtype(dtype).itemsize}")
    return (part(x, "Real") if dtype.kind == "c" else x).bitcast(bits).ne(np.iinfo(bits).min)


def _mark_live(absorbs: bool, dtype: DType, live: Edge, x: Edge) -> Edge:
    """TensorFlow's optimiser takes `x + 0` for `x`. This form also keeps its gradients right."""
    if x.dtype.kind == "c":
        re, im = (_mark_live(absorbs, dtype, live, part(x, name)) for name in ("Real", "Imag"))
        return _complex(re.dtype, re, im)
    kept = live.select(x, 0) if absorbs else x
    unsigned = kept.eq(0).select(kept - kept.then("StopGradient"), kept)
    return live.select(unsigned, -unsigned)


def _divmod(dtype: DType, a: Edge, b: Edge) -> tuple[Edge, Edge]:
    if dtype.kind == "f":
        return _divide_floats(a, b)
    # TensorFlow raises for a divisor of zero, and -1 overflows the lowest integer.
    is_zero, is_negation = b.eq(0), b.eq(0 if dtype == uint64 else -1)
    divisor = (is_zero | is_negation).select(1, b)
    whole = held(a.cast(uint64) // divisor.cast(uint64)) if dtype == uint64 else a // divisor
    return is_zero.select(0, is_negation.select(-a, whole)), a - whole * divisor


def _divide_floats(a: Edge, b: Edge) -> tuple[Edge, Edge]:
    """As Python does it: from the exact remainder."""
    rest = a.then("Mod", b)
    wraps = rest.ne(0) & ((rest < 0) ^ (b < 0))
    near = (a - rest) / b - wraps.cast(a.dtype)
    below = near.then("Floor")
    whole = near.eq(0).select(_copysign(near, a / b), (near - below > 0.5).select(below + 1, below))
    rest = rest.eq(0).select(_copysign(rest, b), wraps.select(rest + b, rest))
    return b.eq(0).select(a / b, whole), rest


def _power(dtype: DType, a: Edge, b: Edge) -> Edge:
    if dtype == uint64:  # Modulo 2**64, powers repeat with a period that divides 2**62.
        b = (b < 0).select((b & (2**62 - 1)) | 2**62, b)
    if dtype.kind == "c":
        return b.eq(0).select(1, a.then("Pow", b))
    return a.then("Pow", (b < 0).select(0, b) if dtype.kind == "i" else b)


def _shift(is_left: bool, dtype: DType, a: Edge, b: Edge) -> Edge:
    """TensorFlow limits the count, where NumPy shifts every bit out."""
    is_all = (b < 0) | (b >= 8 * dtype.itemsize)
    if is_left:
        return is_all.select(0, a << b)
    if dtype.kind == "u":
        return is_all.select(0, held(a.cast(uint64) >> b.cast(uint64)))
    return a >> is_all.select(63, b)


def _extreme(op: str, dtype: DType, a: Edge, b: Edge) -> Edge:
    result = from_ordered(ordered(a, dtype).then(op, ordered(b, dtype)), dtype)
    return (a.ne(a) | b.ne(b)).select(math.nan, result) if dtype.kind == "f" else result


def _sign(dtype: DType, x: Edge) -> Edge:
    if dtype.kind == "u":
        return x.ne(0).cast(int64)
    return (x > 0).select(1, (x < 0).select(-1, abs(x)))


def _hypot(dtype: DType, a: Edge, b: Edge) -> Edge:
    a, b = abs(a), abs(b)
    long, short = (a < b).select(b, a), (a < b).select(a, b)
    ratio = short.eq(0).select(0, short / long)
    length = long * (1 + ratio * ratio).then("Sqrt")
    return (a.eq(math.inf) | b.eq(math.inf)).select(math.inf, length)


def _logaddexp(dtype: DType, a: Edge, b: Edge) -> Edge:
    gap = a.eq(b).select(0, -abs(a - b))
    return (a < b).select(b, a) + gap.then("Exp").then("Log1p")


def _threefry(dtype: DType, key: Edge, counter: Edge) -> Edge:
    low, high = encrypt(*[(x.cast(uint32), (x >> 32).cast(uint32)) for x in (key, counter)])
    bits: Edge = low.cast(int64) | (high.cast(int64) << 32)
    return bits


def _complex(dtype: DType, re: Edge, im: Edge) -> Edge:
    result = np.promote_types(dtype, np.complex64)
    return re.then("Complex", im, result=result, Tout=result)


def _standard(op: str) -> Formula:
    return lambda dtype, x, *others: x.then(op, *others)


def _error_function(op: str, dtype: DType, x: Edge) -> Edge:
    """Far out, where the function is flat, TensorFlow's gives NaN."""
    limit = _ERF_FLAT_FROM
    return (x > limit).select(limit, (x < -limit).select(-limit, x)).then(op)


def _logarithm(base: int, dtype: DType, x: Edge) -> Edge:
    """A power of the base has a whole logarithm, which dividing may miss by a rounding."""
    near = x.then("Log") / math.log(base)
    if dtype.kind == "c":
        return near
    whole = near.then("Rint")
    return x.like(base).then("Pow", whole).eq(x).select(whole, near)


_MATH = SimpleNamespace(
    where=Edge.select,
    equal=Edge.eq,
    copysign=_copysign,
    power=lambda a, b: a.then("Pow", b),
    **{
        name: partial(lambda op, x: x.then(op), name.capitalize())
        for name in ("rint", "sqrt", "exp", "log", "log1p", "sin", "tan")
    },
)


def _special(name: str, dtype: DType, *operands: Edge) -> Edge:
    result: Edge = SPECIAL[name](_MATH, *[x.cast(float64) for x in operands])
    return result.cast(dtype)


_SAME = "sqrt floor ceil rint exp expm1 log log1p sin cos tan sinh cosh tanh"
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")

FORMULAS: dict[str, Formula] = {
    **{name: _standard(name.capitalize()) for name in _SAME.split()},
    **{f"arc{name}": _standard(f"A{name}") for name in _INVERSES},
    **{name: partial(_special, name) for name in ("erfinv", "ndtri", "lgamma", "digamma", "zeta")},
    **dict.fromkeys(("identity", "stop_gradient", "assigned"), lambda dtype, x, *_: x),
    "erf": partial(_error_function, "Erf"),
    "erfc": partial(_error_function, "Erfc"),
    "add": lambda dtype, a, b: a + b,
    "subtract": lambda dtype, a, b: a - b,
    "multiply": lambda dtype, a, b: a * b,
    "divide": lambda dtype, a, b: a / b,
    "scale": lambda dtype, a, b: (a.eq(0) | b.eq(0)).select(0, a * b),
    "chain": lambda dtype, a, b: _mark_live(True, dtype, _is_live(dtype, a), a * b),
    "is_live": _is_live,
    "mark_live": partial(_mark_live, True),
    "restore_live": partial(_mark_live, False),
    "floor_divide": lambda dtype, a, b: _divmod(dtype, a, b)[0],
    "remainder": lambda dtype, a, b: _divmod(dtype, a, b)[1],
    "power": _power,
    "negative": lambda dtype, x: -x,
    "absolute": lambda dtype, x: x if dtype.kind in "bu" else abs(x),
    "sign": _sign,
    "copysign": lambda dtype, a, b: _copysign(a, b),
    "nextafter": _standard("NextAfter"),
    "maximum": partial(_extreme, "Maximum"),
    "minimum": partial(_extreme, "Minimum"),
    "hypot": _hypot,
    "trunc": lambda dtype, x: (x < 0).select(x.then("Ceil"), x.then("Floor")),
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    "logistic": lambda dtype, x: 1 / (1 + (-x).then("Exp")),
    "logaddexp": _logaddexp,
    "equal": lambda dtype, a, b: a.eq(b),
    "not_equal": lambda dtype, a, b: a.ne(b),
    "less": lambda dtype, a, b: ordered(a, dtype) < ordered(b, dtype),
    "less_equal": lambda dtype, a, b: ordered(a, dtype) <= ordered(b, dtype),
    "bitwise_and": lambda dtype, a, b: a & b,
    "bitwise_or": lambda dtype, a, b: a | b,
    "bitwise_xor": lambda dtype, a, b: a ^ b,
    "invert": lambda dtype, x: ~x,
    "left_shift": partial(_shift, True),
    "right_shift": partial(_shift, False),
    "where": lambda dtype, condition, a, b: condition.select(a, b),
    "threefry": _threefry,
    "complex": _complex,
    "imag": lambda dtype, z: part(z, "Imag"),
}
