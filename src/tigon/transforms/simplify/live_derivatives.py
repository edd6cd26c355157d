"""Rewrites that carry a derivative as plain numbers and a mask, and mark it as late as they can.

Marking costs more than the product that it follows. But a run of the chain rule has one mask:

    chain(chain(d, f), g) + chain(d, h)    =>    mark_live(is_live(d), d * f * g + d * h)

Where the mask is known to be true, as it is without branches, only the arithmetic is left.
`ops/base/structural_zeros.py` has the ops.
"""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from tigon.graph.ir import Node, Value, const_p
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import convert_p
from tigon.ops.base.elementwise import chain_p, where_p
from tigon.ops.base.shaping import broadcast_p, pad_p, reshape_p, slice_p, transpose_p
from tigon.ops.base.structural_zeros import is_live_p, live_elements, mark_live_p, restore_live_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.arithmetic import add, bitwise_invert, multiply
from tigon.ops.math.reductions import sum_p
from tigon.transforms.simplify import masks
from tigon.transforms.simplify.rewrites import Make, rewrites, uniform

_MAX_SMALL_SIZE = 32  # So few elements lie in registers, where a mask is cheaper than marking.


class _Parts(NamedTuple):
    """A derivative, taken apart."""

    live: Value
    numbers: Value
    is_clean: bool
    """Whether the numbers are zero outside the mask. If not, they may be anything there."""

    def clean(self, make: Make) -> Value:
        if self.is_clean:
            return self.numbers
        zero = make(const_p, value=np.zeros((), self.numbers.type.dtype))
        return make(where_p, self.live, self.numbers, zero)

    def within(self, live: Value, make: Make) -> Value:
        """Numbers that are right wherever `live` holds."""
        return self.numbers if masks.implies(live, self.live) else self.clean(make)

    def marked(self, make: Make) -> Value:
        return make(restore_live_p if self.is_clean else mark_live_p, self.live, self.numbers)


def _marked(value: Value) -> _Parts | None:
    """The parts of a value that has just been marked."""
    node = value.made_by(mark_live_p) or value.made_by(restore_live_p)
    if node is None or node.inputs[1].type != value.type:
        return None
    return _Parts(node.inputs[0], node.inputs[1], node.primitive is restore_live_p)


def _parts(value: Value, make: Make) -> _Parts:
    return _marked(value) or _Parts(masks.compact(make(is_live_p, value), make), value, True)


def _is_small(value: Value) -> bool:
    return value.type.size is not None and value.type.size <= _MAX_SMALL_SIZE


def _is_structural(value: Value) -> bool:
    number = uniform(value) if value.type.differentiable else None
    return number == 0 and not live_elements(np.array(number))


@rewrites(chain_p)
def expand_chain(node: Node, make: Make) -> Value | None:
    """A large clean derivative keeps its mark, from which `member_sums` sees that it is clean."""
    derivative, factor = node.inputs
    live, numbers, is_clean = _parts(derivative, make)
    is_finite = (number := uniform(factor)) is not None and cmath.isfinite(number)
    if is_clean and not (is_finite or _is_small(derivative) or masks.known(live)):
        numbers = derivative
    return _Parts(live, make(multiply, numbers, factor), is_clean and is_finite).marked(make)


@rewrites(is_live_p)
def known_mask(node: Node, make: Make) -> Value | None:
    (x,) = node.inputs
    if (parts := _marked(x)) is not None:
        return masks.spread_like(parts.live, parts.numbers, make)
    if (broadcast := x.made_by(broadcast_p)) is not None:
        small, *dims = broadcast.inputs
        return make(broadcast_p, make(is_live_p, small), *dims, **broadcast.attrs)
    while (scatter := x.made_by(scatter_p)) is not None and scatter.attrs["add"]:
        x = scatter.inputs[0]
    if (parts := _marked(x)) is not None and masks.known(parts.live):  # Adding keeps it live.
        return masks.spread_like(parts.live, node.inputs[0], make)
    return None


