"""Runs the function of `Dataset.map`: staged where it can be, and compiled once that pays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import Handler
from tigon.core.errors import StagingError
from tigon.core.observers import Observer
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.graph.ir import all_nodes
from tigon.ops.base.effects import effect_p
from tigon.ops.random.generator import PrivateStream, generator
from tigon.ops.random.prng import next_key
from tigon.staging.api.function import StagedFunction
from tigon.staging.trace.user_code import forwarding
from tigon.tf._data.elements import call_with, normalised
from tigon.tf._data.freezing import freeze
from tigon.tf._data.host_calls import HostCalls
from tigon.tf._data.rows import ArrayRows, RowFormat
from tigon.tf._data.runs import current_run
from tigon.tf._ops.host import HostValue
from tigon.tf._ops.seed_counters import as_member, call_counter, call_states, global_key, with_state
from tigon.transforms.effects import is_raise

# Work is counted in the numbers that have gone in, and not in seconds, so that runs repeat exactly.
_WORK_OF_A_CALL = 2**11
_WORK_BEFORE_COMPILING = 2**21
_MAX_TRACES = 6
_ELEMENTS_BEFORE_BATCHING = 32
_BATCH_SIZES = range(16, 257)
_NUMBERS_IN_A_BATCH = 2**20  # In its largest tensor.

Numbered = tuple[int, Any]
"""The state for a call's seeded ops, and its element."""

_element: ContextVar[Any] = ContextVar("tigon.tf.element")
"""The one that a staged function is being called for."""


class _Staged(StagedFunction[..., Any]):
    """The function or its remainder. If that cannot be staged, the whole function runs."""

    ran_eagerly = False

    def __init__(self, f: Callable[..., Any], whole: Callable[..., Any], backend: str) -> None:
        super().__init__(f, None, backend)
        self._whole = whole

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        self.ran_eagerly = True
        return call_with(self._whole, _element.get())

    def has_effects(self) -> bool:
        """Whether a trace so far prints, or calls a library again for each element."""
        traces = [entry.traced for entry in self._cache.entries()]
        nodes = (node for traced in traces for node in all_nodes(traced.callee.function))
        is_output = (node.primitive is effect_p and not is_raise(node) for node in nodes)
        return any(traced.guards.have_effects for traced in traces) or any(is_output)


def _is_random_state(variable: Variable) -> bool:
    return variable is generator or variable is call_counter


class _Survey(Observer):
    """What the function did for its first element."""

    def __init__(self) -> None:
        super().__init__()
        self.has_read = self.has_written = self.has_drawn = False
        self.largest_size = 1

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        results = outer.apply(primitive, inputs, attrs)
        self.largest_size = max(self.largest_size, *[result.size for result in results], 1)
        return results

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        self.has_drawn |= variable is generator
        self.has_read |= not _is_random_state(variable)
        return outer.read(variable)

    def _before_write(self, variable: Variable, is_new: bool) -> None:
        self.has_written |= not is_new and not _is_random_state(variable)


