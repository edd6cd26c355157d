"""Adds what every active member contributes to one total, with no copy of it for each member.

The sum over members is moved up through linear ops, to where the tensors are small. With the
members along the last axis, as `m`:

    total + sum_m(a[i, m] * b[j, m])        =>      total + a @ b.T
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from tigon.core.dispatch import apply_one
from tigon.core.primitive import Members, Primitive
from tigon.core.tensor import Tensor
from tigon.graph.ir import Node, Value
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base import shaping
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import align, scale, where, where_p
from tigon.ops.base.structural_zeros import is_live, mark_live_p, restore_live, restore_live_p
from tigon.ops.linalg.products import dot, dot_p
from tigon.ops.math import arithmetic
from tigon.ops.math.reductions import sum_p
from tigon.transforms.replay import reapply
from tigon.transforms.simplify.rewrites import uniform
from tigon.transforms.totals import viewed_as

# `(total, term)` adds the term. With the attributes and further operands of a scatter, it adds
# as that would, to the total in the shape of `view`. It exists only between `pool_totals` and the
# batching transform.
accumulate_p = Primitive("accumulate", infer=lambda total, *operands, **scatter: total)

# Linear in all their operands together.
_LINEAR = {
    *(arithmetic.add, arithmetic.subtract, arithmetic.negative, sum_p),
    *(shaping.transpose_p, shaping.reshape_p, shaping.broadcast_p),
    *(shaping.slice_p, shaping.pad_p, shaping.concat_p),
}
# Linear in each operand by itself.
_BILINEAR = {arithmetic.multiply, scale, dot_p}
_MAX_DEPTH = 6  # How many ops a sum is moved up through.


def add_for_members(
    members: Members, node: Node, near: Container[Node], env: Mapping[Value, tuple[Tensor, bool]]
) -> Tensor:
    """Batch an `accumulate` node. `env` has the operands of the nodes that are `near`."""
    (total, _), (updates, is_batched), *selectors = (env[value] for value in node.inputs)
    summer = _Summer(members, near, env)
    if not selectors:
        return shaping.conform(total + summer.marked(node.inputs[1], _MAX_DEPTH), total.type.shape)
    axes, rank = node.attrs["axes"], node.attrs["rank"]
    if is_batched and not any(flag for _, flag in selectors):
        # All members add to the same elements, as in a loop over the items of a shared array.
        operands = [summer.marked(node.inputs[1], 0), *[x for x, _ in selectors]]
    else:
        mask, *indices = (align(*selector) for selector in selectors)
        everyone = shaping.broadcast_to(asarray(True), [members.size])
        mask = mask & (everyone if members.mask is None else members.mask)
        operands = [updates if is_batched else members.spread(updates), mask, *indices]
        rank += 1
    target = viewed_as(total, node.attrs["view"])
    updated = apply_one(scatter_p, target, *operands, axes=axes, rank=rank, add=True)
    return viewed_as(updated, total.type)


class _Summer:
    """Moves a sum over members up through linear ops, to where the tensors are small."""

    def __init__(
        self, members: Members, near: Container[Node], env: Mapping[Value, tuple[Tensor, bool]]
    ) -> None:
        self._members, self._near, self._env = members, near, env

    def marked(self, value: Value, depth: int) -> Tensor:
        """The sum, with a structural zero where every active member has one."""
        total, (tensor, is_batched) = self.sum(value, depth), self._env[value]
        if not value.type.differentiable:
            return total
        return restore_live(self.any(is_live(tensor), is_batched), total)

    def sum(self, value: Value, depth: int) -> Tensor:
        """The sum of a value over the active members, taken up to `depth` ops earlier."""
        (tensor, is_batched), node = self._env[value], value.producer
        if not is_batched:
            mask, size = self._members.mask, self._members.size
            return tensor * asarray(size if mask is None else mask.sum()).astype(tensor.dtype)
        if depth and node is not None and node in self._near:
            tensors, batched = zip(*[self._env[x] for x in node.inputs], strict=True)
            if node.primitive is restore_live_p:
                return self.sum(node.inputs[1], depth)
            if self._is_masked_late(node):
                return where(self.any(tensors[0], batched[0]), self.sum(node.inputs[1], depth), 0)
            if node.primitive is dot_p and all(batched):
                return self._contracted(node, *tensors)
            is_static = all(x.type.size is not None and x.type.differentiable for x in node.inputs)
            if is_static and node.primitive in _LINEAR:
                return reapply(node, [self.sum(x, depth - 1) for x in node.inputs])[0]
            if is_static and node.primitive in _BILINEAR and not all(batched):
                operands = zip(node.inputs, tensors, batched, strict=True)
                summed = [self.sum(x, depth - 1) if flag else same for x, same, flag in operands]
                return reapply(node, summed)[0]
        total: Tensor = self._active(tensor).sum(axis=-1, dtype=tensor.dtype)
        return total

    def any(self, mask: Tensor, is_batched: bool) -> Tensor:
        """Where the mask holds for some active member."""
        if not is_batched:
            return mask
        found: Tensor = (mask if self._members.mask is None else mask & self._members.mask).any(-1)
        return found

    def _is_masked_late(self, node: Node) -> bool:
        """Whether the node zeroes what lies outside a mask, and may as well do so after the sum."""
        is_choice = node.primitive is where_p and uniform(node.inputs[2]) == 0
        if not (is_choice or node.primitive is mark_live_p):
            return False
        mask, x = node.inputs[:2]
        if x.type != node.outputs[0].type:
            return False
        return not self._env[mask][1] or self._is_zero_outside(mask, x, _MAX_DEPTH)

    def _is_zero_outside(self, mask: Value, value: Value, depth: int) -> bool:
        """Whether it is so, but for infinities in factors that all members share."""
        node = value.producer
        if not depth or node is None or node not in self._near:
            return False
        if node.primitive is restore_live_p:
            return node.inputs[0] is mask
        own = [x for x in node.inputs if node.primitive is arithmetic.add or self._env[x][1]]
        is_scaled = node.primitive is arithmetic.multiply and len(own) == 1
        if not (is_scaled or node.primitive is arithmetic.add):
            return False
        return all(self._is_zero_outside(mask, x, depth - 1) for x in own)

    def _contracted(self, node: Node, a: Tensor, b: Tensor) -> Tensor:
        """The sum of a batch of products, as one product that contracts the members' axis too.

        An idle lane may hold NaN, and zero times NaN is not zero, so both operands are masked.
        """
        left, right, out = node.attrs["labels"]
        member = 1 + max(left + right, default=0)
        return dot(self._active(a), self._active(b), ((*left, member), (*right, member), out))

    def _active(self, batched: Tensor) -> Tensor:
        return batched if self._members.mask is None else where(self._members.mask, batched, 0)
