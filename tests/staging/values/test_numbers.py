"""Python's numbers keep Python's rules when compiled code computes them."""

import itertools
import math
import operator
import random
import string
from fractions import Fraction

import numpy as np
import pytest
from staging.series import series

import tigon as tg

COMPARISONS = [getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")]
INTEGERS = [0, 3, 2**53 - 1, 2**53 + 1, 2**53 + 4, 2**60 + 1, 2**63 - 1, -(2**53) - 1, -(2**63)]
FLOATS = [*map(float, INTEGERS), 0.5, -1e-300, 1e30, np.inf, np.nan]


def test_integers_and_floats_are_compared_exactly():
    def f(n, x):
        n, x = n.item(), x.item()
        pairs = (n, x), (x, n), (n, 2.0**53), (x, 2**53 + 1), (x, 2**70 + 1), (n, 0.5)
        return [compare(*pair) for pair in pairs for compare in COMPARISONS]

    staged = tg.function(f)
    for pair in itertools.product(INTEGERS, [*FLOATS, 2.0**70]):
        assert staged(*map(tg.asarray, pair)) == f(*map(tg.asarray, pair)), pair


@pytest.mark.parametrize("digits", [0, 1, 2, 3, 10])
def test_round_gives_pythons_digits(digits):
    draw = random.Random(digits)
    halves = [(draw.randrange(-(10**n), 10**n) + 0.5) / 10**digits for n in range(1, 17)]
    halves += [(n + 0.5) / 10**digits for n in range(-500, 500)]
    others = [draw.gauss(0, 10**n) for n in range(-12, 20) for _ in range(30)]
    values = [*halves, *others, -0.0, 1e308, np.inf, np.nan]
    rounded = tg.batch(lambda x: round(float(x), digits))(np.array(values))
    assert list(map(repr, rounded.tolist())) == [repr(round(x, digits)) for x in values]


@series(eager_calls=2)
def test_an_integer_may_outgrow_64_bits(stage):
    @stage
    def factorial(n):
        product = 1
        for k in range(n):
            product *= k + 1
        print("done")
        return product

    yield from (factorial(tg.asarray(n)) for n in (5, 30, 20))
    yield stage(lambda x: int(x))(tg.asarray(1e30))


@series(traces=3)
def test_the_draws_of_one_line_become_inputs_together(stage):
    f = stage(lambda x: x * sum([random.randint(0, 1) for _ in range(40)]))
    random.seed(0)
    yield from (f(tg.asarray(1.0)) for _ in range(10))


@series()
def test_the_methods_of_a_number(stage):
    yield stage(lambda x: (float(x).is_integer(), int(x).bit_length()))(tg.asarray(4.0))


@series(eager_calls=4)
def test_results_that_no_tensor_of_the_type_holds(stage):
    functions = [lambda x: int(x) % 2**64, lambda x: 2 ** int(x), lambda x: float(x) ** 0.5]
    for f in map(stage, functions):
        yield from (repr(f(tg.asarray(value))) for value in (4.0, -1.0))


@series()
def test_long_integers_as_operands(stage):
    f = stage(lambda x: (float(x) / 2**64, int(x) < 2**64, int(x) > -(2**2000), int(x) == 2**63))
    yield f(tg.asarray(2.0**62))


@series()
def test_isclose(stage):
    f = stage(lambda a, b: (math.isclose(a, b), math.isclose(a, b, rel_tol=0, abs_tol=0.1)))
    for pair in itertools.product([0.0, 0.05, 1.0, 1 + 1e-10, np.inf, np.nan], repeat=2):
        yield f(*map(tg.asarray, pair))


def test_a_fraction_is_returned():
    f = tg.function(lambda x: (x, Fraction(1, 3) + 1))
    assert [f(tg.asarray(1.0))[1] for _ in range(2)] == [Fraction(4, 3)] * 2


def test_an_object_that_cannot_be_returned_is_blamed_on_its_line():
    @tg.function
    def f(x):
        template = string.Template("$x")
        return x, template

    with pytest.raises(tg.StagingError, match=r"template = string\.Template"):
        f(tg.asarray(1.0))
