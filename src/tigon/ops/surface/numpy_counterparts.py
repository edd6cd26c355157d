"""Which of our functions stands in for each of NumPy's functions and array methods. One that
takes fewer arguments raises `TypeError` for the others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.base.arguments import one_axis
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import concat, expand_dims, flatten, permute_dims, reshape, squeeze
from tigon.ops.linalg.products import tensordot
from tigon.ops.math.arithmetic import clip
from tigon.ops.math.cumulative import cumulative_prod, cumulative_sum
from tigon.ops.math.reductions import Axis, std, var

# Dispatch finds these by name in `tigon`. They mean the same there, argument by argument.
_SHARED = {
    "": """
        abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert
        bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh
        divide equal exp expm1 floor floor_divide greater greater_equal hypot isfinite isinf isnan
        less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or
        logical_xor matmul maximum minimum multiply negative nextafter not_equal positive pow
        remainder sign signbit sin sinh sqrt square subtract tan tanh trunc vecdot

        all any argmax argmin argsort astype broadcast_arrays broadcast_to clip concat
        count_nonzero cumulative_prod cumulative_sum diff einsum expand_dims flip full_like imag
        isin linspace matrix_transpose max mean meshgrid min moveaxis nonzero ones_like outer pad
        prod real repeat reshape result_type roll round searchsorted sort stack sum take
        take_along_axis tensordot tile tril triu unstack where zeros_like
    """,
    "linalg": """
        cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
        outer qr slogdet solve svd svdvals tensordot trace vecdot vector_norm
    """,
    "fft": "fft fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftn",
}


def _with_ddof(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`std` or `var`, with NumPy's argument too."""

    def dispersion(
        x: ArrayLike,
        /,
        axis: Axis = None,
        *,
        ddof: float = 0,
        correction: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        if ddof and correction:
            raise ValueError(f"{function.__name__}: give `ddof` or `correction`, not both")
        return function(x, axis, correction=ddof or correction, keepdims=keepdims)

    dispersion.__doc__ = f"{function.__doc__} `ddof` is NumPy's name for `correction`."
    return dispersion


def _running(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def running(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running result along an axis, or over the flattened tensor."""
        return function(_ravel(x) if axis is None else x, axis, dtype=dtype)

    return running


def _copy(x: ArrayLike, /) -> Tensor:
    """The values as a tensor, which never changes and so is as good as a copy."""
    return asarray(x)


def _ravel(x: ArrayLike, /) -> Tensor:
    """The elements as a vector, in row-major order."""
    return flatten(asarray(x))


def _reshape(x: ArrayLike, /, *shape: Any) -> Tensor:
    """The same elements in a new shape, given as one tuple or as several sizes."""
    return reshape(x, shape[0] if len(shape) == 1 else shape)


def _transpose(x: ArrayLike, /, *axes: Any) -> Tensor:
    """Reorder the axes, given as one tuple or one by one. By default they are reversed."""
    order = axes[0] if len(axes) == 1 else axes or None
    return asarray(x).T if order is None else permute_dims(x, order)


def _swapaxes(x: Any, /, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    first, second = (one_axis("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


def _dot(a: Any, b: Any, /) -> Tensor:
    """NumPy's `dot`: for vectors and matrices, the same as `a @ b`."""
    x, y = asarray(a), asarray(b)
    return tensordot(x, y, ([-1], [-min(y.ndim, 2)])) if x.ndim and y.ndim else x * y


def _squeeze(x: Any, /, axis: Any = None) -> Tensor:
    """Remove these axes, or by default all those of size 1."""
    return squeeze(x, [a for a, n in enumerate(x._shape) if n == 1] if axis is None else axis)


def _with_rank(x: ArrayLike, rank: int) -> Tensor:
    return expand_dims(x, range(rank - asarray(x).ndim))


def _hstack(arrays: Any) -> Tensor:
    parts = [_with_rank(x, 1) for x in arrays]
    return concat(parts, min(parts[0].ndim - 1, 1))


METHODS: dict[str, Callable[..., Tensor]] = {
    "clip": clip,
    "copy": _copy,
    "cumprod": _running(cumulative_prod),
    "cumsum": _running(cumulative_sum),
    "dot": _dot,
    "flatten": _ravel,
    "ravel": _ravel,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "std": _with_ddof(std),
    "swapaxes": _swapaxes,
    "transpose": _transpose,
    "var": _with_ddof(var),
}


@functools.cache
def counterparts(tigon: Any) -> dict[Any, Callable[..., Any]]:
    """Ours for each ufunc and function of NumPy's, given the public namespace."""

    def norm(x: Tensor, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
        if ord is not None and (x.ndim if axis is None else np.size(axis)) != 1:
            if axis is not None or x.ndim != 2:
                raise TypeError("norm: call `tigon.linalg.matrix_norm` or `vector_norm` instead")
            return tigon.linalg.matrix_norm(x, ord=ord, keepdims=keepdims)
        order = 2 if ord is None else ord
        return tigon.linalg.vector_norm(x, ord=order, axis=axis, keepdims=keepdims)

    table: dict[Any, Callable[..., Any]] = {
        np.amax: tigon.max,
        np.amin: tigon.min,
        np.append: lambda x, values, axis=None: concat([asarray(x), asarray(values)], axis),
        np.copy: _copy,
        np.cross: tigon.linalg.cross,
        np.cumprod: METHODS["cumprod"],
        np.cumsum: METHODS["cumsum"],
        np.dot: _dot,
        np.hstack: _hstack,
        np.linalg.norm: norm,
        np.ndim: lambda x: x.ndim,
        np.ravel: _ravel,
        np.shape: lambda x: x._shape,
        np.size: lambda x, axis=None: x.size if axis is None else x._shape[axis],
        np.squeeze: _squeeze,
        np.std: METHODS["std"],
        np.swapaxes: _swapaxes,
        np.transpose: lambda x, axes=None: _transpose(x, axes),
        np.var: METHODS["var"],
        np.vstack: lambda arrays: concat([_with_rank(x, 2) for x in arrays]),
    }
    for module, names in _SHARED.items():
        theirs, ours = (getattr(root, module) if module else root for root in (np, tigon))
        table.update({getattr(theirs, name): getattr(ours, name) for name in names.split()})
    return table
