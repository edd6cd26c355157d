"""Local rewrites. Each looks at one node, and gives a value to use in its place, or None."""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from tigon.core.dtypes import bool_
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.graph.ir import Node, Value, const_p
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base import elementwise, shaping
from tigon.ops.base.conversion import convert_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math import arithmetic
from tigon.ops.math.reductions import sum_p

# A divisor within this factor of 1 has a reciprocal that is a normal number, even as a float32.
_MAX_INVERTED = 2.0**100


class Make(Protocol):
    """Adds a node, which is itself simplified, and gives its result."""

    def __call__(self, primitive: Primitive, /, *inputs: Value, **attrs: Any) -> Value: ...


Rewrite: TypeAlias = Callable[[Node, Make], Value | None]
REWRITES: dict[Primitive, list[Rewrite]] = defaultdict(list)


def rewrites(*primitives: Primitive) -> Callable[[Rewrite], Rewrite]:
    """Register a rewrite. A replacement whose type is not the node's is ignored."""

    def register(rewrite: Rewrite) -> Rewrite:
        for primitive in primitives:
            REWRITES[primitive].append(rewrite)
        return rewrite

    return register


def uniform(value: Value) -> Any:
    """The number that fills a constant or a broadcast of one, or None."""
    while (node := value.made_by(shaping.broadcast_p)) is not None:
        value = node.inputs[0]
    constant = value.constant
    return constant.item() if constant is not None and constant.size == 1 else None


def _either_order(node: Node) -> list[tuple[Value, Value]]:
    """A commutative op's operands, both ways round; nothing if it must check their sizes."""
    a, b = node.inputs
    return [(a, b), (b, a)] if None not in b.type.shape or None not in a.type.shape else []


@rewrites(elementwise.identity_p, elementwise.stop_gradient_p, elementwise.assigned_p)
def drop_derivative_marker(node: Node, make: Make) -> Value | None:
    return node.inputs[0]


@rewrites(shaping.dim_p)
def static_dim(node: Node, make: Make) -> Value | None:
    loosened = node.inputs[0].made_by(shaping.loosen_p)
    size = (loosened or node).inputs[0].type.shape[node.attrs["axis"]]
    return None if size is None else make(const_p, value=np.array(size))


@rewrites(shaping.reshape_p)
def merge_reshapes(node: Node, make: Make) -> Value | None:
    x, *sizes = node.inputs
    if (inner := x.made_by(shaping.reshape_p)) is not None:
        return make(shaping.reshape_p, inner.inputs[0], *sizes, **node.attrs)
    return None if sizes else x


@rewrites(shaping.transpose_p)
def merge_transposes(node: Node, make: Make) -> Value | None:
    (x,), axes = node.inputs, node.attrs["axes"]
    if (inner := x.made_by(shaping.transpose_p)) is not None:
        merged = tuple(inner.attrs["axes"][axis] for axis in axes)
        return make(shaping.transpose_p, inner.inputs[0], axes=merged)
    return x if list(axes) == sorted(axes) else None


@rewrites(arithmetic.multiply, arithmetic.bitwise_and, elementwise.scale)
def drop_unit_factor(node: Node, make: Make) -> Value | None:
    if node.primitive is arithmetic.bitwise_and and node.outputs[0].type.dtype != bool_:
        return None
    return next((x for x, factor in _either_order(node) if uniform(factor) == 1), None)


@rewrites(arithmetic.add)
def constant_last(node: Node, make: Make) -> Value | None:
    """`1 + i` is `i + 1`, the form in which later passes look for a counter."""
    first, second = node.inputs
    is_swapped = first.constant is not None and second.constant is None
    return (
        make(arithmetic.add, second, first) if is_swapped and first.type.dtype.kind == "i" else None
    )


@rewrites(arithmetic.add, arithmetic.bitwise_or)
def drop_zero_term(node: Node, make: Make) -> Value | None:
    if node.outputs[0].type.differentiable:
        return None  # -0.0 + 0.0 is 0.0.
    return next((x for x, term in _either_order(node) if uniform(term) == 0), None)


