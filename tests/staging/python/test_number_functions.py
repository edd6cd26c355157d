"""The methods of Python's numbers, the integer functions of `math`, and `cmath`."""

import cmath
import itertools
import math

import pytest
from staging.dynamic.plain import outcome

import tigon as tg

INTEGERS = (0, 1, -1, 2, 7, -12, 20, 64, 2**31 + 5, 2**62 - 1)
SMALL = (0, 1, -1, 5, 12, 20, 40)


def check(f, calls):
    staged = tg.jit(f, backend="numpy")
    for args in calls:
        got, expected = outcome(staged, args), outcome(f, args)
        assert got == expected or got[1][0][1][0] == expected[1][0][1][0] == "ValueError", args
    assert staged.trace_count <= 2


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (a.bit_length(), b.bit_count(), a.conjugate(), a.real, a.imag),
        lambda a, b: (math.gcd(a, b), math.gcd(a, 12, b), math.lcm(a, b)),
        lambda a, b: math.isqrt(a),
        lambda a, b: pow(a, 5, b),
        lambda a, b: pow(3, a, b),
        lambda a, b: (a / 4).is_integer(),
    ],
)
def test_integers(f):
    check(f, itertools.product(INTEGERS, INTEGERS[::3]))


@pytest.mark.parametrize("f", [math.comb, math.perm, lambda n, k: math.factorial(n)])
def test_counting(f):
    check(lambda n, k: f(n, k), itertools.product(SMALL, SMALL))


@pytest.mark.parametrize("name", [x for x in dir(cmath) if callable(getattr(cmath, x))][1:])
def test_cmath(name):
    function = getattr(cmath, name)

    def f(x, y):
        if name in ("rect", "isclose"):
            return function(x, y)
        return function(complex(x, y))

    check(f, itertools.product((0.0, 1.0, -2.5, 800.0, math.inf), (0.0, -0.0, 0.75)))
