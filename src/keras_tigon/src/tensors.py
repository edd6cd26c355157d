"""Keras's default dtypes and its rules of promotion, which are not NumPy's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend import config
from keras.src.backend.common.dtypes import result_type, standardize_dtype

import tigon as tg
from tigon import Tensor, tf
from tigon.ops.base.conversion import is_weak, promotion_key
from tigon.staging.trace.annotations import CarriedAnnotation

Op = Callable[..., Any]

LOGITS = CarriedAnnotation("_keras_logits")
"""What a softmax or a sigmoid was computed from."""


class StagedSeed(int):
    """Stands for a seed that each call of a staged function draws anew."""

    tensor: Tensor


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """The dtype that Keras means; None is its default float."""
    if isinstance(dtype, np.dtype):
        return dtype
    name = str(standardize_dtype(dtype))
    return tf.string if name == "string" else np.dtype(name)


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Tensor:
    """A tensor. Python's floats give Keras's default float, and its integers int32."""
    if sparse or ragged:
        raise ValueError("Keras on Tigon takes no sparse or ragged tensors")
    if type(x) is list and x and isinstance(x[0], StagedSeed):
        x = [x[0].tensor, *x[1:]]
    if dtype is not None:
        dtype = as_dtype(dtype)
        return tf.convert_to_tensor(x, dtype) if dtype is tf.string else tg.asarray(x, dtype)
    if type(x) is Tensor:
        return x
    if isinstance(x, tg.Variable):
        return tg.asarray(x)
    tensor = tf.convert_to_tensor(x)
    if tensor.dtype == tg.float32 and config.floatx() != "float32" and _is_untyped(x):
        return tg.asarray(x, as_dtype(None))
    return tensor


def _is_untyped(x: Any) -> bool:
    return all(map(_is_untyped, x)) if isinstance(x, list | tuple) else is_weak(x)


@functools.cache
def _promoted(keys: tuple[Any, ...], is_type: tuple[bool, ...], floatx: str) -> np.dtype[Any]:
    """The last two arguments keep entries apart: the dtype float64 equals the type `float`."""
    return as_dtype(result_type(*keys))


def promote(*values: Any, at_least: type = bool) -> list[Tensor]:
    """Tensors of one dtype. Python numbers take that of the tensors that they meet."""
    operands = [x if is_weak(x) else convert_to_tensor(x) for x in values]
    keys = (*map(promotion_key, operands), at_least)
    dtype = _promoted(keys, tuple([isinstance(key, type) for key in keys]), config.floatx())
    return [tg.asarray(x, dtype) for x in operands]


def floats(x: Any) -> Tensor:
    """A tensor of floats or complex numbers."""
    tensor = convert_to_tensor(x)
    if tensor.dtype.kind in "fc":
        return tensor
    return tg.astype(tensor, tg.float64 if tensor.dtype.itemsize == 8 else as_dtype(None))


def indices(x: Any) -> Tensor:
    """A tensor of integers."""
    tensor = convert_to_tensor(x)
    return tensor if tensor.dtype.kind in "iu" else tg.astype(tensor, tg.int32)


def unary(function: Op) -> Op:
    return lambda x: function(convert_to_tensor(x))


def inexact(function: Op) -> Op:
    return lambda x: function(floats(x))


def binary(function: Op, at_least: type = bool) -> Op:
    return lambda x1, x2: function(*promote(x1, x2, at_least=at_least))


def missing(name: str) -> Op:
    """An op that this back end lacks."""

    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"Keras's back end for Tigon does not have `{name}`")

    return refuse
