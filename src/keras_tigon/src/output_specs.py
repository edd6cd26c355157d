"""The shapes and dtypes that a function gives, for layers that do not state them.

The function is run on stand-in values, and not traced: a layer that it builds may keep tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

import tigon as tg
from keras_tigon.src.tensors import as_dtype
from tigon import Tensor, tf
from tigon.core.dispatch import EAGER, handled_by
from tigon.core.observers import Link, Observer
from tigon.ops.random.generator import generator
from tigon.tf._ops.host import as_trial
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.seed_counters import Counter

# Each trial has a size for an open first axis, and one for any other open axis. A result's
# dimension is open if it differs between the trials.
_TRIALS = ((2, 64), (3, 96))


class _Rehearsal(Link):
    """Notes assignments to variables that are not Keras's, so that they can be undone.

    Draws are not: a layer that is built may keep them, and the next one would get the same.
    """

    def __init__(self) -> None:
        super().__init__(EAGER, Observer())
        self.before: dict[tg.Variable, Tensor] = {}

    def write(self, variable: tg.Variable, value: Tensor) -> None:
        if variable is not generator and not isinstance(variable, Counter):
            self.before.setdefault(variable, variable._value)
        super().write(variable, value)


def _stand_in(x: Any, batch: int, other: int) -> Any:
    if not isinstance(x, KerasTensor):
        return x
    shape = [(other if axis else batch) if dim is None else dim for axis, dim in enumerate(x.shape)]
    if (dtype := as_dtype(x.dtype)) is tf.string:
        return tf.zeros(shape, dtype)
    return tg.asarray(np.full(shape, dtype.kind not in "iu", dtype))  # 0 is always a valid index.


def _spec(*trials: Any) -> Any:
    if not tf.is_tensor(trials[0]):
        return trials[0]
    dims = zip(*[x._shape for x in trials], strict=True)
    shape = [dim[0] if len(set(dim)) == 1 else None for dim in dims]
    return KerasTensor(shape, as_dtype(trials[0].dtype).name)


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What `fn` returns, with a KerasTensor for each tensor. No variable changes."""
    require_eager("builds a Keras model")
    leaves, rehearsal, results = tree.flatten((args, kwargs)), _Rehearsal(), []
    is_open = any(isinstance(x, KerasTensor) and None in x.shape for x in leaves)
    # Variables that `fn` makes get their values as the stateless scope ends.
    with handled_by(EAGER), StatelessScope(), SymbolicScope(), handled_by(rehearsal):
        try:
            for sizes in _TRIALS[: 1 + is_open]:
                values = [_stand_in(x, *sizes) for x in leaves]
                some_args, some_kwargs = tree.pack_sequence_as((args, kwargs), values)
                results.append(as_trial(sizes[1], fn, *some_args, **some_kwargs))
        finally:
            for variable, value in rehearsal.before.items():
                EAGER.write(variable, value)
    return tree.map_structure(_spec, *results)
