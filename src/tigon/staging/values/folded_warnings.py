"""The warnings of a call that is made only while tracing, which every later call must give too.

    x * np.log(0.0)    becomes    guard:  np.geterr() is as before
                                  warn("divide by zero encountered in log"); x * -inf

`warnings.catch_warnings` would take those of other threads as well. So the warnings are taken by a
filter that matches only in this context.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tigon.core.dispatch import handled_by
from tigon.staging.arrays.float_traps import error_actions
from tigon.staging.trace.prelude import is_in_prelude_call
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.user_code import running_imports
from tigon.staging.values.output import staged_warning

_SETTINGS = {"divide": "divide", "overflow": "over", "underflow": "under", "invalid": "invalid"}
"""By the first word of NumPy's message."""


class _Listener:
    def __init__(self) -> None:
        self.text, self._trace, self.imports = "", current_region().trace, running_imports()
        self.users_settings = error_actions()

    def write(self, line: str) -> None:
        """NumPy logs each floating-point error here, also one that its settings would ignore."""
        text = line.removeprefix("Warning: ").strip()
        trace, name = self._trace, "NumPy's error settings"
        trace.sources.guard(name, name, _settings, repr(trace.numpy_settings))
        action = self.users_settings[_SETTINGS[text.partition(" ")[0]]]
        if action == "raise":
            raise FloatingPointError(text)
        if action == "warn":
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        elif action != "ignore":
            raise run_eagerly(f"NumPy is set to {action!r} for: {text}", "have it warn or raise")


def _settings(_: object) -> str:
    return repr(np.geterr())


_listener: ContextVar[_Listener | None] = ContextVar("tigon.listener", default=None)


class _Filter:
    """Stands for both the pattern and the category of a filter, which Python asks in that order."""

    def match(self, text: str) -> bool:
        if (listener := _active_listener()) is not None:
            listener.text = text
        return listener is not None

    def __subclasscheck__(self, category: type[Warning]) -> bool:
        if (listener := _active_listener()) is not None:
            _stage(listener.text, category)
        return True


def _active_listener() -> _Listener | None:
    """None in code that each call runs again, or that only the first would, as an import."""
    listener = _listener.get()
    if listener is None or active_region() is None or is_in_prelude_call():
        return None
    return listener if running_imports() <= listener.imports else None


def _stage(text: str, category: type[Warning]) -> None:
    """What all the members of a batch would say is said once, before it."""
    region = current_region()
    with handled_by(region.outer if region.kind == "batch" else region):
        staged_warning(text, category)


_FILTER: Any = ("ignore", _Filter(), _Filter(), None, 0)


def with_staged_warnings(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make the call now, and have the compiled code give its warnings."""
    filters: Any = warnings.filters
    listener = _Listener()
    token = _listener.set(listener)
    filters.insert(0, _FILTER)
    try:
        with np.errstate(all="log", call=listener):
            return function(*args, **kwargs)
    finally:
        filters.remove(_FILTER)
        _listener.reset(token)
