"""Counts, for each stretch of straight-line code in a batch, the lanes that did useful work."""

from __future__ import annotations

import itertools
import linecache
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tigon.core.errors import Location
from tigon.core.tensor import Tensor
from tigon.graph.builder import fill
from tigon.graph.control import batch_p
from tigon.graph.ir import Function, Node, const_p, reachable
from tigon.ops.base.effects import LaneCounter, perform
from tigon.transforms.effects import without_output
from tigon.transforms.replay import Rewriter, replay_nodes
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


class BlockUse(NamedTuple):
    """A block that spans `first_line` to `last_line` ran `runs` times, on `lanes` lanes in all."""

    file: str
    first_line: int
    last_line: int
    runs: int
    lanes: int
    busy: int

    @property
    def utilisation(self) -> float:
        """The share of the lanes that held a member who needed this block."""
        return self.busy / self.lanes


class Utilisation(tuple[BlockUse, ...]):
    """The blocks that ran, in the order of the source. It prints as a table."""

    def __str__(self) -> str:
        rows = [f"{'busy':>5} {'runs':>10} {'lanes':>6}  block"]
        for block in self:
            place = str(Location(block.file, block.first_line, ""))
            place += f"-{block.last_line}" if block.last_line > block.first_line else ""
            source = linecache.getline(block.file, block.first_line).strip()
            counts = f"{block.utilisation:5.0%} {block.runs:10} {block.lanes // block.runs:6}"
            rows.append(f"{counts}  {place}  {source}".rstrip())
        return "\n".join(rows)


def with_probes(function: Function) -> tuple[Function, Callable[[], Utilisation]]:
    """The function without its output but with counters, and a way to read them after a run."""
    function = simplify(without_output(expand_gradients(function)))
    nodes = [node for each in reachable([function]) for node in each.nodes]
    prober = _Prober(set(reachable([n.functions[0] for n in nodes if n.primitive is batch_p])))

    def report() -> Utilisation:
        uses = [BlockUse(*place, c.runs, c.lanes, c.busy) for place, c in prober.probes if c.runs]
        return Utilisation(sorted(uses))

    return prober.function(function), report


class _Prober(Rewriter):
    """Puts a counter before each run of straight-line nodes in the functions that batches run."""

    def __init__(self, in_batches: set[Function]) -> None:
        super().__init__()
        self._in_batches = in_batches
        self.probes: list[tuple[tuple[str, int, int], LaneCounter]] = []

    def function(self, function: Function) -> Function:
        if function not in self._in_batches or function in self._copies:
            return super().function(function)

        def body(*args: Tensor) -> Sequence[Tensor]:
            env = dict(zip(function.params, args, strict=True))
            for is_control, group in itertools.groupby(function.nodes, lambda n: bool(n.functions)):
                nodes = list(group)
                if not is_control:
                    self._probe(nodes)
                replay_nodes(nodes, env, self.node)
            return [env[result] for result in function.results]

        self._copies[function] = Function(
            function.name, function.param_types, function.result_types
        )
        return fill(self._copies[function], body)

    def _probe(self, nodes: Sequence[Node]) -> None:
        if places := [n.location for n in nodes if n.location and n.primitive is not const_p]:
            first = places[0]
            lines = [x.line for x in places if (x.file, x.function) == (first.file, first.function)]
            self.probes.append(((first.file, min(lines), max(lines)), LaneCounter()))
            perform(self.probes[-1][1], ())
