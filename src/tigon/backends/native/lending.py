"""Lets compiled code update the caller's arrays in place, and undoes that if it fails.

A *lent* array comes with an undo log, which stands in for its block and counts its references. A
scatter that holds the only one saves the old elements there, and writes to the caller's memory:

    def f(a, i):                       def f(a, i, log):
        return scatter(a, 0, i)   =>       return give_back(scatter(borrow(a, log), 0, i), a)

Once the log is full, or if the old value is still needed, the scatter works on a copy, as it would
for any argument. The log is short, so a call costs its writes or one copy, whichever is less. Once
the call is sure to finish, it needs neither (`finishing.py`).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from tigon.backends.native.lower.kernels.loans import borrow_p, give_back_p
from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import build
from tigon.graph.ir import Function
from tigon.transforms.replay import reapply, replay

_LOG = TensorType(np.dtype(np.int64), (None,))


def with_loans(function: Function, lent: Mapping[int, int]) -> Function:
    """`lent` maps the position of each such parameter to that of the result with its new value."""
    count = len(function.params)

    def body(*args: Tensor) -> Sequence[Tensor]:
        inputs = list(args[:count])
        for param, log in zip(lent, args[count:], strict=True):
            inputs[param] = apply_one(borrow_p, args[param], log)
        results = list(replay(function, inputs, reapply))
        for param, result in lent.items():
            results[result] = apply_one(give_back_p, results[result], args[param])
        return results

    return build(function.name, [*function.param_types, *[_LOG] * len(lent)], body)
