"""What the families of functions share."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from tigon.core.dispatch import chain, is_staging
from tigon.core.dtypes import int64
from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import ArrayMethods, Dim, Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.arguments import is_sequence, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import expand_dims, flatten, moveaxis, reshape
from tigon.ops.math.arithmetic import logical_not, maximum, minimum
from tigon.ops.math.complex_numbers import imag, real
from tigon.ops.math.reductions import Axis


class NotCovered(NotImplementedError):
    """A counterpart lacks this option or dtype, so the library's own function has to run."""


def require(is_covered: object, what: str) -> None:
    if not is_covered:
        raise NotCovered(f"{what} is not implemented for tensors")


def real_operand(name: str, x: ArrayLike) -> Tensor:
    tensor = asarray(x)
    require(tensor.dtype.kind != "c", f"`{name}` of complex numbers")
    return tensor


def flat(x: ArrayLike) -> Tensor:
    return flatten(asarray(x))


def with_rank(x: ArrayLike, rank: int) -> Tensor:
    """`x`, with axes of size 1 in front until it has at least this many."""
    tensor = asarray(x)
    return expand_dims(tensor, range(rank - tensor.ndim))


def flat_unless_axis(name: str, x: ArrayLike, axis: int | None) -> tuple[Tensor, int]:
    """NumPy's usual reading of `axis=None`: the one axis of the flattened array."""
    if axis is None:
        return flat(x), 0
    tensor = asarray(x)
    return tensor, one_axis(name, axis, tensor.ndim)


def along_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector that broadcasts along one axis of a tensor of this rank."""
    return expand_dims(vector, range(1, rank - axis))


def merged_last(name: str, x: Tensor, axis: Axis) -> tuple[Tensor, tuple[int, ...]]:
    """`x` with the given axes merged into one last axis, and those axes."""
    axes = some_axes(name, axis, x.ndim)
    kept = x.ndim - len(axes)
    moved = moveaxis(x, axes, range(kept, x.ndim))
    return reshape(moved, [*moved._shape[:kept], math.prod(moved._shape[kept:])]), axes


def larger(a: Any, b: Any) -> Any:
    """The larger of two sizes. It is static if both are."""
    is_staged = isinstance(a, Tensor) or isinstance(b, Tensor)
    return maximum(a, b)._with_weak(True) if is_staged else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    """The smaller of two sizes. It is static if both are."""
    is_staged = isinstance(a, Tensor) or isinstance(b, Tensor)
    return minimum(a, b)._with_weak(True) if is_staged else min(a, b)


def known(x: Any) -> Any:
    """An integer scalar as a Python number, unless it is staged. Other values stay as they are."""
    is_integer = isinstance(x, np.integer | np.ndarray) or type(x) is Tensor
    return int(x) if is_integer and not x.ndim and x.dtype.kind in "iu" else x


def holds_tensors(value: Any) -> bool:
    if isinstance(value, slice):
        return holds_tensors([value.start, value.stop, value.step])
    if isinstance(value, list | tuple):
        return any(map(holds_tensors, value))
    return isinstance(value, ArrayMethods)


def is_scalar(x: Any) -> bool:
    return not is_sequence(x)


def as_indices(name: str, x: ArrayLike) -> Tensor:
    """Integers or booleans as int64. An empty list counts as integers."""
    tensor = asarray(x, int64 if isinstance(x, list | tuple) and not x else None)
    if tensor.dtype.kind not in "biu":
        raise TypeError(f"{name}: expected integers, got {tensor.type}")
    return asarray(tensor, int64)


def check_same_shape(a: Tensor, b: Tensor, error: Exception) -> None:
    raise_if(a.ndim != b.ndim, error)
    for m, n in zip(a._shape, b._shape, strict=True):
        raise_if(m != n, error)


def may_bail_out() -> None:
    """Let a `StagingError` from the compiled code make the call start again as plain Python."""
    from tigon.staging.trace.regions import active_region  # Eager code does not load staging.

    if (region := active_region()) is not None:
        region.trace.bails_out_on.add(StagingError)


def assume(condition: Tensor, error: StagingError) -> bool:
    """For a condition on which the type of a result depends: whether to go on as if it held.

    A staged type cannot depend on values. So staged code goes on, and bails out if it was wrong.
    """
    if not is_staging():
        return bool(condition)
    raise_if(logical_not(condition), error)
    may_bail_out()
    return True


def is_one(name: str, size: Dim) -> bool:
    """For a size that decides the rank of a result. One that is staged is assumed not to be 1."""
    if not isinstance(size, Tensor):
        return size == 1
    error = staging_error(
        f"`{name}` meets a dimension of 1 that is known only at run time",
        cause="the rank of its result then differs, and a staged rank cannot depend on values",
        fix="give that dimension a fixed size",
    )
    return not assume(size != 1, error)


def call_back(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of the user's, which staging converts first."""
    return chain.get().base.call(function, args, kwargs)


def real_if_exact(name: str, deciding: Tensor, *others: Tensor) -> list[Tensor]:
    """The real parts if `deciding` is real, as NumPy gives the eigenvalues of a real matrix."""
    error = staging_error(
        f"`{name}` of real numbers has a complex result",
        cause="NumPy's dtype depends on the values here, and a staged dtype cannot",
        fix="convert the argument to complex numbers first",
    )
    is_real = assume((imag(deciding) == 0).all(), error)
    return [real(x) if is_real else x for x in (deciding, *others)]


def public_name(function: Any) -> str:
    """As `numpy.polyfit`, `scipy.linalg.logm` or `numpy.add.reduceat`."""
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{public_name(owner)}.{function.__name__}"
    is_numpys = getattr(np, getattr(function, "__name__", ""), None) is function
    # A ufunc may name no module.
    module = "numpy" if is_numpys else getattr(function, "__module__", None) or "scipy.special"
    public = itertools.takewhile(lambda part: not part.startswith("_"), module.split("."))
    return ".".join(
        [
            *public,
            getattr(function, "__qualname__", None)
            or getattr(function, "__name__", type(function).__name__),
        ]
    )
