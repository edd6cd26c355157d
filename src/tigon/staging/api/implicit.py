"""Derivatives of a root or a fixed point by the implicit function theorem, however it was found.

If `residual(x, p) = 0`, then `dx = -solve(d residual / dx, d residual / dp * dp)`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from tigon.autodiff.functional import jacfwd, jvp
from tigon.core import tree
from tigon.core.authorship import claim_package
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import apply_window, concat, flatten, reshape, slice_p
from tigon.ops.linalg.factorisations import solve_p
from tigon.staging.api.custom_jvp import CustomJVP, call_user, is_float
from tigon.transforms.replay import chosen

P = ParamSpec("P")
R = TypeVar("R")


def _joined(value: Any) -> Tensor:
    return concat([flatten(asarray(leaf)) for leaf in tree.flatten(value)[0]])


def _split_like(vector: Tensor, value: Any) -> Any:
    leaves, nesting = tree.flatten(value)
    starts = itertools.accumulate((x.size for x in leaves), initial=0)
    return nesting.build(
        reshape(apply_window(slice_p, vector, 0, start, x.size), x._shape).astype(x.dtype)
        for x, start in zip(leaves, starts, strict=False)
    )


class _Root(CustomJVP[P, R]):
    """Its `_rule` is the user's equation."""

    def _residual(self, equation: Any, x: Any, args: Any, kwargs: Mapping[str, Any]) -> Tensor:
        return _joined(call_user(equation, x, *args, **kwargs))

    def _value(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The equation is run too, so that a differentiated tensor in its closure is noticed."""
        x = tree.map_leaves(asarray, super()._value(args, kwargs))
        if not all(leaf.dtype.kind == "f" for leaf in tree.flatten(x)[0]):
            raise TypeError(f"the solution that `{self._name}` gives must be real floats")
        sizes = [y.type.size for y in (_joined(x), self._residual(self._rule, x, args, kwargs))]
        if None not in sizes and sizes[0] != sizes[1]:
            raise ValueError(f"`{self._name}` has {sizes[0]} unknowns, but {sizes[1]} equations")
        return x

    def _tangent(self, value: Any, primals: Any, tangents: Any, kwargs: Mapping[str, Any]) -> Any:
        (leaves, nesting), moves = tree.flatten(primals), tree.flatten(tangents)[0]
        # A Python number stays one, so that the equation's dtypes are those of its first run.
        is_moving = [isinstance(x, Tensor) and is_float(x) for x in leaves]

        def by_solution(equation: Any, vector: Tensor) -> Tensor:
            return self._residual(equation, _split_like(vector, value), primals, kwargs)

        def by_arguments(equation: Any, *moving: Tensor) -> Tensor:
            own = iter(moving)
            args = [next(own) if flag else x for x, flag in zip(leaves, is_moving, strict=True)]
            return self._residual(equation, value, nesting.build(args), kwargs)

        # Through a `partial`, an eager derivative sees whether the equation uses `math`.
        slopes = jacfwd(functools.partial(by_solution, self._rule))(_joined(value))
        along = chosen(leaves, is_moving), chosen(moves, is_moving)
        change = jvp(functools.partial(by_arguments, self._rule), *along)[1]
        if slopes.type.size == 1:
            return _split_like(-change / slopes[0], value)
        return _split_like(solve_p(slopes, -change.astype(slopes.dtype)[:, None])[:, 0], value)


class _FixedPoint(_Root[P, R]):
    def _residual(self, equation: Any, x: Any, args: Any, kwargs: Mapping[str, Any]) -> Tensor:
        after = call_user(equation, x, *args, **kwargs)
        try:
            leaves = tree.flatten(x)[1].leaves_of(after)
        except ValueError as error:
            raise ValueError(f"custom_fixed_point: the step of `{self._name}`: {error}") from None
        return _joined(leaves) - _joined(x)


def _decorator(name: str, kind: Any, equation: Callable[..., Any]) -> Any:
    def checked(f: Any) -> Any:
        if not callable(f):
            raise TypeError(f"{name}: expected a function, got {type(f).__name__}")
        claim_package(getattr(f, "__module__", None))
        return f

    checked(equation)
    return lambda solver: kind(checked(solver), equation)


def custom_root(residual: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """A decorator for `solve(*args)`, which finds an `x` at which `residual(x, *args)` is zero.

    The solution then has the derivatives of the true root, of every order, and not those of the
    steps that found it. `x` may be nested. Each derivative solves one dense linear system.

    >>> @custom_root(lambda x, a: x**3 + x - a)
    ... def solve(a):
    ...     return bisect(lambda x: x**3 + x - a, 0, 10)
    """
    decorator: Callable[[Callable[P, R]], Callable[P, R]] = _decorator(
        "custom_root", _Root, residual
    )
    return decorator


def custom_fixed_point(step: Callable[..., Any]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """As `custom_root`, for a function that finds an `x` which equals `step(x, *args)`."""
    decorator: Callable[[Callable[P, R]], Callable[P, R]] = _decorator(
        "custom_fixed_point", _FixedPoint, step
    )
    return decorator
