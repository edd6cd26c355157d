"""Sine, cosine and tangent."""

from __future__ import annotations

from tigon.backends.native.emit.vecmath.floats import bits, muladd, polynomial
from tigon.backends.native.emit.vecmath.quadrants import reduce_angle
from tigon.backends.native.toolchain.ir_builder import F32, F64, Val

# (sin(r) / r - 1) / z in z = r^2, for |r| up to pi/4 + 0.008 (float32) or + 0.0002 (float64).
_SINE = {
    F32: (-0.16666654, 0.008332112, -0.00019508619),
    F64: (
        -0.1666666666666663, 0.00833333333332209, -0.0001984126982956595, 2.75573136128906e-06,
        -2.5050746387056502e-08, 1.589614790909598e-10,
    ),
}  # fmt: skip
# (cos(r) - 1 + z / 2) / z^2 on the same intervals.
_COSINE = {
    F32: (0.041666646, -0.001388725, 2.4425543e-05),
    F64: (
        0.041666666666666595, -0.0013888888888873017, 2.4801587288825812e-05,
        -2.755731417161337e-07, 2.0875699770998746e-09, -1.1358479742983023e-11,
    ),
}  # fmt: skip


def sin(x: Val) -> Val:
    return _sin_and_cos(x)[0]


def cos(x: Val) -> Val:
    return _sin_and_cos(x)[1]


def tan(x: Val) -> Val:
    if x.dtype == F32:
        # NumPy's float32 tangent is itself over 3 ulp off, which leaves no room for our error.
        return tan(x.to(F64)).to(F32)
    r, quadrant = reduce_angle(x)
    z = r * r
    cosine_slope = polynomial(z, (-0.5, *_COSINE[x.dtype]))
    # tan(r) / r - 1 is small, which damps the rounding errors of the two polynomials.
    excess = z * (polynomial(z, _SINE[x.dtype]) - cosine_slope) / muladd(z, cosine_slope, 1)
    tangent = muladd(r, excess, r)
    return ((quadrant & 1) > 0).select(-1 / tangent, tangent)


def _sin_and_cos(x: Val) -> tuple[Val, Val]:
    """Each needs both polynomials, so the second of the two costs next to nothing."""
    r, quadrant = reduce_angle(x)
    z = r * r
    sine = r * polynomial(z, (1, *_SINE[x.dtype]))
    cosine = polynomial(z, (1, -0.5, *_COSINE[x.dtype]))
    odd = (quadrant & 1) > 0
    return (
        _negate_in_lower_half(odd.select(cosine, sine), quadrant),
        _negate_in_lower_half(odd.select(sine, cosine), quadrant + 1),
    )


def _negate_in_lower_half(value: Val, quadrant: Val) -> Val:
    sign = (quadrant & 2) << (value.dtype.itemsize * 8 - 2)
    return (bits(value) ^ sign).bitcast(value.dtype)
