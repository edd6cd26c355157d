"""Reverse rules for `batch` and `gradient` nodes: they push nothing, and emit `gradient` nodes."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.primitive import Derivatives
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Node
from tigon.ops.base.shaping import structural_zeros_like
from tigon.transforms.dependence import derivative
from tigon.transforms.forward import forward
from tigon.transforms.mode_choice import cheapest_gradient
from tigon.transforms.replay import Flags, chosen, compact, present, scattered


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

    def member(*args: Tensor) -> Sequence[Tensor]:
        primals, own = args[: len(inputs)], scattered(args[len(inputs) :], weighted)
        results = control.call(function, primals) if with_value else ()
        return [*results, *cheapest_gradient(function, primals, own, wanted)]

    types = [*function.param_types, *chosen(function.result_types, weighted)]
    mapped, summed = node.attrs["mapped"], node.attrs["summed"]
    outputs = control.batch(
        build(f"{function.name}.vjp", types, member),
        [*inputs, *compact(cotangents)],
        mapped=[*mapped, *[not flag for flag in chosen(summed, weighted)]],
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