@rewrites(arithmetic.subtract)
def drop_zero_subtrahend(node: Node, make: Make) -> Value | None:
    """`x - 0.0` is `x` even for -0.0, which `x - -0.0` is not."""
    x, term = node.inputs
    number = None if term.type.shape or x.type.dtype.kind != "f" else uniform(term)
    return x if number == 0 and math.copysign(1, number) > 0 else None


@rewrites(arithmetic.bitwise_and)
def and_with_false(node: Node, make: Make) -> Value | None:
    (result,) = node.outputs
    false = next((x for x in node.inputs if not x.type.shape and uniform(x) is False), None)
    if false is None or result.type.size is None:
        return None
    return make(shaping.broadcast_p, false, sizes=result.type.shape) if result.type.shape else false


@rewrites(elementwise.scale)
def scale_by_ordinary_number(node: Node, make: Make) -> Value | None:
    """`scale` is `multiply` if one factor is known to be finite and not zero."""
    for _, factor in _either_order(node):
        if (number := uniform(factor)) and cmath.isfinite(number):
            return make(arithmetic.multiply, *node.inputs)
    return None


@rewrites(elementwise.scale)
def scale_by_zero(node: Node, make: Make) -> Value | None:
    (result,) = node.outputs
    if result.type.size is None or all(uniform(factor) != 0 for factor in node.inputs):
        return None
    zero = make(const_p, value=np.zeros((), result.type.dtype))
    return make(shaping.broadcast_p, zero, sizes=result.type.shape) if result.type.shape else zero


@rewrites(arithmetic.divide_p)
def divide_by_power_of_two(node: Node, make: Make) -> Value | None:
    """Multiply by the reciprocal, which is exact."""
    x, divisor = node.inputs
    number = uniform(divisor)
    if number is None or divisor.type.shape or math.frexp(abs(number))[0] != 0.5:
        return None
    if not 1 / _MAX_INVERTED < abs(number) < _MAX_INVERTED:
        return None
    return make(arithmetic.multiply, x, make(const_p, value=np.array(1 / number, x.type.dtype)))


@rewrites(arithmetic.power_p)
def small_power(node: Node, make: Make) -> Value | None:
    """Write the powers -1, 0.5, 1, 2, 3 and 4 with cheaper ops.

    NumPy too takes a square root for a scalar 0.5, and a few products stay within an ulp or two.
    """
    x, exponent = node.inputs
    if not x.type.differentiable or exponent.type.size != 1:
        return None
    number = uniform(exponent)
    if number == 0.5:
        return make(PRIMITIVES["sqrt"], x)
    if number == -1:
        return make(arithmetic.divide_p, make(const_p, value=np.ones((), x.type.dtype)), x)
    if number == 1:
        return x
    if number not in (2, 3, 4):
        return None
    square = make(arithmetic.multiply, x, x)
    if number == 2:
        return square
    return make(arithmetic.multiply, square, x if number == 3 else square)


@rewrites(arithmetic.power_p)
def power_by_roots(node: Node, make: Make) -> Value | None:
    """Write small powers in halves, and fourth roots, with square roots: `x * sqrt(x)` for 1.5."""
    x, exponent = node.inputs
    number = uniform(exponent) if x.type.dtype.kind == "f" and exponent.type.size == 1 else None
    if number == 0.5 or number is None or abs(number) not in (0.25, 0.5, 1.5, 2.5, 3.5):
        return None

    def constant(value: float) -> Value:
        return make(const_p, value=np.array(value, x.type.dtype))

    # Such a power ignores the sign of a zero or an infinity, where a root would not.
    size = make(arithmetic.absolute, x)
    is_infinite = make(PRIMITIVES["equal"], size, constant(np.inf))
    base = make(elementwise.where_p, is_infinite, size, make(arithmetic.add, x, constant(0)))
    result = make(PRIMITIVES["sqrt"], base)
    if abs(number) == 0.25:
        result = make(PRIMITIVES["sqrt"], result)
    if number < 0:  # Inverting the product instead would lose results that are subnormal.
        result, size = (make(arithmetic.divide_p, constant(1), each) for each in (result, size))
    for _ in range(int(abs(number))):
        result = make(arithmetic.multiply, result, size)
    return result


