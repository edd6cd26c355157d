"""Finds which member of a batch raised an error.

Compiled code does not keep track, so it pays nothing until something fails. The call is then made
again without its output, to catch the batch's arguments, and the batch is run in halves. That finds
the first member to fail, and its own error, as a run of one member at a time would.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from tigon.backends.interface import Executable
from tigon.core.cancellation import CancelledError
from tigon.core.dtypes import Array
from tigon.core.errors import name_member
from tigon.core.locks import freed_by_fork
from tigon.core.tensor import Tensor
from tigon.graph.builder import build
from tigon.graph.control import batch_p
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.base.effects import perform
from tigon.transforms.effects import without_output
from tigon.transforms.replay import Rewriter, chosen, reapply, transforming

Run: TypeAlias = Callable[[Sequence[Array]], object]
Compile: TypeAlias = Callable[[Function], Run]


def has_batch(function: Function) -> bool:
    return any(node.primitive is batch_p for node in all_nodes(function))


class MemberNamingExecutable:
    """An executable whose errors say which member of a batch they came from."""

    def __init__(self, executable: Executable, function: Function, compile: Compile) -> None:
        self._executable, self._try_call = executable, executable.try_call
        self._search, self._lock = _MemberSearch(function, compile), freed_by_fork()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executable, name)

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        try:
            return self._executable(args)
        except Exception as error:
            failure = error
        raise self._explained(failure, args)

    def try_call(self, args: tuple[Any, ...]) -> Any:
        try:
            return self._try_call(args)
        except Exception as error:
            failure = error
        raise self._explained(failure, args)

    def _explained(self, error: Exception, args: Sequence[Any]) -> Exception:
        with self._lock:
            return self._search.explained(error, args)


class _MemberSearch:
    """Finds the member of one function's batches that fails. It compiles on first use."""

    def __init__(self, function: Function, compile: Compile) -> None:
        self._function, self._compile = function, compile
        self._halves: dict[Node, tuple[Run, _MemberSearch]] = {}
        self._running: list[tuple[Node, Sequence[Array]]] = []

    def explained(self, error: Exception, args: Sequence[Any]) -> Exception:
        """The error of the first member that fails, which it names; or else `error`."""
        if isinstance(error, MemoryError | CancelledError):
            return error
        self._running.clear()
        _failure(self._recording, [np.asarray(arg) for arg in args])
        if not self._running:  # The error came from outside every batch.
            return error
        return self._first_failure(*self._running.pop()) or error

    @cached_property
    def _recording(self) -> Run:
        """The function without its output, and noting in `_running` the batch that it is in."""
        with transforming:
            # Imported late, since a call that is served from the cache loads no pass.
            from tigon.transforms.reverse import expand_gradients

            quiet = without_output(expand_gradients(self._function))
            return self._compile(_BatchRecorder(self._running).function(quiet))

    def _first_failure(self, node: Node, inputs: Sequence[Array]) -> Exception | None:
        """Bisect a batch for the first member that fails, and give its error, or None."""
        pairs = list(zip(inputs, node.attrs["mapped"], strict=True))
        if node not in self._halves:
            types = [
                x.type.with_shape((None, *x.type.shape[1:])) if mapped else x.type
                for x, mapped in zip(node.inputs, node.attrs["mapped"], strict=True)
            ]
            some_members = build("members", types, lambda *args: reapply(node, args))
            self._halves[node] = (
                self._compile(some_members),
                _MemberSearch(node.functions[0], self._compile),
            )
        run, inner = self._halves[node]

        def failure(start: int, stop: int) -> Exception | None:
            return _failure(run, [x[start:stop] if mapped else x for x, mapped in pairs])

        start, stop = 0, len(chosen(inputs, node.attrs["mapped"])[0])
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if failure(start, middle) else (middle, stop)
        if (error := failure(start, stop)) is not None:
            if has_batch(node.functions[0]):
                error = inner.explained(error, [x[start] if mapped else x for x, mapped in pairs])
            name_member(error, start)
        return error


def _failure(run: Run, args: Sequence[Array]) -> Exception | None:
    try:
        run(args)
    except CancelledError:
        raise
    except Exception as error:
        return error.with_traceback(None)
    return None


class _BatchRecorder(Rewriter):
    """Keeps the outermost batch that is running, and its arguments, in a list."""

    def __init__(self, running: list[tuple[Node, Sequence[Array]]]) -> None:
        super().__init__()
        self._running = running

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not batch_p:
            return super().node(node, inputs)
        perform(partial(self._enter, node), inputs)
        outputs = reapply(node, inputs)
        perform(self._leave, ())
        return outputs

    def _enter(self, node: Node, inputs: Sequence[Array]) -> None:
        self._running.append((node, inputs))

    def _leave(self, nothing: Sequence[Array]) -> None:
        self._running.pop()
