"""Python numbers that take a narrow dtype where paths meet. That must never change a value.

An integer that has taken such a dtype travels with a flag, which says that plain Python still has
an `int` there. Arithmetic that would wrap only in the compiled code makes the call bail out:

    w = 200 if c else x[0]          w, is_int = cond(c, else: (x[0], False), then: (200, True))
    w + w                           check(is_int & (int64(w) + int64(w) != w + w))
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import DType, int64
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.surface.python_numbers import beyond_dtype_if

_MAY_WRAP = (
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.pow, operator.lshift),
    *(operator.neg, operator.abs, operator.invert, operator.truediv, operator.mod),
    *(operator.rshift, operator.and_, operator.or_, operator.xor),
)


class _MayBeInt(NamedTuple):
    """The state of an IR value."""

    flag: Tensor | bool


def is_narrow_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype != int64


def is_int(value: Any) -> Tensor | bool:
    """Whether plain Python may have an `int` for it, on the path that a call takes."""
    if is_weak(value):
        return value.dtype.kind in "bi" if isinstance(value, Tensor) else isinstance(value, int)
    if not (isinstance(value, Symbol) and is_narrow_integer(value.dtype)):
        return False
    heap = getattr(value.builder, "heap", None)
    state = None if heap is None else heap.state(value.value, _MayBeInt)
    return False if state is None else state.flag


def mark(value: Any, flag: Tensor | bool) -> None:
    if isinstance(value, Symbol) and (heap := getattr(value.builder, "heap", None)) is not None:
        heap.attach(value.value, _MayBeInt(flag))


def narrowed(number: Any, dtype: DType, must_be_exact: bool = False) -> Tensor:
    """A Python number in this dtype. Unless it `must_be_exact`, a float may be rounded."""
    if not is_staging() or not _may_lose(number, dtype):
        return asarray(number, dtype)
    is_constant = not isinstance(number, Tensor)
    x: Any = number if is_constant else asarray(number)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        is_lost = (x < int(limits.min)) | (x > min(int(limits.max), 2**63 - 1))
        beyond_dtype_if(is_lost, dtype)
        return asarray(0 if is_constant and is_lost else x, dtype)
    with np.errstate(all="ignore"):
        back = float(dtype.type(x)) if is_constant else asarray(asarray(x, dtype), "float64")
    tolerance = 0.0 if must_be_exact else float(np.finfo(dtype).eps)
    beyond_dtype_if(abs(back - x) > tolerance * abs(x), dtype)
    return asarray(x, dtype)


def _may_lose(number: Any, dtype: DType) -> bool:
    is_narrow = is_narrow_integer(dtype) or (dtype.kind == "f" and dtype.itemsize < 8)
    return is_narrow and type(number) is not bool and getattr(number, "dtype", None) != np.bool_


def operate(operation: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """`operation(*operands)`, which gives what Python's integers would, or bails out."""
    narrow = [x for x in operands if isinstance(x, Tensor) and not x.weak]
    if not narrow or any(is_int(x) is False for x in operands) or operation not in _MAY_WRAP:
        return operation(*operands)
    flag = functools.reduce(operator.and_, map(is_int, narrow))
    # On the other paths the operands are 1, for which Python's rules raise nothing.
    exact = operation(*[where(flag, asarray(x, int64), 1)._with_weak(True) for x in operands])
    if operation is operator.truediv:
        return operation(*operands)
    dtype = narrow[0].dtype
    result = operation(*[narrowed(x, dtype) if is_weak(x) else x for x in operands])
    has_wrapped = asarray(exact) != asarray(result, int64)
    beyond_dtype_if(flag & (has_wrapped | ((exact < 0) & (dtype.kind == "u"))), dtype)
    mark(result, flag)
    return result