@rewrites(elementwise.where_p)
def known_choice(node: Node, make: Make) -> Value | None:
    """A `where` whose outcome is known, or that is an `and` or an `or` of booleans."""
    condition, a, b = node.inputs
    if node.outputs[0].type.size is None:
        return None
    if a is b or uniform(condition) is not None:
        return a if uniform(condition) else b
    if a.type.dtype == bool_ and a.type == b.type:
        if b is condition or uniform(b) is False:
            return make(arithmetic.bitwise_and, condition, a)
        if a is condition or uniform(a) is True:
            return make(arithmetic.bitwise_or, condition, b)
    return None


@rewrites(elementwise.where_p)
def integer_extreme(node: Node, make: Make) -> Value | None:
    """Python's `max` and `min` choose by a comparison. For integers, that is one op."""
    condition, *sides = node.inputs
    test = condition.made_by(arithmetic.less)
    if test is None or sides[0].type.dtype.kind not in "iu":
        return None
    if [*test.inputs] == sides:
        return make(arithmetic.minimum, *sides)
    return make(arithmetic.maximum, *sides) if [*test.inputs] == sides[::-1] else None


@rewrites(convert_p)
def truncate_once(node: Node, make: Make) -> Value | None:
    """A conversion to an integer truncates by itself."""
    inner = node.inputs[0].made_by(PRIMITIVES["trunc"])
    is_integer = node.outputs[0].type.dtype.kind == "i"
    return make(convert_p, *inner.inputs, **node.attrs) if inner and is_integer else None


@rewrites(arithmetic.bitwise_invert)
def cancel_inversions(node: Node, make: Make) -> Value | None:
    inner = node.inputs[0].made_by(arithmetic.bitwise_invert)
    return None if inner is None else inner.inputs[0]


@rewrites(sum_p)
def sum_inside_dot(node: Node, make: Make) -> Value | None:
    """Sum over an axis that both operands of a product have, by contracting it.

    The sum of a batch of outer products thus becomes one matrix product.
    """
    if (product := node.inputs[0].made_by(dot_p)) is None:
        return None
    left, right, out = product.attrs["labels"]
    summed = {out[axis] for axis in node.attrs["axes"]}
    if not summed <= set(left) & set(right):
        return None
    kept = tuple(label for label in out if label not in summed)
    return make(dot_p, *product.inputs, labels=(left, right, kept))


@rewrites(gather_p)
def merge_gathers(node: Node, make: Make) -> Value | None:
    """Read `x[i][j]` as `x[i, j]`.

    A row that was read on an earlier line is left alone. `x` may have been updated since, and
    keeping its old value alive would cost a copy of it.
    """
    inner, (_, mask, *indices) = node.inputs[0].made_by(gather_p), node.inputs
    if inner is None or inner.location != node.location or inner.inputs[0].type.linear:
        return None
    x, inner_mask, *positions = inner.inputs
    if not uniform(inner_mask) or any(each.type.shape for each in inner.inputs[1:]):
        return None
    kept, outer_axes = inner.attrs["axes"], node.attrs["axes"]
    if [axis for axis in kept if axis is not None] != list(range(len(outer_axes))):
        return None
    axes = tuple(None if axis is None else outer_axes[axis] for axis in kept)
    pairs = zip(kept, axes, strict=True)
    merged = [(positions if old is None else indices).pop(0) for old, new in pairs if new is None]
    return make(gather_p, x, mask, *merged, axes=axes, rank=node.attrs["rank"])


def scatter_into_zeros(value: Value) -> Node | None:
    """The node that makes this value, if it has the form of a gather's cotangent."""
    node = value.made_by(scatter_p)
    return node if node and node.attrs["add"] and uniform(node.inputs[0]) == 0 else None


@rewrites(arithmetic.add)
def scatter_into_total(node: Node, make: Make) -> Value | None:
    """Add a gather's cotangent where it belongs, instead of adding a whole array of zeros."""
    for total, term in _either_order(node):
        if total.type == term.type and (scatter := scatter_into_zeros(term)) is not None:
            return make(scatter_p, total, *scatter.inputs[1:], **scatter.attrs)
    return None
