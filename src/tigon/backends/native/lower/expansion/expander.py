"""The pass, and the expansions that take only a few lines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.expansion import factorisations, short_sums
from tigon.backends.native.lower.expansion.stacks import stack_first, stack_last
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.backends.native.lower.kernels.reductions import is_unrolled
from tigon.backends.native.lower.kernels.sorting import small_argsort_p, small_sort_p
from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph.builder import derived_from
from tigon.graph.ir import Function, Node, all_nodes, reachable
from tigon.ops.array.sorting import argsort_p, sort_p
from tigon.ops.base.foreign import each_member_p
from tigon.ops.base.shaping import conform, moveaxis
from tigon.ops.linalg.factorisations import Factorisation
from tigon.ops.linalg.products import dot, dot_p
from tigon.ops.linalg.screening import can_factorise_p
from tigon.ops.math.complex_numbers import from_parts, imag, real
from tigon.ops.math.reductions import sum_p
from tigon.transforms.replay import Rewriter, replay_nodes

Expansion: TypeAlias = Callable[..., Sequence[Tensor]]
"""Takes a node and its inputs, and gives its results."""

_MAX_NETWORK = 16  # The longest row that is sorted across lanes.
_MIN_REUSE = 8


def _sort(node: Node, x: Tensor) -> Sequence[Tensor]:
    axis = node.attrs["axis"]
    rows, length = moveaxis(x, axis, -1), x.type.shape[axis]
    if length is not None and 0 < length <= _MAX_NETWORK and x.dtype.kind != "c":
        network = small_sort_p if node.primitive is sort_p else small_argsort_p
        result = stack_first(network(stack_last(rows, 1))[0], rows._shape[:-1])
    else:
        result = apply_one(node.primitive, rows, axis=x.ndim - 1)
    return [conform(moveaxis(result, -1, axis), x.type.shape)]


def _is_matrix_product(node: Node) -> bool:
    """Whether each operand's elements are used many times, so that splitting them costs little."""
    (left, right, out), shape = node.attrs["labels"], node.outputs[0].type.shape
    sizes = dict(zip(out, shape, strict=True))
    return not is_unrolled(node) and all(
        any((sizes[label] or _MIN_REUSE) >= _MIN_REUSE for label in out if label not in own)
        for own in (left, right)
    )


def _complex_product(node: Node, a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """Four real products, for the matrix kernels."""
    labels, (p, q, r, s) = node.attrs["labels"], (real(a), imag(a), real(b), imag(b))
    re, im = dot(p, r, labels) - dot(q, s, labels), dot(p, s, labels) + dot(q, r, labels)
    return [from_parts(re, im)]


def _has_computed_matrix(node: Node) -> bool:
    """Whether it is a matrix times a vector, where elementwise work makes the matrix."""
    (*labels, out), inputs = node.attrs["labels"], node.inputs
    return any(
        (labels[n][:-1], labels[n][-1:]) == (out, labels[1 - n])
        and len(out) == 1
        and inputs[n].type.differentiable
        and None not in (inputs[n].type.shape[-1], inputs[1 - n].type.size)
        and not in_registers(inputs[n].type)
        and (maker := inputs[n].producer) is not None
        and is_lanewise(maker)
        for n in (0, 1)
    )


def _sum_of_products(node: Node, a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """A reduction shares a loop with what makes its terms, so `(2 * a) @ x` stores no matrix."""
    return [sum_p(a * b, -1, False)]


def _expansion_of(node: Node) -> Expansion | None:
    if isinstance(node.primitive, Factorisation):
        return factorisations.expand
    if (node.attrs["op"] if node.primitive is each_member_p else node.primitive) is can_factorise_p:
        return factorisations.screen
    if node.primitive in (sort_p, argsort_p):
        return _sort
    if node.primitive is not dot_p:
        return None
    if node.outputs[0].type.dtype.kind == "c" and _is_matrix_product(node):
        return _complex_product
    return _sum_of_products if _has_computed_matrix(node) else None


class _Expander(Rewriter):
    def body(self, function: Function, args: Sequence[Tensor]) -> Sequence[Tensor]:
        sums = short_sums.short_sums(function)
        absorbed = {node for each in sums.values() for node in each.nodes}
        env = dict(zip(function.params, args, strict=True))
        for node in function.nodes:
            if node in sums:
                with derived_from(node):
                    env.update(zip(node.outputs, short_sums.expand(sums[node], env), strict=True))
            elif node not in absorbed:
                replay_nodes([node], env, self.node)
        return [env[result] for result in function.results]

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        expansion = _expansion_of(node)
        return super().node(node, inputs) if expansion is None else expansion(node, *inputs)


def expand_ops(function: Function) -> Function:
    is_needed = any(map(_expansion_of, all_nodes(function)))
    is_needed = is_needed or any(map(short_sums.short_sums, reachable([function])))
    return _Expander().function(function) if is_needed else function
