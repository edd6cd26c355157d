"""`tf.RaggedTensor`: a tensor of values, and the places at which it is cut into rows.

    values = [3, 1, 4, 1, 5], row_splits = [0, 2, 2, 5]    is    [[3, 1], [], [4, 1, 5]]

The values may be ragged too. They are moved by TensorFlow's ops, so tapes follow them.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, float32, int64
from tigon.core.tensor import Tensor, wrap
from tigon.tf._host.composite import Composite
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import convert_to_tensor, sizes
from tigon.tf._ops.host import require_host
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.specs import TypeSpec
from tigon.tf._ops.string_tensors import blank, empty_value
from tigon.tf.errors import InvalidArgumentError


def dense_or_ragged(value: Any, dtype: Any = None) -> Any:
    return value if isinstance(value, RaggedTensor) else convert_to_tensor(value, dtype)


def _integers(value: Any, name: str) -> Array:
    array = np.asarray(value._numpy() if isinstance(value, Tensor) else value)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"`{name}` must be a vector of integers, got {value!r:.60}")
    return array.astype(int64)


def splits_of(lengths: Any) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=int64)])


def _ranges(starts: Array, lengths: Array, step: int = 1) -> Array:
    """`start, start + step, ...` for each start and length, end to end."""
    splits = splits_of(lengths)
    offsets = np.arange(splits[-1]) - np.repeat(splits[:-1], lengths)
    places: Array = np.repeat(starts, lengths) + offsets * step
    return places


def take_rows(x: Any, numbers: Array) -> Any:
    """These rows of a dense or a ragged tensor."""
    if not isinstance(x, RaggedTensor):
        return x[numbers]
    lengths = np.diff(x._splits)[numbers]
    values = take_rows(x._values, _ranges(x._splits[:-1][numbers], lengths))
    return RaggedTensor(values, splits_of(lengths), x._width)


def as_ragged(x: Any) -> RaggedTensor:
    return x if isinstance(x, RaggedTensor) else RaggedTensor.from_tensor(x)


def concat_rows(parts: Sequence[Any]) -> Any:
    """The rows of dense or ragged tensors in turn. It is dense if that is possible."""
    is_dense = not any(isinstance(part, RaggedTensor) for part in parts)
    if is_dense and len({part._shape[1:] for part in parts}) == 1:
        return arrays.concat(list(parts), 0)
    ragged = list(map(as_ragged, parts))
    splits = splits_of(np.concatenate([np.diff(part._splits) for part in ragged]))
    return RaggedTensor(concat_rows([part._values for part in ragged]), splits)


def nested_in(outer: Sequence[int], rows: Any) -> Any:
    """Rows that have been listed in order, under uniform outer axes of these sizes."""
    for axis in range(len(outer) - 1, 0, -1):
        count = int(np.prod(outer[:axis]))
        rows = RaggedTensor(rows, np.arange(count + 1) * outer[axis], outer[axis])
    return rows if outer else rows[0]


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` on the flat values of the ragged arguments, which must have the same rows."""
    found: list[RaggedTensor] = []

    def flat(x: Any) -> Any:
        if isinstance(x, RaggedTensor):
            found.append(x)
            return x.flat_values
        return type(x)(map(flat, x)) if type(x) in (list, tuple) else x

    args, kwargs = flat(args), {name: flat(x) for name, x in kwargs.items()}
    layouts = {tuple(level._splits.tobytes() for level in x._levels()) for x in found}
    if len(layouts) > 1:
        raise InvalidArgumentError("the ragged tensors have different rows")
    result = op(*args, **kwargs)
    return found[0].with_flat_values(result) if found else result


def _spread_over(model: RaggedTensor, x: Any) -> Any:
    """An operand, in a form that broadcasts with the flat values of `model`."""
    if isinstance(x, RaggedTensor) or not isinstance(x, Tensor | list | tuple | np.ndarray):
        return x
    dense, rank = convert_to_tensor(x, dtype_hint=model.dtype), len(model.shape)
    inner = rank - model.ragged_rank - 1
    if dense.ndim <= inner:
        return dense
    if dense.ndim > rank:
        raise InvalidArgumentError(f"cannot broadcast {dense._shape} with {model.shape}")
    dense = arrays.reshape(dense, [1] * (rank - dense.ndim) + list(dense._shape))
    coordinates = model._coordinates()
    for size, lengths in zip(dense._shape, model._lengths_by_axis(), strict=False):
        if size != 1 and (lengths != size).any():
            raise InvalidArgumentError(f"cannot broadcast {dense._shape} with {model.shape}")
    return dense[tuple(c * (n != 1) for c, n in zip(coordinates, dense._shape, strict=False))]


