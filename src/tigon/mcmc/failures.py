"""Makes a factorisation that would raise give NaN, so that its proposal counts as a divergence."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tigon.autodiff.functional import stop_gradient
from tigon.autodiff.user_ops import define_op
from tigon.core.dtypes import Array, bool_
from tigon.core.tensor import Tensor
from tigon.core.types import TensorSpec
from tigon.ops.array.creation import eye
from tigon.ops.base.elementwise import where
from tigon.ops.linalg.factorisations import Factorisation, screen


def _succeeds(a: Array, *, name: str) -> Array:
    try:
        (np.linalg.cholesky if name == "cholesky" else np.linalg.inv)(a)
    except np.linalg.LinAlgError:
        return np.array(False)
    return np.array(True)


_can_factorise = define_op("can_factorise", _succeeds, lambda a, name: TensorSpec((), bool_))


def _or_nan(op: Factorisation, a: Tensor, *others: Tensor) -> Tensor:
    is_sound = _can_factorise(stop_gradient(a), name=op.name)
    return where(
        is_sound, op(where(is_sound, a, eye(a._shape[-1], dtype=a.dtype)), *others), np.nan
    )


@contextmanager
def failing_as_nan() -> Iterator[None]:
    """For `cholesky`, `solve` and `inv` in code that is traced in this block."""
    token = screen.set(_or_nan)
    try:
        yield
    finally:
        screen.reset(token)
