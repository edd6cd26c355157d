"""Floor division and its remainder, with NumPy's results. Neither traps."""

from __future__ import annotations

from tigon.backends.native.toolchain.ir_builder import F64, I64, U64, Val

_MAX_EXACT = 1 << 51
_SHIFTER = 3.0 * _MAX_EXACT  # Adding it to a small whole number leaves that number in the low bits.


def divide_with_remainder(a: Val, b: Val) -> tuple[Val, Val]:
    if a.dtype.kind == "f":
        return _of_floats(a, b)
    divisor = b.literal_integer or 0
    if divisor > 0 and divisor.bit_count() == 1:
        return a >> (divisor.bit_length() - 1), a & (divisor - 1)
    # LLVM multiplies to divide by a constant, but no vector unit has the product for 64 bits.
    if a.lanes == 1 or (divisor and a.dtype.itemsize < 8):
        return _of_integers(a, b)
    return _of_vectors(a, b)


def _of_integers(a: Val, b: Val) -> tuple[Val, Val]:
    # Division by 0 gives 0. It traps in hardware, and so does the smallest integer over -1.
    by_zero, by_minus_one = b.eq(0), b.eq(-1 if a.dtype.kind == "i" else 0)
    safe = (by_zero | by_minus_one).select(1, b)
    quotient = a // safe
    rest = a - quotient * safe
    if a.dtype.kind == "i":
        overshoots = rest.ne(0) & ((rest ^ b) < 0)
        quotient = by_minus_one.select(-a, quotient - overshoots.to(a.dtype))
        rest = overshoots.select(rest + b, rest)
    return by_zero.select(0, quotient), rest


def _of_vectors(a: Val, b: Val) -> tuple[Val, Val]:
    """Vector units divide only floats. For integers that a float64 holds with a bit to spare, the
    rounded quotient never reaches the next whole number, so its floor is exact."""
    code, safe = a.code, b.eq(0).select(1, b)
    x, y = _to_float(a), _to_float(safe)
    floor = (x / y).intrinsic("floor")
    quotient = code.local(b.eq(0).select(0, _to_integer(floor).to(a.dtype)))
    rest = code.local(_to_integer((-floor).intrinsic("fmuladd", y, x)).to(a.dtype))
    if a.dtype.itemsize == 8:
        bias = _MAX_EXACT // 2 if a.dtype.kind == "i" else 0
        is_large = ((a + bias) | (b + bias)).to(U64) >= _MAX_EXACT
        with code.when(is_large.any(), unlikely=True):
            for local, exact in zip((quotient, rest), _of_integers(a, b), strict=True):
                local.set(exact)
    return quotient.get(), rest.get()


def _to_float(n: Val) -> Val:
    """For small numbers. Before AVX-512, no instruction converts 64-bit integers."""
    if n.dtype.itemsize < 8:
        return n.to(F64)
    centre = n.code.constant(_SHIFTER, n.type._replace(dtype=F64))
    return (centre.bitcast(I64) + n.to(I64)).bitcast(F64) - centre


def _to_integer(x: Val) -> Val:
    centre = x.like(_SHIFTER)
    return (x + centre).bitcast(I64) - centre.bitcast(I64)


def _of_floats(a: Val, b: Val) -> tuple[Val, Val]:
    rest = a % b
    exact = (a - rest) / b
    overshoots = rest.ne(0) & ((b < 0) ^ (rest < 0))
    exact = overshoots.select(exact - 1, exact)
    floor = exact.intrinsic("floor")
    quotient = (exact - floor > 0.5).select(floor + 1, floor)
    quotient = exact.ne(0).select(quotient, a.like(0).intrinsic("copysign", a / b))
    rest = rest.ne(0).select(overshoots.select(rest + b, rest), a.like(0).intrinsic("copysign", b))
    return b.eq(0).select(a / b, quotient), rest
