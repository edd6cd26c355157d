"""`tf.autodiff`, and the functions that change a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tigon as tg
from tigon import ForwardAccumulator
from tigon.core.typing import ArrayLike
from tigon.staging.python.calls import resolve

__all__ = ["ForwardAccumulator", "GradientTape"]


class GradientTape(tg.GradientTape):
    """`tigon.GradientTape`, whose Jacobians also take TensorFlow's hints for speed."""

    def jacobian(
        self,
        target: ArrayLike,
        sources: Any,
        unconnected_gradients: Any = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target` by each element of each source."""
        return super().jacobian(target, sources, unconnected_gradients)

    def batch_jacobian(
        self,
        target: ArrayLike,
        source: Any,
        unconnected_gradients: Any = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each `target[i]` by `source[i]`, stacked along axis 0."""
        return super().batch_jacobian(target, source, unconnected_gradients)


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` itself: the same gradients, without the saving of memory."""
    return f


def grad_pass_through(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`f`, with the gradient of the identity."""

    @functools.wraps(f)
    def passing(x: Any) -> Any:
        return tg.custom_gradient(lambda x: (resolve(f)(x), lambda cotangent: cotangent))(x)

    return passing
