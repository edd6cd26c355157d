"""Where in the user's program an op is called, and whether that is inside a `while` loop."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import NamedTuple

from tigon.core.authorship import is_internal
from tigon.staging.control.loops import while_


class CallSite(NamedTuple):
    calls: tuple[Hashable, ...]
    """The calls in the user's source that lead to it."""
    is_in_while: bool


@functools.lru_cache(maxsize=1024)
def _call_at(code: CodeType, offset: int) -> CallSite:
    """By its place in the source, since Python compiles the test of a `while` twice."""
    instructions = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]

    def starts_for(target: int) -> bool:
        return next(x for x in instructions if x.offset >= target).opname == "FOR_ITER"

    jumps = [x for x in instructions if x.opcode in dis.hasjrel and x.argval <= offset < x.offset]
    place = next(itertools.islice(code.co_positions(), offset // 2, None))
    return CallSite(((code, place),), not all(starts_for(jump.argval) for jump in jumps))


def call_site(outermost: CodeType) -> CallSite:
    """That of the running op, from the latest call of `outermost` inwards."""
    frame: FrameType | None = sys._getframe()
    calls: tuple[Hashable, ...] = ()
    is_in_while = False
    while frame is not None and frame.f_code is not outermost:
        if is_internal(frame.f_code.co_filename):
            is_in_while |= frame.f_code is while_.__code__  # Converted code loops by this hook.
        else:
            call = _call_at(frame.f_code, frame.f_lasti)
            calls, is_in_while = calls + call.calls, is_in_while or call.is_in_while
        frame = frame.f_back
    return CallSite(calls, is_in_while)
