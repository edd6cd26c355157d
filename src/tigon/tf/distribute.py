"""`tf.distribute`, for the one replica that a machine without accelerators has."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Sequence
from typing import Any

from tigon.core.typing import ArrayLike
from tigon.staging.python.calls import resolve
from tigon.tf import math
from tigon.tf._ops import runtime
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf.data import Dataset

__all__ = ["MirroredStrategy", "OneDeviceStrategy", "ReduceOp", "Strategy", "get_strategy"]


class ReduceOp(enum.Enum):
    """How `Strategy.reduce` combines values."""

    SUM = "SUM"
    MEAN = "MEAN"


class Strategy:
    """Runs a program as its only replica."""

    num_replicas_in_sync = 1

    def scope(self) -> contextlib.AbstractContextManager[Strategy]:
        """One replica needs no copies of its variables, so this changes nothing."""
        return contextlib.nullcontext(self)

    def run(self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        """`fn(*args, **kwargs)`."""
        return resolve(fn)(*args, **(kwargs or {}))

    def reduce(self, reduce_op: ReduceOp | str, value: ArrayLike, axis: int | None) -> Any:
        """The replica's value, reduced along `axis` unless that is None."""
        kind = ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)
        if axis is None:
            return convert_to_tensor(value)
        return (math.reduce_sum if kind is ReduceOp.SUM else math.reduce_mean)(value, axis)

    def experimental_distribute_dataset(self, dataset: Dataset) -> Dataset:
        """The dataset, of which the replica gets each whole batch."""
        return dataset

    def experimental_local_results(self, value: ArrayLike) -> tuple[Any]:
        """The value of each replica."""
        return (value,)


class MirroredStrategy(Strategy):
    """A replica for each accelerator, or else one on the CPU. Several `devices` are refused."""

    def __init__(self, devices: Sequence[str] | None = None) -> None:
        if devices and len(devices) > 1:
            raise NotImplementedError(f"Tigon runs one replica, but `devices` is {devices}")


class OneDeviceStrategy(Strategy):
    """One replica, on this device."""

    def __init__(self, device: str) -> None:
        self._device = device

    def run(self, fn: Callable[..., Any], args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        """`fn(*args, **kwargs)` on the device."""
        with runtime.device(self._device):
            return super().run(fn, args, kwargs)


def get_strategy() -> Strategy:
    """The default strategy, which all others are like."""
    return Strategy()
