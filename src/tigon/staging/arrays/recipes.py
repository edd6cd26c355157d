"""How each call makes the NumPy arrays and scalars that it returns or stores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.backends.interface import is_handed_over
from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.surface.numpy_values import is_watched
from tigon.staging.arrays.computing import as_numpy
from tigon.staging.arrays.shadows import shadowed, shadows
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.storage import Storage
from tigon.staging.arrays.windows import Window
from tigon.staging.trace.recipes import Found, Getter, Recipe, RecipeWriter
from tigon.staging.trace.templates import Hole


def numpy_value(output: Tensor) -> Any:
    """An array that the caller may write to. A tensor with a derivative to keep stays one."""
    is_seen = chain.get() is not EAGER or open_derivatives
    if is_seen and is_watched(output):
        return output if shadows.get() is None else as_numpy(output, is_row_major=True)
    array = output._buffer
    return array if is_handed_over(array) and not is_seen else array.copy()


class ArrayCommit(NamedTuple):
    """One of the caller's arrays, to which a function writes."""

    get: Getter
    is_read_after_write: bool

    def store(self, value: Tensor, leaves: Sequence[Any], sources: Sequence[Any]) -> None:
        array = self.get(leaves, sources)
        is_unseen = chain.get() is EAGER and not open_derivatives and shadows.get() is None
        if is_unseen and type(array) is np.ndarray:
            array[...] = value._buffer
            return
        array = shadowed(array, will_get=value)
        if not isinstance(array, StagedArray):
            array[...] = np.asarray(value)  # Which raises, if a derivative would be lost.
            return
        array.write(value)
        array.storages[0].is_read_after_write |= self.is_read_after_write


class FromArray(NamedTuple):
    """The next output, as NumPy's."""

    is_scalar: bool = False

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        value = numpy_value(next(outputs))
        return value[()] if self.is_scalar and not isinstance(value, Tensor) else value

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return Hole()


def not_exported() -> Exception:
    return staging_error(
        "a function that is exported returns or stores a view of an array",
        cause="only Python has views",
        fix="use a copy of it",
    )


class _Windowed(NamedTuple):
    """A view. The outputs after those of its array fill the gaps in its window."""

    array: Recipe
    window: Window

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        array = self.array.build(outputs, leaves, sources)
        numbers = [int(next(outputs)) if n is None else n for n in self.window.numbers()]
        window = self.window.with_numbers(iter(numbers))
        return window.get(array) if isinstance(array, Tensor) else window.on(array)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        if not isinstance(self.array, Found) or None in self.window.numbers():
            raise not_exported()
        return self.window.on(self.array.get(leaves, sources))


class _OneOf(NamedTuple):
    """The next output says which."""

    options: Sequence[tuple[Recipe, Window | None]]

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        chosen, result = int(next(outputs)), None
        for position, (recipe, window) in enumerate(self.options):
            if position == chosen and window is not None:
                recipe = _Windowed(recipe, window)
            value = recipe.build(outputs, leaves, sources)
            if position == chosen:
                result = value
            elif window is not None:  # Its numbers mean nothing.
                for _ in range(window.numbers().count(None)):  # type: ignore[arg-type]
                    next(outputs)
        return result

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        raise not_exported()


def array_recipe(array: StagedArray, writer: RecipeWriter) -> Recipe:
    """One that keeps its aliases: the caller's own array, or a view of another result."""
    if array.selector is not None:
        writer.output(array.selector)
        return _OneOf([_parts(view, writer) for view in array.views])
    storage, window = array.views[0]
    return viewed(_whole(storage, writer), window, writer)


def viewed(array: Recipe, window: Window | None, writer: RecipeWriter) -> Recipe:
    return array if window is None else _Windowed(array, _with_gaps(window, writer))


def _parts(view: View, writer: RecipeWriter) -> tuple[Recipe, Window | None]:
    return _whole(view.storage, writer), view.part and _with_gaps(view.part, writer)


def _whole(storage: Storage, writer: RecipeWriter) -> Recipe:
    def new_array() -> Recipe:
        storage.will_be_shown(writer.arrays)
        writer.arrays.append(storage)
        writer.output(storage.read())
        return FromArray()

    if storage.callers is not None:
        return Found(storage.callers.get)
    return writer.once(id(storage), new_array)


def _with_gaps(window: Window, writer: RecipeWriter) -> Window:
    numbers = window.numbers()
    for number in numbers:
        if isinstance(number, Tensor):
            writer.output(asarray(number))
    return window.with_numbers(n if isinstance(n, int) else None for n in numbers)
