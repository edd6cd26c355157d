"""Each elementwise op on vectors, with NumPy's results. None traps, whatever a lane holds."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from tigon.backends.native.emit.complex_lanes import joined, parts
from tigon.backends.native.emit.vecmath.floats import bits
from tigon.backends.native.emit.vecmath.logistic import logaddexp, logistic
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.lower.kernels import complex_functions
from tigon.backends.native.lower.kernels.division import divide_with_remainder
from tigon.backends.native.lower.kernels.special import SPECIAL
from tigon.backends.native.toolchain.ir_builder import BOOL, F64, I64, U32, U64, DType, Type, Val
from tigon.core.dtypes import real_dtype
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO
from tigon.ops.random.threefry import encrypt


def _contracting(integer: str, floating: str, boolean: str) -> Callable[[Val, Val], Val]:
    """A product and a sum may fuse, and then round once."""

    def apply(a: Val, b: Val) -> Val:
        if a.dtype.kind == "f":
            return a.contracting(floating, b)
        return a.binary(boolean if a.dtype.kind == "b" else integer, b)

    return apply


def _part_by_part(operation: Callable[..., Val]) -> Callable[..., Val]:
    def apply(*operands: Val) -> Val:
        if operands[0].dtype.kind != "c":
            return operation(*operands)
        return joined(*map(operation, *map(parts, operands)))

    return apply


add = _part_by_part(_contracting("add", "fadd", "or"))
_real_multiply = _contracting("mul", "fmul", "and")


def multiply(a: Val, b: Val) -> Val:
    if a.dtype.kind != "c":
        return _real_multiply(a, b)
    (p, q), (r, s) = parts(a), parts(b)
    return joined(p * r - q * s, p * s + q * r)


def _product(a: Val, b: Val) -> Val:
    """As `multiply`, but it never fuses with a sum."""
    return multiply(a, b) if a.dtype.kind == "c" else a * b


def _complex_equal(a: Val, b: Val) -> Val:
    (p, q), (r, s) = parts(a), parts(b)
    return p.eq(r) & q.eq(s)


def _complex_scale(a: Val, b: Val) -> Val:
    is_kept = convert(a, BOOL) & convert(b, BOOL)
    return _part_by_part(lambda part: is_kept.select(part, 0))(multiply(a, b))


def _extreme(prefers: Callable[[Val, Val], Val]) -> Callable[[Val, Val], Val]:
    def choose(a: Val, b: Val) -> Val:
        return (prefers(a, b) | a.ne(a) if a.dtype.kind == "f" else prefers(a, b)).select(a, b)

    return choose


def _sign(x: Val) -> Val:
    rest = x.eq(0).select(0, x) if x.dtype.kind == "f" else x
    return (x > 0).select(1, (x < 0).select(-1, rest))


def _power(a: Val, b: Val) -> Val:
    """Integers go by squaring, until every lane's exponent is used up."""
    if a.dtype.kind == "f":
        result: Val = FUNCTIONS["power"](a, b)
        return result
    code = a.code
    total, square, exponent = code.local(a.like(1)), code.local(a), code.local((b > 0).select(b, 0))
    with code.loop() as continue_if:
        bits, factor = exponent.get(), square.get()
        continue_if(bits.ne(0).any())
        total.set((bits & 1).ne(0).select(factor, 1) * total.get())
        square.set(factor * factor)
        exponent.set(bits >> 1)
    return total.get()


def _scale(a: Val, b: Val) -> Val:
    """A product in which zero times anything is zero.

    Only a product that is NaN can need correcting. For a long vector it is cheaper to look for one
    in a sum of the registers than to compare every operand.
    """

    def corrected() -> Val:
        return (a.ne(0) & b.ne(0)).select(a * b, 0)

    register = a.code.target.lanes(a.dtype)
    if a.dtype.kind != "f" or a.lanes < 2 * register or a.lanes % 2:
        return corrected()
    total = a.intrinsic("fmuladd", b, 0)  # The sum makes -0 into 0, as the correction does.
    product = a.code.local(total)
    while total.lanes > register and total.lanes % 2 == 0:
        half = total.lanes // 2
        total = total.shuffle(range(half)) + total.shuffle(range(half, 2 * half))
    with a.code.when(total.ne(total).any(), unlikely=True):
        product.set(corrected())
    return product.get()


structural_zero = _part_by_part(lambda part: part.like(STRUCTURAL_ZERO))


def _is_live(x: Val) -> Val:
    part = parts(x)[0] if x.dtype.kind == "c" else x
    return bits(part).ne(bits(part.like(STRUCTURAL_ZERO)))


def _mark_live(live: Val, x: Val) -> Val:
    """The sum must not fuse with a product, which could then underflow to -0.0."""
    return _part_by_part(lambda part: live.select(part + 0, STRUCTURAL_ZERO))(x)


