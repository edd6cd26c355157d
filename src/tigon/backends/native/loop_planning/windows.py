"""Recognises the scatters whose indices are evenly spaced and inside their array."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.kernels.spans import Span
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.core.dtypes import int64
from tigon.graph.ir import Node, Value
from tigon.ops.base.iota import iota_p
from tigon.ops.base.shaping import reshape_p
from tigon.ops.math.arithmetic import add, multiply
from tigon.transforms.ranges.affine import Affine
from tigon.transforms.ranges.facts import holds
from tigon.transforms.ranges.folding import Copy
from tigon.transforms.ranges.integers import Integers


def span_of(start: Affine, count: Affine, step: int, size: Affine) -> Span | None:
    """Of `count` positions along an axis of this size."""
    low, high = (start, start + (count - 1) * step)[:: -1 if step < 0 else 1]
    if not (holds(low) and holds(count)):
        return None
    return Span(low, high, step, holds(size - 1 - high))


def as_window_update(copy: Copy, node: Node, known: Integers) -> Node | None:
    """The `set_window` that does what a scatter does, if there is one."""
    (x, value, mask, *indices), axes = node.inputs, node.attrs["axes"]
    is_plain = not (node.attrs["add"] or x.type.linear or in_registers(x.type))
    if not (is_plain and value.type.shape and mask.constant is not None and mask.constant.all()):
        return None
    sizes, remaining = known.shape(value), iter(indices)
    starts: list[Value | int] = []
    steps: list[int] = []
    spans: list[Span | None] = []
    start: Value | int
    for size, axis in zip(known.shape(x), axes, strict=True):
        place = sum(map(bool, steps))  # The axis of the value that comes next.
        if axis is not None:
            if axis != place or sizes[place] != size:
                return None
            start, step, span = 0, 1, None
        else:
            index = next(remaining)
            if (found := _progression(index)) is None:
                return None
            start, step = found
            shape = [Affine(1)] * (len(sizes) - len(index.type.shape)) + [*known.shape(index)]
            count = sizes[place] if step and place < len(sizes) else Affine(1)
            if shape != [count if n == place else Affine(1) for n in range(len(sizes))]:
                return None
            first = known[start] if isinstance(start, Value) else Affine(start)
            if (span := span_of(first, count, step, size)) is None or not span.is_inside:
                return None
        starts.append(start)
        steps.append(step)
        spans.append(span)
    if sum(map(bool, steps)) != len(sizes):
        return None
    operands = [n if isinstance(n, Value) else copy.constant(node, n, int64) for n in starts]
    inputs, attrs = [x, value, *operands], {"steps": tuple(steps)}
    return replace(node, primitive=set_window_p, inputs=inputs, attrs=attrs, notes={"spans": spans})


def _progression(index: Value) -> tuple[Value | int, int] | None:
    """The start and the step of `start + step * iota(n)`. A scalar has a step of 0."""
    if not index.type.shape:
        return index, 0
    if index.constant is not None:
        return _spacing(index.constant.ravel().tolist())
    if (node := index.producer) is None or node.primitive is iota_p:
        return None if node is None else (0, 1)
    if node.primitive is reshape_p:
        return _progression(node.inputs[0]) if node.inputs[0].type.shape else None
    if node.primitive in (add, multiply):
        number, rest = sorted(node.inputs, key=lambda operand: len(operand.type.shape))
        inner = None if number.type.shape else _progression(rest)
        if inner is not None and isinstance(inner[0], int) and inner[0] == 0:
            if node.primitive is add:
                return number, inner[1]
            return (0, inner[1] * int(number.constant)) if number.constant else None
    return None


def _spacing(numbers: Sequence[int]) -> tuple[int, int] | None:
    step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
    is_even = numbers and step and all(b - a == step for a, b in itertools.pairwise(numbers))
    return (numbers[0], step) if is_even else None