@rewrites(mark_live_p, restore_live_p)
def mark_once(node: Node, make: Make) -> Value | None:
    """Drop the marks that this one overrides, and make its mask as small as can be."""
    mask, x = node.inputs
    if x.type != node.outputs[0].type:
        return None
    live, is_clean = masks.compact(mask, make), node.primitive is restore_live_p
    if (inner := _marked(x)) is not None:
        numbers = inner.clean(make) if is_clean else inner.within(live, make)
    else:
        numbers = _from_unmarked_operands(x, make)
    simpler = _Parts(live, numbers, is_clean or masks.known(live) is True)
    return None if simpler == (mask, x, is_clean) else simpler.marked(make)


def _from_unmarked_operands(x: Value, make: Make) -> Value:
    """The same numbers, up to the signs of zeros."""
    node = x.producer
    if node is None or node.primitive not in (dot_p, sum_p, pad_p):
        return x
    operands = [parts.clean(make) if (parts := _marked(y)) else y for y in node.inputs]
    return x if operands == list(node.inputs) else make(node.primitive, *operands, **node.attrs)


@rewrites(restore_live_p)
def scatter_into_live(node: Node, make: Make) -> Value | None:
    """A sum that starts from a live zero is live. So the gradient of a gather needs no pass."""
    live, x = node.inputs
    scatter = x.made_by(scatter_p)
    if not masks.known(live) or scatter is None or not scatter.attrs["add"]:
        return None
    if uniform(start := scatter.inputs[0]) is None and not start.made_by(scatter_p):
        return None
    return make(scatter_p, make(restore_live_p, live, start), *scatter.inputs[1:], **scatter.attrs)


@rewrites(restore_live_p)
def mark_before_broadcast(node: Node, make: Make) -> Value | None:
    live, x = node.inputs
    broadcast = x.made_by(broadcast_p)
    if broadcast is None or masks.known(live) is None or uniform(x) is None:
        return None
    small, *dims = broadcast.inputs
    return make(broadcast_p, make(restore_live_p, live, small), *dims, **broadcast.attrs)


@rewrites(add)
def mark_after_sum(node: Node, make: Make) -> Value | None:
    """A large term that is not marked may be a running total, which must stay a plain sum."""
    (result,), marked = node.outputs, list(map(_marked, node.inputs))
    for term, other in (node.inputs, node.inputs[::-1]):
        if _is_structural(other) and result.type.size is not None and term.type == result.type:
            return term
    if not any(marked):
        return None
    if not (all(marked) or _is_small(result)):
        return None
    a, b = (_parts(term, make) for term in node.inputs)
    live = masks.either(a.live, b.live, make)
    is_clean = all(x.is_clean or not masks.implies(live, x.live) for x in (a, b))
    total = make(add, a.within(live, make), b.within(live, make))
    return _Parts(live, total, is_clean).marked(make)


@rewrites(where_p)
def mark_after_choice(node: Node, make: Make) -> Value | None:
    """Choosing between a derivative and a structural zero only narrows the mask."""
    (condition, a, b), type = node.inputs, node.outputs[0].type
    if _is_structural(a) and b.type == type and not a.type.shape:
        condition, a, b = make(bitwise_invert, condition), b, a
    if not _is_structural(b) or a.type != type or (type.size is None and b.type.shape):
        return None
    live, numbers, _ = _parts(a, make)
    return make(mark_live_p, masks.both(masks.compact(condition, make), live, make), numbers)


@rewrites(reshape_p, transpose_p, slice_p, broadcast_p, convert_p)
def mark_after_move(node: Node, make: Make) -> Value | None:
    (x, *sizes), type = node.inputs, node.outputs[0].type
    if not type.differentiable or (parts := _marked(x)) is None:
        return None
    live = parts.live
    if live.type.shape and node.primitive not in (broadcast_p, convert_p):
        if x.type.size is None or type.size is None:
            return None
        live = make(node.primitive, masks.spread_like(live, x, make), *sizes, **node.attrs)
    if node.primitive is reshape_p:  # A later mask may then stand for this one too.
        numbers = make(reshape_p, parts.numbers, *sizes, **node.attrs)
        return _Parts(live, numbers, parts.is_clean).marked(make)
    return make(restore_live_p, live, make(node.primitive, parts.clean(make), *sizes, **node.attrs))
