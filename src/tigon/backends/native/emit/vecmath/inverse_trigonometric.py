"""Inverse sine, cosine and tangent."""

from __future__ import annotations

from tigon.backends.native.emit.vecmath.floats import PI, muladd, polynomial, split, with_sign
from tigon.backends.native.toolchain.ir_builder import F32, F64, Val

# (asin(s) / s - 1) / z in z = s^2, for z up to 1/4.
_ARCSINE = {
    F32: (0.16666754, 0.074952416, 0.0454771, 0.0241476, 0.042218566),
    F64: (
        0.16666666666665383, 0.07500000000343046, 0.04464285682347534, 0.030381959331712362,
        0.02237175351009103, 0.017359771323472554, 0.013884596238054775, 0.012173294349190044,
        0.006510787329878303, 0.019574087895844396, -0.016294358558259496, 0.03195915981607111,
    ),
}  # fmt: skip
# (atan(t) / t - 1) / z in z = t^2, for z up to 1.
_ARCTANGENT = {
    F32: (
        -0.33333153, 0.19993773, -0.14211054, 0.106660046, -0.07552216, 0.043211915, -0.016367974,
        0.0029207065,
    ),
    F64: (
        -0.3333333333333307, 0.19999999999951482, -0.14285714282576265, 0.1111111100705825,
        -0.09090907003531629, 0.07692279845327435, -0.0666640410498815, 0.05880528087120267,
        -0.05253519729975456, 0.047223261077268076, -0.042191889117389206, 0.03664210931198149,
        -0.029904166673601528, 0.021985224866184483, -0.013900903882449812, 0.007196742590482137,
        -0.00288503976115056, 0.00083136404248785, -0.0001521698715498355, 1.3225964656571384e-05,
    ),
}  # fmt: skip


def arcsin(x: Val) -> Val:
    steep, angle = _reduced_arcsine(x)
    return with_sign(steep.select(_plus_right_angles(-2 * angle, x.like(1)), angle), x)


def arccos(x: Val) -> Val:
    steep, angle = _reduced_arcsine(x)
    angle = with_sign(angle, x)
    right_angles = steep.select((x < 0).select(x.like(2), 0), 1)
    return _plus_right_angles(steep.select(angle + angle, -angle), right_angles)


def arctan(x: Val) -> Val:
    return _polar_angle(x, x.like(1))


def arctan2(y: Val, x: Val) -> Val:
    # NumPy's float32 version is itself about 3 ulp off, which leaves no room for our error.
    return _polar_angle(y.to(F64), x.to(F64)).to(x.dtype)


def _polar_angle(y: Val, x: Val) -> Val:
    rise, run = abs(y), abs(x)
    steep, leftward = rise > run, with_sign(x.like(1), x) < 0
    t = steep.select(run, rise) / steep.select(rise, run)
    # Two zeros or two infinities have no quotient.
    t = Val.eq(rise, run).select(Val.eq(run, 0).select(x.like(0), 1), t)
    z = t * t
    angle = muladd(t * z, polynomial(z, _ARCTANGENT[x.dtype]), t)
    right_angles = steep.select(1, leftward.select(x.like(2), 0))
    return with_sign(_plus_right_angles((steep ^ leftward).select(-angle, angle), right_angles), y)


def _reduced_arcsine(x: Val) -> tuple[Val, Val]:
    """Whether `|x| > 1/2`; and if so `acos|x| / 2`, otherwise `asin|x|`."""
    a = abs(x)
    steep = a > 0.5
    z = steep.select(muladd(a, -0.5, 0.5), a * a)
    s = steep.select(z.intrinsic("sqrt"), a)
    return steep, muladd(s * z, polynomial(z, _ARCSINE[x.dtype]), s)


def _plus_right_angles(angle: Val, count: Val) -> Val:
    high, low = split(PI / 2, angle)
    return muladd(count, high, muladd(count, low, angle))
