"""Strings, and text that mentions tensors."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.user_code import forwarding
from tigon.staging.values.calling import evaluate
from tigon.staging.values.constants import ConstantModel
from tigon.staging.values.inspection import inspected
from tigon.staging.values.operations import iterable
from tigon.staging.values.output import Deferred
from tigon.staging.values.records import DataclassModel
from tigon.staging.values.text import StagedText, f_string, text

_PADDING = ("center", "ljust", "lstrip", "rjust", "rstrip", "strip", "zfill")


def _format(template: str, bound: Callable[..., str], /, *args: Any, **options: Any) -> Any:
    """A field such as `{0.name}` reads an attribute."""
    if fields := re.findall(r"\.([A-Za-z_]\w*)", template):
        inspected((args, options), fields)
    write = text if bound.__name__ == "format" else evaluate
    return write(bound, *args, **options)


def _join(separator: str, items: Any) -> Any:
    pieces = list(iterable(items))
    if not any(isinstance(piece, StagedText) for piece in pieces):
        return separator.join(pieces)
    separator.join("" if isinstance(piece, StagedText) else piece for piece in pieces)  # May raise.
    fields = [x for piece in pieces for x in (separator, (piece, -1, ""))]
    return f_string(*fields[1:])


class _Written(NamedTuple):
    """Makes a string from the next so many outputs."""

    text: Deferred
    size: int

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return self.text.resolve([next(outputs)._numpy() for _ in range(self.size)])

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> NoReturn:
        raise staging_error(
            "a function that is exported returns or stores a string that mentions a tensor",
            cause="only Python can write it, and such a function runs without Python",
            fix="return the tensor",
        )


class StringModel(ConstantModel):
    types = (str,)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return text(operation, *operands) if operation is operator.mod else operation(*operands)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if name == "join":
            return partial(_join, value)
        return partial(_format, value, bound) if name in ("format", "format_map") else None


class StagedTextModel(DataclassModel):
    types = (StagedText,)

    def matches(self, kind: type) -> bool:
        return kind is StagedText

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return operation(*operands)

    def examples(self, value: Any) -> Sequence[Any]:
        return [""]

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        if name in _PADDING:
            return forwarding(lambda *args: text(getattr(str, name), value, *args))
        return getattr(str(value) if hasattr(str, name) else "", name)  # Either one raises.

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        deferred = Deferred(value)
        tensors = deferred.take_tensors()
        for tensor in tensors:
            writer.output(tensor)
        return _Written(deferred, len(tensors))
