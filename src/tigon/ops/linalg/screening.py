"""Makes a factorisation that would raise give NaN, so that a sampler can reject its proposal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from tigon.core.dtypes import Array, bool_
from tigon.core.tensor import Tensor
from tigon.core.types import TensorSpec
from tigon.ops.array.creation import eye
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.foreign import Foreign
from tigon.ops.linalg.factorisations import Factorisation

_is_screening = ContextVar("tigon.screening", default=False)


def _succeeds(a: Array, *, name: str) -> Array:
    try:
        (np.linalg.cholesky if name == "cholesky" else np.linalg.inv)(a)
    except np.linalg.LinAlgError:
        return np.array(False)
    return np.array(True)


can_factorise_p = Foreign("can_factorise", _succeeds, lambda a, name: TensorSpec((), bool_))


def screened(op: Factorisation, a: Tensor, *others: Tensor) -> Tensor:
    """The op, as a user calls it. Under `failing_as_nan` it does not raise."""
    if not _is_screening.get():
        return op(a, *others)
    is_sound = can_factorise_p.function(stop_gradient_p(a), name=op.name)
    stand_in = where(is_sound, a, eye(a._shape[-1], dtype=a.dtype))
    return where(is_sound, op(stand_in, *others), np.nan)


@contextmanager
def failing_as_nan() -> Iterator[None]:
    """For `cholesky`, `solve` and `inv` in code that is traced in this block."""
    token = _is_screening.set(True)
    try:
        yield
    finally:
        _is_screening.reset(token)
