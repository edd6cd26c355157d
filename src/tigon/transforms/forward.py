"""The forward transform: `Jf(x, u) = (f(x), f'(x) u)`, with control flow of the same shape.

With `x` active and `y` not:

    def f(x, y):                    def f.jvp(x, y, dx):
        s = sin(x)          =>          s, ds = sin(x), chain(dx, cos(x))
        return s * y                    return s * y, chain(ds, y)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tigon.core.dispatch import apply
from tigon.core.errors import staging_error
from tigon.core.primitive import Derivatives, Op
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import fill
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.shaping import conform, structural_zeros_like, zeros_like
from tigon.transforms.dependence import derivative
from tigon.transforms.effects import without_effects
from tigon.transforms.memo import provisionally
from tigon.transforms.replay import Flags, chosen, compact, present, reapply, replay, scattered
from tigon.transforms.totals import start_of_total, starts_total

Dual: TypeAlias = tuple[Tensor, Tensor | None]
"""A value and its tangent. None is a zero that is never computed."""
Results: TypeAlias = tuple[Sequence[Tensor], Derivatives]


def forward(function: Function, active: Flags, varying: Flags) -> Function:
    """A function of the arguments, then tangents for the `active` ones.

    It gives the results, then tangents for the `varying` ones. It runs beside the original, so
    it leaves out the effects.
    """
    if not function.defined:
        raise staging_error(
            f"`{function.name}` takes a derivative of a call to itself",
            cause="each level of the recursion would need a derivative of one order more",
            fix="take the derivative outside the recursion",
        )
    key = ("forward", tuple(active), tuple(varying))
    if key not in function.derived:
        params, results = function.param_types, function.result_types

        def body(*args: Tensor) -> Sequence[Tensor]:
            duals = list(zip(args, scattered(args[len(params) :], active), strict=False))
            outputs = replay(without_effects(function), duals, _step)
            return [y for y, _ in outputs] + _instantiate(chosen(outputs, varying))

        declared = Function(
            f"{function.name}.jvp",
            [*params, *chosen(params, active)],
            [*results, *chosen(results, varying)],
        )
        with provisionally(function, key):
            function.derived[key] = declared
            fill(declared, body)
    transformed: Function = function.derived[key]
    return transformed


def linearisations(function: Function) -> list[Function]:
    """What `forward` has made of this function."""
    entries = list(function.derived.items())
    return [made for key, made in entries if type(key) is tuple and key[0] == "forward"]


def _instantiate(duals: Sequence[Dual]) -> list[Tensor]:
    """The tangents, with structural zeros in place of None."""
    return [structural_zeros_like(x) if tangent is None else tangent for x, tangent in duals]


def _step(node: Node, duals: list[Dual]) -> list[Dual]:
    inputs, tangents = [x for x, _ in duals], [tangent for _, tangent in duals]
    varying = derivative.outputs(node, present(tangents))
    if not any(varying):
        return [(output, None) for output in reapply(node, inputs)]
    outputs, found = _RULES.get(node.primitive, _primitive)(node, inputs, tangents, varying)
    return [
        (y, None if tangent is None else conform(tangent, y.type.shape))
        for y, tangent in zip(outputs, found, strict=True)
    ]


def _primitive(node: Node, inputs: list[Tensor], tangents: Derivatives, varying: Flags) -> Results:
    outputs, maker = reapply(node, inputs), node.inputs[0].producer
    if node.primitive is scatter_p and maker is not None and starts_total(maker.attrs):
        tangents = [start_of_total(inputs[0]), *tangents[1:]]
    return outputs, node.primitive.jvp(Op(node.primitive, inputs, outputs, node.attrs), tangents)


def _call(node: Node, inputs: list[Tensor], tangents: Derivatives, varying: Flags) -> Results:
    """The rule for `call`, `cond` and `batch`: the same node, over the transformed functions."""
    active = present(tangents[control.leading_inputs(node) :])
    attrs = {**node.attrs, "functions": tuple(forward(f, active, varying) for f in node.functions)}
    if node.primitive is control.batch_p:
        attrs["mapped"] += tuple(chosen(attrs["mapped"], active))
        attrs["summed"] += tuple(chosen(attrs["summed"], varying))
    outputs = apply(node.primitive, [*inputs, *compact(tangents)], attrs)
    return outputs[: len(varying)], scattered(outputs[len(varying) :], varying)


def _while(node: Node, inputs: list[Tensor], tangents: Derivatives, varying: Flags) -> Results:
    """A loop that carries a tangent for each value that has one on any trip."""
    (body,), count = node.functions, len(varying)
    active = derivative.in_loop(body, present(tangents[1:]))
    step = forward(body, active, (False, *varying))
    fixed, fixed_tangents = inputs[1 + count :], compact(tangents[1 + count :])

    def trip(*carried: Tensor) -> Sequence[Tensor]:
        return control.call(step, [*carried[:count], *fixed, *carried[count:], *fixed_tangents])

    initial = chosen(list(zip(inputs, tangents, strict=True))[1 : 1 + count], varying)
    outputs = control.while_loop(inputs[0], trip, inputs[1 : 1 + count] + _instantiate(initial))
    return outputs[:count], scattered(outputs[count:], varying)


def _gradient_in_order(node: Node, inputs: list[Tensor], tangents: Derivatives) -> Derivatives:
    """The tangent of `gradient[f](x, c)` along `(u, dc)`, if `f` holds a custom gradient.

    That need not be a true derivative, so the two derivatives must not trade places. The gradient
    is the transpose of `Jf(x, v)` in `v`. So its tangent is the transpose, in `v`, of the tangent
    of that along `u`; plus `gradient[f](x, dc)`.
    """
    (function,), count = node.functions, len(node.functions[0].params)
    weighted = [i in node.attrs["of"] for i in range(len(function.results))]
    wanted, args = [i in node.attrs["wrt"] for i in range(count)], inputs[:count]
    terms = []
    if any(present(tangents[count:])):
        weights = scattered(tangents[count:], weighted)
        terms.append(compact(control.gradient(function, args, weights, wanted)))
    moving = [a and b for a, b in zip(derivative.results(function, wanted), weighted, strict=True)]
    active = present(tangents[:count])
    if any(active) and any(moving):
        linear, unused = [True] * sum(wanted), [False] * len(moving)
        once = forward(function, wanted, moving)
        twice = forward(once, [*active, *[False] * len(linear)], [*unused, *[True] * sum(moving)])
        directions = [*map(zeros_like, chosen(args, wanted)), *compact(tangents[:count])]
        weights = [None] * len(once.result_types)
        weights += chosen(scattered(inputs[count:], weighted), moving)
        flags = [*[False] * count, *linear, *[False] * sum(active)]
        terms.append(compact(control.gradient(twice, [*args, *directions], weights, flags)))
    if not terms:
        return [None] * len(node.outputs)
    return [sum(others, first) for first, *others in zip(*terms, strict=True)]


def _gradient(node: Node, inputs: list[Tensor], tangents: Derivatives, varying: Flags) -> Results:
    """The tangent of `gradient[f](x, c)` is `gradient[Jf]((x, u), (dc, c))`."""
    (function,), count = node.functions, len(node.functions[0].params)
    if any(each.primitive is custom_p for each in all_nodes(function)):
        return reapply(node, inputs), _gradient_in_order(node, inputs, tangents)
    weighted = [i in node.attrs["of"] for i in range(len(function.results))]
    active = present(tangents[:count])
    moving = [a and b for a, b in zip(derivative.results(function, active), weighted, strict=True)]
    wanted = [i in node.attrs["wrt"] for i in range(count + sum(active))]
    found = control.gradient(
        forward(function, active, moving),
        [*inputs[:count], *compact(tangents[:count])],
        scattered(tangents[count:], weighted) + chosen(scattered(inputs[count:], weighted), moving),
        wanted,
    )
    return reapply(node, inputs), chosen(found, wanted)


_RULES = {
    control.call_p: _call,
    control.cond_p: _call,
    control.batch_p: _call,
    control.while_p: _while,
    control.gradient_p: _gradient,
}
