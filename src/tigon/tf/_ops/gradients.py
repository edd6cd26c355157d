"""The functions that change a gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.tensor import ArrayMethods
from tigon.staging.api.custom_gradient import CustomGradient
from tigon.staging.python.calls import resolve

P = ParamSpec("P")
R = TypeVar("R")


def _is_complex(x: Any) -> bool:
    is_array = isinstance(x, ArrayMethods | np.ndarray | np.generic)
    return x.dtype.kind == "c" if is_array else isinstance(x, complex)


def _on_complex_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    leaves, structure = tree.flatten(value)
    if not any(map(_is_complex, leaves)):
        return value
    return structure.build(function(x) if _is_complex(x) else x for x in leaves)


def conjugated(gradients: Any) -> Any:
    """From Tigon's convention for complex gradients to TensorFlow's, or back."""
    return _on_complex_leaves(tg.conj, gradients)


@tg.custom_gradient
def _conjugating_gradient(z: Any) -> tuple[Any, Callable[..., Any]]:
    return z, tg.conj


def _across_conventions(value: Any) -> Any:
    """The same values. A complex gradient is conjugated on its way back through them."""

    def convert(z: Any) -> Any:
        return _conjugating_gradient(z) if isinstance(z, ArrayMethods) else z

    return _on_complex_leaves(convert, value)


class _CustomGradient(CustomGradient[P, R]):
    def __get__(self, instance: Any, owner: type | None = None) -> CustomGradient[..., R]:
        return self if instance is None else _CustomGradient(self._f, (instance,))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        value = super().__call__(*_across_conventions(args), **kwargs)
        result: R = _across_conventions(value)
        return result


def custom_gradient(f: Callable[P, tuple[R, Callable[..., Any]]]) -> CustomGradient[P, R]:
    """`tigon.custom_gradient`, whose `grad_fn` takes and gives TensorFlow's complex gradients."""
    return _CustomGradient(tg.custom_gradient(f)._f)


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, whose inner values are computed again for its gradient. It is `tigon.checkpoint`."""
    return tg.checkpoint(f)


def grad_pass_through(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`f`, with the gradient of the identity."""

    @functools.wraps(f)
    def passing(x: Any) -> Any:
        return tg.custom_gradient(lambda x: (resolve(f)(x), lambda cotangent: cotangent))(x)

    return passing
