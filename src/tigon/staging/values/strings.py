"""Strings, and text that mentions tensors."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from tigon.staging.trace.recipes import RecipeWriter
from tigon.staging.trace.refusals import unreturnable
from tigon.staging.values.calling import evaluate
from tigon.staging.values.constants import ConstantModel
from tigon.staging.values.inspection import inspected
from tigon.staging.values.operations import iterable
from tigon.staging.values.records import DataclassModel
from tigon.staging.values.text import StagedText, text


def _format(template: str, bound: Callable[..., str], /, *args: Any, **options: Any) -> Any:
    """A field such as `{0.name}` reads an attribute."""
    if fields := re.findall(r"\.([A-Za-z_]\w*)", template):
        inspected((args, options), fields)
    write = text if bound.__name__ == "format" else evaluate
    return write(bound, *args, **options)


class StringModel(ConstantModel):
    types = (str,)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return text(operation, *operands) if operation is operator.mod else operation(*operands)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        if name == "join":
            return lambda items: bound(iterable(items))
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
        return getattr(str(value) if hasattr(str, name) else "", name)  # Either one raises.

    def recipe(self, value: Any, writer: RecipeWriter) -> NoReturn:
        raise unreturnable(value)
