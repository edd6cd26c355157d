"""Python floats through which a derivative is being taken.

What `math.exp(x)` gives under `grad` must act as a Python float, and yet be seen by the tape. So it
is a weak tensor, like a number that staged control flow changes.
"""

from __future__ import annotations

from typing import Any

from tigon.core.dispatch import EAGER, apply_one, chain, derivative_elsewhere, open_derivatives
from tigon.core.observers import Observer, active
from tigon.core.tensor import Tensor
from tigon.ops.base.elementwise import identity_p


class DroppedGradient(TypeError):
    """A conversion to a Python number would lose a derivative."""


class FollowedNumber(Tensor):
    """A Python float in eager code, which a tape or an accumulator follows."""

    __slots__ = ()
    weak = True

    def _with_weak(self, weak: bool) -> Tensor:
        return self if weak else apply_one(identity_p, self)

    def __repr__(self) -> str:
        return repr(self.item())


def is_followed_as_number(x: Tensor) -> bool:
    """Whether making a plain Python number of it would lose a derivative that is wanted."""
    if chain.get() is EAGER and not open_derivatives:
        return False
    for observer in active(Observer):
        if observer._stands_in_for(x):
            return False
        if observer._follows_numbers and observer._follows(x):
            return True
    return derivative_elsewhere([x]) is not None


def python_number(x: Tensor) -> Any:
    """The Python number that a scalar holds, or what stands for it."""
    if type(x) is not Tensor:
        return x._with_weak(True)
    if not is_followed_as_number(x):
        return x.item()
    number = apply_one(identity_p, x)
    number.__class__ = FollowedNumber  # Tapes know a tensor by its identity.
    return number
