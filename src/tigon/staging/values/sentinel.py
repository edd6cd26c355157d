"""Stops the user's code as it starts to run unconverted, unless it evidently only computes.

Python and libraries call such code by themselves: a `key=`, a `__hash__`, a class body. It runs
only while tracing, and guards cover no more than the Python state that it names. So if it may
print, draw, ask a library, or change something from outside, the call runs as plain Python.

Watching every call slows tracing down, so it starts only once such code is in sight.
"""

from __future__ import annotations

import builtins
import dis
import functools
import gc
import inspect
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tigon.core.authorship import is_users_frame
from tigon.core.dispatch import is_staging
from tigon.core.errors import Location
from tigon.staging.syntax.names import HOOKS
from tigon.staging.trace.models import model_of
from tigon.staging.trace.prelude import is_in_prelude_call
from tigon.staging.trace.purity import is_ours, is_pure, is_pure_module, module_of
from tigon.staging.trace.reach import Reach, attributes_of_names
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace, current_region
from tigon.staging.trace.user_code import (
    STAGING,
    is_library_class,
    is_library_module,
    is_routine,
    is_users_function,
    running,
    running_imports,
    with_inner_code,
)

_CONTAINERS = (list, dict, set, deque, bytearray, np.ndarray)
_MUTATORS = frozenset(
    """add append appendleft clear discard extend fill insert move_to_end pop popitem popleft remove
    reverse setdefault sort update""".split()  # noqa: SIM905
)
_ONLY_LOADING = ("RESUME", "COPY_FREE_VARS", "BUILD_TUPLE", "RETURN", "EXTENDED_ARG", "LOAD_")


class UnconvertedEffect(BaseException):
    """Not an Exception, which a library might take for a failure of the code that it called."""

    def __init__(self, problem: str, location: Location) -> None:
        super().__init__(problem)
        self.location = location


def watch_unconverted() -> None:
    """From now until the trace ends."""
    region = current_region()
    if region.heap.state(region.trace, _Sentinel) is None:
        sentinel = region.heap.attach(region.trace, _Sentinel(region.trace))
        # A debugger or a coverage tool keeps its hook.
        install = sys.settrace if sys.gettrace() is None else sys.setprofile
        if sys.getprofile() is not None and install is sys.setprofile:
            problem = "code may run unconverted while both a tracer and a profiler are active"
            raise run_eagerly(problem, "turn one of them off")
        region.trace.clean_ups.enter_context(sentinel.installed(install))


