"""Calls from compiled code back to Python: effects, and the ops that XLA has no kernel for."""

from __future__ import annotations

import contextvars
import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from tigon.backends.xla.lowerings import JaxValue
from tigon.core.dtypes import Array, DType, bool_, real_dtype, uint8
from tigon.core.errors import located
from tigon.graph.ir import Node
from tigon.ops.base.effects import effect_p

_calls: dict[int, HostSession] = {}
_numbers = itertools.count()


class HostSession:
    """The host's side of one call, which may take several attempts as its stacks grow."""

    def __init__(self, repeatable: bool) -> None:
        self.number = np.int32(next(_numbers) % 2**31)
        self.error: BaseException | None = None
        self.abandoned = False
        self._context = contextvars.copy_context()
        self._repeatable, self._position = repeatable, 0
        self._done: list[Sequence[Array]] = []
        """What the effects and the user's ops gave. A later attempt does not run them again."""

    @contextmanager
    def attempt(self) -> Iterator[None]:
        _calls[int(self.number)], self._position = self, 0
        try:
            yield
        finally:
            del _calls[int(self.number)]

    def run(self, node: Node, inputs: Sequence[Array]) -> Sequence[Array] | None:
        """The node's outputs, or None if the program is to stop."""
        if self.abandoned:
            return None
        is_logged = self._repeatable and (node.primitive is effect_p or node.primitive.foreign)
        if is_logged:
            self._position += 1
            if self._position <= len(self._done):
                return self._done[self._position - 1]
        try:
            outputs = self._context.run(_compute, node, inputs)
        except BaseException as error:  # It must not pass through XLA, which would lose its type.
            self.error = located(error, node.location)
            return None
        if is_logged:
            self._done.append(outputs or ())
        return outputs


def _compute(node: Node, inputs: Sequence[Array]) -> Sequence[Array]:
    with np.errstate(all="ignore"):
        return node.compute(inputs)


# Values travel as bytes, since JAX would narrow 64-bit ones in XLA's threads, where x64 is off.
def _to_bytes(x: JaxValue) -> JaxValue:
    if x.dtype.kind == "c":
        x = jnp.stack([jnp.real(x), jnp.imag(x)], -1)
    return lax.bitcast_convert_type(x.astype(uint8) if x.dtype == bool_ else x, uint8).ravel()


def _from_bytes(data: JaxValue, dtype: DType, shape: Any) -> JaxValue:
    if dtype.itemsize == 1:
        return data.astype(dtype).reshape(shape)
    part = real_dtype(dtype)
    values = lax.bitcast_convert_type(data.reshape(-1, part.itemsize), part)
    return (lax.complex(values[::2], values[1::2]) if dtype.kind == "c" else values).reshape(shape)


def _answer(
    node: Node, types: Sequence[Any], number: JaxValue, stopped: JaxValue, *data: JaxValue
) -> list[Array]:
    """What XLA calls: gives whether the program has stopped, then each output's bytes."""
    outputs = None
    if not np.asarray(stopped) and (call := _calls.get(int(np.asarray(number)))) is not None:
        pairs = zip(data, types, strict=True)
        inputs = [np.array(x).view(dtype).reshape(shape) for x, (dtype, shape) in pairs]
        outputs = call.run(node, inputs)
    if outputs is None:
        return [np.array(True), *[np.zeros(size, uint8) for size in _sizes(node)]]
    pairs = zip(outputs, node.outputs, strict=True)
    return [np.array(False), *[y.astype(v.type.dtype).ravel().view(uint8) for y, v in pairs]]


def _sizes(node: Node) -> list[int]:
    return [(y.type.size or 0) * y.type.dtype.itemsize for y in node.outputs]


def call_host(
    node: Node, inputs: Sequence[JaxValue], number: JaxValue, stopped: JaxValue
) -> tuple[JaxValue, list[JaxValue]]:
    """Run a node in Python unless the program has stopped. Gives whether it has now, and results.

    Each call takes the flag that the one before it gave, which keeps them in order.
    """
    answer = functools.partial(_answer, node, [(x.dtype, x.shape) for x in inputs])
    types = [jax.ShapeDtypeStruct((), bool_)]
    types += [jax.ShapeDtypeStruct((size,), uint8) for size in _sizes(node)]
    stopped, *data = io_callback(answer, types, number, stopped, *map(_to_bytes, inputs))
    pairs = zip(data, node.outputs, strict=True)
    return stopped, [_from_bytes(x, y.type.dtype, y.type.shape) for x, y in pairs]
