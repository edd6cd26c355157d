"""The vector maths against NumPy, over each function's whole range."""

import ctypes
import functools
import math
import zlib

import mpmath
import numpy as np
import pytest

from tigon.backends.native.emit import access
from tigon.backends.native.emit.vecmath.error_function import erf, erfc
from tigon.backends.native.emit.vecmath.powers import fractional_power
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.lower.kernels.lanewise import OPERATIONS
from tigon.backends.native.toolchain import jit
from tigon.backends.native.toolchain.ir_builder import F32, F64, PTR, WORD, Module, Type
from tigon.backends.native.toolchain.target import host_target

SAMPLES = 20_000
WIDE, ODD = 32, 7

every_function = pytest.mark.parametrize("name", FUNCTIONS)
both_dtypes = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


def elementwise_module(function, arity, type):
    module = Module(host_target())
    with module.function("run", None, [WORD, *[PTR] * (1 + arity)], exported=True) as code:
        count, target, *sources = code.parameters
        with code.for_range(0, count, type.lanes) as index:
            operands = [access.load(source, type, index) for source in sources]
            access.store(target, function(*operands), index)
        code.ret()
    return module


@functools.cache
def compiled(function, arity, type):
    return jit.link(elementwise_module(function, arity, type), ["run"])


def run(function, arguments, lanes=WIDE):
    count, dtype = len(arguments[0]), arguments[0].dtype
    padded = [np.pad(argument, (0, -count % lanes)) for argument in arguments]
    result = np.empty_like(padded[0])
    address = compiled(function, len(arguments), Type(dtype, lanes))["run"]
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (2 + len(arguments)))(address)
    kernel(len(result), *(array.ctypes.data for array in (result, *padded)))
    return result[:count]


def numpy_result(name, arguments, working_dtype=None):
    with np.errstate(all="ignore"):
        widened = [argument.astype(working_dtype or argument.dtype) for argument in arguments]
        return getattr(np, name)(*widened).astype(arguments[0].dtype)


def rounded_result(name, arguments):
    """Worked out in higher precision: NumPy's own SIMD routines can be several ulp off."""
    return numpy_result(name, arguments, F64 if arguments[0].dtype == F32 else np.longdouble)


def ulps_apart(got, expected):
    """How many floats apart. A wrong sign, even of zero, or a wrong NaN is infinitely far."""
    steps = np.abs(abs(got).view(f"i{got.itemsize}") - abs(expected).view(f"i{got.itemsize}"))
    wrong = (np.signbit(got) != np.signbit(expected)) | np.isnan(got) | np.isnan(expected)
    return np.where(np.isnan(got) & np.isnan(expected), 0, np.where(wrong, np.inf, steps))


def assert_within(ulps, got, expected, arguments):
    distance = ulps_apart(got, expected)
    worst = distance.argmax()
    where = [argument[worst] for argument in arguments]
    assert distance[worst] <= ulps, f"at {where}: got {got[worst]!r}, not {expected[worst]!r}"


def special_values(dtype):
    info = np.finfo(dtype)
    odd_limit = 2.0 ** (info.nmant + 1)
    values = [0, info.smallest_subnormal, info.tiny, info.eps, 1 / 3, 0.5, 1 - info.epsneg, 1]
    values += [1 + info.eps, 1.5, 2, 3, 1000, 1001, odd_limit / 2 - 0.5, odd_limit - 1, odd_limit]
    values = np.array([*values, 1e30, info.max, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


def any_floats(rng, dtype, count):
    """Uniform over bit patterns, so every exponent is as likely. NaNs are made quiet."""
    values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isnan(values), np.nan, values)


def unary_samples(rng, dtype, count):
    info = np.finfo(dtype)
    small = rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant - 3, 0, count)
    overflow, underflow = np.log(float(info.max)), np.log(float(info.smallest_subnormal))
    thresholds = [overflow, overflow + np.log(2), underflow, np.log(float(info.tiny))]
    groups = [
        any_floats(rng, dtype, count),
        *(rng.uniform(0, limit, count) for limit in (1, 3, 25, -underflow * 1.1)),
        rng.uniform(0, 2, count) * float(info.tiny),
        2 ** rng.uniform(0, 60, count),
        small,
        rng.choice([0.5, 1, np.sqrt(2), np.sqrt(0.5)], count) + small,
        rng.choice(thresholds, count) + small,
        np.round(2 ** rng.uniform(0, 44, count)) * (np.pi / 2),
    ]
    return [(group * rng.choice([-1, 1], count)).astype(dtype) for group in groups]


