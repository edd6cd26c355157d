"""Ops that make tensors."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import tigon as tg
from keras_tigon.src.tensors import as_dtype, convert_to_tensor, missing, promote
from tigon import Tensor, tf
from tigon.tf._ops.conversion import sizes


def array(x: Any, dtype: Any = None) -> Tensor:
    return convert_to_tensor(x, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    dims = sizes(shape)
    return tg.broadcast_to(
        tg.asarray(fill_value, as_dtype(dtype)), dims if isinstance(dims, list) else [dims]
    )


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return tg.zeros(sizes(shape), as_dtype(dtype))


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return tg.ones(sizes(shape), as_dtype(dtype))


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    tensor = convert_to_tensor(x)
    return full(tensor._shape, fill_value, tensor.dtype if dtype is None else dtype)


def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Tensor:
    return full_like(x, 1, dtype)


empty, empty_like = zeros, zeros_like


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    bounds = [0, start] if stop is None else [start, stop]
    bounds.append(1 if step is None else step)
    first, limit, gap = sizes(bounds)
    return tg.arange(
        first, limit, gap, promote(*bounds)[0].dtype if dtype is None else as_dtype(dtype)
    )


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    first, last = promote(start, stop, at_least=float)
    kind = first.dtype if dtype is None else as_dtype(dtype)
    values = tg.moveaxis(tg.linspace(first, last, sizes(num), kind, endpoint=endpoint), 0, axis)
    return (values, (last - first) / (sizes(num) - endpoint)) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    return convert_to_tensor(base ** linspace(start, stop, num, endpoint, axis=axis), dtype)


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return tg.eye(sizes(N), sizes(M), k, as_dtype(dtype))


def identity(n: Any, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:
    return tg.tril(ones([N, N if M is None else M], dtype), k)


def meshgrid(*x: Any, indexing: str = "xy") -> Any:
    return tf.meshgrid(*map(convert_to_tensor, x), indexing=indexing)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    tensor = convert_to_tensor(x)
    powers = tg.arange(tensor._shape[0] if N is None else N, dtype=tensor.dtype)
    return tensor[:, None] ** (powers if increasing else powers[::-1])


def bartlett(x: Any) -> Tensor:
    return tg.asarray(np.bartlett(operator.index(sizes(x))), as_dtype(None))


def kaiser(x: Any, beta: float) -> Tensor:
    return tg.asarray(np.kaiser(operator.index(sizes(x)), beta), as_dtype(None))


view = missing("view")
