"""What tapes and accumulators share: a place in the handler chain, and checks on their sources."""

from __future__ import annotations

from typing import Any, Self

from tigon.core.dispatch import Observer, chain
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.conversion import asarray
from tigon.ops.shaping import conform


class Watcher(Observer):
    """An observer that is in the chain for the length of a `with` block."""

    def __init__(self) -> None:
        super().__init__(chain.get())
        self._entered = False

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError(f"this {type(self).__name__} is already active")
        self.outer, self._entered = chain.get(), True
        self._token = chain.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered = False
        chain.reset(self._token)


def check_source(source: Any) -> None:
    if not isinstance(source, ArrayMethods):
        raise TypeError(f"expected a tensor or a variable, got {type(source).__name__}")
    if not source.type.differentiable:
        raise TypeError(f"cannot differentiate with respect to {source.type}; it is not a float")


def derivative_for(primal: ArrayMethods, value: Any, role: str) -> Tensor:
    """`value` as a tangent or cotangent of `primal`."""
    derivative, wanted = asarray(value, primal.dtype), primal.type
    pairs = zip(derivative.type.shape, wanted.shape, strict=False)
    if derivative.ndim != primal.ndim or any(None not in p and p[0] != p[1] for p in pairs):
        raise ValueError(f"a {role} of {derivative.type} does not match its value, {wanted}")
    return conform(derivative, wanted.shape)
