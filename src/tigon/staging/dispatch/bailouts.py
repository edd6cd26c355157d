"""Errors after which a call is made again as plain Python.

Compiled code has no handlers, commits nothing when it fails, and holds a Python integer in 64 bits.
So it follows the path on which nothing goes wrong. If an error then comes that a `try` or a `with`
would have met, or that is only staging's own doing, the call *bails out*: plain Python runs from
the start, skipping the library calls and the output that have been made already.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tigon.core.errors import StagingError
from tigon.ops.surface.python_numbers import is_beyond_tensors
from tigon.staging.control.raising import PendingWrites
from tigon.staging.trace.prelude import Prelude, following
from tigon.staging.trace.refusals import RunEagerly


class Bailout(RunEagerly):
    def __init__(self, error: BaseException, prelude: Prelude, is_our_doing: bool) -> None:
        super().__init__(f"its compiled code raised {error!r}")
        self.error, self.prelude, self.is_our_doing = error, prelude, is_our_doing


class BailoutPolicy(NamedTuple):
    """When one trace bails out."""

    errors: tuple[type[BaseException], ...]
    has_speculated: bool
    """Whether it has staged Python numbers that it could have left to Python."""
    has_output: bool

    def applied(self, run: Callable[[Any], Any], prelude: Prelude | None) -> Callable[[Any], Any]:
        """`run`, which raises Bailout in place of such errors."""
        if not (self.errors or self.has_speculated):
            return run

        def attempt(args: Any) -> Any:
            notes = prelude or (Prelude() if self.has_output else None)
            try:
                if notes is None or not self.has_output:
                    return run(args)
                with following(notes):
                    return run(args)
            except Exception as raised:
                error = raised.args[0] if isinstance(raised, PendingWrites) else raised
                is_our_doing = self.has_speculated and _is_limit_of_staging(error)
                if not (is_our_doing or isinstance(error, self.errors)):
                    raise
            raise Bailout(error, notes or Prelude(), is_our_doing)

        return attempt


def _is_limit_of_staging(error: BaseException) -> bool:
    return is_beyond_tensors(error) or isinstance(error, StagingError)