def _restore_live(live: Val, x: Val) -> Val:
    return _part_by_part(lambda part: live.select(part + 0, -(part + 0)))(x)


def _shift_fits(count: Val) -> Val:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def _right_shift(a: Val, count: Val) -> Val:
    return _shift_fits(count).select(a >> count, (a < 0).select(a.like(-1), 0))


def _threefry(key: Val, counter: Val) -> Val:
    low, high = encrypt(*[(x.to(U32), (x >> 32).to(U32)) for x in (key, counter)])
    word: Val = low.to(U64) | (high.to(U64) << 32)
    return word


def _nextafter(a: Val, b: Val) -> Val:
    outwards = (a > 0).eq(b > a)
    moved = outwards.select(bits(a) + 1, bits(a) - 1).bitcast(a.dtype)
    tiniest = a.like(float(np.finfo(a.dtype).smallest_subnormal)).intrinsic("copysign", b)
    return (a.ne(a) | b.ne(b)).select(a + b, a.eq(b).select(b, a.eq(0).select(tiniest, moved)))


def convert(x: Val, dtype: DType) -> Val:
    """As `astype`. A float that no integer holds saturates, and NaN gives 0."""
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c":
        re, im = parts(x)
        if dtype.kind == "c":
            return joined(re.to(real_dtype(dtype)), im.to(real_dtype(dtype)))
        return re.ne(0) | im.ne(0) if dtype == BOOL else convert(re, dtype)
    if dtype.kind == "c":
        re = x.to(real_dtype(dtype))
        return joined(re, re.like(0))
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.to(dtype)
    limits = np.iinfo(dtype)
    too_large = x >= float(limits.max + 1)
    safe = (too_large | x.ne(x)).select(0, (x < float(limits.min)).select(float(limits.min), x))
    saturated = too_large.select(limits.max, safe.to(dtype))
    if x.lanes > 1 or dtype != I64:
        return saturated
    integer, fits = truncated(x)  # `int` has made this very test, so LLVM drops the rest.
    return fits.select(integer, saturated)


def truncated(x: Val) -> tuple[Val, Val]:
    """A scalar float as an int64, and whether that is right: whether `abs(x) < 2**63`."""
    if x.dtype != F64 or "sse2" not in x.code.module.target.features:
        return x.to(I64), abs(x) < 2.0**63
    # The instruction gives the least integer for all other floats, which saves comparing them.
    integer = x.code.call("llvm.x86.sse2.cvttsd2si64", Type(I64), x.splat(2))
    return integer, integer.ne(-(2**63))


OPERATIONS: dict[str, Callable[..., Val]] = {
    **FUNCTIONS,
    **SPECIAL,
    "add": add,
    "subtract": _part_by_part(_contracting("sub", "fsub", "xor")),
    "multiply": multiply,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: divide_with_remainder(a, b)[0],
    "remainder": lambda a, b: divide_with_remainder(a, b)[1],
    "power": _power,
    "negative": _part_by_part(operator.neg),
    "absolute": lambda x: x if x.dtype == BOOL else abs(x),
    "sign": _sign,
    "copysign": lambda a, b: a.intrinsic("copysign", b),
    "nextafter": _nextafter,
    "logistic": logistic,
    "logaddexp": logaddexp,
    "complex": joined,
    "imag": lambda z: parts(z)[1],
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "ceil": lambda x: x.intrinsic("ceil"),
    "trunc": lambda x: x.intrinsic("trunc"),
    "rint": lambda x: x.intrinsic("rint"),
    "equal": Val.eq,
    "not_equal": Val.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": lambda a, count: _shift_fits(count).select(a << count, 0),
    "right_shift": _right_shift,
    "where": Val.select,
    "scale": _scale,
    "chain": lambda d, slope: _mark_live(_is_live(d), _product(d, slope)),
    "is_live": _is_live,
    "mark_live": _mark_live,
    "restore_live": _restore_live,
    "threefry": _threefry,
    "identity": lambda x: x,
    "stop_gradient": lambda x: x,
    "assigned": lambda new, old: new,
}

_FOR_ANY_DTYPE = (
    *("add", "subtract", "multiply", "negative", "imag", "chain"),
    *("identity", "stop_gradient", "assigned", "is_live", "mark_live", "restore_live"),
)

ON_COMPLEX: dict[str, Callable[..., Val]] = {
    **{name: OPERATIONS[name] for name in _FOR_ANY_DTYPE},
    **complex_functions.BY_NUMPY,
    "divide": complex_functions.divide,
    "equal": _complex_equal,
    "not_equal": lambda a, b: ~_complex_equal(a, b),
    "where": lambda condition, a, b: _part_by_part(condition.select)(a, b),
    "scale": _complex_scale,
}
"""The same for complex operands."""
