"""Sees whether what a staged custom gradient reads has changed by the time that it is used.

Eager code runs the rule when the gradient is taken, but staged code traces it when its function
returns. After a change within the staged function, the call runs as plain Python. After a change
that follows the call it is too late for that, so the gradient raises.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.graph.ir import Node, with_inner_nodes
from tigon.staging.trace.models import same_constant
from tigon.staging.trace.places import Name, Place
from tigon.staging.trace.reach import Reach, is_global
from tigon.staging.trace.recipes import Getter, from_sources
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import Trace
from tigon.staging.trace.sources import PassedIn, StandIn


def _contents(value: Any) -> Any:
    return value.copy() if type(value) in (list, set, np.ndarray) else value


def _is_same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if type(old) is Tensor:
        return _is_same(old._buffer, new._buffer)
    if type(old) is np.ndarray:
        return bool(old.shape == new.shape and old.tobytes() == new.tobytes())
    if type(old) in (list, tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return bool(old == new) if type(old) is set else same_constant(old, new)


class _Snapshot:
    def __init__(self, reach: Reach, variables: Iterable[Place]) -> None:
        self._places = [(place, place.get()) for place in (*reach.places.values(), *variables)]
        self._contents = [
            (x, copy) for x in reach.values.values() if (copy := _contents(x)) is not x
        ]

    def change(self) -> str | None:
        """Names something that is not as it was."""
        names = [place.label for place, old in self._places if not _is_same(old, place.get())]
        names += [f"a {type(x).__name__}" for x, old in self._contents if not _is_same(old, x)]
        return names[0] if names else None


class RuleState:
    """What a rule reads, as it was when the rule was traced."""

    def __init__(self, name: str, rule: Any, variables: Sequence[Variable], trace: Trace) -> None:
        self.name, self.variables, self.reach = name, variables, Reach([rule])
        self.snapshot = _Snapshot(self.reach, map(trace.place_of, variables))


def _states(nodes: Sequence[Node]) -> list[RuleState]:
    found = (getattr(node.attrs.get("rule"), "state", None) for node in with_inner_nodes(nodes))
    return [state for state in found if isinstance(state, RuleState)]


def changed_within(nodes: Sequence[Node], trace: Trace) -> RunEagerly | None:
    """The reason to fall back, if a rule among these nodes would now read something else."""
    for state in _states(nodes) if trace.has_custom_gradients else ():
        if (change := state.snapshot.change()) is not None:
            return run_eagerly(
                f"the custom gradient of `{state.name}` reads {change}, which changes afterwards",
                "let the rule use a copy that the function itself makes",
            )
    return None


class OuterState(NamedTuple):
    """What one rule reads from outside the staged function, and how each call finds that."""

    name: str
    roots: Sequence[Getter]
    names: Collection[str]
    variables: Sequence[Getter]

    def check_for(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Callable[[], None]:
        """A function that raises unless all of it is still as it is now."""
        reach = Reach([get(leaves, sources) for get in self.roots], self.names)
        snapshot = _Snapshot(reach, [_Value(get(leaves, sources)) for get in self.variables])

        def check() -> None:
            if (change := snapshot.change()) is not None:
                raise staging_error(
                    f"the custom gradient of `{self.name}` reads {change}, which has changed "
                    f"since the staged function was called",
                    cause="the rule was compiled with what the call saw",
                    fix="take the gradient before the change, or let the rule use a copy that the "
                    "function itself makes",
                )

        return check


class _Value(Place):
    owner: Variable

    def __init__(self, variable: Variable) -> None:
        self.owner, self.name = variable, variable.name or "a variable"

    def get(self) -> Any:
        return self.owner._value


def outer_states(nodes: Sequence[Node], trace: Trace) -> list[OuterState] | RunEagerly:
    """Those of the rules in a trace that is ending, or why no tape may watch its calls."""
    if (reason := changed_within(nodes, trace)) is not None:
        return reason
    heap, found = trace.heap, {}

    def getter(value: Any) -> Getter | None:
        if (original := heap.state(value, StandIn) or heap.state(value, PassedIn)) is not None:
            return original.get
        return None if (source := heap.source(value)) is None else from_sources(source)

    for state in _states(nodes) if trace.has_custom_gradients else ():
        values, places = state.reach.values.values(), state.reach.places.values()
        # Other places are found through their owners, which may be other objects in later calls.
        names = [p for p in places if is_global(p) or (type(p) is Name and not heap.site(p.owner))]
        roots = [*map(_constant, names), *filter(None, map(getter, values))]
        variables = [getter(v) or _constant(v) for v in state.variables if heap.site(v) is None]
        # An unrolled loop has many copies of one rule.
        key = (*[p.key for p in names], *map(id, filter(getter, values)), *map(id, state.variables))
        found[state.name, key] = OuterState(state.name, roots, state.reach.names, variables)
    return list(found.values())


def _constant(value: Any) -> Getter:
    return lambda leaves, sources: value
