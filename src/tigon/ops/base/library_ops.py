"""The family of ops that another library computes, and whose derivatives are not known."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.errors import StagingError
from tigon.core.primitive import Derivatives, Op, Primitive


class NoDerivative(StagingError, NotImplementedError):
    """As a `StagingError`, it gets past the user's handlers, which plain Python would not run."""


class LibraryOp(Primitive):
    foreign, registered = True, False

    def refusal(self, op: Op) -> str:
        """What has no derivative, and what to do about it."""
        raise NotImplementedError

    def passes_derivative(self, index: int) -> bool:
        return True  # Asking for the derivative must raise, and not give zero.

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        raise NoDerivative(self.refusal(op))

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        raise NoDerivative(self.refusal(op))
