"""Runs the function of `Dataset.map`: staged where it can be, and compiled once that pays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import Handler
from tigon.core.errors import StagingError
from tigon.core.observers import Observer
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.ops.random.generator import generator
from tigon.staging.api.function import StagedFunction
from tigon.staging.python.calls import resolve
from tigon.staging.trace.user_code import forwarding
from tigon.tf._data.elements import call_with, normalised
from tigon.tf._data.freezing import freeze
from tigon.tf._data.host_calls import HostCalls
from tigon.tf._data.rows import ArrayRows, RowFormat
from tigon.tf._ops.host import HostValue

# Work is counted in the numbers that have gone in, and not in seconds, so that runs repeat exactly.
_WORK_OF_A_CALL = 2**11
_WORK_BEFORE_COMPILING = 2**21
_MAX_TRACES = 6
_ELEMENTS_BEFORE_BATCHING = 32
_BATCH_SIZE = 256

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
        return call_with(resolve(self._whole), _element.get())


class _VariableUse(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.has_read = self.has_written = False

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        self.has_read = True
        return outer.read(variable)

    def _before_write(self, variable: Variable, is_new: bool) -> None:
        self.has_written |= not is_new and variable is not generator


class Mapper:
    """The first element runs eagerly, and shows what the function does. The next are interpreted.

    A function that cannot be staged runs as plain Python.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self._writes_objects, self._calls_python = freeze(function)
        self._work, self._is_small = 0, False
        self._use: _VariableUse | None = None
        self._host_calls: HostCalls | None = None
        self._staged: _Staged | None = None
        self._batched: Any = tg.batch(_on_tuples(self.function), backend="numpy")

    def is_thread_safe(self) -> bool:
        """Whether the order of its calls makes no difference. That of a `py_function` is the
        user's affair, as in TensorFlow."""
        if self._use is None or self._use.has_written:
            return False
        return self._calls_python or not self._writes_objects

    def __call__(self, element: Any) -> Any:
        return self.prepare(element)()

    def prepare(self, element: Any) -> Callable[[], Any]:
        """Choose how to run the element. What this gives may be called in another thread."""
        if self._use is None:
            return functools.partial(self._run_first, element)
        if self._work < _WORK_BEFORE_COMPILING and self._staged is not None:
            self._count(element)
        return functools.partial(self._run, self._staged, element)

    def _run_first(self, element: Any) -> Any:
        calls = HostCalls(element)
        with _VariableUse() as use:
            result = calls.record(lambda: call_with(self.function, element))
        if self._use is None:  # Another pass may have got here too.
            self._host_calls, self._use = calls if calls.is_needed else None, use
            self._is_small = calls.number_count <= _WORK_OF_A_CALL
            # A window holds datasets.
            if all(isinstance(x, Tensor | HostValue | None) for x in tree.flatten(element)[0]):
                self._stage("numpy")
        return normalised(result, is_result=True)

    def _stage(self, backend: str) -> None:
        calls, whole = self._host_calls, self.function
        self._staged = _Staged(calls.remainder(whole) if calls else whole, whole, backend)

    def _count(self, element: Any) -> None:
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
        return HostCalls.completed(result, values) if values else result

    def _can_batch(self) -> bool:
        """Whether elements may be run early and together: they are small, and need no state."""
        if self._use is None or self._staged is None or self._batched is None:
            return False
        is_pure = not (self._use.has_read or self._use.has_written or self._writes_objects)
        return is_pure and self._host_calls is None and self._is_small

    def in_batches(
        self, items: Iterator[Any], rows: RowFormat, each: Callable[[Any], Iterator[Any]]
    ) -> Iterator[Any]:
        """The results for rows in memory: many at a time where that is allowed, else by `each`."""
        first = each(map(rows.one, itertools.islice(items, _ELEMENTS_BEFORE_BATCHING)))
        # Made now, so that it takes its random key at the start of the pass.
        rest = each(map(rows.one, items))

        def parts() -> Iterator[Iterator[Any]]:
            yield first
            while self._can_batch() and (chunk := list(itertools.islice(items, _BATCH_SIZE))):
                yield self._run_batch(chunk, rows) or map(self, map(rows.one, chunk))
            yield rest

        return itertools.chain.from_iterable(parts())

    def _run_batch(self, chunk: list[Any], rows: RowFormat) -> Iterator[Any] | None:
        try:
            leaves, structure = tree.flatten(self._batched(rows.many(chunk)))
            results = ArrayRows([leaf._numpy() for leaf in leaves], structure)
        except Exception:  # One at a time, any error comes with its own element.
            self._batched = None
            return None
        return map(results.one, range(len(chunk)))


def _on_tuples(function: Callable[..., Any]) -> Callable[[Any], Any]:
    @forwarding
    def of_element(element: Any) -> Any:
        return normalised(call_with(resolve(function), element), is_result=True)

    return of_element
