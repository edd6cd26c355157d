"""Reverse rules for `batch` and `gradient` nodes: they push nothing, and emit `gradient` nodes."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.primitive import Derivatives
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Node
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import structural_zeros_like
from tigon.transforms.dependence import derivative
from tigon.transforms.forward import forward
from tigon.transforms.mode_choice import cheapest_gradient
from tigon.transforms.replay import Flags, chosen, compact, present, scattered
from tigon.transforms.reverse.weighted_totals import sparse_outputs, with_weighted_totals
from tigon.transforms.total_shapes import empty_totals, pooled_outputs


def batch_vjp(
    node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
) -> Derivatives:
    """The gradient of a batch is a batch of gradients. Those of shared inputs are summed."""
    return batch_value_and_vjp(node, inputs, cotangents, wanted, with_value=False)[1]


def batch_value_and_vjp(
    node: Node,
    inputs: Sequence[Tensor],
    cotangents: Derivatives,
    wanted: Flags,
    with_value: bool = True,
) -> tuple[Sequence[Tensor], Derivatives]:
    """The outputs of the batch, if `with_value`, and its gradient, from one batch."""
    (function,), weighted = node.functions, present(cotangents)
    count = len(node.outputs) if with_value else 0
    sparse = sparse_outputs(node)
    dense = [not flag for flag in sparse]
    weighed = with_weighted_totals(function, sparse, weighted) if any(sparse) else function
    # The cotangent of a sparse total is an argument. Its inner product has a cotangent of one.
    zeros = scattered(empty_totals(node, inputs), pooled_outputs(node))
    pairs = chosen(zip(zeros, cotangents, strict=True), sparse)
    fixed = compact(zero if c is None else c for zero, c in pairs)
    given = chosen(cotangents, dense)
    given += [None if c is None else asarray(1, c.dtype) for c in chosen(cotangents, sparse)]

    def member(*args: Tensor) -> Sequence[Tensor]:
        primals, own = args[: len(weighed.params)], args[len(weighed.params) :]
        results = control.call(function, primals[: len(inputs)]) if with_value else ()
        flags = [*wanted, *[False] * len(fixed)]
        weights = scattered(own, present(given))
        return [*results, *cheapest_gradient(weighed, primals, weights, flags)]

    types = [*weighed.param_types, *chosen(weighed.result_types, present(given))]
    mapped, summed = node.attrs["mapped"], node.attrs["summed"]
    is_stacked = [*[not flag for flag in chosen(summed, dense)], *[False] * len(fixed)]
    outputs = control.batch(
        build(f"{function.name}.vjp", types, member),
        [*inputs, *fixed, *compact(given)],
        mapped=[*mapped, *[False] * len(fixed), *chosen(is_stacked, present(given))],
        summed=[*summed[:count], *[not flag for flag in chosen(mapped, wanted)]],
        options=node.attrs,
    )
    gradients = map(_shaped_like, outputs[count:], chosen(inputs, wanted))
    return outputs[:count], scattered(gradients, wanted)


def _shaped_like(cotangent: Tensor, x: Tensor) -> Tensor:
    """An empty batch gives run-time dimensions of zero. Its cotangent is zeros like `x`."""
    if x.type.size is not None:
        return cotangent
    return control.cond(
        cotangent.size == 0, [lambda: [cotangent], lambda: [structural_zeros_like(x)]]
    )[0]


def gradient_vjp(
    node: Node, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
) -> Derivatives:
    """The cotangents of the inputs of `gradient[f](x, c)`, given the cotangent `u` of its outputs.

    That of `x` is `gradient[Jf]((x, u), (0, c))`, and that of `c` is the tangent `Jf(x, u)[1]`.
    """
    (function,), count = node.functions, len(node.functions[0].params)
    weighted = [i in node.attrs["of"] for i in range(len(function.results))]
    directions = scattered(cotangents, [i in node.attrs["wrt"] for i in range(count)])
    active = present(directions)
    moving = [a and b for a, b in zip(derivative.results(function, active), weighted, strict=True)]
    if not any(moving):
        return [None] * len(inputs)
    linearised = forward(function, active, moving)
    args = [*inputs[:count], *compact(directions)]
    weights = [None] * len(moving) + chosen(scattered(inputs[count:], weighted), moving)
    of_args = control.gradient(linearised, args, weights, [*wanted[:count], *[False] * sum(active)])
    of_weights: Derivatives = [None] * sum(weighted)
    if any(wanted[count:]):
        tangents = control.call(linearised, args)[len(moving) :]
        of_weights = chosen(scattered(tangents, moving), weighted)
    return [*of_args[:count], *of_weights]
