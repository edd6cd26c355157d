"""A Python file as text, and edits to it that keep every other byte."""

import ast
import codecs
import io
import re
import sys
import tokenize
import warnings
from collections.abc import Iterable
from typing import NamedTuple

_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class SourceError(Exception):
    """Why a file cannot be read or changed, and where."""

    def __init__(self, message: str, line: int = 1, cell: int | None = None) -> None:
        super().__init__(message)
        self.message, self.line, self.cell = message, line, cell


class Edit(NamedTuple):
    """Replace `text` for the span from (line, column) to (end_line, end_column).

    Lines count from 1 and columns, in characters, from 0. A newline in `text` stands for the
    line end that the file uses at that place.
    """

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Document:
    """A Python module. `lines` keep their line ends; `code` is what the parser is given."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.encoding = "utf-8"
        self.lines: list[str] = []
        self.code = ""
        self.decode()

    def decode(self) -> None:
        if self.raw.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise SourceError("the file is UTF-16, which Python cannot run; save it as UTF-8")
        if (position := self.raw.find(b"\0")) >= 0:
            raise SourceError("the file is binary (it holds a NUL byte)", self._line_at(position))
        # Only ASCII matters to a coding line, and the detector would choke on the rest.
        mark = codecs.BOM_UTF8 * self.raw.startswith(codecs.BOM_UTF8)
        head = b"\n".join(re.split(rb"\r\n?|\n", self.raw[len(mark) :], maxsplit=2)[:2])
        head = mark + re.sub(rb"[\x80-\xff]", b"?", head)
        try:
            self.encoding, _ = tokenize.detect_encoding(io.BytesIO(head).readline)
            text = self.raw.decode(self.encoding)
        except UnicodeDecodeError as error:
            raise SourceError(
                f"the file is not valid {error.encoding}; save it as UTF-8, or add a coding line",
                self._line_at(error.start),
            ) from None
        except (SyntaxError, LookupError, UnicodeError) as error:
            raise SourceError(f"the coding line cannot be used: {error}") from None
        self.lines = split_lines(text)
        self.code = text.replace("\r\n", "\n").replace("\r", "\n")

    def locate(self, line: int) -> tuple[int | None, int]:
        """The notebook cell, if any, and the line as the user sees it."""
        return None, line

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""

    def column(self, line: int, offset: int) -> int:
        """The character column of one of the parser's UTF-8 offsets."""
        prefix = self.line(line).encode("utf-8", "surrogatepass")[:offset]
        return len(prefix.decode("utf-8", "ignore"))

    def edited(self, edits: Iterable[Edit]) -> bytes:
        try:
            if "".join(self.lines).encode(self.encoding) != self.raw:
                raise SourceError(f"{self.encoding} would not write the file's own bytes back")
            return "".join(apply_edits(self.lines, edits)).encode(self.encoding)
        except UnicodeError:  # the parser normalises names, as from a micro sign to a Greek mu
            raise SourceError(f"{self.encoding} cannot spell the change") from None

    def parse(self) -> ast.Module:
        try:
            return parse(self.code)
        except SyntaxError as error:
            cell, line = self.locate(error.lineno or 1)
            raise SourceError(explain_syntax_error(error), line, cell) from None

    def _line_at(self, position: int) -> int:
        return len((self.raw[:position] + b".").splitlines())


def split_lines(text: str) -> list[str]:
    """Lines as Python counts them: unlike `str.splitlines`, a form feed does not end one."""
    if any(mark in text for mark in _OTHER_BREAKS):
        return _LINE.findall(text)
    return text.splitlines(keepends=True)  # far faster


def apply_edits(lines: list[str], edits: Iterable[Edit]) -> list[str]:
    """One string for each of `lines`, holding what has become of it: nothing, or several lines."""
    result = list(lines)
    # Of two insertions at one place, the one listed first comes first.
    for edit in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        first, last = edit.line - 1, edit.end_line - 1
        text = edit.text.replace("\n", line_end(lines, first))
        changed = result[first][: edit.column] + text + result[last][edit.end_column :]
        result[first : last + 1] = [changed] + [""] * (last - first)
    return result


def parse(code: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user's invalid escapes are not ours to report
            return ast.parse(code)
    except (RecursionError, MemoryError):
        raise SourceError("the code is nested too deeply for Python's parser") from None
    except ValueError as error:
        raise SourceError(f"the code cannot be parsed: {error}") from None


def explain_syntax_error(error: SyntaxError) -> str:
    if "Missing parentheses in call" in error.msg:
        return f"this is Python 2 ({error.msg}); only Python 3 can be checked"
    if "too many" in error.msg:
        return f"the code is nested too deeply for Python's parser ({error.msg})"
    if isinstance(error, IndentationError) or "character" in error.msg:
        return f"syntax error: {error.msg}"
    running = f"{sys.version_info.major}.{sys.version_info.minor}"
    return (
        f"syntax error: {error.msg}. If the file uses syntax newer than Python {running}, "
        "run tigon under a newer Python"
    )


def line_end(lines: list[str], index: int) -> str:
    for line in (lines[index], lines[index - 1]):
        if ending := line[len(line.rstrip("\r\n")) :]:
            return ending
    return "\n"
