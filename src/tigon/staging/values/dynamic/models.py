"""The models of the stand-ins for dynamic containers, and of the views of a dict."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tigon.core.errors import staging_error
from tigon.staging.pools.instances import require_settled
from tigon.staging.pools.pool import Flattened, Reference, address_of
from tigon.staging.trace.models import Keys, Model
from tigon.staging.trace.plan import Remedy, Tag, current_plan, with_remedy
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.regions import current_region
from tigon.staging.values.dynamic.adoption import Adopted, Refilled
from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.dynamic.decoding import own_recipe, pooled_recipe
from tigon.staging.values.dynamic.tables import View
from tigon.staging.values.operations import truth


class DynamicModel(Model):
    types = (Dynamic,)
    is_mutable = holds_choices = True
    may_be_chosen = False

    def parts(self, value: Any) -> Sequence[Any]:
        address = address_of(value)
        return [address.row] if address else value.home.contents()[:1]

    def inspect(self, value: Any, names: Collection[str] | None) -> Any:
        return value.needs_python("a library or a built-in function")

    def examples(self, value: Any) -> Sequence[Any]:
        return [value.empty_value()]

    def truth(self, value: Any) -> Any:
        return truth(value.size())

    def length(self, value: Any) -> Any:
        return value.size()

    def contains(self, value: Any, item: Any) -> Any:
        return value.contains(item)

    def iterable(self, value: Any) -> Any:
        return value.needs_python("unpacking or unrolling")

    def indexed(self, value: Any) -> Any:
        return value.indexed()

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        getattr(value.form.kind, name)  # It has only what the real one has.
        if name.startswith("__") and name not in ("__getitem__", "__setitem__"):
            value.needs_python(f"`{name}`")
        return getattr(value, name)

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        is_reflected = not isinstance(operands[0], Dynamic)
        container, *other = operands[::-1] if is_reflected else operands
        return container.operate(operation.__name__.strip("_"), *(other or [None]), is_reflected)

    def remedy_for_change(self, value: Any) -> Remedy:
        return Remedy(pooled=self.tags(value))

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        value.update_by(operation.__name__, other)
        return value

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any]:
        return bound

    def tags(self, value: Any) -> frozenset[Tag]:
        return frozenset(() if isinstance(key := value.home.key, Flattened) else [key])

    def staged_parts(self, value: Any) -> Sequence[Any]:
        return [address.row] if (address := address_of(value)) else ()

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        if (address := address_of(value)) is None:
            return None
        pool = address.pool
        return Reference(pool.key, pool.depth, value.form.kind, address.make, self.tags(value))

    def is_copied_by_plan(self, value: Any) -> bool:
        return True

    def will_be_split(self, value: Any) -> None:
        require_settled(value, self.remedy_for_change(value))

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        key = value.home.key
        if address_of(value) or key not in current_plan.get().copied:
            return None
        contents = value.home.contents()
        return ((key, value.form), *range(1, len(contents))), contents

    def build(self, kind: Any, keys: Keys, children: Sequence[Any]) -> Any:
        key, form = keys[0]
        container = kind.at_home(form, key)
        container.home.fill(iter(children))
        return container

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        if (address := address_of(value)) is not None:
            return pooled_recipe(self.pattern(value, bool), address.row, writer)
        heap = current_region().heap
        for other in writer.containers:
            if other is not value and other.home.key == value.home.key and heap[value].may_alias:
                error = staging_error(
                    f"tensors decide whether two results are the same {value.form.kind.__name__}",
                    cause="staged code holds a copy for each",
                    fix="return a copy of one",
                )
                raise with_remedy(error, self.remedy_for_change(value))
        writer.containers.append(value)

        def contents() -> Recipe:
            if (adopted := heap.state(value, Adopted)) is None:
                return own_recipe(value, value.home, writer)
            before, writer.keeps_aliases = writer.keeps_aliases, True  # It is stored.
            recipe = own_recipe(value, value.home, writer)
            writer.keeps_aliases = before
            return Refilled(adopted.source, recipe)

        return writer.once(id(value), contents)


class ViewModel(Model):
    types = (View,)
    may_be_chosen = False

    def parts(self, value: Any) -> Sequence[Any]:
        return [value.table]

    def examples(self, value: Any) -> Sequence[Any]:
        return [getattr({}, value.name)()]

    def truth(self, value: Any) -> Any:
        return truth(value.table.size())

    def length(self, value: Any) -> Any:
        return value.table.size()

    def contains(self, value: Any, item: Any) -> Any:
        return value.table.contains(item) if value.name == "keys" else self.iterable(value)

    def iterable(self, value: Any) -> Any:
        return value.table.needs_python(f"this use of its {value.name}")

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        return self.iterable(next(each for each in operands if isinstance(each, View)))

    def indexed(self, value: Any) -> Any:
        return value.table.entries(value.item)

    def recipe(self, value: Any, writer: RecipeWriter) -> Any:
        return self.iterable(value)
