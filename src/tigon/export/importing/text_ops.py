"""Text, which serves only assertions and prints."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tigon.core.tensor import Tensor
from tigon.export.importing.table import constant_of, op
from tigon.ops.base.checks import raise_if
from tigon.staging.control.branches import if_
from tigon.staging.python.calls import resolve


@dataclass(frozen=True)
class Text:
    """A string that is made as the graph runs."""

    parts: Sequence[Any]
    """Strings, tensors and other texts."""
    is_empty: Any = False

    def __str__(self) -> str:
        return "".join("..." if isinstance(x, Tensor) else str(x) for x in self.parts)


@op("Assert")
def _assert(holds: Tensor, *data: Any, summarize: int = 3) -> list[Tensor]:
    """Its message leaves the values out."""
    texts = [str(part) for part in data if isinstance(part, str | Text)]
    known = constant_of(holds)  # If it is sure to fail, what follows may not fit its operands.
    raise_if(~holds if known is None else not known.all(), AssertionError(" ".join(texts)))
    return []


@op("StringFormat")
def _format(
    *values: Any, template: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> Text:
    first, *rest = template.split(placeholder)
    return Text([first, *[part for pair in zip(values, rest, strict=True) for part in pair]])


@op("StringJoin")
def _join(*parts: Any, separator: str = "") -> Text:
    return Text([part for each in parts for part in (separator, each)][1:])


def select_text(condition: Tensor, a: Any, b: Any) -> Text:
    return Text([Text([a], is_empty=~condition), Text([b], is_empty=condition)])


def _write(text: Any, stream: Any) -> None:
    if not isinstance(text, Text):
        resolve(print)(text, end="", file=stream)
        return

    def write_parts() -> None:
        for part in text.parts:
            _write(part, stream)

    if_(text.is_empty, lambda: None, write_parts)


# Any other stream is a file, which a model must not write to.
@op("PrintV2", output_stream=["stdout", "stderr"])
def _print(text: Any, *, output_stream: str = "stderr", end: str = "\n") -> list[Tensor]:
    _write(Text([text, end]), getattr(sys, output_stream))
    return []
