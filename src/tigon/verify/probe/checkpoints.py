"""Comparing a call with the same call of the first run, from the same starting point.

Training amplifies rounding, until two correct runs share no digit. So the first run saves the
inputs and outputs of some calls in full. A later run measures how far its inputs have drifted,
takes the saved ones in their place, and then measures what this one call does differently.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import frameworks
from .frameworks import as_array, kind_of
from .values import precision_of, widened

UNLIKE = 1e9  # the distance between things of another shape, or unequal integers

_ROUNDING = 8  # units in the last place that no operation is expected to keep
_MAX_BYTES = 2**31
_SMALL = 2**16  # bytes of a checkpoint
_BYTES_PER_CALL = 2**18  # that may be saved, on average; half as many after `_HALVING` calls
_HALVING = 2000

Arrays = dict[str, Any]
Saved = dict[str, list[Any]]  # by path: offset, dtype, shape


def arrays(values: Mapping[str, Any]) -> Arrays:
    """The numbers in the tensors, variables and arrays among `values`."""
    found = {
        path: as_array(value)
        for path, value in values.items()
        if kind_of(value) not in ("", "composite")
    }
    return {
        path: array.astype("float32") if array.dtype.name == "bfloat16" else array.copy()
        for path, array in found.items()
        if array is not None and (array.dtype.kind in "biu" or precision_of(array))
    }


class ArrayFile:
    """A file of arrays, written by the first run and read by the others."""

    def __init__(self, path: Path, mode: str) -> None:
        self._file = path.open(mode, buffering=0)
        self.size = 0

    def save(self, new: Arrays, old: Arrays, saved: Saved) -> Saved:
        """Those that are as in `old` are not written again."""
        places = {}
        for path, array in new.items():
            data = array.tobytes()
            if path in old and _alike(array, old[path]) and data == old[path].tobytes():
                places[path] = saved[path]
            else:
                places[path] = [self.size, array.dtype.str, array.shape]
                self.size += len(data)
                while data:
                    data = data[self._file.write(data) :]
        return places

    def load(self, saved: Saved) -> Arrays:
        loaded = {}
        for path, (offset, dtype, shape) in saved.items():
            self._file.seek(offset)
            loaded[path] = frameworks.numpy.fromfile(self._file, dtype, math.prod(shape))
            loaded[path] = loaded[path].reshape(shape)
        return loaded

    def gap(self, index: int, cost: int, depth: int) -> int:
        """How many calls to pass over after one that took `cost` bytes to save."""
        if self.size > _MAX_BYTES:
            return 3 * index
        if index < 3:
            return 0
        if depth:  # an inner function's checkpoints matter only if its caller is not staged
            return index // 2 if cost > _SMALL or index > 32 else 0
        allowance = _BYTES_PER_CALL * _HALVING / (_HALVING + index)
        return max(index // 128, min(int(cost / allowance), index // 4))


def drift(ours: Arrays, theirs: Arrays) -> list[Any]:
    """The worst distance between inputs, relative to their size."""
    return _worst(ours, theirs, lambda path, array: _norm(array), 0.0)


def update_error(ours: Arrays, theirs: Arrays, before: Arrays) -> list[Any]:
    """The same for variables after a call, relative to how far the call moved them."""

    def scale(path: str, array: Any) -> float:
        return _moved(array, before[path]) if path in before else _norm(array)

    return _worst(ours, theirs, scale, 0.0)


def result_error(ours: Arrays, theirs: Arrays, inputs: Arrays) -> list[Any]:
    """The same for results. One that is an updated input is judged relative to the update."""

    def scale(path: str, array: Any) -> float:
        moves = (_moved(array, given) for given in inputs.values() if _alike(array, given))
        return min([_norm(array), *(move for move in moves if move and array.ndim)])

    # A difference of near-equal numbers has the rounding error of those numbers.
    sizes = (_norm(a) / math.sqrt(a.size) for a in inputs.values() if a.size and precision_of(a))
    return _worst(ours, theirs, scale, min(1.0, max(sizes, default=0.0)))


def align_variables(variables: Mapping[str, Any], ours: Arrays, theirs: Arrays) -> None:
    for path in _drifted(ours, theirs):
        variables[path].assign(theirs[path])


def corrections(ours: Arrays, theirs: Arrays) -> dict[str, Callable[[Any], Any]]:
    """For each argument that has drifted, a function that puts it right, under a tape too."""
    return {
        path: functools.partial(_shifted, theirs[path] - ours[path])
        for path in _drifted(ours, theirs)
    }


def _shifted(shift: Any, value: Any) -> Any:
    return value if kind_of(value) == "variable" else operator.add(value, shift)


def _drifted(ours: Arrays, theirs: Arrays) -> list[str]:
    def is_finite(array: Any) -> bool:
        return bool(frameworks.numpy.isfinite(array).all())

    return [
        path
        for path, array in ours.items()
        if path in theirs and precision_of(array) and _alike(array, theirs[path])
        if is_finite(array) and is_finite(theirs[path]) and (array != theirs[path]).any()
    ]


def _worst(
    ours: Arrays, theirs: Arrays, scale: Callable[[str, Any], float], cancelled: float
) -> list[Any]:
    """The largest error beyond rounding; its path; and the largest plain relative distance.

    An error that no ratio describes is `UNLIKE`, and words for its size follow.
    """
    np = frameworks.numpy
    worst, where, plain = 0.0, "", 0.0
    for path in sorted(ours.keys() & theirs.keys()):
        a, b, error = ours[path], theirs[path], 0.0
        if a.shape == b.shape and np.array_equal(a, b, equal_nan=True):
            continue
        if a.shape != b.shape or not precision_of(a) or not precision_of(b):
            error = UNLIKE
        else:
            size, distance = _norm(b), _moved(a, b)
            noise = _ROUNDING * max(precision_of(a), precision_of(b))
            beyond = distance - noise * max(size, cancelled * math.sqrt(b.size))
            error = _ratio(beyond, scale(path, b)) if beyond > 0 else 0.0
            plain = max(plain, _ratio(distance, size) if error else noise)
        if error > worst:
            worst, where = error, path
    return [
        worst,
        where,
        plain,
        *([_in_words(ours[where], theirs[where])] if worst >= UNLIKE else []),
    ]


def _in_words(a: Any, b: Any) -> str:
    if a.shape != b.shape:
        return f"in shape: {a.shape}, not {b.shape}"
    gap = frameworks.numpy.nan_to_num(abs(widened(a) - widened(b)), nan=math.inf, posinf=math.inf)
    return f"by up to {gap.max():.3g}, in {(gap > 0).sum()} of {gap.size} elements"


def _alike(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape and a.dtype == b.dtype)


def _ratio(a: float, b: float) -> float:
    return a / b if a < b * UNLIKE else UNLIKE


def _moved(a: Any, b: Any) -> float:
    if a.shape != b.shape:
        return _norm(a)
    np, a, b = frameworks.numpy, widened(a), widened(b)
    finite = np.isfinite(a) & np.isfinite(b)
    if finite.all():
        return _norm(a - b)
    same = np.array_equal(a[~finite], b[~finite], equal_nan=True)
    return _norm(a[finite] - b[finite]) if same else math.inf


def _norm(array: Any) -> float:
    """Of its finite elements. Not by BLAS, whose threads would spin on into the timed call."""
    np, flat = frameworks.numpy, abs(widened(array))
    flat = flat[np.isfinite(flat)]
    largest = float(flat.max(initial=0.0))
    return largest and largest * math.sqrt(np.square(flat / largest).sum())
