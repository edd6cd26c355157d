"""The pass. It folds what the ranges settle, and notes on each access and loop what they show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.loop_planning.costs import work_of
from tigon.backends.native.loop_planning.dependences import is_independent
from tigon.backends.native.loop_planning.first_trip import VIEWS
from tigon.backends.native.loop_planning.plans import MAX_KNOWN, UNKNOWN, Estimate, LoopPlan
from tigon.backends.native.loop_planning.promotion import promoted
from tigon.backends.native.loop_planning.reductions import combiners, reduction_steps
from tigon.backends.native.loop_planning.row_products import RowProducts, is_safe
from tigon.backends.native.loop_planning.tallies import CYCLES_PER_ELEMENT, is_tally
from tigon.backends.native.loop_planning.versioning import Guards
from tigon.backends.native.loop_planning.windows import as_window_update, span_of
from tigon.backends.native.lower.kernels.lapack import starts_threads
from tigon.backends.native.lower.kernels.spans import Span, is_checked, spans_of
from tigon.backends.native.lower.kernels.table import LOWERINGS
from tigon.backends.native.lower.kernels.unrolled import Unrolled
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.array.gather_scatter import gather_p, is_in_bounds, scatter_p
from tigon.ops.base.shaping import slice_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.arithmetic import add, subtract
from tigon.transforms.ranges.affine import Affine
from tigon.transforms.ranges.facts import holds
from tigon.transforms.ranges.folding import Copy, RangeFolder
from tigon.transforms.ranges.integers import is_integer
from tigon.transforms.ranges.loops import Counter, change_of, counter_of

_LONG_LOOP = 16  # Trips. A shorter loop gains nothing from vectors.
_MANY_ROWS = 8  # Fewer are not worth a product of their own.
_MAX_VERSIONED_NODES = 400
_LEAST_CHUNKS = 4


def plan_loops(function: Function) -> Function:
    """Code without loops and scatters has too few checks to be worth the time."""
    if not any(node.primitive in (while_p, scatter_p) for node in all_nodes(function)):
        return function
    planner = _LoopPlanner()
    function = planner.run(function)
    for node in all_nodes(function):  # Now that dead values are gone, positions are final.
        if node.primitive is while_p and (plan := node.notes["plan"]).is_parallel:
            (body,) = node.functions
            tallies = tuple(n for n, param in enumerate(body.params) if param in planner.tallies)
            node.notes = {"plan": plan._replace(combiners=combiners(body), tallies=tallies)}
    return function


class _LoopPlanner(RangeFolder):
    def __init__(self) -> None:
        super().__init__()
        self.tallies: set[Value] = set()
        """Among the parameters of the loops' bodies."""

    def op(self, copy: Copy, node: Node) -> Sequence[Value]:
        if node.primitive is scatter_p and (update := as_window_update(copy, node, self.known)):
            (result,) = copy.add(update, [node.outputs[0].type])
            self.known.equate(result, node.inputs[0])
            return [result]
        if node.primitive in (gather_p, scatter_p, slice_p) and not node.inputs[0].type.linear:
            spans = self._slice_spans(node) if node.primitive is slice_p else self._spans(node)
            if any(spans):
                node.notes = {"spans": spans}
        return super().op(copy, node)

    def _slice_spans(self, node: Node) -> Sequence[Span | None]:
        (start, count), sizes = self.known.sizes(node), self.known.shape(node.inputs[0])
        own, step = node.attrs["axis"], node.attrs["step"]
        span = span_of(start, count, step, sizes[own])
        return tuple(span if axis == own else None for axis in range(len(sizes)))

    def _spans(self, node: Node) -> Sequence[Span | None]:
        """Of a gather or a scatter. After it, its indices are known to have been in bounds."""
        mask, *indices = node.inputs[2 if node.primitive is scatter_p else 1 :]
        is_certain = mask.constant is not None and mask.constant.all() and not node.attrs["rank"]
        spans: list[Span | None] = []
        for size, axis in zip(self.known.shape(node.inputs[0]), node.attrs["axes"], strict=True):
            if axis is not None or not is_integer(index := indices.pop(0)):
                spans.append(None)
                continue
            at = self.known[index]
            if is_in_bounds(node.attrs):
                spans.append(Span(at, at, 0, is_inside=True))
                continue
            is_direct = self.may_assume(at)
            spans.append(Span(at, at, 0, self.may_assume(size - 1 - at)) if is_direct else None)
            if is_certain:
                self.facts.assume(size - 1 - at)
                self.facts.assume(at + size)
        return tuple(spans)

    # Loops.

    def loop(self, copy: Copy, node: Node) -> Sequence[Value]:
        """A loop, or a choice between that and a version without checks."""
        older = self.facts.atoms
        checked = self._planned(node, self.twins(node.inputs[1:]))
        counter, plan = counter_of(node.functions[0]), checked.notes["plan"]
        if self._hoist_products(copy, checked):
            return self.add_loop(copy, node, checked)
        if plan.is_scalar and (function := self._promoted(checked, older)):
            return self._inline(copy, function, node.inputs)
        inner = list(all_nodes(checked.functions[0]))
        if not (
            counter is not None
            and plan.is_counted
            and plan.trips.usual > _LONG_LOOP
            and any(map(is_checked, inner))
            and len(inner) <= _MAX_VERSIONED_NODES
            and plan.is_scalar
        ):
            return self.add_loop(copy, node, checked)
        with self.facts.scope():
            guards = Guards(self.known, node, counter)
            self.may_assume = guards.may_assume
            unchecked = self._planned(node, guards.args)
            self.may_assume = holds
        now = self.known[unchecked.functions[0].params[counter.position]]
        assert now.latest.number == guards.counter
        if any(map(is_checked, all_nodes(unchecked.functions[0]))):
            return self.add_loop(copy, node, checked)
        checked.notes = {"plan": plan._replace(is_parallel=False)}
        attrs = {"functions": (_alone(checked), _alone(unchecked))}
        inputs = [guards.test(copy), *node.inputs]
        choice = replace(
            node, primitive=cond_p, inputs=inputs, attrs=attrs, notes={"versions": True}
        )
        return self.add_loop(copy, node, choice)

    def _promoted(self, loop: Node, older: int) -> Function | None:
        """`older` is the number of atoms that there were before the loop was planned."""

        def is_inside(access: Node) -> bool:
            sizes = self.known.shape(access.inputs[0])
            places = [span.low for span in spans_of(access) if span is not None]
            claims = [*places, *[size - 1 - at for size, at in zip(sizes, places, strict=True)]]
            with self.facts.scope():
                self.assume(loop.inputs[0], True)
                return all(holds(x) and all(a.number <= older for a in x.terms) for x in claims)

        counter = counter_of(loop.functions[0])
        return counter and promoted(loop, counter, is_inside)

    def _hoist_products(self, copy: Copy, loop: Node) -> bool:
        """Edit a planned loop as `row_products.py` shows. Says whether it has changed."""
        (body,), plan = loop.functions, loop.notes["plan"]
        counter, has_products = counter_of(body), any(n.primitive is dot_p for n in body.nodes)
        if not (counter and has_products and plan.is_counted and plan.trips.usual >= _MANY_ROWS):
            return False
        products, new = RowProducts(loop, counter, self.known), Copy()
        args: list[Value] = []
        params: list[Value] = []
        for node in body.nodes:
            if (split := products.split(node)) is None:
                new.nodes.append(node)
                continue
            before = Copy(by_sum=dict(copy.by_sum))
            results = self._inline(before, split.before, loop.inputs[1:])
            if not is_safe(before.nodes, self.known):
                new.nodes.append(node)
                continue
            copy.nodes += before.nodes
            args += results
            params += (given := self.twins(results))
            (row,) = self._inline(new, split.inside, [*given, *split.operands])
            assert row.producer is not None
            row.producer.outputs, node.outputs[0].producer = node.outputs, row.producer
        if args:
            loop.inputs = [*loop.inputs, *args]
            nodes = _without_unused_views(new.nodes, body)
            body.define([*body.params, *params], nodes, body.results)
            body.derived.clear()
            is_scalar = plan.is_innermost and all(map(_is_scalar, all_nodes(body)))
            work = work_of(body, self.known)
            loop.notes = {"plan": plan._replace(trip_work=work, is_scalar=is_scalar)}
        return bool(args)

    def _planned(self, node: Node, args: Sequence[Value]) -> Node:
        (old,) = node.functions
        with self.facts.scope():
            self.assume(node.inputs[0], True)
            ends = self._ends(old, args)
            trips = UNKNOWN if ends is None else _trips_between(*ends)
            body = self.loop_body(node, args)
            most, counter = self._most_trips(old, body, args), counter_of(body)
            if ends is None and most is not None and most < trips.usual:
                trips = Estimate(most, most)
            inner = list(all_nodes(body))
            is_innermost = all(each.primitive is cond_p for each in inner if each.functions)
            is_scalar = is_innermost and all(map(_is_scalar, inner))
            plan = LoopPlan(most, trips, work_of(body, self.known), is_innermost, is_scalar)
            if ends is not None and counter is not None:
                if trips.usual > _LONG_LOOP:
                    _let_sums_reorder(body)
                is_parallel = self._is_parallel(body, plan, counter, *ends)
                plan = plan._replace(is_counted=True, is_parallel=is_parallel)
        return replace(node, attrs={"functions": (body,)}, notes={"plan": plan})

    def _ends(self, body: Function, args: Sequence[Value]) -> tuple[Affine, Affine] | None:
        """The first and the last value of a counter that is not negative."""
        if (counter := counter_of(body)) is None:
            return None
        first = self.known[args[counter.position]]
        last = self.known[counter.stop_among(body, args)] - 1
        return (first, last) if holds(first) and holds(last - first) else None

    def _is_parallel(
        self, body: Function, plan: LoopPlan, counter: Counter, first: Affine, last: Affine
    ) -> bool:
        now = self.known[body.params[counter.position]].latest
        for position, param in enumerate(body.params[: len(body.results) - 1]):
            if position == counter.position or reduction_steps(body, position):
                continue
            if not in_registers(param.type) and is_independent(body, position, now, first, last):
                continue
            cost = (param.type.size or 0) * _LEAST_CHUNKS * CYCLES_PER_ELEMENT
            if cost > plan.work.modest or not is_tally(body, position):
                return False
            if any(map(starts_threads, all_nodes(body))):  # Those would then compete with ours.
                return False
            self.tallies.add(param)
        return all(map(_is_native, all_nodes(body)))

    def _most_trips(self, old: Function, body: Function, args: Sequence[Value]) -> int | None:
        """By an integer that moves one way on every trip, within a range."""
        bounds = []
        for position, param in enumerate(body.params[: len(body.results) - 1]):
            change = change_of(old, old.results[1 + position]) if is_integer(param) else None
            if change and change.param == position and change.least * change.most > 0:
                now, start = self.known[param], self.known[args[position]]
                gone = now - start if change.least > 0 else start - now
                if holds(gone):
                    bounds.append(gone.high // min(abs(change.least), abs(change.most)) + 1)
        return min((max(n, 1) for n in bounds if n <= MAX_KNOWN), default=None)


def _trips_between(first: Affine, last: Affine) -> Estimate:
    count = last - first + 1
    return Estimate.between(max(count.low, 1), count.high)


def _without_unused_views(nodes: Sequence[Node], body: Function) -> list[Node]:
    used, kept = {*body.results}, []
    for node in reversed(nodes):
        is_view = node.primitive in VIEWS or (node.primitive is gather_p and not is_checked(node))
        if not (is_view and used.isdisjoint(node.outputs)):
            used.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _is_scalar(node: Node) -> bool:
    computed = node.inputs[1:2] if node.primitive is scatter_p else node.outputs
    return bool(node.functions) or not any(value.type.shape for value in computed)


def _is_native(node: Node) -> bool:
    return (
        bool(node.functions) or node.primitive in LOWERINGS or isinstance(node.primitive, Unrolled)
    )


def _let_sums_reorder(body: Function) -> None:
    for position, param in enumerate(body.params[: len(body.results) - 1]):
        if param.type.dtype.kind == "f":
            for step in reduction_steps(body, position):
                if step.primitive in (add, subtract):
                    step.notes = {"in_any_order": True}


def _alone(loop: Node) -> Function:
    """A function that takes a loop's inputs, and runs it."""
    copy, function = Copy(), Function("loop", (), ())
    params = [Value(value.type) for value in loop.inputs]
    results = copy.add(replace(loop, inputs=params), [output.type for output in loop.outputs])
    function.define(params, copy.nodes, results)
    return function
