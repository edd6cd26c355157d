"""Poisson, gamma and binomial draws from a key: NumPy's C functions, on the bits of Philox."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import NativeArray, Size, plus, product, times
from tigon.backends.native.emit.bit_generators import philox_doubles, seeded_philox
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.vecmath.exponential import exp
from tigon.backends.native.lower.kernels.draws import FUEL_PER_DRAW, of_generator
from tigon.backends.native.toolchain.ir_builder import I64, U64, DType, Type, Val
from tigon.core.errors import Location
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.random.rejection import draw_p

_CYCLES_PER_DRAW = 100
_MAX_RATE = 2.0**63 - 10 * math.sqrt(2.0**63)  # Beyond it, a count might not fit.
_SMALL_RATE = 10  # Below it, NumPy multiplies uniform numbers.

_FAULTS: dict[str, dict[str, Callable[..., Val]]] = {
    "poisson": {
        "lam < 0 or lam contains NaNs": lambda rate: ~(rate >= 0),
        "lam value too large": lambda rate: rate > _MAX_RATE,
    },
    "standard_gamma": {"shape < 0": lambda concentration: concentration < 0},
    "binomial": {
        "p < 0, p > 1 or p contains NaNs": lambda n, p: ~((p >= 0) & (p <= 1)),
        "n < 0": lambda n, p: n < 0,
    },
}
"""What NumPy refuses before it calls its C functions, which might otherwise never return."""


def _small_poisson(key: Val, rate: Val) -> Val:
    """NumPy's first draw from a key: how many uniform numbers keep a product above `exp(-rate)`.

    It takes a block of them at a time, which spares a call and a branch for each.
    """
    code, limit = key.code, exp(-rate)
    block, product, count = (
        code.local(key.like(0)),
        code.local(rate.like(1)),
        code.local(code.word(0)),
    )
    with code.loop() as continue_if:
        for uniform in philox_doubles(key, block.get()):
            product.set(product.get() * uniform)
            count.set(count.get() + (product.get() > limit).to(I64))
        block.set(block.get() + 1)
        continue_if(product.get() > limit)
    return count.get()


def _draw_for_member(
    frame: Frame,
    member: Size,
    method: str,
    location: Location | None,
    sizes: tuple[Size, Size],
    keys: Val,
    parameters: Sequence[tuple[Val, DType]],
    result: tuple[Val, DType],
) -> None:
    (count, members), frame.location = sizes, location
    key, code = load(keys, Type(U64), member), frame.code
    bits, sample = seeded_philox(key), of_generator(method, result[1])
    assert sample is not None
    with code.for_range(0, count) as i:
        position = plus(times(i, members), member)
        values = [load(data, Type(dtype), position) for data, dtype in parameters]
        for message, is_wrong in _FAULTS[method].items():
            frame.raise_if(is_wrong(*values), ValueError(message))
        if method == "poisson" and isinstance(count, int) and count == 1:
            with code.when(values[0] < _SMALL_RATE):
                store(result[0], _small_poisson(key, values[0]), position)
            with code.when(values[0] >= _SMALL_RATE):
                store(result[0], sample(bits, *values), position)
        else:
            store(result[0], sample(bits, *values), position)
        frame.spend_fuel(FUEL_PER_DRAW)


def _draw(frame: Frame, node: Node, key: NativeArray, *parameters: NativeArray) -> Any:
    """The key has an axis for each enclosing batch, and the parameters end in the same axes."""
    method, type, dims = node.attrs["method"], node.outputs[0].type, parameters[0].dims
    if len(key.dims) > len(dims) or of_generator(method, type.dtype) is None:
        return NotImplemented
    for x in (key, parameters[-1]):
        for own, size in zip(x.dims[::-1], dims[::-1], strict=False):
            frame.same_size(own, size, "draw: sizes {} and {} differ")
    result = frame.workspace(type, dims)
    count, members = product(dims[: len(dims) - len(key.dims)]), product(key.dims)
    sources = [(frame.address(x), x.dtype) for x in parameters]
    args = method, frame.location, (count, members), frame.address(key), sources
    cycles = times(count, _CYCLES_PER_DRAW)
    outlining.parallel_for(
        frame, members, cycles, _draw_for_member, *args, (result.data, type.dtype)
    )
    return frame.coerce(result, type)


LOWERINGS: dict[Primitive, Callable[..., Any]] = {draw_p: _draw}
