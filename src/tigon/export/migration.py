"""What format version 1 means by the ops that have several results from version 2 on.

In version 1 each of them has one result, which packs the factors together. A reader replaces such
a node with today's op and that packing, and leaves the slices that follow it as they are:

    packed = qr(a)        becomes        q, r = qr(a)
                                         packed = concat([q, r.mT], axis=-2)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tigon.core.dispatch import handled_by
from tigon.core.primitive import Primitive
from tigon.core.tensor import Tensor
from tigon.graph.builder import Builder, Symbol, derived_from
from tigon.graph.ir import Function, Node, Value
from tigon.ops.base.shaping import concat, expand_dims, stack
from tigon.ops.linalg.factorisations import adjoint, eig_p, eigh_p, qr_p, slogdet_p, svd_p


def _pack_eigen(values: Tensor, vectors: Tensor) -> Tensor:
    return concat([expand_dims(values, -2), vectors], -2)


_PACKINGS: dict[Primitive, Callable[..., Tensor]] = {
    eig_p: _pack_eigen,
    eigh_p: _pack_eigen,
    qr_p: lambda q, r: concat([q, r.mT], -2),
    slogdet_p: lambda sign, log: stack([sign, log], -1),
    svd_p: lambda u, s, vh: concat([u, expand_dims(s, -2), adjoint(vh)], -2),
}


def oldest_version(functions: Iterable[Function]) -> int:
    """The first format version that can hold these functions, so that most readers can load it."""
    has_changed = any(node.primitive in _PACKINGS for f in functions for node in f.nodes)
    return 2 if has_changed else 1


def migrate(node: Node, version: int) -> tuple[list[Node], list[Value]]:
    """The nodes that do what `node` means in a file of this version, and their results."""
    if version > 1 or node.primitive not in _PACKINGS:
        return [node], list(node.outputs)
    builder = Builder()
    with handled_by(builder), derived_from(node):
        packed = _PACKINGS[node.primitive](*[Symbol(y, builder) for y in node.outputs])
    return [node, *builder.nodes], [builder.value_of(packed)]
