"""The special numbers of `tf.data`, and the checks of its counts."""

from __future__ import annotations

import operator
from typing import Any

from tigon.tf.errors import InvalidArgumentError

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2


def positive(value: Any, name: str) -> int:
    if (number := operator.index(value)) < 1:
        raise InvalidArgumentError(f"`{name}` must be positive, got {number}")
    return number


def thread_count(given: Any) -> int:
    """From a `num_parallel_` argument. AUTOTUNE is as many as compiled code has."""
    if given is None or operator.index(given) != AUTOTUNE:
        return 1 if given is None else positive(given, "the number of parallel calls or reads")
    from tigon.backends.native.toolchain import settings

    return settings.thread_count()
