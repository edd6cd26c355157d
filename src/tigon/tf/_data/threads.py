"""Work that is done ahead in other threads, for `prefetch` and a parallel `map`.

Results come in order, and the work draws from private random streams. So a seeded program gives the
same elements however the threads are scheduled.
"""

from __future__ import annotations

import atexit
import functools
import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any, Self

from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.core.workers import as_worker
from tigon.ops.random.generator import PrivateStream
from tigon.ops.random.prng import next_key
from tigon.tf._data.arguments import AUTOTUNE, thread_count
from tigon.tf._data.streams import END

Task = Callable[[], Any]

_AUTOMATIC_BYTES = 2**24  # That a `prefetch(AUTOTUNE)` holds, in 2 to 64 elements.
_AUTOMATIC_DEPTHS = 2, 64
_SECONDS_WORTH_A_THREAD = 2e-4  # A quicker task is mostly Python, which runs one thread at a time.
_TIMINGS_KEPT = 8
_SECONDS_AT_EXIT = 5

_running = weakref.WeakSet["_Workers"]()


class _Workers:
    """Daemon threads. Those of a ThreadPoolExecutor would run every waiting task before Python
    exits, and take none from a thread that outlives the main one."""

    def __init__(self, count: int) -> None:
        self._tasks = queue.SimpleQueue[tuple[Future[Any], Task] | None]()
        self._is_open, self._process = True, os.getpid()
        self.threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self.threads:
            thread.start()
        _running.add(self)

    def _work(self) -> None:
        with as_worker() if len(self.threads) >= thread_count(AUTOTUNE) > 1 else nullcontext():
            self._run_tasks()

    def _run_tasks(self) -> None:
        while (job := self._tasks.get()) is not None and self._is_open:
            try:
                job[0].set_result(job[1]())
            except BaseException as error:
                job[0].set_exception(error)
            del job  # Or it would keep its element until the next task comes.

    def submit(self, task: Task) -> Task:
        """Gives a function that waits for the result."""
        future = Future[Any]()
        self._tasks.put((future, task))
        return functools.partial(self._result, future)

    def _result(self, future: Future[Any]) -> Any:
        if os.getpid() != self._process or not self._is_open:
            raise RuntimeError("this iterator's threads ended at a fork or at exit; make a new one")
        try:
            return future.result()
        finally:
            del future  # An error's traceback holds this frame, and the future holds the error.

    def close(self) -> None:
        self._is_open = False
        for _ in self.threads:
            self._tasks.put(None)


@atexit.register
def _finish_running_tasks() -> None:
    """Python would stop a thread in the middle of native code."""
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    for workers in list(_running):
        workers.close()
        for thread in workers.threads:
            thread.join(max(deadline - time.monotonic(), 0))


class _ReadAhead:
    """An iterator that keeps tasks under way. Its threads end with it, or once it is dropped."""

    def __init__(self, thread_count: int) -> None:
        self._thread_count, self._stream = thread_count, PrivateStream(next_key())
        self._pending, self._has_ended = deque[Task](), False

    @functools.cached_property
    def _workers(self) -> _Workers:
        workers = _Workers(self._thread_count)
        weakref.finalize(self, workers.close).atexit = False
        return workers

    def _start_tasks(self) -> None:
        raise NotImplementedError

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._has_ended:
            self._start_tasks()
            if (element := self._pending.popleft()()) is not END:
                return element
            self._has_ended = True
            if "_workers" in vars(self):
                self._workers.close()
        raise StopIteration


def _byte_count(element: Any) -> int:
    arrays = [x._numpy() for x in tree.flatten(element)[0] if isinstance(x, Tensor)]
    return sum(sum(map(len, x.flat)) if x.dtype.kind == "O" else x.nbytes for x in arrays)


def _advance(source: Iterator[Any], stream: PrivateStream, turn: threading.Lock) -> Any:
    with turn:
        return stream.run(next, source, END)


class Prefetcher(_ReadAhead):
    """Takes `depth` elements ahead from a source. With None, their size decides how many.

    All passes over one dataset share `turn`: a dropped one may still be in the user's generator.
    """

    def __init__(
        self, start: Callable[[], Iterator[Any]], depth: int | None, turn: threading.Lock
    ) -> None:
        super().__init__(1)
        self._task = functools.partial(_advance, self._stream.run(start), self._stream, turn)
        self._is_automatic, self._depth = depth is None, depth or _AUTOMATIC_DEPTHS[0]

    def _start_tasks(self) -> None:
        # A deep buffer is refilled in bursts: waking the thread costs more than a small element.
        if len(self._pending) <= max(self._depth * 3 // 4, min(self._depth, 8)):
            while len(self._pending) <= self._depth:
                self._pending.append(self._workers.submit(self._task))

    def __next__(self) -> Any:
        element = super().__next__()
        if self._is_automatic:
            least, most = _AUTOMATIC_DEPTHS
            fitting = _AUTOMATIC_BYTES // (_byte_count(element) + 1)
            self._is_automatic, self._depth = False, min(max(fitting, least), most)
        return element


def _raise(error: Exception) -> None:
    raise error


def _timed(task: Task, timings: deque[float]) -> Any:
    start = time.perf_counter()
    try:
        return task()
    finally:
        timings.append(time.perf_counter() - start)


class ParallelMap(_ReadAhead):
    """Runs `prepare(element)()` for each element, in threads if that pays and `is_safe()`."""

    def __init__(
        self,
        source: Iterator[Any],
        prepare: Callable[[Any], Task],
        is_safe: Callable[[], bool],
        thread_count: int,
    ) -> None:
        super().__init__(thread_count)
        self._branches = self._stream.branches()
        self._source, self._prepare, self._is_safe = source, prepare, is_safe
        self._timings = deque[float](maxlen=_TIMINGS_KEPT)

    def _start_tasks(self) -> None:
        # The first element runs alone, and shows what the function does.
        while len(self._pending) < (2 * self._thread_count if self._timings else 1):
            try:
                element = self._stream.run(next, self._source, END)
            except Exception as error:
                self._pending.append(functools.partial(_raise, error))
                continue
            self._pending.append((lambda: END) if element is END else self._started(element))

    def _started(self, element: Any) -> Task:
        task = functools.partial(next(self._branches).run, self._prepare(element))
        task = functools.partial(_timed, task, self._timings)
        is_slow = min(self._timings.copy(), default=0) > _SECONDS_WORTH_A_THREAD
        return (
            self._workers.submit(task)
            if is_slow and self._thread_count > 1 and self._is_safe()
            else task
        )
