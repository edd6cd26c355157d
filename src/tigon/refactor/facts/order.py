"""Whether one thing can happen between two calls of a function.

Two things are ordered by where their nearest common callers reach them: one may come before the
other if it starts earlier in that caller, or if a loop there holds both.
"""

import ast
from collections.abc import Iterable
from typing import Any, NamedTuple

from tigon.refactor.engine.record import Call, Context, Event, Region, Via
from tigon.refactor.facts.callgraph import CallGraph

Position = tuple[int, int]

_START: Position = (0, 0)
_END: Position = (2**31, 0)


class Span(NamedTuple):
    first: Position
    last: Position


Moments = dict[Context, Span]


def span_of(node: Any, region: Region) -> Span:
    """A call or assignment takes effect where it ends; in a loop, anywhere in that loop."""
    loop: Any = region.loop
    end = _end(node)
    if loop is None:
        return Span(end, end)
    if isinstance(loop, (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        return Span(min(end, (node.lineno, node.col_offset)), _END)  # from here on
    return Span((loop.lineno, loop.col_offset), _end(loop))


def moments(graph: CallGraph, places: Iterable[tuple[Context, Span]]) -> Moments:
    """For every context that leads to one of `places`, when in its body it does."""
    found: Moments = {}
    pending = list(places)
    sites: dict[Context, list[tuple[Context, Span]]] = graph.memo("call sites", dict)
    while pending:
        context, span = pending.pop()
        old = found.get(context)
        if old is None:
            found[context] = span
            if context not in sites:
                sites[context] = _called_at(graph, context)
            pending += sites[context]
        elif span.first < old.first or span.last > old.last:
            found[context] = _hull(old, span)
    return found


def _called_at(graph: CallGraph, context: Context) -> list[tuple[Context, Span]]:
    places: Moments = {}
    for call in graph.callers[context]:
        span = span_of(call.node, call.region)
        if call.region.via is Via.IMPORT:  # a module runs once, at its first import
            span = Span(span.first, _START)
        places[call.caller] = _hull(places.get(call.caller, span), span)
    return list(places.items())


def _hull(a: Span, b: Span) -> Span:
    return Span(min(a.first, b.first), max(a.last, b.last))


def first_pass(below: dict[Context, Call | None], events: Iterable[Event]) -> list[Position]:
    """When the earliest of `events` happens in a call, as a key that sorts such moments."""

    def path(event: Event) -> list[Position]:
        positions, context = [_end(event.node)], event.context
        while (call := below[context]) is not None:
            positions.append(_end(call.node))
            context = call.caller
        return positions[::-1]

    return min(map(path, events))


def may_precede(a: Moments, b: Moments, within: Context | None = None) -> bool:
    shared = [within] if within else (a if len(a) < len(b) else b)
    return any(c in a and c in b and a[c].first < b[c].last for c in shared)


def _end(node: Any) -> Position:
    return (node.end_lineno, node.end_col_offset) if hasattr(node, "lineno") else _START
