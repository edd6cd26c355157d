"""Integer division takes several routes, by its divisor and the size of its operands."""

import numpy as np
import pytest

import tigon as tg

DTYPES = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]


def numbers(dtype, most_bits):
    """Powers of two and their neighbours, of both signs."""
    limits = np.iinfo(dtype)
    near = {s * 2**n + d for n in range(most_bits + 1) for d in (-1, 0, 1) for s in (1, -1)}
    return np.array(sorted(n for n in near if limits.min <= n <= limits.max), dtype)


def assert_divides(got, a, b):
    with np.errstate(all="ignore"):
        for result, expected in zip(got, np.divmod(a, b), strict=True):
            np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_by_a_variable(dtype):
    divide = tg.function(lambda a, b: (a // b, a % b))
    # One large operand sends its whole vector the slow way, so each limit is tried by itself.
    for most_bits in (49, 50, 51, 53, 64):
        a, b = (np.resize(x, 160_000) for x in np.meshgrid(*[numbers(dtype, most_bits)] * 2))
        assert_divides(divide(a, b), a, b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_by_a_constant(dtype):
    a, limits = numbers(dtype, 64), np.iinfo(dtype)
    divisors = [n for n in (0, 1, -1, 2, -4, 7, 64, limits.max // 2 + 1) if n >= limits.min]
    results = tg.function(lambda a: [(a // b, a % b) for b in divisors])(a)
    for got, b in zip(results, divisors, strict=True):
        assert_divides(got, a, np.asarray(b, dtype))


def test_just_below_a_multiple():
    rng = np.random.default_rng(0)
    b = rng.integers(1, 2 ** rng.integers(1, 50, 20_000))
    a = (2**50 // b * b - 1) * rng.choice([1, -1], len(b))
    assert_divides(tg.function(lambda a, b: (a // b, a % b))(a, b), a, b)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_python_integers_in_a_gang_divide_as_python_does(dtype):
    def divide(a, b):
        return divmod(int(a), int(b))

    staged = tg.batch(divide)
    for most_bits in (31, 50, 62):
        a, b = (x.ravel() for x in np.meshgrid(*[numbers(dtype, most_bits)] * 2))
        with pytest.raises(ZeroDivisionError):
            staged(a, b)
        a, b = a[b != 0], b[b != 0]
        quotients, rests = (x.tolist() for x in staged(a, b))
        assert list(zip(quotients, rests, strict=True)) == list(map(divide, a, b))
