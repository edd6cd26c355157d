"""Whether the trips of a counted loop may update an array side by side.

They may if, along some axis, each trip writes only to a *tile* of its own. It may read its tile,
and what no trip writes:

    for j in range(i, n):
        a[i, j] -= a[i, :i] @ a[:i, j]      The tile is column j. No trip writes before column i.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tigon.backends.native.lower.kernels.spans import Span, spans_of
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import dim_p, slice_p
from tigon.transforms.ranges.affine import Affine, Atom
from tigon.transforms.ranges.facts import holds
from tigon.transforms.ranges.loops import updated_input

_MAX_PAIRS = 2000  # Of a read and a write.

Spans = Sequence[Span | None]


class Access(NamedTuple):
    spans: Spans
    writes: bool


def is_independent(
    body: Function, position: int, counter: Atom, first: Affine, last: Affine
) -> bool:
    """For a carried array, whose versions the caller must know to form one chain."""
    found = list(dict.fromkeys(accesses(body, body.params[position])))
    writes = [access.spans for access in found if access.writes]
    reads = [access.spans for access in found if not access.writes]
    if not writes or len(writes) * len(reads) > _MAX_PAIRS:
        return False

    def least(position: Affine) -> Affine:
        """Over all the trips."""
        position, factor = position.least_after(counter.number), position.terms.get(counter, 0)
        return position.without(counter) + (first if factor > 0 else last) * factor

    def are_apart(read: Span | None, write: Span | None) -> bool:
        if read is None or write is None:
            return False
        return holds(least(write.low) - read.high - 1) or holds(read.low + least(-write.high) - 1)

    shared = [x for x in reads if not all(any(map(are_apart, x, write)) for write in writes)]
    return any(
        _fit_one_tile([spans[axis] for spans in (*writes, *shared)], counter)
        for axis in range(len(writes[0]))
    )


def _fit_one_tile(spans: Sequence[Span | None], counter: Atom) -> bool:
    """Whether all lie in a stretch that moves on by its own width with each trip."""
    known = [span for span in spans if span is not None]
    if len(known) < len(spans) or not (width := abs(known[0].low.terms.get(counter, 0))):
        return False
    lows = [span.low.least_after(counter.number) for span in known]
    start = lows[0] + min((low - lows[0]).number or 0 for low in lows)
    return all(holds(x.low - start) and holds(start + width - 1 - x.high) for x in known)


def accesses(function: Function, array: Value) -> Iterator[Access]:
    """What the function does to the versions of an array, and through slices of them."""
    whole = (None,) * len(array.type.shape)
    versions, parts = {array}, dict[Value, Spans]()
    for node in function.nodes:
        for place, value in enumerate(node.inputs):
            if (value not in versions and value not in parts) or node.primitive is dim_p:
                continue
            spans = parts.get(value, whole)
            if node.primitive is slice_p:
                # Where an axis is sliced twice, the first slice holds the second.
                axes = zip(spans, spans_of(node), strict=True)
                is_first = node.attrs["axis"] not in _sliced_axes(value, parts)
                parts[node.outputs[0]] = tuple(new or old if is_first else old for old, new in axes)
            elif value in parts:
                yield Access(spans, False)
            elif not place and node.primitive in (gather_p, scatter_p, set_window_p):
                yield Access(tuple(spans_of(node)), node.primitive is not gather_p)
                versions.update(() if node.primitive is gather_p else node.outputs)
            elif node.primitive in (cond_p, while_p):
                yield from _inside(node, place, versions)
            else:
                yield Access(whole, False)
    yield from (Access(parts[value], False) for value in function.results if value in parts)


def _sliced_axes(value: Value, parts: dict[Value, Spans]) -> Iterator[int]:
    while value in parts and (node := value.producer) is not None:
        yield node.attrs["axis"]
        value = node.inputs[0]


def _inside(node: Node, place: int, versions: set[Value]) -> Iterator[Access]:
    """The accesses in a branch or a loop. An output of unknown origin may be an alias."""
    array = node.inputs[place]
    # The second branch of a versioned loop does as the first, but its sums have atoms of their own.
    for function in node.functions[:1] if node.notes.get("versions") else node.functions:
        yield from accesses(function, function.params[place - 1])
    for position, output in enumerate(node.outputs):
        source = updated_input(node, position)
        if source is array:
            versions.add(output)
        elif source is None and output.type.shape and output.type.dtype == array.type.dtype:
            yield Access((None,) * len(array.type.shape), False)
