"""Variables whose true gradient is zero, such as a bias before batch normalisation.

What is computed for such a gradient is rounding error. Adam scales it up to a full step, so two
correct runs move the variable in unrelated directions, while nothing that it feeds can tell.
"""

from collections.abc import Mapping
from typing import Any

from .frameworks import as_array, kind_of
from .values import leaves, precision_of

_ULPS = 512  # of the largest gradient of a step: a smaller one is taken for rounding error
# The first gradients are all examined, and then one in a prime number, since tapes may alternate.
_FIRST, _STRIDE = 8, 61

Arrays = dict[str, Any]


class Detector:
    """Watches the eager gradients of the first run."""

    def __init__(self) -> None:
        self._count = 0
        self._noisy: dict[int, tuple[Any, float]] = {}  # by id: the variable, and its noise floor
        self._real: set[int] = set()

    def examine(self, sources: Any, gradients: Any) -> None:
        self._count += 1
        if self._count > _FIRST and self._count % _STRIDE:
            return
        variables, sizes, floor = dict(leaves(sources)), {}, 0.0
        for path, gradient in leaves(gradients):
            array = as_array(gradient) if kind_of(variables.get(path)) == "variable" else None
            if array is not None and array.size and precision_of(array):
                sizes[path] = float(abs(array).max())
                floor = max(floor, _ULPS * min(precision_of(array), 2.0**-23) * sizes[path])
        for path, size in sizes.items():
            key = id(variables[path])
            if not size <= floor:
                self._real.add(key)
            elif size:  # an exact zero comes from a mask or a dead unit, and is no error
                self._noisy[key] = variables[path], max(floor, self._noisy.get(key, (0, 0.0))[1])

    def floors(self, ids: Mapping[str, int]) -> dict[str, list[Any]]:
        """By path, the floor and shape of each variable whose gradient was only ever noise."""
        noisy = self._noisy.keys() - self._real
        found = {path: self._noisy[key] for path, key in ids.items() if key in noisy}
        return {path: [floor, list(variable.shape)] for path, (variable, floor) in found.items()}


def without_noise(ours: Arrays, theirs: Arrays, floors: Mapping[str, list[Any]]) -> Arrays:
    """`ours`, less the noisy variables, and the slots that hold only their gradients."""

    def is_noise(path: str, array: Any) -> bool:
        if path not in theirs or array.shape != theirs[path].shape or not precision_of(array):
            return False
        size = max(float(abs(side).max(initial=0.0)) for side in (array, theirs[path]))
        if path in floors:
            return size < float("inf")
        return any(list(array.shape) == shape and size <= floor for floor, shape in floors.values())

    return {path: a for path, a in ours.items() if not is_noise(path, a)} if floors else ours


def wandering(ours: Arrays, theirs: Arrays, floors: Mapping[str, list[Any]]) -> float:
    """How far apart the noisy variables are. Moving statistics lag behind them by as much."""
    pairs = ((ours[path], theirs[path]) for path in floors.keys() & ours.keys() & theirs.keys())
    return max((float(abs(a - b).max()) for a, b in pairs if a.shape == b.shape), default=0.0)
