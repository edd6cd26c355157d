"""Writes an angle as `n pi/2 + r`, with `r` accurate however near the angle is to `n pi/2`."""

from __future__ import annotations

import numpy as np

from tigon.backends.native.emit import access
from tigon.backends.native.emit.vecmath.floats import (
    PI,
    at_least,
    exact_sum,
    fma,
    muladd,
    nearest_integer,
    split,
    with_sign,
)
from tigon.backends.native.toolchain.ir_builder import (
    F32,
    F64,
    I64,
    PTR,
    U8,
    U64,
    WORD,
    Module,
    Type,
    Val,
)

# Beyond this, three floats hold too little of pi, and the remainder leaves the fitted interval.
_LARGEST_REDUCIBLE = {F32: 2.0**17, F64: 2.0**40}
# Each part is positive, so that subtracting zero multiples of it keeps the sign of -0.
_HALF_PI = {
    F32: (1.5707963, 7.5497894e-08, 5.390303e-15),
    F64: (1.5707963267948966, 6.123233995736765e-17, 1.082856673921914e-32),
}

_TABLE_BITS = 1216
_TWO_OVER_PI = int(
    "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424d"
    "d2e006492eea09d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639"
    "835339f49c845f8bbdf9283b1ff897ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74f46"
    "3f669e5fea2d7527bac7ebe5f17b3d0739f78a5292ea6bfb5fb11f8d5d0856033046fc7b6bab",
    16,
)


def reduce_angle(x: Val) -> tuple[Val, Val]:
    """`r`, and an integer with the last two bits of `n`. Calls on one value share the work."""
    return x.code.once(("reduce_angle", str(x)), lambda: _reduce(x))


def _reduce(x: Val) -> tuple[Val, Val]:
    """Cody and Waite's reduction in every lane, then an exact one for any lane that is huge."""
    code = x.code
    n, quadrant = nearest_integer(x, 2 / PI)
    r = x
    for part in _HALF_PI[x.dtype]:
        r = fma(n, -part, r)

    huge = abs(x) > _LARGEST_REDUCIBLE[x.dtype]
    locals_ = code.local(r), code.local(quadrant)
    # Shared between calls, to keep the frame of a recursive function small.
    buffers = code.once(("angles", x.lanes), lambda: [code.scratch(8 * x.lanes) for _ in locals_])
    with code.when(huge.any(), unlikely=True):
        access.store(buffers[0], x.to(F64))
        code.call(_lane_by_lane_reducer(code.module), None, *buffers, x.lanes)
        for local, buffer, dtype in zip(locals_, buffers, (F64, U64), strict=True):
            exact = access.load(buffer, Type(dtype, x.lanes)).to(local.type.dtype)
            local.set(huge.select(exact, local.get()))
    return locals_[0].get(), locals_[1].get()


def _lane_by_lane_reducer(module: Module) -> str:
    """Define a function that replaces float64 angles by their `r`, and writes out their `n`."""
    name = "vecmath.reduce_angles"
    if name not in module:
        with module.function(name, None, [PTR, PTR, WORD], attributes="cold noinline") as code:
            angles, quadrants, count = code.parameters
            with code.for_range(0, count) as index:
                x = access.load(angles, Type(F64), index)
                r, n = _reduce_exactly(at_least(abs(x), 1))
                # The last term makes an infinite angle NaN.
                access.store(angles, r * with_sign(x.like(1), x) + x * 0, index)
                access.store(quadrants, (x < 0).select(-n, n), index)
            code.ret()
    return name


def _reduce_exactly(x: Val) -> tuple[Val, Val]:
    """Payne and Hanek's method, for a scalar from 1 up.

    It finds `x 2/pi` modulo 4 as a 192-bit integer with 190 fraction bits. The bits of 2/pi above
    the window that it reads add multiples of 4, and those below add less than 2^-130.
    """
    code, table = x.code, "vecmath.two_over_pi"
    code.module.table(table, np.frombuffer(_TWO_OVER_PI.to_bytes(160, "little"), U8))
    pattern = x.bitcast(I64)
    significand, exponent = (pattern & (2**52 - 1)) | 2**52, ((pattern >> 52) & 0x7FF) - 1075
    first_bit = _TABLE_BITS - 190 - exponent
    source = code.address_of(table).offset((first_bit + 7) >> 3)

    # `Val` has no integer this wide, so only the names of these values are used.
    window = code.emit(WORD, f"load i192, {source}, align 1").ref
    factor = code.emit(WORD, f"zext {significand << (-first_bit & 7)} to i192").ref
    product = code.emit(WORD, f"mul i192 {window}, {factor}").ref

    def bits_from(position: int) -> Val:
        shifted = code.emit(WORD, f"lshr i192 {product}, {position}").ref
        return code.emit(WORD, f"trunc i192 {shifted} to i64")

    # Read as signed, the fraction is the distance from the nearest integer.
    leading = (bits_from(126) >> 16).to(F64) * 2.0**-48
    middle, last = ((bits_from(at) & (2**48 - 1)).to(F64) * 2.0 ** (at - 190) for at in (94, 46))
    high, low = exact_sum(leading, middle)
    high, low = exact_sum(high, low + last)
    half_pi, half_pi_low = split(PI / 2, x)
    r = fma(high, half_pi, muladd(low, half_pi, high * half_pi_low))
    return r, (bits_from(189) + 1) >> 1
