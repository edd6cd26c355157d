"""What a name holds after staged control flow, if some paths gave it no value or disagree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tigon.core.errors import located
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import Model
from tigon.staging.trace.patterns import Partial, slot_for
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import bail_out_if
from tigon.staging.trace.templates import Maybe
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.operations import load, not_
from tigon.staging.values.records import DataclassModel


class Unmergeable(Unprintable):
    """What a name holds if the paths disagree. That is an error only if the name is read."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    @property
    def label(self) -> str:
        return "of different types on different paths"


class UnmergeableModel(Model):
    types = (Unmergeable,)
    may_be_chosen = False

    def load(self, value: Any) -> Any:
        raise located(value.error, None)


def load_optional(value: Any) -> Any:
    """Like `load`, where the value is only passed on or compared with None."""
    return value if isinstance(value, Partial) and value.otherwise is None else load(value)


class _NoneOr(NamedTuple):
    exists: Recipe
    value: Recipe

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        exists, value = (part.build(outputs, leaves, sources) for part in self)
        return value if exists else None

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return Maybe(*[part.template(leaves, sources) for part in self])


class PartialValueModel(DataclassModel):
    """Reading such a value raises, at run time, on the paths that lack it."""

    types = (Partial,)
    needs_loading = True

    def matches(self, kind: type) -> bool:
        return kind is Partial

    def load(self, value: Any) -> Any:
        if value.otherwise is not None:
            raise_if(not_(value.exists), _absence(value.otherwise))
        elif slot_for(value.value) is not None:
            bail_out_if(not_(value.exists), "a value that is None on this path is used")
        elif type(inner := load(value.value)) is Choice:
            options = {number + 1: option for number, option in inner.options.items()}
            return Choice(where(value.exists, inner.index + 1, 0), {0: None, **options})
        else:
            return Choice(asarray(value.exists, "int64"), {0: None, 1: inner})
        return load(value.value)

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        return _NoneOr(writer.recipe(value.exists), writer.recipe(value.value))


def _absence(otherwise: Any) -> BaseException:
    unbound = UnboundLocalError("a local variable is read on a path that does not assign it")
    return otherwise if isinstance(otherwise, BaseException) else unbound
