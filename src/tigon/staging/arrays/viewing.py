"""NumPy's functions that give a view of their argument.

Each takes the function, a staged array and the other arguments. It gives None if it cannot tell
whether NumPy would copy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import reshape
from tigon.staging.arrays.computing import as_tensors, leaves
from tigon.staging.arrays.staged_array import StagedArray, View, is_staged
from tigon.staging.arrays.windows import Window, as_dim
from tigon.staging.trace.regions import active_region

Viewer = Callable[..., "StagedArray | None"]


def _rearranged(function: Any, array: StagedArray, /, *args: Any, **kwargs: Any) -> Any:
    """For one that only permutes and reverses axes, and adds or drops those of size 1.

    What it does to a small array shows in the strides of the result.
    """
    static = array.type.shape
    is_unclear = function.__name__ == "squeeze" and None in static
    if is_unclear or any(map(is_staged, leaves([args, *kwargs.values()]))):
        return None
    sample = np.empty([1 if size == 1 else 2 for size in static], np.int8)
    result = function(sample, *args, **kwargs)
    if result is sample:
        return array
    axis_of = {stride: a for a, stride in enumerate(sample.strides) if static[a] != 1}
    pairs = list(zip(result.shape, result.strides, strict=True))
    sources = [None if size == 1 else axis_of[abs(stride)] for size, stride in pairs]
    flipped = {axis_of[-stride] for size, stride in pairs if size > 1 and stride < 0}

    def rearranged(window: Window, _: object) -> Window:
        window = window.indexed([slice(None, None, -1 if a in flipped else None) for a in axis])
        if len(units) == sources.count(None):
            remaining = iter(units)
            return window.transposed([next(remaining) if a is None else a for a in sources])
        shape = [1 if a is None else window.shape[a] for a in sources]
        others = iter(a for a in sources if a is not None)
        return window.transposed([a if a in units else next(others) for a in axis]).reshaped(shape)

    axis = range(len(static))
    units = [a for a in axis if static[a] == 1]
    return array.viewed(rearranged)


def _sample(view: View) -> Any:
    """An array with the strides that NumPy has, if they are known. It has no memory to read."""
    first, window = view.storage.first.type, view.window
    is_static = first.size and all(isinstance(number, int) for number in window.numbers())
    if not (is_static and view.storage.is_row_major and window.frame is None):
        return None
    strides = [math.prod(first.static_shape[a + 1 :]) for a in range(len(first.shape))]
    return window.on(
        np.lib.stride_tricks.as_strided(np.empty(1, np.int8), first.static_shape, strides)
    )


def _full_shape(array: StagedArray, shape: Any) -> list[Dim]:
    """With -1 worked out. Raises unless it holds as many elements as the array."""
    shape = as_tensors(shape)
    is_one = isinstance(shape, int | np.integer) or getattr(shape, "ndim", 1) == 0
    dims = [as_dim(size) for size in ([shape] if is_one else shape)]
    total = math.prod(map(as_dim, array._shape))
    unknown = [axis for axis, size in enumerate(dims) if isinstance(size, int) and size < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    error = ValueError(f"cannot reshape an array of {array.type} into that shape")
    rest = math.prod(size for axis, size in enumerate(dims) if axis not in unknown)
    if unknown:
        raise_if(rest == 0, error)
        dims[unknown[0]] = total // rest
    for size in dims:
        raise_if(size < 0, error)
    differs, is_flattened = (
        math.prod(dims) != total,
        unknown and isinstance(rest, int) and rest == 1,
    )
    if isinstance(differs, Tensor) and not is_flattened and (region := active_region()):
        region.trace.bails_out_on.add(ValueError)  # NumPy's own message has the numbers.
    raise_if(differs, error)
    return dims


def always_reshaped(array: StagedArray, shape: Any) -> StagedArray:
    """A view in row-major order, whatever the layout."""
    dims = _full_shape(array, shape)
    return array.viewed(lambda window, _: window.reshaped(dims))


def _only_adds_units(array: StagedArray, dims: Sequence[Dim]) -> bool:
    old = [size for size in array.type.shape if size != 1]
    new = [None if isinstance(size, Tensor) else size for size in dims]
    new = [size for size in new if size != 1]
    return old == new and old.count(None) < 2


def reshaped(
    _: Any, array: StagedArray, /, shape: Any, order: Any = "C", *, copy: Any = None
) -> StagedArray | None:
    if order != "C" or copy:
        return None
    dims = _full_shape(array, shape)
    view = array.viewed(lambda window, _: window.reshaped(dims))
    if (
        array.ndim < 2
        or all(view.is_contiguous for view in array.views)
        or _only_adds_units(array, dims)
    ):
        return view
    sample = _sample(array.views[0])
    if array.selector is not None or sample is None or None in view.type.shape or copy is False:
        return None
    try:
        sample.reshape(dims, copy=False)
    except ValueError:
        return StagedArray.of(reshape(array.read(), dims), is_row_major=True)
    return view


def _contiguity(array: StagedArray) -> bool | None:
    """Whether its elements lie in row-major order without gaps, if that is known."""
    if all(view.is_contiguous for view in array.views):
        return True
    sample = None if array.selector is not None else _sample(array.views[0])
    return None if sample is None else bool(sample.flags.c_contiguous)


def _ravel(_: Any, array: StagedArray, /, order: Any = "C") -> StagedArray | None:
    is_view = _contiguity(array) if order == "C" else None
    if is_view is None:
        return None
    return always_reshaped(array, -1) if is_view else copy_of(always_reshaped(array, -1))


def copy_of(array: Any) -> StagedArray:
    return StagedArray.of(asarray(array), is_row_major=True)


def _as_array(
    _: Any, array: StagedArray, /, dtype: Any = None, order: Any = None, **options: Any
) -> StagedArray | None:
    is_kept = dtype is None or np.dtype(dtype) == array.dtype
    return array if is_kept and order is None and not any(options.values()) else None


def _as_contiguous(_: Any, array: StagedArray, /, dtype: Any = None) -> StagedArray | None:
    if dtype is not None and np.dtype(dtype) != array.dtype:
        return None
    is_kept = _contiguity(array) if array.ndim else None
    return None if is_kept is None else array if is_kept else copy_of(array)


def _real(_: Any, array: StagedArray, /) -> StagedArray | None:
    return None if array.dtype.kind == "c" else array


def _split(function: Any, array: StagedArray, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy splits the positions along the axis, and each piece of those gives a slice."""
    if None in array.type.shape or any(map(is_staged, leaves([args, *kwargs.values()]))):
        return None
    shape = array.type.static_shape
    grids = [np.broadcast_to(x, shape) for x in np.indices(shape, sparse=True)]
    pieces = [function(grid, *args, **kwargs) for grid in grids]  # For each axis, all the pieces.

    def view(positions: Sequence[Any]) -> Any:
        starts = [int(x.flat[0]) if x.size else 0 for x in positions]
        return array[
            tuple(slice(n, n + size) for n, size in zip(starts, positions[0].shape, strict=True))
        ]

    return list(map(view, zip(*pieces, strict=True))) if pieces else None


