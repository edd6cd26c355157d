"""Python code that staged code runs for its effect, in program order: `print`, and `raise`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tigon.core.dispatch import apply
from tigon.core.dtypes import Array
from tigon.core.primitive import Members, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_dtypes,
)
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray

Action = Callable[[Sequence[Array]], None]


@dataclass(eq=False)
class LaneCounter:
    """An action that counts busy and idle lanes. It is given the whole mask, once for each run."""

    runs: int = 0
    lanes: int = 0
    busy: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, masks: Sequence[Array]) -> None:
        with self._lock:
            self.runs += 1
            self.lanes += masks[0].size
            self.busy += int(masks[0].sum())


def _infer_effect(mask: TensorType, /, *values: TensorType, action: Action) -> tuple[()]:
    check_dtypes("effect", "b", mask)
    return ()


def _effect(mask: Array, *values: Array, action: Action) -> None:
    if isinstance(action, LaneCounter):
        action([mask])
        return
    # The mask has one axis for each enclosing batch, and the values end in the same axes.
    for member in np.argwhere(mask.T):
        action([np.array(value[(..., *member[::-1])]) for value in values])


def _batch_effect(
    members: Members, batched: Sequence[bool], *inputs: Tensor, action: Action
) -> None:
    pairs = zip(inputs, batched, strict=True)
    mask, *values = (x if flag else members.spread(x) for x, flag in pairs)
    mask = mask if members.mask is None else mask & members.mask
    apply(effect_p, [mask, *values], {"action": action})


effect_p = Primitive("effect", infer=_infer_effect, numpy=_effect, batch=_batch_effect, raises=True)


def perform(action: Action, values: Sequence[Tensor]) -> None:
    """Call `action` with the values as arrays, each time that this point is reached."""
    apply(effect_p, [asarray(True), *values], {"action": action})
