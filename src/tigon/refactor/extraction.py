"""The text edits that move an inline step into a function, with its comments and layout."""

import ast

from tigon.refactor.source.scopes import InlineStep
from tigon.refactor.source.steps import call_text
from tigon.refactor.source.text import Document, Edit


def extraction_edits(
    document: Document, step: InlineStep, decorators: list[str], is_first: bool
) -> list[Edit]:
    """One edit that defines the function before the loop, and one that calls it.

    `is_first` says that no other function is being put before the same loop ahead of it.
    """
    first, last = _with_comments(document, step.statements[0]), step.statements[-1].end_lineno or 0
    outer, inner = _indent(document, step.loop), _indent(document, step.loop.body[0])
    here = _indent(document, step.statements[0])
    verbatim = _inside_strings(step.statements)

    def moved(number: int, old: str, new: str) -> str:
        line = document.line(number)
        can_shift = line.strip() and line.startswith(old) and number not in verbatim
        return new + line.removeprefix(old) if can_shift else line

    staying = {
        number: moved(number, _indent(document, statement), here)
        for statement in step.deferred
        for number in range(_with_comments(document, statement), (statement.end_lineno or 0) + 1)
    }
    body = [moved(n, here, inner) for n in range(first, last + 1) if n not in staying]
    while not body[-1].strip():
        body.pop()
    lines = [f"{outer}@{text}" for text in decorators]
    lines += [f"{outer}def {step.name}({', '.join(step.parameters)}):", *body]
    if step.results:
        lines.append(f"{inner}return {', '.join(step.results)}")
    above = _with_comments(document, step.loop)
    gap = [""] * (1 if outer else 2)
    lines = gap[: _blanks_needed(document, above, len(gap)) if is_first else 0] + lines + gap
    call = "\n".join([here + call_text(step), *staying.values()])
    return [
        Edit(above, 0, above, 0, "".join(f"{line}\n" for line in lines)),
        Edit(first, 0, last, len(document.line(last)), call),
    ]


def _indent(document: Document, statement: ast.stmt) -> str:
    line = document.line(statement.lineno)
    return line[: len(line) - len(line.lstrip())]


def _with_comments(document: Document, statement: ast.stmt) -> int:
    """The statement's first line, or that of the comments just above it."""
    line, comment = statement.lineno, _indent(document, statement) + "#"
    while document.locate(line)[1] > 1 and document.line(line - 1).startswith(comment):
        if document.line(line - 1).rstrip().endswith(('"""', "'''")) or line <= 3:
            break  # the end of a string, or perhaps the file's coding line
        line -= 1
    return line


def _blanks_needed(document: Document, line: int, wanted: int) -> int:
    """How many blank lines to add above a definition that starts at `line`."""
    above = [document.line(line - back).strip() for back in range(1, wanted + 1)]
    if document.locate(line)[1] == 1 or above[0].endswith(":") or above[0].startswith("%%"):
        return 0
    return wanted - next((count for count, text in enumerate(above) if text), wanted)


def _inside_strings(statements: list[ast.stmt]) -> set[int]:
    """The lines that may start within a string, where indentation is data."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    strings = (node for node in nodes if isinstance(node, (ast.Constant, ast.JoinedStr)))
    return {n for node in strings for n in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
