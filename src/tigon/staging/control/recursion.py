"""Calls of the user's functions. Each is traced in line, unless tensors end its recursion.

A recursive function is typed base case first. A call to it whose result type is not known yet is a
dead end; the other paths supply a guess, and the body is traced again until nothing changes:

    def fib(n):                         first trace:  n < 2 gives int64[]; the other path is dead
        if n < 2: return n              second trace: fib(n - 1) is a `call` that gives int64[],
        return fib(n - 1) + fib(n - 2)                and so does the whole body
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from tigon.core.dispatch import handled_by
from tigon.core.errors import Location, staging_error
from tigon.core.parameters import signature_of
from tigon.core.tensor import Tensor
from tigon.graph.builder import union
from tigon.graph.control import call_p
from tigon.graph.ir import Function, Node, Value
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.control.leaving import note_aliases
from tigon.staging.control.raising import DeadEnd, attempt
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Conflict, Pattern, describe, join, never
from tigon.staging.trace.places import Place
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.regions import Region, current_region

_MAX_TRACES = 32
_MAX_INLINED_LEVELS = 3


class Restart(BaseException):
    """Unwinds to a call that must be traced again, knowing more."""

    def __init__(self, activation: _Activation) -> None:
        super().__init__()
        self.activation = activation


def call_user_function(
    original: FunctionType, converted: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    region = current_region()
    activation = _Activation(original, converted, args, kwargs)
    for position, outer in reversed(list(enumerate(region.trace.activations))):
        if outer.original is original and outer.region is not region and outer.admits(activation):
            between = {each.original.__code__ for each in region.trace.activations[position + 1 :]}
            if region.counts_calls and not between <= region.trace.on_cycles:
                region.trace.on_cycles |= between
                outer.is_stale = True
            return outer.reenter(activation.arguments())
    _require_an_end(activation, region)
    if region.trace.definition is None:
        code = original.__code__
        region.trace.definition = Location(code.co_filename, code.co_firstlineno, code.co_name)
    region.trace.activations.append(activation)
    try:
        return activation.run()
    finally:
        region.trace.activations.pop()


@contextmanager
def apart_from_callers(region: Region) -> Iterator[None]:
    """For code that runs at another time than it is traced: no call in it is a recursion of those
    that are being traced now."""
    callers, region.trace.activations = region.trace.activations, []
    try:
        yield
    finally:
        region.trace.activations = callers


def _require_an_end(activation: _Activation, region: Region) -> None:
    """A few levels are traced in line. With a remedy, one body can serve them all."""
    conflict, trace = activation.conflict, region.trace
    if conflict is not None and any(conflict.remedy) and trace.strategy.plan.is_open:
        calls = [each for each in trace.activations if each.original is activation.original]
        if len({each.region for each in calls}) >= _MAX_INLINED_LEVELS:
            problem = f"disagree: {conflict.first} and {conflict.second}"
            raise with_remedy(activation._unsettled(problem, "takes"), conflict.remedy)


def _paired_leaves(a: Any, b: Any) -> Iterator[tuple[Any, Any]]:
    """Of two values whose patterns can be joined, as far as they have one structure."""
    ours, theirs = (model_of(each).split(each) for each in (a, b))
    if ours is None or theirs is None or type(a) is not type(b):
        yield a, b
    else:
        for pair in zip(ours[1], theirs[1], strict=True):
            yield from _paired_leaves(*pair)


def _harmless(nodes: Sequence[Node]) -> list[Node]:
    """Those that can stay when tracing starts again. A list may have been staged with some."""
    kept, dropped = [], set[Value]()
    for node in nodes:
        if node.functions or node.may_raise or not dropped.isdisjoint(node.inputs):
            dropped.update(node.outputs)
        else:
            kept.append(node)
    return kept


class _Activation:
    """One call that is being traced."""

    def __init__(
        self,
        original: FunctionType,
        converted: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> None:
        self.original, self._converted, self._args, self._kwargs = original, converted, args, kwargs
        self.region = self._caller = current_region()
        self._start = self.region.heap.mark().time
        self._params: Pattern | None = None
        self._result: Pattern | None = None
        self._state: dict[Hashable, tuple[Place, Pattern]] = {}
        self._captured: list[Tensor] = []
        self._function: Function | None = None
        self.conflict: Conflict | None = None
        """Why no call around it could serve it too."""
        self.is_stale = False
        """Whether its body has had calls traced in line that must be counted."""

    def arguments(self) -> tuple[Any, Any]:
        """The same for all the ways to spell one call."""
        code = self.original.__code__
        if len(self._args) == code.co_argcount and not (self._kwargs or code.co_kwonlyargcount):
            return tuple(self._args), {}
        signature = signature_of(self.original, follow_wrapped=False)
        bound = signature.bind(*self._args, **self._kwargs)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def admits(self, inner: _Activation) -> bool:
        """Whether one staged function can serve both calls. If not, Python ends the descent."""
        mine, theirs = self.arguments(), inner.arguments()
        try:
            join(self._params or describe(mine, never), describe(theirs, never))
        except Conflict as conflict:
            inner.conflict = conflict
            return False
        pairs = list(_paired_leaves(mine, theirs))
        arrays = (pair for pair in pairs if all(isinstance(x, Tensor | StagedArray) for x in pair))
        tensors = [(a.type, b.type) for a, b in arrays]
        if any(a.size is not None and b.size is not None and b.size < a.size for a, b in tensors):
            return False
        if any(type(a) is int and type(b) is int and a != b for a, b in pairs):
            self.region.trace.took_chances, self.region.trace.unrolled_nodes = True, math.inf
            return not self.region.trace.strategy.cautious
        return True

    def run(self) -> Any:
        trace, nodes = self._caller.trace, len(self._caller.nodes)
        if self._caller.counts_calls and self.original.__code__ in trace.on_cycles:
            # The limit counts the calls in the IR, so this one may not be traced in line.
            self._params = describe(self.arguments(), never)
            return self._as_function()
        mark = trace.heap.mark()
        try:
            return self._converted(*self._args, **self._kwargs)
        except Restart as restart:
            if restart.activation is not self:
                raise
        if mutated := trace.heap.mutated_since(mark):
            error = staging_error(
                f"`{self.original.__name__}` changes a Python object as it recurs",
                cause="a tensor decides when the recursion ends, so its body is staged once",
                fix="return the values instead",
            )
            raise with_remedy(error, Remedy(dynamic={t for x in mutated for t in x.tags}))
        self._caller.nodes[nodes:] = _harmless(self._caller.nodes[nodes:])
        trace.heap.undo(mark)
        return self._as_function()

    def _as_function(self) -> Any:
        for _ in range(_MAX_TRACES):
            if self._trace_body():
                return self._call(self.arguments())
        raise self._unsettled("never settle")

    def reenter(self, arguments: Any) -> Any:
        regions = list(current_region().ancestry())
        if any(region.kind == "batch" for region in regions[: regions.index(self.region)]):
            raise staging_error(
                f"`{self.original.__name__}` calls itself through `batch`",
                cause="each level of the recursion would add one more batch axis",
                fix="loop over the members, or batch only the outermost call",
            )
        before = self._params or describe(self.arguments(), never)
        heap, between = self.region.heap, regions[: regions.index(self.region)]

        def is_new(part: Any) -> bool:
            if isinstance(part, Place):  # The storage of an array.
                return heap[part].time > self._start
            return any(region.made(part) for region in between)

        self._params = join(before, describe(arguments, is_new))
        if self._params is not before or self._function is None or self.is_stale:
            raise Restart(self)
        if self._result is None:
            raise DeadEnd
        return self._call(arguments)

    def _call(self, arguments: Any) -> Any:
        assert self._params is not None and self._result is not None
        region, state = current_region(), self._state.values()
        inputs = self._params.tensors(arguments)
        inputs += [t for place, pattern in state for t in pattern.tensors(region.fetch(place))]
        attrs = {"functions": (self._function,)}
        outputs = iter(apply_control(call_p, [*inputs, *self._captured], attrs))
        result = region.rebuilt(self._result, outputs)
        note_aliases([(result, self._result)])
        for place, pattern in state:
            region.store(place, region.rebuilt(pattern, outputs))
        return result

    def _trace_body(self) -> bool:
        """Trace with what is known so far, and say whether that was all there is to know."""
        assert self._params is not None
        region = self.region = Region("recursion")
        self.is_stale = False
        state = [slot.type for _, pattern in self._state.values() for slot in pattern.slots()]
        self._function = Function(
            self.original.__name__,
            [*[s.type for s in self._params.slots()], *state, *[t.type for t in self._captured]],
            [*[slot.type for slot in (self._result.slots() if self._result else ())], *state],
        )
        try:
            with region.running():
                args, kwargs = region.parameters_for(self._params)
                for place, pattern in self._state.values():
                    region.assign(place, region.parameters_for(pattern))
                reached, result = attempt(lambda: self._converted(*args, **kwargs))
        except Restart as restart:
            if restart.activation is not self:
                raise
            return False
        if not reached:
            if any(a._function and a._result is None for a in region.trace.activations[:-1]):
                raise DeadEnd  # The base case is in a caller that is not typed yet either.
            raise RecursionError(f"no path through `{self.original.__name__}` ever returns")
        if not self._learn(region, result):
            return False
        assert self._result is not None
        with handled_by(region):
            tensors = self._result.tensors(result)
            for place, pattern in self._state.values():
                tensors += pattern.tensors(region.final(place))
            results = [region.value_of(tensor) for tensor in tensors]
        known, self._captured = len(self._captured), union([self._captured, region.captured])
        if len(self._captured) == known:
            region.finish(self._function, results, self._captured)
        return region.closed

    def _learn(self, region: Region, result: Any) -> bool:
        """Widen the result and the state to cover this trace, and say whether they did already."""
        before = [self._result, *[pattern for _, pattern in self._state.values()]]
        try:
            seen = region.pattern_of(result)
            self._result = seen if self._result is None else join(self._result, seen)
            for key, (place, final) in region.changes.items():
                known = self._state[key][1] if key in self._state else describe(place.get(), never)
                self._state[key] = place, join(known, region.pattern_of(final))
        except Conflict as conflict:
            error = self._unsettled(f"disagree: {conflict.first} and {conflict.second}")
            raise with_remedy(error, conflict.remedy) from None
        after = [self._result, *[pattern for _, pattern in self._state.values()]]
        return len(after) == len(before) and all(a is b for a, b in zip(after, before, strict=True))

    def _unsettled(self, problem: str, verb: str = "returns") -> Exception:
        return staging_error(
            f"the types that `{self.original.__name__}` {verb} {problem}",
            cause="a tensor decides when the recursion ends, so all levels share one staged body",
            fix="keep one structure, dtype and rank at every depth",
        )