class _Sentinel:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._imports = trace, running_imports()
        self._passed: dict[tuple[object, ...], object] = {}
        self._collecting_thread: int | None = None
        self._effect: UnconvertedEffect | None = None

    @contextmanager
    def installed(self, install: Callable[[Any], None]) -> Iterator[None]:
        hook = self._on_event  # Python drops a hook that raises, even while it is about to call it.
        gc.callbacks.append(self._on_collection)
        install(hook)
        try:
            yield
        finally:
            install(None)
            gc.callbacks.remove(self._on_collection)
        if self._effect is not None:  # It has been ignored, as one from a `__del__` is.
            raise self._effect

    def _on_collection(self, phase: str, _: object) -> None:
        """The finalisers of garbage are no part of the function."""
        self._collecting_thread = threading.get_ident() if phase == "start" else None

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event != "call" or not is_users_frame(frame):
            return
        if self._collecting_thread == threading.get_ident():
            return
        code = frame.f_code
        if code.co_name == "__annotate__":  # Python 3.14's, which only names types.
            return
        is_named_tuple = not frame.f_builtins  # Its `__new__` is made from text, without any.
        if is_named_tuple or _is_converted(code) or not self._runs_only_now():
            return
        given = list(frame.f_locals.values())
        key = code, *[id(x) for x in given if model_of(x).is_mutable]
        if key not in self._passed:
            self._passed[key] = given
            if (reason := self._objection(frame, given)) is not None:
                problem = f"`{code.co_qualname}` runs unconverted, and {reason}"
                location = Location(code.co_filename, code.co_firstlineno, code.co_name)
                self._effect = UnconvertedEffect(problem, location)
                raise self._effect

    def _runs_only_now(self) -> bool:
        """A registered library, as Keras is, sees to the code that it calls."""
        if not is_staging() or is_in_prelude_call() or running_imports() > self._imports:
            return False
        return running.get() in (None, STAGING)

    def _objection(self, frame: FrameType, given: list[Any]) -> str | None:
        code, names = frame.f_code, frame.f_globals
        named = {
            x: names.get(x, vars(builtins).get(x))
            for x in _operands(code, "LOAD_GLOBAL", "LOAD_NAME")
        }
        members = [
            getattr(named[name], attribute, None)
            for name, attribute in attributes_of_names(code)
            if isinstance(named.get(name), ModuleType)
        ]
        values = _OwnReach([*given, *named.values(), *members], code.co_names).values.values()
        for value in filter(_may_have_effects, values):
            return f"uses `{_label(value)}`"
        outer = [value for value in values if self._trace.heap.source(value) is not None]
        if _may_change(code, given, outer):
            return "may change something from outside"
        has_data = any(
            not (callable(x) or isinstance(x, ModuleType)) for x in (*named.values(), *outer)
        )
        if (has_data or {*code.co_freevars} - {"__class__"}) and not self._is_guarded(code):
            return "reads what no guard covers"
        return None

    def _is_guarded(self, code: CodeType) -> bool:
        """Conversion copies a class body, so that is known by its lines."""
        return any(
            (inner.co_filename, inner.co_firstlineno) == (code.co_filename, code.co_firstlineno)
            for function in self._trace.guarded_code
            for inner in with_inner_code(function)
        )


class _OwnReach(Reach):
    """A function that the code calls is judged when it starts."""

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        return iter(())


@functools.lru_cache(maxsize=1024)
def _is_converted(code: CodeType) -> bool:
    """A lambda that conversion has made only to mention some names needs no hooks."""
    if HOOKS in code.co_freevars:
        return bool(code.co_flags & inspect.CO_OPTIMIZED)  # A class body is left as it is.
    steps = [step.opname for step in dis.get_instructions(code)]
    return all(step.startswith(_ONLY_LOADING) and not step.endswith("_ATTR") for step in steps)


@functools.lru_cache(maxsize=1024)
def _operands(code: CodeType, *opnames: str) -> frozenset[str]:
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname in opnames)


def _may_have_effects(value: Any) -> bool:
    if isinstance(value, ModuleType):
        name = value.__name__
        return is_library_module(value) and not (is_ours(name) or is_pure_module(name))
    if model_of(value).is_opaque(value):
        return True
    is_users = is_users_function(getattr(value, "__func__", value)) if is_routine(value) else True
    if is_users and not (isinstance(value, type) and is_library_class(value)):
        return False
    return not (is_ours(module := module_of(value)) or is_pure(value, module))


def _label(value: Any) -> str:
    is_named = is_routine(value) or isinstance(value, ModuleType | type)
    return (value if is_named else type(value)).__name__


def _may_change(code: CodeType, given: list[Any], outer: list[Any]) -> bool:
    """Whether it has a way to write to one of the `outer` objects, or to an outer name."""
    if _operands(code, "STORE_GLOBAL") or _operands(code, "STORE_DEREF") & {*code.co_freevars}:
        return True
    sets_items = _operands(code, "STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE")
    changes_items = sets_items or not _MUTATORS.isdisjoint(code.co_names)
    if changes_items and any(isinstance(value, _CONTAINERS) for value in outer):
        return True
    assigned, passed = _operands(code, "STORE_ATTR", "DELETE_ATTR"), set(map(id, given))
    return bool(assigned) and any(
        (id(value) in passed and model_of(value).is_mutable)
        or not assigned.isdisjoint(getattr(value, "__dict__", ()))
        for value in outer
    )
