"""One trip of a scalar loop as a member of a batch: a function that neither raises nor writes.

    check(x[i] < 0)                    failed = x[i] < 0
    if x[i] > 1:               =>      mask = x[i] > 1
        y[i] = sqrt(x[i])              return failed, sqrt(x[i]), mask

Both sides of a branch run, each under a mask. An inner loop stops once its member has failed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Dim, Tensor
from tigon.graph import control
from tigon.graph.ir import Function, Node, const_p
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import dim_p
from tigon.transforms.replay import reapply, replay


class Unsuited(Exception):
    """The loop stays as it is."""


class Updated(NamedTuple):
    """What stands for a version of an array that the loop carries."""

    position: int
    tensor: Tensor
    """As it was before the trips."""
    shape: Sequence[Tensor]
    """Given apart, so that a batch which only writes to the array does not count as reading it."""
    is_written: bool = False


class Access(NamedTuple):
    """To an array that the loop carries. A read has no value."""

    position: int
    indices: Sequence[Tensor]
    mask: Tensor | None
    """None if every trip makes it."""
    value: Tensor | None = None
    adds: bool = False


class Member:
    def __init__(
        self, failed: Tensor | None = None, elements: Mapping[Node, Tensor] | None = None
    ) -> None:
        """`elements` has what some gathers give, which have been made and checked outside."""
        self._elements = elements or {}
        self.failed = asarray(False) if failed is None else failed
        self.accesses: list[Access] = []
        self._active = self._always = asarray(True)

    def _run(self, function: Function, args: Sequence[Tensor | Updated]) -> list[Any]:
        return replay(function, args, self.step)

    def fail_if(self, test: Tensor) -> None:
        self.failed = self.failed | (self._active & test)

    def step(self, node: Node, inputs: list[Any]) -> Sequence[Any]:
        primitive = node.primitive
        if primitive is control.cond_p and inputs[0].dtype == bool_:
            return self._branch(node, *inputs)
        if primitive in (gather_p, scatter_p) and not node.attrs["rank"]:
            return [self._access(node, *inputs)]
        if primitive is dim_p and isinstance(inputs[0], Updated):
            return [inputs[0].shape[node.attrs["axis"]]]
        if primitive in (const_p, dim_p):
            return reapply(node, inputs)
        if any(isinstance(x, Updated) for x in inputs) or any(y.type.shape for y in node.outputs):
            raise Unsuited
        if primitive is control.while_p:
            return self._loop(node, *inputs)
        if primitive is check_p and not inputs[0].ndim:
            self.fail_if(inputs[0])
            return ()
        if node.may_raise or not is_lanewise(node):
            raise Unsuited
        return reapply(node, inputs)

    def _branch(self, node: Node, test: Tensor, *args: Any) -> Sequence[Any]:
        outer, sides = self._active, []
        for function, mask in zip(node.functions, (~test, test), strict=True):
            self._active = outer & mask
            sides.append(self._run(function, args))
        self._active = outer
        return [_chosen(test, then, otherwise) for otherwise, then in zip(*sides, strict=True)]

    def _loop(self, node: Node, go: Tensor, *args: Tensor) -> Sequence[Tensor]:
        def trip(failed: Tensor, *state: Tensor) -> Sequence[Tensor]:
            inner = Member(failed)
            again, *results = inner._run(node.functions[0], [*state, *args[len(state) :]])
            return [again & ~inner.failed, inner.failed, *results]

        go, carried = go & self._active & ~self.failed, [self.failed, *args[: len(node.outputs)]]
        self.failed, *results = control.while_loop(go, trip, carried)
        return results

    def _access(self, node: Node, array: Any, *operands: Tensor) -> Tensor | Updated:
        value = operands[0] if node.primitive is scatter_p else None
        mask, *indices = operands if value is None else operands[1:]
        is_carried = isinstance(array, Updated)
        tensor = array.tensor if is_carried else array
        is_readable = value is None and not (is_carried and array.is_written)
        if tensor.type.linear or not (is_readable or (value is not None and is_carried)):
            raise Unsuited
        shape = array.shape if is_carried else tensor._shape
        is_inside = asarray(True) if node in self._elements else _is_inside(shape, indices)
        self.fail_if(mask & ~is_inside)
        is_certain = self._active is self._always and node.inputs[-1 - len(indices)].constant
        mask = mask & self._active
        if is_carried:
            own, adds = None if is_certain else mask, bool(node.attrs.get("add"))
            self.accesses.append(Access(array.position, indices, own, value, adds))
        if value is not None:
            written: Updated = array._replace(is_written=True)
            return written
        if node in self._elements:
            return self._elements[node]
        return apply_one(gather_p, tensor, mask & is_inside, *indices, **node.attrs)


def _is_inside(shape: Sequence[Dim], indices: Sequence[Tensor]) -> Tensor:
    is_inside = asarray(True)
    for index, length in zip(indices, shape, strict=True):
        at, size = asarray(index, int64), asarray(length)
        is_inside = is_inside & (at >= -size) & (at < size)
    return is_inside


def _chosen(test: Tensor, then: Any, otherwise: Any) -> Tensor | Updated:
    if isinstance(then, Updated) and isinstance(otherwise, Updated):
        if then.position == otherwise.position:
            return then if then.is_written else otherwise
    elif not any(isinstance(x, Updated) or x.ndim for x in (then, otherwise)):
        return where(test, then, otherwise)
    raise Unsuited
