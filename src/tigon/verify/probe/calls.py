"""The decorator that watches a function, and the record that it leaves when the process ends."""

import atexit
import contextlib
import functools
import inspect
import itertools
import json
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import frameworks, values
from .checkpoints import ArrayFile
from .foreign import listing_foreign_calls
from .frameworks import is_tracing, trace_count, unconverted
from .noise import Detector
from .sites import ActiveCall, Json, Site, has_tensors
from .times import Times, now

Function = Callable[..., Any]
Keywords = dict[str, Any]
Chain = tuple[int, ...]  # the numbers of the watched functions that are running, outermost first

_FRAMES = 5  # that the probe adds to a call


class _Thread(threading.local):
    def __init__(self) -> None:
        self.chain: Chain = ()
        self.overhead = Times()  # spent on watching, which no function is charged for
        self.open_tapes: list[tuple[Chain, list[Any]]] = []
        self.is_differentiating = False


class Recorder:
    def __init__(self, plan: Json) -> None:
        self._plan = plan
        self._changed, self._tentative = set(plan["changed"]), set(plan["tentative"])
        self._unvetted = set(plan["unvetted"])
        self._thread, self._lock = _Thread(), threading.RLock()
        self._sites: dict[Chain, Site] = {}
        self._taped: Any = weakref.WeakKeyDictionary()  # for each tape, the calls made under it
        self._passed_over: set[int] = set()
        self._early_traces: list[tuple[int, int, Times]] = []
        self._reference: Json | None = None
        self._store: ArrayFile | None = None
        self._file = Path()
        self._bug: str | None = None
        self._noise = Detector()
        self._process = os.getpid()

    def decorator(self) -> Callable[[int, bool], Callable[[Function], Function]]:
        @unconverted
        def watch(number: int, is_method: bool) -> Callable[[Function], Function]:
            @unconverted
            def decorate(function: Function) -> Function:
                @unconverted
                def record(args: Any, kwargs: Keywords) -> Any:
                    return self._call(number, is_method, function, args, kwargs)

                return _watched(function, record)

            return decorate

        return watch

    def drawing(self, original: Function, args: Any, kwargs: Keywords) -> Any:
        chain = self._thread.chain
        for end in range(len(chain)):
            if site := self._sites.get(chain[: end + 1]):
                site.record["draws"] = True
        return original(*args, **kwargs)

    def opening_tape(self, original: Function, args: Any, kwargs: Keywords) -> Any:
        self._thread.open_tapes.append((self._thread.chain, self._taped.setdefault(args[0], [])))
        return original(*args, **kwargs)

    def closing_tape(self, original: Function, args: Any, kwargs: Keywords) -> Any:
        del self._thread.open_tapes[-1:]
        return original(*args, **kwargs)

    def differentiating(self, original: Function, args: Any, kwargs: Keywords) -> Any:
        gradients = self._backward(original, args, kwargs)
        if self._plan["reference"] is None and original.__name__ == "gradient" and not is_tracing():
            start = now()
            with self._guard():
                self._noise.examine(args[2] if len(args) > 2 else kwargs.get("sources"), gradients)
            self._thread.overhead += now() - start
        return gradients

    def _backward(self, original: Function, args: Any, kwargs: Keywords) -> Any:
        """Staging a function changes the cost of its backward pass too, so it is charged for it."""
        thread, taped = self._thread, self._taped.get(args[0])
        if not taped or thread.is_differentiating:
            return original(*args, **kwargs)
        thread.is_differentiating, start = True, now()
        try:
            return original(*args, **kwargs)
        finally:
            thread.is_differentiating, spent = False, now() - start
            total = sum(weight for _, _, weight in taped)
            for record, traced, weight in taped:
                _add_time(record, spent, traced, weight / total)

    def _call(
        self, number: int, is_method: bool, function: Any, args: Any, kwargs: Keywords
    ) -> Any:
        """Make one call of a watched function, and record it unless a staged caller hides it."""
        entered, thread = now(), self._thread
        outer, begun = thread.chain, None
        target, skipped = function, 0
        if is_method and args and not inspect.isfunction(function):
            # As a method, a staged function keeps traces for each object.
            target, skipped = function.__get__(args[0], type(args[0])), 1
        is_inside = number in outer or not self._changed.isdisjoint(outer)
        if is_tracing():
            is_charged = number in self._changed and not is_inside
            return self._trace(number, target, args[skipped:], kwargs, is_charged)
        if not is_inside and os.getpid() == self._process:
            with self._guard():
                begun = self._begin((*outer, number), function, _by_name(function, args, kwargs))
        if begun is None:
            thread.overhead += now() - entered
            return _with_our_frames_free(target, args[skipped:], kwargs)
        site, call = begun
        if call.corrections and number in self._changed:
            fixed = [values.replaced(v, n, call.corrections) for n, v in call.arguments.items()]
            args, kwargs = fixed[: len(args)], dict(zip(kwargs, fixed[len(args) :], strict=True))
        vetting = number in self._unvetted and call.index and site.record["foreign"] is None
        if vetting := vetting and sys.getprofile() is None:
            site.record["foreign"] = []
            target = listing_foreign_calls(target, self._plan["root"], site.record["foreign"])
        traces, result, error = trace_count(target), None, None
        thread.chain, start = (*outer, number), now()
        thread.overhead = overhead = thread.overhead + (start - entered)
        try:
            result = target(*args[skipped:], **kwargs)
            return result
        except BaseException as raised:
            error = type(raised)
            raise
        finally:
            stop, thread.chain = now(), outer
            if vetting:  # profiling slows the call, so all of its time counts as overhead
                thread.overhead = overhead + (stop - start)
            with self._guard():
                spent = stop - start - (thread.overhead - overhead)
                self._charge(site, call, spent, trace_count(target) - traces)
                frameworks.unrecorded(site.end, call, result, error)
            thread.overhead += now() - stop

    def _trace(
        self, number: int, target: Function, args: Any, kwargs: Keywords, is_charged: bool
    ) -> Any:
        """A call from a graph, as when Keras builds a layer. Eager calls may reuse its trace."""
        traces, start = trace_count(target), now()
        try:
            return target(*args, **kwargs)
        finally:
            if is_charged and (traces := trace_count(target) - traces):
                self._early_traces.append((number, traces, now() - start))

    def _begin(
        self, chain: Chain, function: Any, arguments: Keywords
    ) -> tuple[Site, ActiveCall] | None:
        if chain[-1] in self._tentative and not has_tensors(arguments):
            self._passed_over.add(chain[-1])
            return None
        site = self._site(chain)
        return site, frameworks.unrecorded(site.begin, function, arguments)

    def _charge(self, site: Site, call: ActiveCall, spent: Times, traces: int) -> None:
        record, call.traced = site.record, traces > 0
        _add_time(record, spent, call.traced)
        record["traces"] += traces
        record["tracing_calls"] += call.traced
        for chain, taped in self._thread.open_tapes:
            if chain == self._thread.chain:
                taped.append((record, call.traced, max(spent.wall, 1e-9)))

    def _site(self, chain: Chain) -> Site:
        if chain not in self._sites:
            store, reference = self._store or self._open(), None
            if self._reference is not None:
                reference = self._reference.get(_key(chain), {"checkpoints": {}})
            self._sites[chain] = Site(self._plan["root"], len(chain) - 1, store, reference)
        return self._sites[chain]

    def _open(self) -> ArrayFile:
        """Processes are matched between runs by the order in which they first make a call."""
        for number in itertools.count():
            self._file = Path(self._plan["folder"], f"{number}.json")
            with contextlib.suppress(FileExistsError):
                self._file.touch(exist_ok=False)
                break
        if self._plan["reference"] is None:
            self._store = ArrayFile(self._file.with_suffix(".arrays"), "wb")
        elif (first := Path(self._plan["reference"], self._file.name)).exists():
            self._reference = json.loads(first.read_text(encoding="utf-8"))["sites"]
            self._store = ArrayFile(first.with_suffix(".arrays"), "rb")
        else:
            self._reference, self._store = {}, ArrayFile(Path(os.devnull), "rb")
        atexit.register(self._save)
        leave = os._exit

        def _exit(status: int) -> None:
            self._save()
            leave(status)

        vars(os)["_exit"] = _exit
        return self._store

    def _save(self) -> None:
        if os.getpid() != self._process:
            return
        with self._guard():
            for site in self._sites.values():
                site.finish(self._noise)
            last = {chain[-1]: site.record for chain, site in self._sites.items()}
            for number, traces, spent in self._early_traces:
                if number in last:
                    last[number]["traces"] += traces
                    _add_time(last[number], spent, traced=True)
        record = {
            "sites": {_key(chain): site.record for chain, site in self._sites.items()},
            "passed_over": sorted(self._passed_over),
            "overhead": self._thread.overhead.wall,
            "bug": self._bug,
        }
        self._file.write_text(json.dumps(record), encoding="utf-8")

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        """An error of the probe's is reported as such, and never reaches the program."""
        numpy = frameworks.numpy
        try:
            with self._lock, numpy.errstate(all="ignore") if numpy else contextlib.nullcontext():
                yield
        except Exception:
            self._bug = self._bug or traceback.format_exc()


