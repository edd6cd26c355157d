"""Errors that depend on values, raised alike by eager and by compiled code."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.primitive import Members, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_dtypes,
)
from tigon.core.types import TensorType


def _infer_check(failed: TensorType, /, *, error: BaseException) -> tuple[()]:
    check_dtypes("check", "b", failed)
    return ()


def _check(failed: Array, *, error: BaseException) -> None:
    if failed.any():
        raise located(error, None)


def _batch_check(
    members: Members, batched: Sequence[bool], failed: Tensor, *, error: BaseException
) -> None:
    raise_if(failed if members.mask is None else failed & members.mask, error)


check_p = Primitive("check", infer=_infer_check, numpy=_check, batch=_batch_check, raises=True)


def raise_if(failed: Tensor | bool, error: BaseException) -> None:
    """Raise `error` if any element of `failed` is true."""
    if isinstance(failed, Tensor):
        apply(check_p, [failed], {"error": error})
    elif failed:
        raise error
