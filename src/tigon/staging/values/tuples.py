"""Tuples, named ones too, and slices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.staging.trace.models import Check, Maker, Model
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.values.attributes import attribute_of_value
from tigon.staging.values.choice import chosen
from tigon.staging.values.containers import SequenceModel


class TupleModel(SequenceModel):
    types = (tuple,)
    is_mutable = False

    def maker(self, value: Any) -> Maker:
        if self.split(value) is None:
            return lambda parts: value
        return partial(self.build, type(value), ())

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        return attribute_of_value(value, name)

    def get_item(self, value: Any, key: Any) -> Any:
        if isinstance(key, ArrayMethods) and type(value) is tuple and value:
            return chosen(value, key)
        return super().get_item(value, key)

    set_item, delete_item, set_attribute = Model.set_item, Model.delete_item, Model.set_attribute

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        return None


class SliceModel(Model):
    types = (slice,)

    def parts(self, value: Any) -> Sequence[Any]:
        return value.start, value.stop, value.step

    def maker(self, value: Any) -> Maker:
        return lambda parts: slice(*parts)

    def check(self, value: Any, may_be_new: bool) -> Check:
        if not all(type(part) in (int, type(None)) for part in self.parts(value)):
            return super().check(value, may_be_new)
        return Check(lambda new, _: type(new) is slice and new == value, repr(value))