class Mapper:
    """The first element runs eagerly, and shows what the function does. The next are interpreted.

    A function that cannot be staged runs as plain Python.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._writes_objects, self._calls_python = freeze(function)
        self._start = global_key()
        self._work = 0
        self._survey: _Survey | None = None
        self._host_calls: HostCalls | None = None
        self._staged: _Staged | None = None
        self._batched: Any = None
        self._has_batched = False
        self._has_effects: bool | None = None
        """None until the function has been staged."""
        self._batch_size = 0
        """0, unless elements may be run early and together."""

    def is_thread_safe(self) -> bool:
        """Whether the order of its calls makes no difference. That of a `py_function` is the
        user's affair, as in TensorFlow."""
        if self._survey is None or self._survey.has_written or self._has_effects:
            return False
        is_known = self._staged is None or self._has_effects is not None
        return self._calls_python or (is_known and not self._writes_objects)

    def numbered(self, items: Iterator[Any]) -> Iterator[Numbered]:
        """Each item of a pass that is starting, after the state for its call."""
        return zip(call_states(self._start, current_run().salt), items, strict=False)

    def __call__(self, numbered: Numbered) -> Any:
        return self.prepare(numbered)()

    def prepare(self, numbered: Numbered) -> Callable[[], Any]:
        """Choose how to run the element. What this gives may be called in another thread."""
        state, element = numbered
        if self._survey is None:
            return functools.partial(with_state, self._start, state, self._run_first, element)
        self._count(element)
        return functools.partial(with_state, self._start, state, self._run, self._staged, element)

    def _run_first(self, element: Any) -> Any:
        calls = HostCalls(element)
        with _Survey() as survey:
            result = calls.record(lambda: call_with(self.function, element))
        if self._survey is None:  # Another pass may have got here too.
            self._host_calls, self._survey = calls if calls.is_needed else None, survey
            is_pure = not (survey.has_read or survey.has_written or self._writes_objects)
            fitting = _NUMBERS_IN_A_BATCH // max(survey.largest_size, calls.number_count)
            if is_pure and not calls.is_needed and fitting >= _BATCH_SIZES[0]:
                self._batch_size = min(fitting, _BATCH_SIZES[-1])
            # A window holds datasets.
            if all(isinstance(x, Tensor | HostValue | None) for x in tree.flatten(element)[0]):
                self._stage("numpy")
        return normalised(result, is_result=True)

    def _stage(self, backend: str) -> None:
        calls, whole = self._host_calls, self.function
        self._staged = _Staged(calls.remainder(whole) if calls else whole, whole, backend)
        self._batched = tg.batch(_on_tuples(whole, bool(self._start)), backend=backend)

    def _count(self, element: Any) -> None:
        if self._work >= _WORK_BEFORE_COMPILING or self._staged is None:
            return
        if self._host_calls is not None:
            self._work += _WORK_OF_A_CALL + self._host_calls.number_count
        else:
            leaves = tree.flatten(element)[0]
            self._work += _WORK_OF_A_CALL + sum(x.size for x in leaves if x is not None)
        if self._work >= _WORK_BEFORE_COMPILING:
            self._stage("native")

    def _run(self, staged: _Staged | None, element: Any) -> Any:
        result = NotImplemented if staged is None else self._run_staged(staged, element)
        if result is NotImplemented:
            result = call_with(self.function, element)
        return normalised(result, is_result=True)

    def _run_staged(self, staged: _Staged, element: Any) -> Any:
        """NotImplemented, if the function must be run as it is."""
        try:
            values = self._host_calls and self._host_calls.run(element)
        except Exception:
            return NotImplemented  # The function may catch the error, or not make that call.
        token = _element.set(element)
        try:
            result = call_with(staged, tuple(HostCalls.numbers(values)) if values else element)
        except StagingError:
            self._staged = None
            return NotImplemented
        finally:
            _element.reset(token)
        if staged.ran_eagerly or staged.trace_count >= _MAX_TRACES:
            self._staged = None
        elif self._has_effects is None:
            self._has_effects = staged.has_effects()
        return HostCalls.completed(result, values) if values else result

    def in_batches(
        self,
        items: Iterator[Numbered],
        rows: RowFormat,
        each: Callable[[Any], Iterator[Any]],
        has_own_draws: bool,
    ) -> Iterator[Any]:
        """The results for rows in memory: many at a time where that is allowed, else by `each`.

        Drawing ahead is allowed only if the map `has_own_draws`, apart from the global ones.
        Under a global seed, each map has.
        """
        has_own_draws |= bool(self._start)

        def one(numbered: Numbered) -> Numbered:
            return numbered[0], rows.one(numbered[1])

        # These take their random keys now, at the start of the pass.
        first = each(map(one, itertools.islice(items, _ELEMENTS_BEFORE_BATCHING)))
        rest = each(map(one, items))
        stream = PrivateStream(next_key()) if has_own_draws else None

        def batch_size() -> int:
            if self._survey is None or self._staged is None or self._has_effects is not False:
                return 0
            return self._batch_size if has_own_draws or not self._survey.has_drawn else 0

        def parts() -> Iterator[Iterator[Any]]:
            if not (self._has_batched and batch_size()):
                yield first
            while chunk := list(itertools.islice(items, batch_size())):
                run = functools.partial(self._run_batch, chunk, rows)
                results = stream.run(run) if stream else run()
                yield results or each(map(one, chunk))
            yield rest

        return itertools.chain.from_iterable(parts())

    def _run_batch(self, chunk: list[Numbered], rows: RowFormat) -> Iterator[Any] | None:
        """A short chunk is padded with its last row, so that one trace serves all."""
        numbers, items = zip(*chunk, *chunk[-1:] * (self._batch_size - len(chunk)), strict=True)
        batch, states = rows.many(list(items)), np.array([n % 2**64 for n in numbers], np.uint64)
        self._count(batch)
        try:
            leaves, structure = tree.flatten(self._batched(batch, wrap(states)))
            results = ArrayRows([leaf._numpy() for leaf in leaves], structure)
        except Exception:  # One at a time, any error comes with its own element.
            self._batch_size = 0
            return None
        self._has_batched = True
        return map(results.one, range(len(chunk)))


def _on_tuples(function: Callable[..., Any], has_global_seed: bool) -> Callable[[Any, Tensor], Any]:
    @forwarding
    def of_element(element: Any, state: Tensor) -> Any:
        if has_global_seed:
            generator.assign(state)
        return normalised(as_member(lambda: state, call_with, function, element), is_result=True)

    return of_element
