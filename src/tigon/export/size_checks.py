"""Run-time checks of the sizes that Tigon's own array functions guarantee, and a file cannot.

Compiled code takes it for granted that the operands of some ops agree in the dimensions that are
known only at run time. Where an op cannot raise, its check is also a `reshape`, so that no
transform can move the op ahead of it:

    y = recurrence(a, b)    becomes    check(dim(a) != dim(b))
                                       y = recurrence(a, reshape(b, [dim(a)]))
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import apply
from tigon.core.primitive import Derivatives
from tigon.core.tensor import Dim, Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.array.gather_scatter import Axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import conform, reshape, slice_p
from tigon.staging.api.custom_rules import TracedRule
from tigon.transforms.replay import Rewriter, chosen

_MAX_REACH = 2**61  # With the start added, it still fits in int64.


def _sized(x: Tensor, dims: Sequence[Dim | None], what: str) -> Tensor:
    """`x`, checked to have these leading dimensions. None stands for any."""
    have = x._shape
    want = [own if dim is None else dim for dim, own in zip(dims, have, strict=False)]
    pairs = [(a, b) for a, b in zip(want, have, strict=False) if a is not b]
    for a, b in pairs:
        raise_if(a != b, ValueError(f"{what} differ in size"))
    if all(isinstance(a, int) and isinstance(b, int) for a, b in pairs):
        return x
    return conform(reshape(x, [*want, *have[len(want) :]]), x.type.shape)


def _check_reach(node: Node, inputs: Sequence[Tensor]) -> None:
    """Compiled code checks where a window ends, and must not overflow in working that out."""
    (x, *operands), attrs = inputs, node.attrs
    length = join_sizes(attrs["sizes"], operands)[1]
    count = length if node.primitive is slice_p else x._shape[attrs["axis"]]
    raise_if(count > _MAX_REACH // abs(attrs["step"]), IndexError("a slice does not fit its axis"))


def _check_updates(axes: Axes, x: Tensor, updates: Tensor, *selectors: Tensor) -> None:
    """The updates fill the index space, and are not themselves broadcast."""
    error, space = ValueError("the operands of scatter differ in size"), updates._shape
    for dim, axis in zip(x._shape, axes, strict=True):
        if axis is not None:
            raise_if(dim != space[axis], error)
    for selector in selectors:
        for dim, size in zip(selector._shape[::-1], space[::-1], strict=False):
            if not (isinstance(dim, int) and dim == 1):
                raise_if((dim != size) & (dim != 1), error)


def checking_cotangents(function: Function, of: tuple[int, ...]) -> Function:
    """If need be, a version that also takes the cotangents of these results, and checks them."""
    types = [function.result_types[number] for number in of]
    if all(type.size is not None for type in types):
        return function

    def checked(*inputs: Tensor) -> Sequence[Tensor]:
        count = len(function.param_types)
        results = list(control.call(function, inputs[:count]))
        for number, cotangent in zip(of, inputs[count:], strict=True):
            results[number] = _sized(results[number], cotangent._shape, "a result and its gradient")
        return results

    if ("checked", of) not in function.derived:
        function.derived["checked", of] = build(
            function.name, [*function.param_types, *types], checked
        )
    found: Function = function.derived["checked", of]
    return found


class _CheckedRule(TracedRule):
    def gradients(
        self, weights: Sequence[Tensor], dependencies: Sequence[Tensor], wanted: Sequence[bool]
    ) -> Derivatives:
        pairs = zip(super().gradients(weights, dependencies, wanted), dependencies, strict=True)
        what = "an argument and its custom gradient"
        return [None if term is None else _sized(term, x._shape, what) for term, x in pairs]


def with_size_checks(function: Function) -> Function:
    return _SizeChecker().function(function)


class _SizeChecker(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """The node, after the checks that its op needs."""
        name, attrs, inputs = node.primitive.name, node.attrs, list(inputs)
        what = f"the operands of {name}"
        if node.primitive is control.gradient_p:
            return self._gradient(node, inputs)
        if node.primitive is custom_p and isinstance(rule := attrs["rule"], TracedRule):
            rule = _CheckedRule(self.function(rule.function), rule.given, rule.uncovered)
            return apply(custom_p, inputs, {**attrs, "rule": rule})
        if name == "batch" and sum(attrs["mapped"]) > 1:
            first, *others = chosen(range(len(inputs)), attrs["mapped"])
            for n in others:
                inputs[n] = _sized(inputs[n], inputs[first]._shape[:1], "the members of a batch")
        elif name == "recurrence" or (name == "draw" and len(inputs) == 3):
            inputs[-1] = _sized(inputs[-1], inputs[-2]._shape, what)
        elif name in ("solve", "pinv"):
            inputs[1] = _sized(inputs[1], inputs[0]._shape[:-2], what)
        elif name in ("slice", "pad") and abs(attrs["step"]) > 1:
            _check_reach(node, inputs)
        elif name == "scatter":
            _check_updates(attrs["axes"], *inputs)
        elif name == "assigned":
            inputs[0] = _sized(inputs[0], inputs[1]._shape, what)
        return super().node(node, inputs)

    def _gradient(self, node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        function = self.function(node.functions[0])
        checked = checking_cotangents(function, node.attrs["of"])
        if checked is not function:
            inputs += inputs[len(function.param_types) :]
        return apply(control.gradient_p, inputs, {**node.attrs, "functions": (checked,)})