def _add_time(record: Json, spent: Times, traced: bool, share: float = 1.0) -> None:
    record["seconds"] += spent.wall * share
    record["cpu_seconds"] += spent.cpu * share
    record["tracing_seconds"] += spent.wall * share * traced


def _with_our_frames_free(function: Function, args: Any, kwargs: Keywords) -> Any:
    """Watching a recursive function must not use up its depth."""
    sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES)
    try:
        return function(*args, **kwargs)
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES)


def _watched(function: Function, record: Callable[[Any, Keywords], Any]) -> Function:
    is_plain = inspect.isfunction(function)

    # A caller that is being staged converts this, and through it `function`, like its own code.
    def watched(*args: Any, **kwargs: Any) -> Any:
        if is_plain and is_tracing():
            return function(*args, **kwargs)
        return record(args, kwargs)

    return functools.update_wrapper(watched, function, updated=())


def _by_name(function: Function, args: Any, kwargs: Keywords) -> Keywords:
    code = getattr(inspect.unwrap(function), "__code__", None)
    extra = (f"*args[{index}]" for index in itertools.count())
    names = itertools.chain(code.co_varnames[: code.co_argcount] if code else (), extra)
    return dict(zip(names, args, strict=False)) | kwargs


def _key(chain: Chain) -> str:
    return " ".join(map(str, chain))