def elementwise(op: Callable[..., Any], *operands: Any) -> Any:
    """An elementwise op, on operands of which one at least is ragged."""
    model = next(x for x in operands if isinstance(x, RaggedTensor))
    return map_flat_values(op, *[_spread_over(model, x) for x in operands])


class RaggedTensor(Composite):
    """A tensor whose rows differ in length. See `tf.ragged.constant` and the `from_` methods."""

    __hash__ = object.__hash__
    _how_to_densify = "its `to_tensor()`"

    def __init__(self, values: Any, splits: Array, width: int | None = None) -> None:
        """`width` is the length of every row, if the axis is uniform."""
        require_host()
        self._values, self._splits, self._width = values, splits, width

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""
        values, splits = dense_or_ragged(values), _integers(row_splits, "row_splits")
        count = values.shape[0]
        if not splits.size or splits[0] or splits[-1] != count or (np.diff(splits) < 0).any():
            raise InvalidArgumentError(f"the rows must cover the {count} values in order")
        return cls(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Rows of these lengths."""
        return cls.from_row_splits(values, splits_of(_integers(row_lengths, "row_lengths")))

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Each value in the row that has its number."""
        rows = _integers(value_rowids, "value_rowids")
        count = rows.max(initial=-1) + 1 if nrows is None else int(nrows)
        if (np.diff(rows, prepend=0) < 0).any() or rows.max(initial=-1) >= count:
            raise InvalidArgumentError(f"`value_rowids` must rise from 0 to below {count}")
        return cls.from_row_lengths(values, np.bincount(rows, minlength=count))

    @classmethod
    def from_tensor(
        cls, tensor: Any, lengths: Any = None, padding: Any = None, *, name: str | None = None
    ) -> RaggedTensor:
        """The rows of a dense tensor: cut to `lengths`, or without the `padding` at their ends."""
        if (dense := convert_to_tensor(tensor)).ndim < 2:
            raise ValueError(f"from_tensor: expected two axes or more, got {dense._shape}")
        count, width, *inner = dense._shape
        values = arrays.reshape(dense, [count * width, *inner])
        if padding is not None:
            differs = (dense != padding)._numpy().any(tuple(range(2, dense.ndim)))
            lengths = (differs * np.arange(1, width + 1)).max(1, initial=0)
        if lengths is None:
            return cls(values, np.arange(count + 1) * width, width)
        kept = np.clip(_integers(lengths, "lengths"), 0, width)
        return cls(values[_ranges(np.arange(count) * width, kept)], splits_of(kept))

    @classmethod
    def from_sparse(cls, st_input: SparseTensor, name: str | None = None) -> RaggedTensor:
        """The rows of a sparse matrix, each of whose values stand at its left."""
        rows, columns = st_input.indices._numpy().T
        ragged = cls.from_value_rowids(st_input.values, rows, st_input.shape[0])
        if (ragged._coordinates()[1] != columns).any():
            raise InvalidArgumentError("from_sparse: a row has a gap")
        return ragged

    def _levels(self) -> list[RaggedTensor]:
        inner = self._values
        return [self, *(inner._levels() if isinstance(inner, RaggedTensor) else ())]

    def _lengths_by_axis(self) -> list[Array]:
        return [np.array([len(self._splits) - 1]), *[np.diff(x._splits) for x in self._levels()]]

    def _coordinates(self) -> list[Array]:
        """For the first axis and each ragged one, the position of each flat value."""
        found = [np.arange(len(self._splits) - 1)]
        for lengths in self._lengths_by_axis()[1:]:
            found = [np.repeat(x, lengths) for x in found]
            found.append(_ranges(np.zeros_like(lengths), lengths))
        return found

    values = property(lambda self: self._values, doc="The rows, end to end.")
    flat_values = property(lambda self: self._levels()[-1]._values, doc="The innermost `values`.")
    row_splits = property(lambda self: wrap(self._splits), doc="Where each row starts and ends.")
    ragged_rank = property(lambda self: len(self._levels()), doc="How often the values are cut.")

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        """The dimensions. A ragged one is None."""
        return TensorShape([len(self._splits) - 1, self._width, *self._values.shape[1:]])

    def nrows(self, out_type: Any = None, name: str | None = None) -> Tensor:
        """The number of rows."""
        return wrap(np.array(len(self._splits) - 1, out_type or int64))

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Any:
        """The lengths along an axis, in the shape of the axes before it."""
        axis = range(len(self.shape))[axis]
        if axis < 2:
            return wrap(np.diff(self._splits)) if axis else self.nrows()
        return self.with_values(as_ragged(self._values).row_lengths(axis - 1))

    def value_rowids(self, name: str | None = None) -> Tensor:
        """The number of each value's row."""
        return wrap(np.repeat(np.arange(len(self._splits) - 1), np.diff(self._splits)))

    def bounding_shape(self, axis: Any = None, name: str | None = None) -> Tensor:
        """The shape of the smallest dense tensor that holds it."""
        longest = [lengths.max(initial=0) for lengths in self._lengths_by_axis()]
        shape = np.array([*longest, *self.flat_values._shape[1:]], int64)
        return wrap(shape if axis is None else shape[sizes(axis)])

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows, of other values."""
        values = dense_or_ragged(new_values)
        if values.shape[:1] != (self._splits[-1],):
            raise ValueError(f"expected {self._splits[-1]} values, got the shape {values.shape}")
        return RaggedTensor(values, self._splits, self._width)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same rows at every depth, of other values."""
        for level in reversed(self._levels()):
            new_values = level.with_values(new_values)
        return new_values  # type: ignore[no-any-return]

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """These axes, and those between them, as one."""
        outer, inner = (range(len(self.shape))[axis] for axis in (outer_axis, inner_axis))
        if outer > inner:
            raise ValueError("merge_dims: `outer_axis` comes after `inner_axis`")
        if outer == inner:
            return self
        if not outer and inner == 1:
            return self._values
        values = as_ragged(self._values)
        if outer == 1:
            return RaggedTensor(
                values.merge_dims(0, inner - 1), values._merged_splits(inner - 1)[self._splits]
            )
        merged = values.merge_dims(max(outer - 1, 0), inner - 1)
        return self.with_values(merged) if outer else merged

    def _merged_splits(self, depth: int) -> Array:
        """Where each row starts, among the values that lie so many axes further in."""
        if depth == 1:
            return self._splits
        return as_ragged(self._values)._merged_splits(depth - 1)[self._splits]

    def to_tensor(
        self, default_value: Any = None, name: str | None = None, shape: Any = None
    ) -> Tensor:
        """A dense tensor, padded with `default_value`, and cut or padded to `shape`."""
        bounds = self.bounding_shape().tolist()
        wanted = bounds if shape is None else sizes(shape)
        dims = [most if n in (None, -1) else n for n, most in zip(wanted, bounds, strict=True)]
        outer, inner = dims[: self.ragged_rank + 1], dims[self.ragged_rank + 1 :]
        if inner != bounds[len(outer) :]:
            deeper = self.with_flat_values(RaggedTensor.from_tensor(self.flat_values))
            return deeper.to_tensor(default_value, shape=dims)
        coordinates = np.array(self._coordinates())
        is_inside = (coordinates < np.array(outer)[:, None]).all(0)
        sources = np.full(outer, coordinates.shape[1])  # The default stands after the values.
        sources[tuple(coordinates[:, is_inside])] = np.flatnonzero(is_inside)
        default = empty_value(self.dtype) if default_value is None else default_value
        default = arrays.broadcast_to(convert_to_tensor(default, self.dtype), [1, *inner])
        return arrays.concat([self.flat_values, default], 0)[sources]

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """A sparse tensor of its `bounding_shape`."""
        if self.flat_values.ndim > 1:
            return self.with_flat_values(RaggedTensor.from_tensor(self.flat_values)).to_sparse()
        indices = np.stack(self._coordinates(), 1)
        return SparseTensor(indices, self.flat_values, self.bounding_shape())

    def _cut(self, values: Any) -> list[Any]:
        return [values[start:end] for start, end in itertools.pairwise(self._splits.tolist())]

    def to_list(self) -> list[Any]:
        """The rows, as nested lists."""
        inner = self._values
        return self._cut(inner.to_list() if isinstance(inner, RaggedTensor) else inner.tolist())

    def numpy(self) -> Array:
        """An array of the rows: of objects, unless they all have one length."""
        rows = self._cut(self._values.numpy())
        if len({row.shape for row in rows}) == 1:
            return np.stack(rows)
        return np.fromiter(rows, object, len(rows))

    _as_numpy = numpy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self.__tigon_tensor__()

    def _rows(self) -> list[Any]:
        return self._cut(self._values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows())

    def __getitem__(self, key: Any) -> Any:
        parts = list(key) if isinstance(key, tuple | list) else [key]
        for position, part in enumerate(parts):
            if part is Ellipsis:
                given = sum(other is not None for other in parts) - 1
                parts[position : position + 1] = [slice(None)] * (len(self.shape) - given)
                break
        if not parts:
            return self
        first, *rest = parts
        if first is None:
            return RaggedTensor._stacked([self[tuple(rest)]], is_uniform=True)
        numbers = range(len(self._splits) - 1)[first]
        if isinstance(numbers, int):
            row = self._values[int(self._splits[numbers]) : int(self._splits[numbers + 1])]
            return row[tuple(rest)] if rest else row
        chosen = take_rows(self, np.array(numbers, int64))
        return chosen._within_rows(*rest) if rest else chosen

    def _within_rows(self, first: Any, *rest: Any) -> Any:
        """`self[:, first, *rest]`."""
        if first is None:
            return expand_dims(self._within_rows(*rest) if rest else self, 1)
        inner = self._values[(slice(None), *rest)] if rest else self._values
        starts = self._splits[:-1]
        if not isinstance(first, slice):
            if self._width is None:
                raise ValueError("a ragged axis takes a slice, and no index")
            return take_rows(inner, starts + range(self._width)[first])
        kept = [range(length)[first] for length in np.diff(self._splits).tolist()]
        lengths = np.array([len(each) for each in kept], int64)
        offsets = np.array([each.start for each in kept], int64)
        places = _ranges(starts + offsets, lengths, range(1)[first].step)
        width = None if self._width is None else len(range(self._width)[first])
        return RaggedTensor(take_rows(inner, places), splits_of(lengths), width)

    def __bool__(self) -> bool:
        raise TypeError("a RaggedTensor is neither true nor false")

    def __repr__(self) -> str:
        return f"<tf.RaggedTensor {self.to_list()}>"

    @classmethod
    def _stacked(cls, rows: Sequence[Any], is_uniform: bool = False) -> RaggedTensor:
        lengths = [row.shape[0] for row in rows]
        return cls(concat_rows(rows), splits_of(lengths), lengths[0] if is_uniform else None)

    def _spec(self) -> RaggedTensorSpec:
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank)


