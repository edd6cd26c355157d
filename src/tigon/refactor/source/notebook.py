"""A Jupyter notebook, read as one module and edited in place inside its JSON."""

import bisect
import difflib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tigon.refactor.source.text import (
    Document,
    Edit,
    SourceError,
    apply_edits,
    explain_syntax_error,
    parse,
    split_lines,
)

MAX_MAGICS = 500  # in one cell; each costs a parse of it

_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "debug"}
_TIMED = re.compile(r"(\s*)%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-\w+\s+)*(\S.*)")
_ASSIGNED = re.compile(r"(\s*[\w.,\s()\[\]]+=\s*)[%!]")
_MAGIC = re.compile(
    r"(\s*)(?:[%!?]|[\w.*]+\?\??\s*$|(?:pip|conda|cd|ls|pwd|cat|mkdir|env|matplotlib)\s)"
)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Cell(NamedTuple):
    number: int  # among all cells, from 1
    first_line: int  # in the joined module
    lines: list[str]


class Notebook(Document):
    def decode(self) -> None:
        self.encoding = "utf-8-sig" if self.raw.startswith(b"\xef\xbb\xbf") else "utf-8"
        self.cells: list[_Cell] = []
        code: list[str] = []
        for number, cell in enumerate(self._load(), start=1):
            if not isinstance(cell, dict):
                raise SourceError("the cell is not a JSON object", cell=number)
            source = cell.get("source", "")
            if isinstance(source, list) and all(isinstance(part, str) for part in source):
                source = "".join(source)
            if not isinstance(source, str):
                raise SourceError("the cell's source is not text", cell=number)
            if cell.get("cell_type") == "code" and (lines := split_lines(source)):
                self.cells.append(_Cell(number, len(self.lines) + 1, lines))
                self.lines += lines
                code += _without_magics([line.rstrip("\r\n") for line in lines], number)
        self.code = "\n".join(code) + "\n"

    def locate(self, line: int) -> tuple[int | None, int]:
        if not self.cells:
            return None, line
        cell = self.cells[bisect.bisect_right(self.cells, line, key=lambda c: c.first_line) - 1]
        return cell.number, line - cell.first_line + 1

    def edited(self, edits: Iterable[Edit]) -> bytes:
        text = self.raw.decode(self.encoding)
        changed = apply_edits(self.lines, edits)
        spans = list(_items(text, _member(text, 0, "cells")[0]))
        for cell in reversed(self.cells):
            lines = changed[cell.first_line - 1 : cell.first_line - 1 + len(cell.lines)]
            if lines != cell.lines:
                start, end = _member(text, spans[cell.number - 1][0], "source")
                text = text[:start] + _respelled(text[start:end], "".join(lines)) + text[end:]
        return text.encode(self.encoding, "backslashreplace")  # JSON's form of a lone surrogate

    def _load(self) -> list[Any]:
        """The cells, or none when the kernel is not Python."""
        try:
            notebook = json.loads(self.raw.decode(self.encoding))
        except json.JSONDecodeError as error:
            raise SourceError(
                f"the notebook is not valid JSON: {error.msg}", error.lineno
            ) from None
        except (ValueError, RecursionError) as error:
            raise SourceError(f"the notebook cannot be read: {error}") from None
        cells = notebook.get("cells") if isinstance(notebook, dict) else None
        if not isinstance(cells, list):
            raise SourceError("the notebook has no list of cells; only format 4 is supported")
        language = notebook
        for key in ("metadata", "kernelspec", "language"):
            language = language.get(key) if isinstance(language, dict) else None
        return cells if "python" in str(language or "python").lower() else []


def _without_magics(lines: list[str], cell: int) -> list[str]:
    """The cell as plain Python, line for line.

    Only a line at which the parser stops is taken for a magic, so a `%` that continues an
    expression or sits in a string is left alone.
    """
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if magic := re.match(r"\s*%%(\w+)", lines[first]):
        if magic[1] not in _PYTHON_CELL_MAGICS:
            return [""] * len(lines)
        lines[first] = ""
    for _ in range(MAX_MAGICS + 1):
        try:
            parse("\n".join(lines) + "\n")
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            if not _replace_magic(lines, index):
                raise SourceError(explain_syntax_error(error), index + 1, cell) from None
        else:
            return lines
    raise SourceError(f"the cell has more than {MAX_MAGICS} magics", cell=cell)


def _replace_magic(lines: list[str], index: int) -> bool:
    line = lines[index]
    if timed := _TIMED.match(line):
        lines[index] = timed[1] + timed[2]
        return True
    if assigned := _ASSIGNED.match(line):
        lines[index] = assigned[1] + "get_ipython()"
    elif magic := _MAGIC.match(line):
        lines[index] = magic[1] + "get_ipython()"
    else:
        return False
    while line.endswith("\\") and index + 1 < len(lines):
        index += 1
        line, lines[index] = lines[index], ""
    return True


def _items(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The spans of the values, keys included, in the JSON array or object at `start`."""
    position = _skip(text, _skip(text, start) + 1)
    while text[position] not in "]}":
        end = _DECODER.raw_decode(text, position)[1]
        yield position, end
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _member(text: str, start: int, key: str) -> tuple[int, int]:
    spans = list(_items(text, start))
    keys = (json.loads(text[first:last]) for first, last in spans[::2])
    return dict(zip(keys, spans[1::2], strict=True))[key]


def _respelled(old: str, source: str) -> str:
    """`source` as JSON in the layout of `old`, with the old spelling of each unchanged line."""
    if not old.startswith("["):
        return json.dumps(source, ensure_ascii=old.isascii())
    spans = list(_items(old, 0))
    items = [old[start:end] for start, end in spans]
    opening, closing = old[: spans[0][0]], old[spans[-1][1] :]
    # What follows each item holds a line end of the file, and these need not all be alike.
    commas = [old[a[1] : b[0]] for a, b in itertools.pairwise(spans)]
    commas.append(commas[-1] if commas else "," + opening[1:])
    lines = split_lines(source)
    matcher = difflib.SequenceMatcher(None, list(map(json.loads, items)), lines, autojunk=False)
    parts: list[str] = []
    for tag, first, last, new_first, new_last in matcher.get_opcodes():
        if tag == "equal":
            parts += itertools.chain(*zip(items[first:last], commas[first:last], strict=True))
        else:
            for line in lines[new_first:new_last]:
                comma = commas[min(first, len(commas) - 1)]
                parts += json.dumps(line, ensure_ascii=old.isascii()), comma
    return opening + "".join(parts[:-1]) + closing
