"""The iterators of `tf.data`, whose positions a checkpoint can save and restore."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from collections.abc import Iterator as Items
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import EAGER
from tigon.core.tensor import wrap
from tigon.tf._checkpoint.tracking import Trackable
from tigon.tf._data.elements import as_numpy
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.seeds import next_pass
from tigon.tf.errors import OutOfRangeError


class Iterator(Trackable):
    """One pass over a dataset. A checkpoint saves how many elements it has given."""

    def __init__(self, start: Callable[[], Items[Any]], spec: Callable[[], Any]) -> None:
        self.__tigon_staged__()
        self._start, self._spec, self._elements = start, spec, start()
        self._count, self._position = 0, tg.Variable(np.int64(0), trainable=False)

    def __tigon_staged__(self) -> None:
        require_eager("iterates over a Dataset")

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        """The next element."""
        self.__tigon_staged__()
        if (position := int(EAGER.read(self._position))) != self._count:  # It has been restored.
            if position < self._count:
                self._elements, self._count = self._start(), 0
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
