"""The integer functions of `math`, and the methods of `int`.

They work on Python's numbers, so a result of over 64 bits sends the call to plain Python.
"""

from __future__ import annotations

from typing import Any

from tigon.staging.trace.own_code import staged

_LARGEST_FACTOR = 3_037_000_499  # Its square still fits in 64 bits.


@staged
def bit_length(number: Any) -> Any:
    rest, length = abs(number), 0
    for width in (32, 16, 8, 4, 2, 1):
        step = width * (rest >> width > 0)
        rest, length = rest >> step, length + step
    return length + rest


@staged
def bit_count(number: Any) -> Any:
    rest, count = abs(number), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


@staged
def _product(a: Any, b: Any, modulus: Any) -> Any:
    if modulus <= _LARGEST_FACTOR:
        return a * b % modulus
    total = 0
    while b:
        if b & 1:
            total = (total - modulus + a) % modulus
        a, b = (a - modulus + a) % modulus, b >> 1
    return total


@staged
def power(base: Any, exponent: Any, modulus: Any) -> Any:
    """For an exponent that is not negative, and a modulus that is positive."""
    result, base = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = _product(result, base, modulus)
        base, exponent = _product(base, base, modulus), exponent >> 1
    return result


@staged
def gcd(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return abs(a)


@staged
def lcm(a: Any, b: Any) -> Any:
    return abs(a // gcd(a, b) * b) if a and b else 0


@staged
def isqrt(number: Any) -> Any:
    if number < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = 1 << (bit_length(number) + 1) // 2
    while root and root > number // root:
        root = (root + number // root) // 2
    return root


@staged
def perm(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = 1 * (k <= n)
    for taken in range(k * result):
        result *= n - taken
    return result


@staged
def comb(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    result = 1 * (k <= n)
    for taken in range(min(k, n - k)):
        common = gcd(result, taken + 1)  # So that no step is larger than the result.
        result = result // common * ((n - taken) // ((taken + 1) // common))
    return result
