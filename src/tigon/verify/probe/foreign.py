"""Finding out what a call really calls, where the analysis could not tell."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .state import is_users_file

# Libraries that keep no state of their own, or whose state the probe compares.
_PLAIN = (
    *("tensorflow", "keras", "tf_keras", "tigon", "numpy", "einops", __package__ or ""),
    *("builtins", "abc", "collections", "_collections", "contextlib", "copy", "dataclasses"),
    *("enum", "functools", "_functools", "itertools", "math", "operator", "_operator", "typing"),
)
_EXCEPTIONS = ("numpy.random", "builtins.print", "builtins.input", "builtins.next")


def listing_foreign_calls(
    function: Callable[..., Any], root: str, found: list[str]
) -> Callable[..., Any]:
    """`function`, made to add to `found` all else that the user's code calls meanwhile."""

    def profile(frame: FrameType, event: str, called: Any) -> None:
        if event == "call" and not is_users_file(root, frame.f_code.co_filename):
            caller, name = frame.f_back, f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        elif event == "c_call":
            module = called.__module__ or type(called.__self__).__module__
            caller, name = frame, f"{module}.{called.__name__}"
        else:
            return
        is_plain = name.partition(".")[0] in _PLAIN and not name.startswith(_EXCEPTIONS)
        by_user = caller and is_users_file(root, caller.f_code.co_filename)
        if by_user and not is_plain and name not in found:
            found.append(name)

    def profiled(*args: Any, **kwargs: Any) -> Any:
        sys.setprofile(profile)
        try:
            return function(*args, **kwargs)
        finally:
            sys.setprofile(None)

    return profiled
