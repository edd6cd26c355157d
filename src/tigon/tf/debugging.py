"""`tf.debugging`. A failed check raises InvalidArgumentError, from compiled code too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tigon as tg
from tigon.core.dispatch import is_staging
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, SizeLike
from tigon.ops.base.checks import raise_if
from tigon.tf._ops.conversion import Op, convert_to_tensor, give_names, op, operands, sizes
from tigon.tf._ops.string_tensors import StringTensor
from tigon.tf.errors import InvalidArgumentError


def _require(holds: Any, claim: str, message: Any) -> None:
    text = f"{claim} did not hold" if message is None else f"{message}: {claim} did not hold"
    raise_if(tg.logical_not(holds), InvalidArgumentError(text))


@op
def Assert(
    condition: ArrayLike,
    data: Sequence[object],
    summarize: int | None = None,
    *,
    name: str | None = None,
) -> None:
    """Raise unless the condition holds. The message has the strings among `data`."""
    shown = (x for x in data if isinstance(x, str | StringTensor))
    texts = [str(x) for x in shown if isinstance(x, str) or not is_staging()]
    _require(condition, "the condition", " ".join(texts) or None)


def _comparison(holds: Op, sign: str) -> Callable[..., None]:
    def check(
        x: ArrayLike,
        y: ArrayLike,
        message: str | None = None,
        summarize: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        _require(holds(*operands(x, y)), f"x {sign} y", message)

    check.__doc__ = f"Raise unless `x {sign} y` everywhere."
    return op(check)


def _sign(holds: Op, sign: str) -> Callable[..., None]:
    def check(
        x: ArrayLike,
        message: str | None = None,
        summarize: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        _require(holds(convert_to_tensor(x), 0), f"x {sign} 0", message)

    check.__doc__ = f"Raise unless `x {sign} 0` everywhere."
    return op(check)


assert_equal = _comparison(tg.equal, "==")
assert_greater = _comparison(tg.greater, ">")
assert_greater_equal = _comparison(tg.greater_equal, ">=")
assert_less = _comparison(tg.less, "<")
assert_less_equal = _comparison(tg.less_equal, "<=")
assert_negative = _sign(tg.less, "<")
assert_non_negative = _sign(tg.greater_equal, ">=")
assert_non_positive = _sign(tg.less_equal, "<=")
assert_positive = _sign(tg.greater, ">")


@op
def assert_near(
    x: ArrayLike,
    y: ArrayLike,
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    message: str | None = None,
    summarize: int | None = None,
    *,
    name: str | None = None,
) -> None:
    """Raise unless `abs(x - y) <= atol + rtol * abs(y)`. Both default to ten rounding errors."""
    a, b = operands(x, y)
    relative, absolute = (10 * tg.finfo(a.dtype).eps if t is None else t for t in (rtol, atol))
    _require(abs(a - b) <= absolute + relative * abs(b), "x close to y", message)


@op
def assert_rank(
    x: ArrayLike, rank: SizeLike, message: str | None = None, *, name: str | None = None
) -> None:
    """Raise unless `x` has so many axes."""
    if (found := convert_to_tensor(x).ndim) != sizes(rank):
        raise ValueError(f"{message or 'assert_rank'}: expected rank {rank}, got {found}")


@op
def check_numerics(tensor: ArrayLike, message: str, *, name: str | None = None) -> Tensor:
    """The tensor, if it has no NaN or infinity."""
    x = convert_to_tensor(tensor)
    _require(tg.isfinite(x), "no NaN or infinity", message)
    return x


@op
def assert_all_finite(x: ArrayLike, message: str, *, name: str | None = None) -> Tensor:
    """`check_numerics`."""
    return check_numerics(x, message)


__all__ = [
    "Assert",
    "assert_all_finite",
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_less",
    "assert_less_equal",
    "assert_near",
    "assert_negative",
    "assert_non_negative",
    "assert_non_positive",
    "assert_positive",
    "assert_rank",
    "check_numerics",
]
give_names(globals())
