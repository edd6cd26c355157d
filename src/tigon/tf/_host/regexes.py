"""Regular expressions with TensorFlow's syntax and rules, which are RE2's."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from tigon.tf._ops.host import from_extra
from tigon.tf.errors import InvalidArgumentError

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_ASCII_CLASS = re.compile(rb"\[(?!\^)(\\[^\w\x80-\xff]|[^\\\[\]\x80-\xff])+\]")


@functools.lru_cache(maxsize=256)
def compile_regex(pattern: bytes) -> Any:
    re2 = from_extra("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"the pattern {pattern!r:.80} is invalid: {error}") from None


def _continues_character(text: bytes, place: int) -> bool:
    return b"\x80" <= text[place : place + 1] < b"\xc0"


@functools.lru_cache(maxsize=256)
def replacer(pattern: bytes, rewrite: bytes, is_global: bool) -> Callable[[bytes], bytes]:
    """A function that rewrites the first match in a string, or every match."""
    regex = compile_regex(pattern)
    groups = {b"%d" % number for number in range(regex.groups + 1)}
    if unknown := set(_ESCAPE.findall(rewrite)) - {b"\\", *groups}:
        raise InvalidArgumentError(f"the rewrite {rewrite!r:.80} has no group {min(unknown)!r}")
    if _ASCII_CLASS.fullmatch(pattern) and b"\\" not in rewrite:
        # As for punctuation. RE2's binding goes through Python for each match, and `re` does not.
        members = bytes(byte for byte in range(128) if regex.fullmatch(bytes([byte])))
        same = re.compile(b"[%s]" % re.escape(members))
        return functools.partial(same.sub, rewrite, count=0 if is_global else 1)

    def rewritten(match: Any) -> bytes:
        return _ESCAPE.sub(lambda m: m[1] if m[1] == b"\\" else match[int(m[1])] or b"", rewrite)

    def replace(text: bytes) -> bytes:
        pieces: list[bytes] = []
        done = 0
        for match in regex.finditer(text):
            start, end = match.span()
            # RE2 takes no empty match that touches the last one, or lies inside a character.
            if start == end and ((pieces and start == done) or _continues_character(text, start)):
                continue
            pieces += text[done:start], rewritten(match) if b"\\" in rewrite else rewrite
            done = end
            if not is_global:
                break
        return b"".join(pieces) + text[done:]

    return replace