def expand_dims(x: Any, axis: int) -> Any:
    """`tf.expand_dims`, of a dense or a ragged tensor."""
    if not isinstance(x, RaggedTensor):
        return arrays.expand_dims(x, axis)
    axis, count = range(len(x.shape) + 1)[axis], x.shape[0]
    if axis > 1:
        return x.with_values(expand_dims(x._values, axis - 1))
    return RaggedTensor(x, np.arange(count + 1), 1) if axis else RaggedTensor._stacked([x], True)


def _add_operators() -> None:
    def method(operation: Callable[..., Any], is_reflected: bool = False) -> Any:
        return lambda *xs: elementwise(operation, *(xs[::-1] if is_reflected else xs))

    for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert"):
        setattr(RaggedTensor, f"__{name}__", method(getattr(operator, name)))
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        operation = getattr(operator, f"__{name}__")
        setattr(RaggedTensor, f"__{name}__", method(operation))
        setattr(RaggedTensor, f"__r{name}__", method(operation, is_reflected=True))


_add_operators()


class RaggedTensorSpec(TypeSpec):
    """Describes a ragged tensor. By default all its axes but the first are ragged."""

    ragged_rank: int

    def __init__(
        self, shape: Any = None, dtype: Any = float32, ragged_rank: int | None = None
    ) -> None:
        super().__init__(shape, dtype)
        if ragged_rank is None and self.shape is None:
            raise ValueError("RaggedTensorSpec: needs a `shape` or a `ragged_rank`")
        rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        object.__setattr__(self, "ragged_rank", rank)

    @property
    def value_type(self) -> type:  # type: ignore[override]
        """With a `ragged_rank` of 0 it describes dense rows, whose batches are ragged."""
        return RaggedTensor if self.ragged_rank else Tensor

    def _with_shape(self, shape: Any) -> Any:
        rank = self.ragged_rank + len(shape) - len(self.shape)
        return RaggedTensorSpec(shape, self.dtype, rank)

    def _example(self, size: int) -> Any:
        dims, depth = [size if dim is None else dim for dim in self.shape], self.ragged_rank
        result: Any = blank([int(np.prod(dims[: depth + 1])), *dims[depth + 1 :]], self.dtype)
        for axis in range(depth, 0, -1):
            splits = np.arange(int(np.prod(dims[:axis])) + 1) * dims[axis]
            result = RaggedTensor(result, splits, self.shape[axis])
        return result
