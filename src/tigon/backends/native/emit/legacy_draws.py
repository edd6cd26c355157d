"""The draws of `RandomState` and of Python's `random`, which no library exports as C functions.

Both promise the same numbers in every version, so these algorithms never change.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.bit_generators import DOUBLE, Bits
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, U64, WORD, Type, Val

_SQUEEZE = 0.0331  # Marsaglia and Tsang's bound, below which they accept a candidate.


def leading_zeros(x: Val) -> Val:
    return x.code.call("llvm.ctlz.i64", WORD, x, x.code.constant(False, Type(BOOL))).to(U64)


def _libm(name: str, *operands: Val) -> Val:
    """The C library's function, so that the result is rounded as the real draw's is."""
    return operands[0].code.call(name, DOUBLE, *operands)


def _in_pairs(bits: Bits, make: Callable[[], tuple[Val, Val]]) -> Val:
    """Normals are made two at a time. The state ends with a flag and the one that is kept."""
    code, state, has_spare, spare = bits.code, bits.state, bits.words - 3, bits.words - 1
    result, was_kept = code.local(load(state, DOUBLE, spare)), load(state, WORD, has_spare)
    store(state, was_kept ^ 1, has_spare)
    store(state, 0, spare)
    with code.when(was_kept.eq(0)):
        first, second = make()
        result.set(first)
        store(state, second, spare)
    return result.get()


def _until_accepted(
    bits: Bits, attempt: Callable[[], tuple[Val, ...]], count: int = 1
) -> list[Val]:
    """`attempt` gives whether it has succeeded, and then so many numbers."""
    results = [bits.code.local(bits.code.constant(0.0, DOUBLE)) for _ in range(count)]
    with bits.code.loop() as continue_if:
        is_accepted, *values = attempt()
        for result, value in zip(results, values, strict=True):
            result.set(value)
        continue_if(~is_accepted)
    return [result.get() for result in results]


def _first_that_holds(bits: Bits, *cases: tuple[Val | None, Callable[[], Val]]) -> Val:
    """Runs only that case. The condition of the last is None."""
    result, index = bits.code.local(bits.code.constant(0.0, DOUBLE)), bits.code.word(len(cases) - 1)
    for number, (condition, _) in reversed(list(enumerate(cases))):
        index = index if condition is None else condition.select(number, index)

    def run(case: Callable[[], Val]) -> None:
        result.set(case())

    bits.code.switch(index, [functools.partial(run, case) for _, case in cases])
    return result.get()


def _exponential(bits: Bits) -> Val:
    return -_libm("log", 1.0 - bits.double())


def _normal(bits: Bits) -> Val:
    """Marsaglia's polar method."""

    def point_in_disc() -> tuple[Val, ...]:
        x, y = (2.0 * bits.double() - 1.0 for _ in range(2))
        square = x * x + y * y
        return (square < 1.0) & square.ne(0.0), x, y, square

    def pair() -> tuple[Val, Val]:
        x, y, square = _until_accepted(bits, point_in_disc, 3)
        factor = (-2.0 * _libm("log", square) / square).intrinsic("sqrt")
        return factor * y, factor * x

    return _in_pairs(bits, pair)


def _gamma(bits: Bits, shape: Val) -> Val:
    """By rejection: Marsaglia and Tsang's method (2000) for a shape above 1."""

    def small() -> tuple[Val, ...]:
        u, v = bits.double(), _exponential(bits)
        is_head = u <= 1.0 - shape
        y = is_head.select(0.0, -_libm("log", (1.0 - u) / shape))
        x = _libm("pow", is_head.select(u, 1.0 - shape + shape * y), 1.0 / shape)
        return x <= v + y, x

    def large() -> tuple[Val, ...]:
        base = shape - 1.0 / 3.0
        spread = 1.0 / (9.0 * base).intrinsic("sqrt")

        def positive() -> tuple[Val, ...]:
            x = _normal(bits)
            return ~(1.0 + spread * x <= 0.0), x

        (x,) = _until_accepted(bits, positive)
        root, u = 1.0 + spread * x, bits.double()
        v = root * root * root
        is_below = _libm("log", u) < 0.5 * x * x + base * (1.0 - v + _libm("log", v))
        is_squeezed = u < 1.0 - _SQUEEZE * (x * x) * (x * x)
        return is_squeezed | is_below | shape.ne(shape), base * v  # NaN must not loop for ever.

    return _first_that_holds(
        bits,
        (shape.eq(1.0), lambda: _exponential(bits)),
        (shape.eq(0.0), lambda: shape),
        (shape < 1.0, lambda: _until_accepted(bits, small)[0]),
        (None, lambda: _until_accepted(bits, large)[0]),
    )


def _beta(bits: Bits, a: Val, b: Val) -> Val:
    """Jöhnk's method where neither parameter is above 1, and else a ratio of gammas."""

    def johnk() -> tuple[Val, ...]:
        u, v = bits.double(), bits.double()
        x, y = _libm("pow", u, 1.0 / a), _libm("pow", v, 1.0 / b)
        if_underflow = 1.0 / (1.0 + _libm("exp", _libm("log", v) / b - _libm("log", u) / a))
        return x + y <= 1.0, (x + y > 0.0).select(x / (x + y), if_underflow)

    def ratio() -> Val:
        first = _gamma(bits, a)
        return first / (first + _gamma(bits, b))

    are_small = (a <= 1.0) & (b <= 1.0)
    return _first_that_holds(
        bits, (are_small, lambda: _until_accepted(bits, johnk)[0]), (None, ratio)
    )


def _student(bits: Bits, freedom: Val) -> Val:
    normal, half = _normal(bits), freedom / 2.0
    return half.intrinsic("sqrt") * normal / _gamma(bits, half).intrinsic("sqrt")


def _python_range(bits: Bits, low: Val, high: Val) -> Val:
    """Python draws as many bits as the width has, until they are below it."""
    code, width = bits.code, (high - low).to(U64)
    length, result = 64 - leading_zeros(width.to(I64)), code.local(width)
    with code.loop() as continue_if:
        first = bits.uint32().to(U64)
        result.set(first >> (32 - length.intrinsic("umin", 32)))
        with code.when(length > 32):
            result.set(first | ((bits.uint32().to(U64) >> (64 - length)) << 32))
        continue_if(result.get() >= width)
    return low + result.get().to(I64)


def _python_gauss(bits: Bits, mean: Val, deviation: Val) -> Val:
    """Box and Muller's method."""

    def pair() -> tuple[Val, Val]:
        angle = bits.double() * math.tau
        radius = (2.0 * _exponential(bits)).intrinsic("sqrt")
        return _libm("cos", angle) * radius, _libm("sin", angle) * radius

    return mean + _in_pairs(bits, pair) * deviation


OF_RANDOM_STATE: dict[str, Callable[..., Val]] = {
    "beta": _beta,
    "chisquare": lambda bits, freedom: 2.0 * _gamma(bits, freedom / 2.0),
    "standard_exponential": _exponential,
    "standard_gamma": _gamma,
    "standard_normal": _normal,
    "standard_t": _student,
}
OF_PYTHON: dict[str, Callable[..., Val]] = {"gauss": _python_gauss, "randrange": _python_range}