def binary_samples(name, rng, dtype, count):
    info = np.finfo(dtype)
    x = np.concatenate(unary_samples(rng, dtype, count // 4))
    groups = [(x, rng.permutation(x))]
    if name == "power":
        # Exponents that spread the result over the whole range, however near 1 the base is.
        octaves = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, len(x))
        spread = octaves / np.log2(abs(x))
        groups += [(abs(x), spread), (x, np.round(spread))]
        groups += [(abs(x), rng.uniform(-1.2, 1.2, len(x)))]
    else:
        groups += [(x, x * rng.uniform(-4, 4, len(x)))]
    return [np.concatenate(side).astype(dtype) for side in zip(*groups, strict=True)]


def samples(name, dtype, count=SAMPLES):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    with np.errstate(all="ignore"):
        if getattr(np, name).nin == 2:
            return binary_samples(name, rng, dtype, count)
        return [np.concatenate(unary_samples(rng, dtype, count))]


def special_grid(name, dtype):
    axes = [special_values(dtype)] * getattr(np, name).nin
    return [axis.ravel() for axis in np.meshgrid(*axes)]


@every_function
@both_dtypes
def test_accuracy_over_the_whole_range(name, dtype):
    arguments = samples(name, dtype)
    got = run(FUNCTIONS[name], arguments)
    assert_within(3, got, rounded_result(name, arguments), arguments)
    assert_within(4, got, numpy_result(name, arguments), arguments)


@every_function
@both_dtypes
def test_special_values(name, dtype):
    arguments = special_grid(name, dtype)
    got, expected = run(FUNCTIONS[name], arguments), rounded_result(name, arguments)
    assert_within(3, got, expected, arguments)
    exact = np.isin(abs(expected), [0, np.inf]) | (abs(arguments[0]) == 0)
    np.testing.assert_array_equal(got[exact], expected[exact])


@every_function
@both_dtypes
@pytest.mark.parametrize("lanes", [1, ODD])
def test_a_result_depends_on_neither_the_width_nor_the_other_lanes(name, dtype, lanes):
    sides = zip(samples(name, dtype, 1000), special_grid(name, dtype), strict=True)
    arguments = [np.concatenate(side) for side in sides]
    expected = run(FUNCTIONS[name], arguments)
    order = np.random.default_rng(0).permutation(len(expected))
    shuffled = [argument[order] for argument in arguments]
    assert_within(0, run(FUNCTIONS[name], shuffled, lanes), expected[order], shuffled)


@pytest.mark.parametrize("name", ["sin", "power"])
def test_the_widest_vectors(name):
    arguments = samples(name, F32, 1000)
    expected = run(FUNCTIONS[name], arguments)
    assert_within(0, run(FUNCTIONS[name], arguments, lanes=256), expected, arguments)


@functools.cache
def nearest_to_right_angles(dtype):
    """For each exponent, the float nearest to a multiple of pi/2, by continued fractions."""
    digits, found = np.finfo(dtype).nmant + 1, []
    with mpmath.workprec(1400):
        for exponent in range(1 - digits, np.finfo(dtype).maxexp - digits):
            rest, previous, significand = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while significand < 2**digits:
                quotient = int(1 / rest)
                rest = 1 / rest - quotient
                previous, significand = significand, quotient * significand + previous
            found += [previous * 2.0**exponent, -previous * 2.0**exponent]
    return np.array(found, dtype)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
@both_dtypes
def test_the_hardest_arguments_to_reduce(name, dtype):
    # NumPy is no reference here: it is thousands of ulp off at sin(410195257422896.8).
    x = nearest_to_right_angles(dtype)
    with mpmath.workprec(200):
        expected = np.array([float(getattr(mpmath, name)(value)) for value in x.tolist()], dtype)
    assert_within(3, run(FUNCTIONS[name], [x]), expected, [x])


@both_dtypes
@pytest.mark.parametrize("exponent", [-1 / 3, 0.0, 0.5, 3.0, -2.5])
def test_power_with_a_constant_exponent(dtype, exponent):
    x = np.concatenate([*samples("log", dtype, 1000), special_values(dtype)])
    got = run(lambda base: FUNCTIONS["power"](base, base.like(exponent)), [x], lanes=8)
    assert_within(0, got, run(FUNCTIONS["power"], [x, np.full_like(x, exponent)]), [x])


@both_dtypes
@pytest.mark.parametrize("exponent", [-1 / 3, 0.2, 0.8, -0.8, 1e-9])
def test_a_fractional_power(dtype, exponent):
    x = np.concatenate([*samples("log", dtype, 5000), special_values(dtype)])
    y = np.full_like(x, exponent)
    got = run(lambda base: fractional_power(base, float(y[0])), [x], lanes=8)
    assert_within(1, got, rounded_result("power", [x, y]), [x])


@both_dtypes
def test_results_that_are_whole_numbers_are_exact(dtype):
    base, exponent = (axis.ravel() for axis in np.mgrid[-20:21, 0:6])
    got = run(FUNCTIONS["power"], [base.astype(dtype), exponent.astype(dtype)])
    np.testing.assert_array_equal(got, base**exponent)
    octaves, decades = np.arange(-149, 128), np.arange(11)
    np.testing.assert_array_equal(run(FUNCTIONS["log2"], [(2.0**octaves).astype(dtype)]), octaves)
    np.testing.assert_array_equal(run(FUNCTIONS["log10"], [(10**decades).astype(dtype)]), decades)


def test_sin_and_cos_of_one_argument_share_their_work():
    def both(x):
        return FUNCTIONS["sin"](x) - FUNCTIONS["cos"](x)

    def multiply_adds(function):
        return str(elementwise_module(function, 1, Type(F64, WIDE))).count("@llvm.fm")

    assert multiply_adds(both) == multiply_adds(FUNCTIONS["sin"])
    x = samples("sin", F64, 1000)
    assert_within(0, run(both, x), run(FUNCTIONS["sin"], x) - run(FUNCTIONS["cos"], x), x)


@pytest.mark.parametrize("function", [erf, erfc])
def test_the_error_functions_in_float32(function):
    spread = np.random.default_rng(0).uniform(-4, 11, 5 * SAMPLES).astype(F32)
    x = np.concatenate([*samples("tanh", F32, 2000), special_values(F32), spread])
    expected = np.array([*map(getattr(math, function.__name__), x.tolist())]).astype(F32)
    assert_within(4, run(function, [x]), expected, [x])


def softplus(x):
    return OPERATIONS["logaddexp"](x, x.like(0))


@both_dtypes
def test_softplus(dtype):
    x = np.concatenate([*samples("exp", dtype, 4000), special_values(dtype)])
    assert_within(3, run(softplus, [x]), rounded_result("logaddexp", [x, np.zeros_like(x)]), [x])


@both_dtypes
def test_logistic(dtype):
    x = np.concatenate([*samples("exp", dtype, 4000), special_values(dtype)])
    x = np.concatenate([x, -x])
    with np.errstate(all="ignore"):
        decayed = np.exp(-abs(x.astype(F64 if dtype == F32 else np.longdouble)))
        expected = (np.where(x < 0, decayed, 1) / (1 + decayed)).astype(dtype)
    assert_within(3, run(OPERATIONS["logistic"], [x]), expected, [x])
