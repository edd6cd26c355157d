"""The iterators of `tf.data`, whose positions a checkpoint can save and restore."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from collections.abc import Iterator as Items
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import EAGER
from tigon.core.tensor import wrap
from tigon.tf._checkpoint.saved import Path
from tigon.tf._checkpoint.tracking import Trackable
from tigon.tf._data.caches import MemoryCache
from tigon.tf._data.elements import as_numpy
from tigon.tf._data.runs import RandomStage, Run
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.seeds import next_pass
from tigon.tf.errors import OutOfRangeError


class _Epochs:
    """The key and the number of an iterator's epoch in each random stage, in a variable."""

    def __init__(self, stages: Sequence[RandomStage]) -> None:
        self._stages, epochs = stages, [stage.next_epoch() for stage in stages]
        pairs = np.array([(epoch.key, epoch.number) for epoch in epochs], np.uint64)
        self.variable = tg.Variable(pairs, trainable=False)
        self._used = EAGER.read(self.variable)
        self.run = Run(dict(zip(stages, epochs, strict=True)))

    def is_restored(self) -> bool:
        return EAGER.read(self.variable) is not self._used

    def resume(self) -> None:
        self._used = EAGER.read(self.variable)
        pairs = zip(self._stages, self._used.tolist(), strict=True)
        self.run = Run({stage: stage.resume(*pair) for stage, pair in pairs})


class Iterator(Trackable):
    """One pass over a dataset. A checkpoint saves its keys, its caches and its position."""

    def __init__(
        self,
        start: Callable[[], Items[Any]],
        spec: Callable[[], Any],
        stages: Sequence[RandomStage | MemoryCache],
    ) -> None:
        self.__tigon_staged__()
        self._start, self._spec = start, spec
        self._epochs = _Epochs([stage for stage in stages if isinstance(stage, RandomStage)])
        self._caches = [stage for stage in stages if isinstance(stage, MemoryCache)]
        self._cache_restores = self._count_cache_restores()
        self._elements = self._epochs.run.start(start)
        self._count, self._position = 0, tg.Variable(np.int64(0), trainable=False)

    def _tracked(self) -> dict[Path, Any]:
        is_random = bool(self._epochs.run.epochs)
        return super()._tracked() | ({("_epochs",): self._epochs.variable} if is_random else {})

    def _count_cache_restores(self) -> int:
        return sum(cache.restore_count for cache in self._caches)

    def __tigon_staged__(self) -> None:
        require_eager("iterates over a Dataset")

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        """The next element."""
        self.__tigon_staged__()
        position = int(EAGER.read(self._position))
        has_new_caches = self._caches and self._count_cache_restores() != self._cache_restores
        if position < self._count or self._epochs.is_restored() or has_new_caches:
            self._cache_restores = self._count_cache_restores()
            self._epochs.resume()
            self._elements, self._count = self._epochs.run.start(self._start), 0
        if position != self._count:
            self._elements = itertools.islice(self._elements, position - self._count, None)
            self._count = position
        next_pass()
        element = next(self._elements)
        self._count += 1
        EAGER.write(self._position, wrap(np.int64(self._count)))
        return element

    next = __next__

    def get_next(self) -> Any:
        """The next element. At the end, this raises OutOfRangeError."""
        try:
            return self.__next__()
        except StopIteration:
            raise OutOfRangeError("the dataset has no more elements") from None

    @property
    def element_spec(self) -> Any:
        """The dataset's `element_spec`."""
        return self._spec()


class NumPyIterator(Iterator):
    def __next__(self) -> Any:
        return tree.map_leaves(as_numpy, super().__next__())

    next = __next__
