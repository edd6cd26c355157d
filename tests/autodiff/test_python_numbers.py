"""A derivative passes through `math`, `float` and copies, or the conversion raises."""

import cmath
import copy
import dataclasses
import math
from math import exp

import numpy as np
import pytest
from support import assert_close, domain_error

import tigon as tg
import tigon.tf as tf
from tigon.ops.surface.float_conversion import WITHOUT_SLOPE
from tigon.staging.trace.eager_needs import WITH_SLOPE

X, STEP = 0.6, 1e-5
UNARY = "sqrt sin cos tan asin acos atan exp expm1 sinh cosh tanh asinh log log1p log2 log10"
UNARY += " atanh erf erfc lgamma fabs radians degrees gamma cbrt exp2"


def staged(f):
    return tg.function(f, backend="numpy")


def difference(f):
    return lambda x: (f(x + STEP) - f(x - STEP)) / (2 * STEP)


def assert_slopes(f):
    """`f` works on plain floats too, which gives the reference."""
    x, one = tg.asarray(X), tg.asarray(1.0)
    forward = lambda f: lambda x: tg.jvp(f, (x,), (one,))[1]  # noqa: E731
    for mode in (tg.grad, forward):
        for slope in (mode(f), mode(staged(f)), staged(mode(f))):
            np.testing.assert_allclose(slope(x), difference(f)(X), 1e-7)


@pytest.mark.parametrize("name", UNARY.split())
def test_functions_of_math(name):
    function = getattr(math, name)
    assert_slopes(lambda x: function(x))


class Model:
    def price(self, x):
        return math.log(x, 3) * math.hypot(x, 2)


MODEL = Model()


def looped(x):
    total = 0.0
    while total < 3:
        total += math.exp(x) if x > 0 else float(x)
    return total * x


@dataclasses.dataclass
class Parameters:
    a: object


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * math.sin(x),
        lambda x: -(exp(2 * exp(x)) ** 2) / 3,
        lambda x: float(x) * x,
        lambda x: math.pow(x, x) + math.atan2(x, 2) + math.fmod(5 * x, 2) + math.acosh(1 + x),
        lambda x: math.fsum(x**n for n in range(4)) + math.prod([x, 2, x], start=3),
        lambda x: math.dist([x, 1], (2, x * x)) + math.gamma(x - 2) + math.cbrt(-x),
        lambda x: math.ldexp(x, 3) + math.frexp(9 * x)[0] * math.frexp(9 * x)[1] + math.ulp(1),
        lambda x: math.modf(-7 * x)[0] * math.modf(7 * x)[1] + math.nextafter(x, 2),
        lambda x: math.remainder(8 * x, x + 2) + math.remainder(x - X, 2) + math.fmod(x - X, 2),
        lambda x: MODEL.price(x),
        lambda x: x * math.floor(4 * x) * math.isfinite(x) + math.sqrt(x),
        lambda x: staged(lambda y: y * y)(math.exp(x)),
        looped,
        lambda x: x * copy.deepcopy([x])[0] * copy.copy(x),
        lambda x: x * dataclasses.asdict(Parameters(x))["a"],
    ],
)
def test_programs(f):
    assert_slopes(f)


def test_second_derivatives_batches_and_dtypes():
    def f(x):
        return x * math.exp(x)

    xs = np.array([0.5, 1.0], np.float32)
    assert_close(tg.grad(tg.grad(f))(X), (2 + X) * math.exp(X))
    slopes = tg.batch(tg.grad(f), backend="numpy")(xs)
    np.testing.assert_allclose(slopes, (1 + xs) * np.exp(xs), 1e-6)
    assert tg.value_and_grad(f)(xs[0])[0].dtype == np.float32
    with domain_error(math.sqrt, -1.0):
        tg.grad(lambda x: math.sqrt(x))(-1.0)


def test_no_function_of_math_is_left_out():
    of_integers = {"comb", "factorial", "gcd", "isqrt", "lcm", "perm"}
    by_operators = {"prod", "sumprod", "trunc"}
    functions = {name for name, f in vars(math).items() if callable(f) and name[0] != "_"}
    left = functions - {f.__name__ for f in WITH_SLOPE} - WITHOUT_SLOPE
    assert left <= of_integers | by_operators


def test_values_are_pythons_own():
    def f(x):
        remainders = [math.remainder(n * x, 2) for n in (-3, 1, 5, 1e17, 2.5)]
        return math.fsum([1e100 * x, x, -1e100 * x]), *remainders, *math.modf(-x), math.gamma(5 * x)

    x = tg.asarray(1.0)
    assert tg.jvp(f, [x], [x])[0] == staged(f)(x) == f(1.0)
    for wrong in (lambda x: math.gamma(-x), lambda x: math.remainder(x, 0)):
        with domain_error(wrong, 1.0):
            tg.grad(wrong)(x)


def kept_while_printed(x):
    print(y := cmath.exp(x).real)
    return x * y


def stored(x):
    array = np.zeros(1)
    array[0] = x
    return x * array[0]


def test_a_store_into_an_array_carries_the_derivative():
    assert_close(tg.grad(stored)(X), 2 * X)


def ceil(x):
    return min(x, 1.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: cmath.exp(x).real,
        kept_while_printed,
        lambda x: x * sum(tg.stack([x, x]).tolist()),
        lambda x: x * ceil(cmath.exp(-x).real),
    ],
)
def test_what_cannot_carry_a_derivative_raises(f):
    with pytest.raises(TypeError, match=r"drop the gradient.*\.item\(\)"):
        tg.grad(f)(X)


def report(x):
    print("%.1f" % x, "%.1f" % float(x), f"{x.tolist():.1f}", float(x))  # noqa: UP031
    text = "%.1f" % x  # noqa: UP031
    if math.isnan(x) or float(x) > 9 or not math.isclose(x, X):
        raise AssertionError(text)
    return x * x.item()


def test_printing_testing_and_constants(capsys):
    x = tg.asarray(X)
    with tg.GradientTape() as tape:
        tape.watch(x)
        y = report(x)
        with pytest.raises(TypeError, match="drop the gradient"):
            math.exp(x)
    assert_close([tape.gradient(y, x), tg.grad(report)(x)], [X, X])
    assert capsys.readouterr().out == "0.6 0.6 0.6 0.6\n" * 2


def test_a_custom_gradient_may_use_python_numbers():
    f = tg.custom_gradient(lambda x: (tg.asarray(math.gamma(x)), lambda g: 7 * g))
    assert_close(tg.grad(f)(X), 7.0)


def test_to_tensorflows_tape_a_number_is_a_constant():
    def f(x):
        return x * math.exp(x) if x > 0 else x

    def slope(f, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    x = tg.asarray(X)
    for found in (slope(f, x), slope(staged(f), x), staged(lambda x: slope(f, x))(x)):
        assert_close(found, math.exp(X))
