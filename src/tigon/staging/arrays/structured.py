"""What staged code holds in place of a structured array, or of one of its rows.

Each field is a staged array of its own, and a view is one window on all of them:

    row = table[i]                  row = (fields, window(i))
    row["pos"][0] += 1      =>      pos = scatter(pos, gather(pos, i, 0) + 1, i, 0)

For any use that is not written here, the function is traced again with the real arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tigon.core.dtypes import SUPPORTED, DType
from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays import indexing
from tigon.staging.arrays.computing import as_numpy
from tigon.staging.arrays.staged_array import StagedArray, View
from tigon.staging.arrays.storage import STRUCTURED, CallersArray, retrace_with
from tigon.staging.arrays.windows import Range, Window, as_dim
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.unprintable import Unprintable


def use_real_arrays(*_: object, **__: object) -> NoReturn:
    problem = "Python needs the whole of a structured array"
    retrace_with("exact", [STRUCTURED], problem, "use its fields")


def may_be_staged(dtype: DType) -> bool:
    return bool(dtype.names) and STRUCTURED not in current_region().trace.strategy.exact


def names_of(dtype: DType) -> tuple[str, ...]:
    return dtype.names or ()


def has_only_numbers(dtype: DType) -> bool:
    return all(dtype[name].base in SUPPORTED for name in names_of(dtype))


class Fields:
    """The memory of a structured array. A field is made when it is first used."""

    def __init__(
        self,
        dtype: DType,
        shape: Sequence[Dim],
        make: Callable[[str], StagedArray],
        callers: CallersArray | None = None,
    ) -> None:
        self.dtype, self.shape, self.callers = dtype, shape, callers
        self._make = make
        self._made: dict[str, StagedArray] = {}

    @staticmethod
    def of(dtype: DType, arrays: Sequence[StagedArray]) -> Fields:
        """With an array for each field."""
        by_name = dict(zip(names_of(dtype), arrays, strict=True))
        shape = arrays[0]._shape[: arrays[0].ndim - dtype[0].ndim]
        return Fields(dtype, shape, by_name.__getitem__)

    def __getitem__(self, name: str) -> StagedArray:
        if name not in names_of(self.dtype) or self.dtype[name].base not in SUPPORTED:
            use_real_arrays()
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def arrays(self) -> list[StagedArray]:
        return [self[name] for name in names_of(self.dtype)]


class StructuredArray(Unprintable):
    """A view of some fields. With `is_row`, it stands for a `np.void`."""

    def __init__(self, fields: Fields, part: Window | None = None, is_row: bool = False) -> None:
        self.fields, self.part, self.is_row = fields, part, is_row
        current_region().trace.has_structured_arrays = True

    @staticmethod
    def new(dtype: DType, value: Callable[[str], Tensor]) -> StructuredArray:
        """Given the value of each field."""
        names = names_of(dtype)
        arrays = [as_numpy(value(name), has_scalars=False) for name in names]
        for array in arrays:
            array.storages[0].is_row_major = False  # The other fields lie in between.
        return StructuredArray(Fields.of(dtype, arrays))

    @property
    def window(self) -> Window:
        return self.part or Window.whole(self.fields.shape)

    @property
    def dtype(self) -> DType:
        return self.fields.dtype

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(n if isinstance(n, int) else n._with_weak(True) for n in self.window.shape)

    @property
    def ndim(self) -> int:
        return len(self.window.axes)

    def field(self, name: str) -> StagedArray:
        whole = self.fields[name]
        if whole.selector is not None or whole.views[0].part is not None:
            use_real_arrays()
        if self.part is None:
            return StagedArray(whole.views)
        entries, axes, _ = self.part
        inner = [Range(0, as_dim(size), 1, True) for size in self.dtype[name].shape]
        inner_axes = range(len(entries), len(entries) + len(inner))
        return StagedArray(
            [View(whole.storages[0], Window((*entries, *inner), (*axes, *inner_axes)))]
        )

    def copy(self, *args: Any, **kwargs: Any) -> StructuredArray:
        if args or kwargs:
            use_real_arrays()
        copy = StructuredArray.new(self.dtype, lambda name: self.field(name).read())
        copy.is_row = self.is_row
        return copy

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            field = self.field(key)
            return field[()] if self.is_row and not field.ndim else field
        if self.is_row:
            return self[self._name_at(key)]
        if (view := self._view(key)) is not None:
            return view
        return StructuredArray.new(self.dtype, lambda name: asarray(self.field(name)[key]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str):
            field = self.field(key)
            field[() if self.is_row else ...] = value
        elif self.is_row:
            self[self._name_at(key)] = value
        else:
            view, parts = self._view(key), self._parts_of(value)
            for name, part in zip(names_of(self.dtype), parts, strict=True):
                if view is None:
                    self.field(name)[key] = part
                else:
                    view[name] = part

    def _name_at(self, key: Any) -> str:
        return names_of(self.dtype)[key] if type(key) is int else use_real_arrays()

    def _view(self, key: Any) -> StructuredArray | None:
        """None for one mask or array of indices."""
        if isinstance(key, StagedArray | np.ndarray) and key.ndim:
            return None if key.dtype != bool or key.ndim <= self.ndim else use_real_arrays()
        items = indexing.basic_items(key, self.ndim)
        if items is None or any(item is None for item in items):
            use_real_arrays()
        window = self.window.indexed(items)
        return StructuredArray(self.fields, window, indexing.picks_element(key, items))

    def _parts_of(self, value: Any) -> Sequence[Any]:
        """What each field gets, when `value` is assigned to rows."""
        names = names_of(self.dtype)
        if type(value) is StructuredArray and value.dtype == self.dtype:
            return [value.field(name).read() for name in names]
        if type(value) is tuple and len(value) == len(names):
            # NumPy makes the whole row before it writes to any field.
            return [part.copy() if isinstance(part, StagedArray) else part for part in value]
        return [value] * len(names) if type(value) in (int, float, bool) else use_real_arrays()

    def __getattr__(self, name: str) -> NoReturn:
        kind = np.void if self.is_row else np.ndarray
        if hasattr(kind, name):
            use_real_arrays()
        raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute {name!r}")

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return self.length().__index__()  # type: ignore[no-any-return]

    def length(self) -> Any:
        if self.is_row:
            return len(names_of(self.dtype))
        return self.shape[0] if self.ndim else use_real_arrays()

    __array__ = __bool__ = __contains__ = __eq__ = __ne__ = __hash__ = __reduce_ex__ = (
        use_real_arrays
    )


def are_same_structured(a: Any, b: Any) -> bool:
    """`a is b`, where one of the two is a stand-in."""
    if a is not b and all(isinstance(x, StructuredArray | np.ndarray | np.void) for x in (a, b)):
        use_real_arrays()
    return a is b
