"""Scalar promotion: an element that every trip of a loop updates is carried in a register.

    for k in range(n):                      total = c[i, j]
        c[i, j] += a[i, k] * b[k, j]   =>   for k in range(n):
                                                total += a[i, k] * b[k, j]
                                            c[i, j] = total

The loop is then a reduction, which may use vectors. It may use other elements of that array too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tigon.backends.native.loop_planning.dependences import Spans, accesses
from tigon.backends.native.loop_planning.first_trip import FirstTrip
from tigon.backends.native.lower.kernels.spans import Span, is_checked, spans_of
from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build, derived_from
from tigon.graph.ir import Function, Node, Value, with_inner_nodes
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.transforms.ranges.facts import holds
from tigon.transforms.ranges.loops import Counter, updated_input
from tigon.transforms.replay import reapply, replay_nodes


class _Element(NamedTuple):
    position: int
    """Of its array, among the carried values."""
    store: Node
    uses: Sequence[Node]


def promoted(loop: Node, counter: Counter, is_inside: Callable[[Node], bool]) -> Function | None:
    """If a planned scalar loop has such an element, a function of its inputs to take its place.

    `is_inside` says whether an access is known, before the loop, to lie within its array.
    """
    (body,) = loop.functions
    if all(node.primitive is not scatter_p for node in body.nodes):
        return None
    first = FirstTrip(body, counter)
    checked = (n for n in body.nodes if any(map(is_checked, with_inner_nodes([n]))))
    first_checked = next(checked, None)
    for element in _elements(body, first):
        # Its check moves ahead of the loop, and must pass no other check on the way.
        if first_checked in element.uses or is_inside(element.store):
            types = [x.type for x in loop.inputs]
            return build("promoted", types, lambda *xs: _run(body, element, first, *xs))  # noqa: B023
    return None


def _elements(body: Function, first: FirstTrip) -> Iterator[_Element]:
    for position, array in enumerate(body.params[: len(body.results) - 1]):
        versions = {array}
        for node in body.nodes:
            pairs = enumerate(node.outputs)
            versions.update([y for n, y in pairs if updated_input(node, n) in versions])
        if not array.type.shape or array.type.linear or body.results[1 + position] not in versions:
            continue
        own = [n for n in body.nodes if _is_at_one_element(n) and n.inputs[0] in versions]
        for store in own:
            if store.primitive is scatter_p and first.fixed.issuperset(store.inputs[3:]):
                place = _place(spans_of(store))
                uses = [node for node in own if _place(spans_of(node)) == place]
                near = [
                    x for x in accesses(body, array) if not _are_apart(x.spans, spans_of(store))
                ]
                if len(near) == len(uses):
                    yield _Element(position, store, uses)


def _is_at_one_element(node: Node) -> bool:
    if node.primitive not in (gather_p, scatter_p) or node.attrs["rank"] or None in spans_of(node):
        return False
    return bool(node.inputs[1 if node.primitive is gather_p else 2].constant)


def _place(spans: Spans) -> list[object]:
    return [span and span.low for span in spans]


def _are_apart(first: Spans, second: Spans) -> bool:
    def is_before(a: Span | None, b: Span | None) -> bool:
        return a is not None and b is not None and holds(b.low - a.high - 1)

    return any(is_before(a, b) or is_before(b, a) for a, b in zip(first, second, strict=True))


def _run(
    body: Function, element: _Element, first: FirstTrip, go: Tensor, *args: Tensor
) -> Sequence[Tensor]:
    position, store, uses = element
    count, attrs = len(body.results) - 1, {"axes": store.attrs["axes"], "rank": 0}

    def trip(*state: Tensor) -> Sequence[Tensor]:
        env = dict(zip(body.params, [*state[:count], *args[count:]], strict=True))
        held: dict[Value | None, Tensor] = {body.params[position]: state[count]}

        def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
            if node not in uses:
                sources = [updated_input(node, n) for n in range(len(node.outputs))]
                pairs = zip(node.outputs, sources, strict=True)
                held.update({y: held[x] for y, x in pairs if x in held})
                return reapply(node, inputs)
            old = held[node.inputs[0]]
            if node.primitive is gather_p:
                return [old]
            held[node.outputs[0]] = old + inputs[1] if node.attrs["add"] else inputs[1]
            return inputs[:1]

        replay_nodes(body.nodes, env, step)
        return [*[env[x] for x in body.results], held[body.results[1 + position]]]

    first.begin(args)
    with derived_from(uses[0]):
        indices = [first[x] for x in store.inputs[3:]]
        start = apply_one(gather_p, args[position], go, *indices, **attrs)
        *results, last = control.while_loop(go, trip, [*args[:count], start])
        array = results[position]
        results[position] = apply_one(scatter_p, array, last, go, *indices, **attrs, add=False)
    return results
