"""Conversion, control flow and derivatives."""

from __future__ import annotations

import builtins
import functools
import operator
from typing import Any

import numpy as np
from keras.src import tree

import tigon as tg
from keras_tigon.src.ops.slices import on_values
from keras_tigon.src.tensors import Op, convert_to_tensor
from keras_tigon.src.tensors import indices as as_indices
from tigon import Tensor, tf
from tigon.core.tensor import shape_of
from tigon.staging.python.calls import resolve
from tigon.staging.values.operations import load
from tigon.tf._ops.arrays import scatter_reduce
from tigon.tf._ops.conversion import sizes
from tigon.tf._ops.scanning import scan_rows

__all__ = ["convert_to_tensor"]

is_tensor = tf.is_tensor
custom_gradient = tf.custom_gradient


def convert_to_numpy(x: Any) -> Any:
    return np.array(x._numpy() if is_tensor(x) else x)


def shape(x: Any) -> tuple[Any, ...]:
    return shape_of(x if hasattr(x, "shape") else convert_to_tensor(x))


@on_values
def cast(x: Any, dtype: Any) -> Tensor:
    return convert_to_tensor(x if is_tensor(x) else tg.asarray(x), dtype)


def stop_gradient(variable: Any) -> Any:
    return tg.stop_gradient(convert_to_tensor(variable))


def _call(f: Op, *args: Any) -> Any:
    """A function of the user's is converted first, if this is being staged."""
    return load(resolve(f)(*args))


def _leaves(structure: Any) -> list[Tensor]:
    return [convert_to_tensor(x) for x in tree.flatten(structure) if x is not None]


def _packed(structure: Any, leaves: Any) -> Any:
    rest = iter(leaves)
    return tree.map_structure(lambda x: None if x is None else next(rest), structure)


def cond(pred: Any, true_fn: Op, false_fn: Op) -> Any:
    return tf.cond(pred, true_fn, false_fn)


def switch(index: Any, branches: Any, *operands: Any) -> Any:
    thunks = [functools.partial(_call, branch, *operands) for branch in branches]
    return tf.switch_case(tg.maximum(as_indices(index), 0), thunks)


def while_loop(cond: Op, body: Op, loop_vars: Any, maximum_iterations: Any = None) -> Any:
    is_bare = not isinstance(loop_vars, list | tuple)
    start = (loop_vars,) if is_bare else tuple(loop_vars)

    def step(*leaves: Tensor) -> list[Tensor]:
        return _leaves(_call(body, *_packed(start, leaves)))

    def test(*leaves: Tensor) -> Any:
        return _call(cond, *_packed(start, leaves))

    final = _packed(
        start, tf.while_loop(test, step, _leaves(start), maximum_iterations=maximum_iterations)
    )
    return final[0] if is_bare else final


def fori_loop(lower: Any, upper: Any, body_fun: Op, init_val: Any) -> Any:
    def body(count: Tensor, value: Any) -> tuple[Tensor, Any]:
        return count + 1, _call(body_fun, count, value)

    return while_loop(lambda count, _: count < upper, body, (lower, init_val))[1]


def scan(
    f: Op, init: Any, xs: Any = None, length: Any = None, reverse: bool = False, unroll: Any = 1
) -> tuple[Any, Any]:
    if xs is None and length is None:
        raise ValueError("scan: give `xs` or `length`")
    nestings = []

    def step(carry: list[Tensor], row: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new, y = _call(f, _packed(init, carry), _packed(xs, row))
        nestings.append(y)
        return _leaves(new), _leaves(y)

    carry, stacks = scan_rows(
        step, _leaves(init), _leaves(xs), sizes(length), reverse, unroll is True
    )
    return _packed(init, carry), _packed(nestings[0], stacks)


def map(f: Op, xs: Any) -> Any:
    return scan(lambda _, x: (None, _call(f, x)), None, xs)[1]


def vectorized_map(function: Op, elements: Any) -> Any:
    """A loop: `tigon.batch` would compile the function anew for each eager call."""
    return map(function, elements)


def associative_scan(f: Op, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    totals = [tg.moveaxis(tg.flip(x, axis) if reverse else x, axis, 0) for x in _leaves(elems)]

    def part(leaves: list[Tensor], rows: builtins.slice) -> Any:
        return _packed(elems, [tg.moveaxis(x[rows], 0, axis) for x in leaves])

    gap = 1
    while gap < operator.index(totals[0]._shape[0]):  # Each round doubles what an element covers.
        joined = _call(f, part(totals, np.s_[:-gap]), part(totals, np.s_[gap:]))
        pairs = zip(totals, _leaves(joined), strict=True)
        totals, gap = [tg.concat([x[:gap], tg.moveaxis(y, axis, 0)]) for x, y in pairs], 2 * gap
    return part(totals, np.s_[:: -1 if reverse else 1])


def scatter(indices: Any, values: Any, shape: Any) -> Any:
    return tf.scatter_nd(as_indices(indices), convert_to_tensor(values), shape)


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    x, places = convert_to_tensor(inputs), as_indices(indices)
    new = convert_to_tensor(updates, x.dtype)
    if reduction in (None, "add"):
        write = tf.tensor_scatter_nd_add if reduction else tf.tensor_scatter_nd_update
        return write(x, places, new)
    if reduction not in ("max", "min", "mul"):
        raise ValueError(f"scatter_update: unknown reduction {reduction!r}")
    return scatter_reduce("prod" if reduction == "mul" else reduction, x, places, new)


def slice(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    x = convert_to_tensor(inputs)
    for axis, (start, length) in enumerate(zip(sizes(start_indices), sizes(shape), strict=True)):
        length = x._shape[axis] - start if isinstance(length, int) and length == -1 else length
        if not (isinstance(start, int) and start == 0 and length is x._shape[axis]):
            x = tg.take(x, start + tg.arange(length), axis)
    return x


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    x = convert_to_tensor(inputs)
    new = convert_to_tensor(updates, x.dtype)
    places = [
        tg.expand_dims(start + tg.arange(length), range(1, new.ndim - axis))
        for axis, (start, length) in enumerate(zip(sizes(start_indices), new._shape, strict=True))
    ]
    return x.at[tuple(places)].set(new)


def unstack(x: Any, num: int | None = None, axis: int = 0) -> Any:
    return tf.unstack(convert_to_tensor(x), num, axis)


def remat(f: Op) -> Op:
    return tg.checkpoint(f)


def grad(f: Op, argnums: Any = 0) -> Op:
    def gradient(*args: Any, **kwargs: Any) -> Any:
        given, chosen = list(args), [argnums] if isinstance(argnums, int) else argnums
        for position in chosen:  # New tensors, in case one is passed twice.
            given[position] = _packed(
                args[position], builtins.map(tg.positive, _leaves(args[position]))
            )
        sources = [tree.flatten(given[position]) for position in chosen]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            y = load(resolve(f)(*given, **kwargs))
        found = tape.gradient(y, sources, unconnected_gradients="zero")
        results = tuple(_packed(args[n], leaves) for n, leaves in zip(chosen, found, strict=True))
        return results[0] if isinstance(argnums, int) else results

    return gradient
