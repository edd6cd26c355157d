"""Random draws. The distributions are TensorFlow's; the numbers drawn are not."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from tigon import random
from tigon.core.dtypes import DType, float32, uint64
from tigon.core.tensor import Tensor
from tigon.export.importing.table import op, sizes
from tigon.ops.array.creation import zeros
from tigon.ops.random.prng import next_key

shared_keys: ContextVar[dict[tuple[int, int], Tensor]] = ContextVar("tigon.imported.keys")
"""By their seeds, those of the running call or trip: ops with the same seeds draw alike."""


def _key(seed: int, seed2: int) -> Tensor:
    if not (seed or seed2):
        return next_key()
    if (seed, seed2) not in (keys := shared_keys.get()):
        keys[seed, seed2] = next_key()
    return keys[seed, seed2]


def _stateless_key(key: Tensor, counter: Tensor) -> Tensor:
    return random.fold_in(random.fold_in(key[0], counter[0]), counter[-1])


def _define(stateful_name: str, stateless_name: str, draw: Callable[..., Tensor]) -> None:
    @op(stateful_name)
    def stateful(shape: Tensor, *, dtype: DType, seed: int = 0, seed2: int = 0) -> Tensor:
        return draw(sizes(shape), dtype=dtype, key=_key(seed, seed2))

    @op(stateless_name)
    def stateless(
        shape: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, *, dtype: DType = float32
    ) -> Tensor:
        return draw(sizes(shape), dtype=dtype, key=_stateless_key(key, counter))


_define("RandomUniform", "StatelessRandomUniformV2", random.uniform)
_define("RandomStandardNormal", "StatelessRandomNormalV2", random.normal)
_define("TruncatedNormal", "StatelessTruncatedNormalV2", random.truncated_normal)


@op("RandomUniformInt")
def _integers(shape: Tensor, low: Tensor, high: Tensor, *, seed: int = 0, seed2: int = 0) -> Tensor:
    return random.integers(sizes(shape), low, high, dtype=low.dtype, key=_key(seed, seed2))


@op("StatelessRandomUniformIntV2")
def _stateless_integers(
    shape: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, low: Tensor, high: Tensor
) -> Tensor:
    key = _stateless_key(key, counter)
    return random.integers(sizes(shape), low, high, dtype=low.dtype, key=key)


@op("StatelessRandomGetKeyCounter")
def _key_and_counter(seed: Tensor) -> list[Tensor]:
    return [random.fold_in(random.key(seed[0]), seed[1])[None], zeros([2], uint64)]
