"""Runs the independent trips of a scalar loop as batches, a strip of them at a time.

    for i in range(n):                  for each strip of trips:
        y[i] = solve(x[i])      =>          values, failed = batch(solve)(x[strip])
                                            if any(failed): (the trips of the strip, one by one)
                                            else: y[strip] = values

So an error still comes from the first trip that has one, and the trips before it have run.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tigon.backends.native.loop_planning.first_trip import FirstTrip
from tigon.backends.native.loop_planning.members import Access, Member, Unsuited, Updated
from tigon.backends.native.loop_planning.reductions import combiners
from tigon.core.dispatch import apply_one
from tigon.core.dtypes import int64
from tigon.core.primitive import Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, broadcast_to, reshape, slice_p
from tigon.ops.math import arithmetic as a
from tigon.transforms.ranges.loops import Counter
from tigon.transforms.replay import compact, reapply, replay, replay_nodes

MIN_TRIPS = 32
_STRIP = 1 << 14  # Trips. Their results stay in the cache, and are worth waking the threads for.
_TOTALS: dict[Primitive, Callable[[Tensor], Tensor]] = {
    a.add: Tensor.sum,
    a.maximum: Tensor.max,
    a.minimum: Tensor.min,
}


class _Write(NamedTuple):
    access: Access
    indices: Sequence[Value | None]
    """Those of the body that are fixed, or move in step with the counter. Members give the rest."""


class Strips:
    def __init__(self, body: Function, counter: Counter) -> None:
        """Raises Unsuited unless the trips are independent, but for sums and the like."""
        self._body, self._counter, self._count = body, counter, len(body.results) - 1
        self._totals = {n: op for n, op in combiners(body) if n != counter.position}
        self._arrays = [n for n in range(self._count) if body.params[n].type.shape]
        is_all = len(self._totals) + len(self._arrays) + 1 == self._count
        if not (is_all and _TOTALS.keys() >= {*self._totals.values()}):
            raise Unsuited
        self._first = FirstTrip(body, counter)
        self._in_step = _in_step(body, counter, self._first)
        self._streams = list(filter(self._is_stream, body.nodes))
        self._writes: list[_Write] = []
        types = [*[node.outputs[0].type for node in self._streams], *body.param_types]
        types += [TensorType(int64) for n in self._arrays for _ in body.params[n].type.shape]
        self._member = build("trip", types, self._one_trip)

    def _is_stream(self, node: Node) -> bool:
        """Whether it reads the next element on each trip, so that a strip needs one slice."""
        if node.primitive is not gather_p or node.attrs["rank"] or not node.inputs[1].constant:
            return False
        array, _, *indices = node.inputs
        moving = [index for index in indices if index not in self._first.fixed]
        is_plain = array in self._body.params and not array.type.linear
        return is_plain and len(moving) == 1 and moving[0] in self._in_step

    def _one_trip(self, *given: Tensor) -> Sequence[Tensor]:
        """Gives whether it failed, its terms, and then each write's value, mask and indices."""
        body, rest = self._body, iter(given[len(self._streams) :])
        args: list[Any] = [next(rest) for _ in body.params]
        for n in self._arrays:
            args[n] = Updated(n, args[n], [next(rest) for _ in range(args[n].ndim)])
        for position, combiner in self._totals.items():
            if combiner is a.add:  # The others may start from the total so far.
                args[position] = -asarray(0, args[position].dtype)
        member = Member(elements=dict(zip(self._streams, given, strict=False)))
        env = dict(zip(body.params, args, strict=True))
        replay_nodes(body.nodes, env, member.step)
        results = [env[result] for result in body.results[1:]]
        known = {id(env[x]): x for x in (*self._first.fixed, *self._in_step)}
        for position in self._arrays:
            if getattr(results[position], "position", None) != position:
                raise Unsuited
            own = [access.indices for access in member.accesses if access.position == position]
            if len(own) > 1:  # Each trip must keep to a row of its own, not counted from the end.
                shared = [x for x, *rest in zip(*own, strict=True) if all(y is x for y in rest)]
                if not (rows := [x for x in shared if known.get(id(x)) in self._in_step]):
                    raise Unsuited
                member.fail_if(rows[0] < 0)
        outputs = [member.failed, *[results[position] for position in self._totals]]
        for access in member.accesses:
            if access.value is not None:
                self._writes.append(_Write(access, [known.get(id(x)) for x in access.indices]))
                indices = [x for x in access.indices if id(x) not in known]
                outputs += [access.value, *compact([access.mask]), *indices]
        return outputs

    def run(self, go: Tensor, *args: Tensor) -> Sequence[Tensor]:
        """In place of the loop, on its inputs."""
        position, fixed = self._counter.position, args[self._count :]

        def strip(*state: Tensor) -> Sequence[Tensor]:
            self._first.begin([*state, *fixed])
            stop, start = self._first[self._counter.stop], state[position]
            size = a.minimum(stop - start, _STRIP)

            def trip(*now: Tensor) -> Sequence[Tensor]:
                results = replay(self._body, [*now, *fixed], reapply)[1:]
                return [results[position] < end, *results]

            end, suits = start + size, functools.reduce(operator.and_, self._tests(size))
            after = control.cond(suits, [lambda: state, lambda: self._together(size, state, fixed)])
            after = control.while_loop(after[position] == start, trip, after)
            return [after[position] < stop, *after]

        return control.while_loop(go, strip, args[: self._count])

    def _tests(self, size: Tensor) -> Iterator[Tensor]:
        """The strip must be long enough, and its slices inside their arrays."""
        yield size >= MIN_TRIPS
        for node in self._streams:
            array, _, *indices = node.inputs
            for index, length in zip(indices, self._first[array]._shape, strict=True):
                start, count = self._span(index, size)
                yield (start >= 0) & (start <= asarray(length) - count)

    def _span(self, index: Value, size: Tensor) -> tuple[Tensor, Any]:
        return asarray(self._first[index], int64), size if index in self._in_step else 1

    def _elements(self, stream: Node, size: Tensor) -> Tensor:
        part = self._first[stream.inputs[0]]
        for axis, index in enumerate(stream.inputs[2:]):
            part = apply_window(slice_p, part, axis, *self._span(index, size))
        return reshape(part, [size])

    def _together(
        self, size: Tensor, state: Sequence[Tensor], fixed: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """The carried values after so many trips, or as they are if any of those fails."""
        position, args = self._counter.position, [*state, *fixed]
        args[position] += iota(size)
        args += [asarray(length) for n in self._arrays for length in state[n]._shape]
        streams = [self._elements(node, size) for node in self._streams]
        mapped = [*[True] * len(streams), *[n == position for n in range(len(args))]]
        summed = [False] * len(self._member.results)
        failed, *outputs = control.batch(self._member, [*streams, *args], mapped, summed)

        def commit() -> Sequence[Tensor]:
            new, remaining = list(state), iter(outputs)
            new[position] = state[position] + size
            for n, combiner in self._totals.items():
                total = _TOTALS[combiner](next(remaining))
                new[n] = apply_one(combiner, state[n], asarray(total, state[n].dtype))
            for access, sources in self._writes:
                value = next(remaining)
                mask = asarray(True) if access.mask is None else next(remaining)
                indices = [next(remaining) if x is None else self._index(x, size) for x in sources]
                if not any(index.ndim for index in indices):  # The last write stays.
                    indices[0] = broadcast_to(indices[0], [size])
                attrs = {"axes": (None,) * len(indices), "rank": 1, "add": access.adds}
                operands = new[access.position], value, mask, *indices
                new[access.position] = apply_one(scatter_p, *operands, **attrs)
            return new

        return control.cond(failed.any(), [commit, lambda: state])

    def _index(self, index: Value, size: Tensor) -> Tensor:
        return self._first[index] + iota(size) if index in self._in_step else self._first[index]


def _in_step(body: Function, counter: Counter, first: FirstTrip) -> set[Value]:
    """The counter, plus or minus what is fixed."""
    found = {body.params[counter.position]}
    for node in body.nodes:
        if node.primitive in (a.add, a.subtract):
            for x, y in [node.inputs, node.inputs[::-1]][: 1 + (node.primitive is a.add)]:
                if x in found and y in first.fixed:
                    found.update(node.outputs)
    return found
