"""What every ufunc can do, given our function for its elements: a call, `outer`, `reduce`, ..."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import SUPPORTED, DType, bool_, float32
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import merged_last, require
from tigon.numpy_names.loops import scan
from tigon.ops.array.sorting import argsort
from tigon.ops.base import elementwise
from tigon.ops.base.arguments import is_sequence, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import as_operand, asarray, is_weak, promotion_key, storable
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, concat, expand_dims, flatten, moveaxis, reshape
from tigon.ops.math import reductions
from tigon.ops.math.cumulative import cumprod_p, cumsum_p
from tigon.ops.math.reductions import Axis

Kernel: TypeAlias = Callable[..., Any]

_ORDERING = {"less", "less_equal", "greater", "greater_equal", "maximum", "minimum", "fmax", "fmin"}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": reductions.sum_p,
    "multiply": reductions.prod_p,
    "maximum": reductions.max_p,
    "minimum": reductions.min_p,
    "logical_or": reductions.any_p,
    "logical_and": lambda x, axes, keepdims: ~reductions.any_p(~x, axes, keepdims),
}
_RUNNING = {"add": cumsum_p, "multiply": cumprod_p}
_ASSOCIATIVE = {
    *_REDUCTIONS,
    *("fmax", "fmin", "gcd", "lcm", "hypot", "logaddexp", "logaddexp2", "logical_xor"),
    *("bitwise_and", "bitwise_or", "bitwise_xor"),
}
NO_INITIAL: Any = object()


def _type_of(operand: Any) -> Any:
    key = promotion_key(operand)
    return bool_ if key is bool else key


def _covered(ufunc: np.ufunc, dtype: DType) -> DType:
    """The dtype that we compute in, where NumPy's loop has this one."""
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc
    has_complex = is_numpys and ufunc.__name__ not in _ORDERING
    require(has_complex or dtype.kind != "c", f"`{ufunc.__name__}` of complex numbers")
    dtype = float32 if dtype == np.float16 else dtype
    require(dtype in SUPPORTED, f"the dtype {dtype}")
    return dtype


def call(
    ufunc: np.ufunc, kernel: Kernel, *inputs: Any, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    """Convert the operands as NumPy does, which also raises its errors, and compute."""
    require(len(inputs) == ufunc.nin, "a positional `out`")
    operands = [as_operand(x) for x in inputs]
    given = (*map(_type_of, operands), *[None] * ufunc.nout)
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)
    loop = [_covered(ufunc, each) for each in ufunc.resolve_dtypes(given, **options)[: ufunc.nin]]
    # A Python number stays one beside a tensor, since `x ** 2` and `x < 2**70` depend on that.
    keeps_numbers = not all(map(is_weak, operands)) and len(set(loop)) == 1
    pairs = zip(operands, loop, strict=True)
    return kernel(*[x if keeps_numbers and is_weak(x) else asarray(x, to) for x, to in pairs])


def outer(ufunc: np.ufunc, kernel: Kernel, A: Any, B: Any, /, *, dtype: Any = None) -> Any:
    a, b = asarray(A), asarray(B)
    return call(ufunc, kernel, expand_dims(a, range(a.ndim, a.ndim + b.ndim)), b, dtype=dtype)


def _for_folding(ufunc: np.ufunc, array: ArrayLike, dtype: Any) -> Tensor:
    """The array in the dtype in which NumPy reduces it."""
    require(ufunc.__name__ in _ASSOCIATIVE, f"a reduction by `{ufunc.__name__}`")
    x = asarray(array)
    return asarray(x, _folding_dtype(ufunc, x.dtype, None if dtype is None else np.dtype(dtype)))


@functools.cache
def _folding_dtype(ufunc: np.ufunc, given: DType, wanted: DType | None) -> DType:
    return _covered(ufunc, ufunc.reduce(np.ones(1, given), dtype=wanted).dtype)


def reduce(
    ufunc: np.ufunc,
    kernel: Kernel,
    array: ArrayLike,
    axis: Axis = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = NO_INITIAL,
    where: Any = True,
) -> Tensor:
    """Fold the ufunc over some axes, starting from `initial` or from its identity."""
    require(out is None, "`out`")
    x, name = _for_folding(ufunc, array, dtype), ufunc.__name__
    if name == "add" and x.ndim and initial is NO_INITIAL and where is True:
        return reductions.sum_p(
            x, axis, keepdims
        )  # A short path for the sum that ends most losses.
    axes = () if not x.ndim and axis in (0, -1) else some_axes(name, axis, x.ndim)
    has_initial = initial is not NO_INITIAL and initial is not None
    start = asarray(initial, x.dtype) if has_initial else None
    neutral = start
    if ufunc.identity is not None and initial is not None:
        neutral = asarray(ufunc.reduce(np.ones(0, x.dtype), dtype=x.dtype))
    if neutral is None:
        raise_if(where is not True, ValueError(f"{name}: a `where` mask needs `initial`"))
        error = ValueError(f"zero-size array to reduction operation {name} which has no identity")
        raise_if(math.prod(x._shape[a] for a in axes) == 0, error)
    elif where is not True:
        x = elementwise.where(broadcast_to(storable(where, bool_, name), x._shape), x, neutral)
    if name in _REDUCTIONS:
        result = _REDUCTIONS[name](x, axes, keepdims)
    else:
        rows = moveaxis(merged_last(name, x, axes)[0], -1, 0)
        if neutral is not None:
            rows = concat([broadcast_to(neutral, (1, *rows._shape[1:])), rows])
        result = expand_dims(scan(kernel, rows)[-1], axes if keepdims else ())
    return result if start is None else kernel(start, result)


def accumulate(
    ufunc: np.ufunc,
    kernel: Kernel,
    array: ArrayLike,
    axis: int = 0,
    dtype: Any = None,
    out: None = None,
) -> Tensor:
    require(out is None and axis is not None, "this form of `accumulate`")
    x = _for_folding(ufunc, array, dtype)
    if not x.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axis = one_axis("accumulate", axis, x.ndim)
    if ufunc.__name__ in _RUNNING and x.dtype != bool_:
        return apply_one(_RUNNING[ufunc.__name__], x, axis=axis)
    return moveaxis(scan(kernel, moveaxis(x, axis, 0)), 0, axis)


def updated_at(combine: Kernel, x: Tensor, key: Any, values: Tensor) -> Tensor:
    """`x`, with each value combined into the element that `key` chooses for it.

    `combine` is associative. The values for one element are sorted together and combined first, so
    that the last of them, which wins the assignment, stands for all.
    """
    parts = key if isinstance(key, tuple) else (key,)
    if not any(map(is_sequence, parts)):  # No element is chosen twice.
        return x.at[key].set(combine(x[key], values))  # type: ignore[no-any-return]
    places = reshape(iota(x.size), x._shape)[key]
    order = argsort(flatten(places))
    targets = flatten(places)[order]
    totals = scan(combine, flatten(broadcast_to(values, places._shape))[order], targets)
    elements = flatten(x)
    return reshape(elements.at[targets].set(combine(elements[targets], totals)), x._shape)
