"""Which of our functions stands in for each of NumPy's and SciPy's, and for each array method."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.ops.base.arguments import one_axis
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import flatten, permute_dims, reshape, squeeze
from tigon.ops.linalg.products import tensordot
from tigon.ops.math.arithmetic import clip
from tigon.ops.math.cumulative import cumulative_prod, cumulative_sum
from tigon.ops.math.reductions import Axis, std, var

lookups: list[Callable[[], Any]] = []
"""Gives `numpy_names.lookup`, which is written over this module. `tigon` registers it."""

# Dispatch finds these by name in `tigon`. They mean the same there, argument by argument.
_SHARED_UFUNCS = """
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1
    floor floor_divide greater greater_equal hypot isfinite isinf isnan less less_equal log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul maximum minimum
    multiply negative nextafter not_equal positive pow remainder sign signbit sin sinh sqrt square
    subtract tan tanh trunc vecdot
"""


def counterpart(function: Any) -> Callable[..., Any] | None:
    """What computes a pure function of NumPy's or SciPy's on tensors, with the same arguments.

    `function` may also be a ufunc's `outer`, `reduce` or `accumulate`, a scalar type, `np.ndarray`,
    or `np.mgrid`, `ogrid`, `r_` or `c_`, whose counterparts take the key. What has no counterpart
    of ours is staged as a host call. Anything that is not such a function gives None.
    """
    is_dispatcher = type(function) is type(np.sum)  # Eager code asks for these in each call.
    return _remembered(function) if is_dispatcher else _look_up(function)


def _look_up(function: Any) -> Callable[..., Any] | None:
    return lookups[0]().counterpart(function)  # type: ignore[no-any-return]


_remembered = functools.cache(_look_up)


def method_counterpart(name: str) -> Callable[..., Any] | None:
    """The same for a method of `ndarray` that does not write. It takes the array first."""
    return lookups[0]().method_counterpart(name)  # type: ignore[no-any-return]


@functools.cache
def shared_ufuncs(tigon: Any) -> dict[Any, Callable[..., Any]]:
    """The ufuncs that the public namespace has. Eager code uses them, and loads nothing more."""
    return {getattr(np, name): getattr(tigon, name) for name in _SHARED_UFUNCS.split()}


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
