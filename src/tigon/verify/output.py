"""Comparing what two runs printed: text exactly, numbers closely, and timings not at all."""

import itertools
import re
import time
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import NamedTuple

_DIGITS = r"(?:\d+\.\d*|\.\d+|\d+)(?:[eE][-+]?\d{1,3}(?!\d))?"
_NUMBER = re.compile(rf"([-+]?{_DIGITS})")
_UNITS = r"(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b(?:/\w+)?|\w*/(?:s|sec|second)\b"
_VOLATILE = re.compile(
    rf"(?<![\w.]){_DIGITS} ?(?:{_UNITS})"  # a duration or a rate
    r"|(?i:time|elapsed|took|duration|seconds|secs)\W{1,4}\d{1,5}\.\d+(?:e-\d+)?"
    r"|\b\d+:\d\d(?::\d\d(?:[.,]\d+)?)?\b"  # the time of day
    r"|\b0x[0-9a-fA-F]{6,}\b"  # an address
    r"|\bpytest-\d+\b"  # a temporary folder
)
_STYLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Tracing has warnings of its own, and the exit status says whether the tests passed.
_PYTEST_ENDING = re.compile(r"=+ (warnings summary|slowest .*) =+$|(=+ )?\d+ passed.* in [\d.]+s")

Position = tuple[int, int]  # of a number: its line, and its place among that line's parts


class Mismatch(NamedTuple):
    position: Position
    first: str  # the lines
    second: str
    numbers: tuple[float, float] | None  # if a number is what differs


def mismatches(
    first: str, second: str, tolerance: float | None, ignored: Collection[Position] = ()
) -> Iterator[Mismatch]:
    """With no tolerance, even a last digit counts."""
    pairs = itertools.zip_longest(_lines(first), _lines(second))
    for row, (a, b) in enumerate(pairs):
        if a == b:
            continue
        parts = [_NUMBER.split(_VOLATILE.sub("~", line or "")) for line in (a, b)]
        texts = [["".join(text.split()) for text in line[::2]] for line in parts]
        if a is None or b is None or texts[0] != texts[1]:
            yield Mismatch((row, 0), a or "", b or "", None)
            continue
        for column, (x, y) in enumerate(zip(parts[0][1::2], parts[1][1::2], strict=True), 1):
            if (row, column) not in ignored and not _close(x, y, tolerance):
                is_count = _is_integer(x) and _is_integer(y)
                yield Mismatch((row, column), a, b, None if is_count else (float(x), float(y)))


def _lines(text: str) -> Iterator[str]:
    """As a terminal would leave them, so that a progress bar counts only in its last state."""
    for line in _STYLE.sub("", text).replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if _PYTEST_ENDING.match(line):
            return
        yield re.split("[\r\b]", line.rstrip("\r\b"))[-1]


def _is_integer(number: str) -> bool:
    return number.lstrip("+-").isdigit()


def _close(x: str, y: str, tolerance: float | None) -> bool:
    a, b = Decimal(x), Decimal(y)
    is_clock = abs(float(a) - time.time()) < 86_400  # any two readings would count as close
    if tolerance is None or is_clock or (_is_integer(x) and _is_integer(y)):
        return a == b
    last_digit = Decimal(10) ** min(int(number.as_tuple().exponent) for number in (a, b))
    return abs(a - b) <= last_digit + Decimal(tolerance) * max(abs(a), abs(b))
