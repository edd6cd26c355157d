"""Derivatives of functions: `grad` and its kin."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tigon.autodiff.accumulator import ForwardAccumulator
from tigon.autodiff.tape import GradientTape
from tigon.autodiff.watching import check_source
from tigon.core import tree
from tigon.core.dispatch import apply_one, chain
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.conversion import asarray, is_weak
from tigon.ops.elementwise import identity_p, stop_gradient_p
from tigon.ops.shaping import zeros_like


def stop_gradient(x: Any) -> Any:
    """The same values, treated as constants by every derivative."""
    return tree.map_leaves(lambda leaf: apply_one(stop_gradient_p, asarray(leaf)), x)


def _as_source(leaf: Any) -> Tensor:
    """A tensor of its own, so that other uses of the same argument count as constants."""
    tensor = asarray(leaf)
    check_source(tensor)
    return apply_one(identity_p, tensor)


def _or_zeros(derivatives: Any, values: Any) -> Any:
    leaves, structure = tree.flatten(values)
    pairs = zip(structure.leaves_of(derivatives), leaves, strict=True)
    return structure.build(zeros_like(x) if d is None and x is not None else d for d, x in pairs)


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but the function returns `(value, gradient)`."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(f, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(f"argnums is {argnums}, but {len(args)} arguments came by position")
        arguments = list(args)
        for number in numbers:
            arguments[number] = tree.map_leaves(_as_source, args[number])
        sources = tuple(arguments[number] for number in numbers)
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            result = chain.get().base.call(f, arguments, kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("with `has_aux`, the function must return a pair (value, aux)")
        value = _scalar(result[0] if has_aux else result)
        gradients = _or_zeros(tape.gradient(value, sources), sources)
        gradient = gradients[0] if isinstance(argnums, int) else gradients
        return ((value, result[1]) if has_aux else value), gradient

    return with_gradient


def _scalar(value: Any) -> Tensor:
    if is_weak(value):
        return asarray(value, float)
    if not isinstance(value, ArrayMethods) or value.ndim or not value.type.differentiable:
        got = value.type if isinstance(value, ArrayMethods) else type(value).__name__
        raise TypeError(f"grad: the function must return a float scalar, got {got}")
    return asarray(value)


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of `f`, which returns a float scalar, as a function of the same arguments.

    `argnums` picks the argument to differentiate, or a tuple of them; each may be nested. With
    `has_aux`, `f` returns `(value, aux)` and the new function `(gradient, aux)`.
    """
    with_value = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = with_value(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative along `tangents`, in forward mode."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: `primals` and `tangents` are tuples, with one item for each argument")
    sources = tree.map_leaves(_as_source, tuple(primals))
    with ForwardAccumulator(sources, tuple(tangents)) as accumulator:
        result = chain.get().base.call(f, sources, {})
    return result, _or_zeros(accumulator.jvp(result), result)