VIEWERS: dict[Any, Viewer] = {
    **dict.fromkeys(
        (
            *(np.transpose, np.matrix_transpose, np.linalg.matrix_transpose, np.swapaxes),
            *(np.moveaxis, np.rollaxis, np.flip, np.fliplr, np.flipud, np.rot90),
            *(np.expand_dims, np.squeeze, np.atleast_1d, np.atleast_2d, np.atleast_3d),
        ),
        _rearranged,
    ),
    **dict.fromkeys((np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit), _split),
    np.reshape: reshaped,
    np.ravel: _ravel,
    np.asarray: _as_array,
    np.asanyarray: _as_array,
    np.ascontiguousarray: _as_contiguous,
    np.real: _real,
}

MAY_GIVE_VIEWS = frozenset(
    """as_strided asarray_chkfinite asfortranarray broadcast_arrays broadcast_to conj conjugate diag
    diagonal diff einsum imag ix_ matrix_power real_if_close require round around
    sliding_window_view trim_zeros unstack view""".split()  # noqa: SIM905
)
"""The names of others whose results may share memory with their arguments."""


def is_surely_new(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """For a function that may give a view: whether it cannot with these arguments."""
    first = args[0] if args else None
    if name in ("asarray", "asanyarray", "ascontiguousarray"):
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        is_converted = dtype is not None and np.dtype(dtype) != getattr(first, "dtype", None)
        return isinstance(first, list | tuple) or is_converted
    if name in ("diff", "matrix_power"):  # Each gives its argument back for one `n`.
        n = args[1] if len(args) > 1 else kwargs.get("n", 1)
        return type(n) is int and n != (0 if name == "diff" else 1)
    if name == "einsum":
        return isinstance(first, str) and len(args) > 2
    if not isinstance(first, StagedArray):
        return False
    if name == "diag":
        return first.ndim == 1
    return name in ("round", "around") and first.dtype.kind in "fc"
