"""The elements of datasets, and their specs. Tuples and dicts nest; a list is one tensor."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor, wrap
from tigon.staging.dispatch.signatures import is_spec
from tigon.staging.python.calls import call_converted
from tigon.tf._host.composite import Composite
from tigon.tf._host.ragged_tensors import RaggedTensor, RaggedTensorSpec
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import as_trial
from tigon.tf._ops.seeds import as_one_pass
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.specs import TensorSpec, TypeSpec
from tigon.tf._ops.string_tensors import bytes_array, empty_value, from_array, string
from tigon.tf.errors import InvalidArgumentError

# Two trial sizes for an open dimension. A result's dimension is open if it differs between them.
_EXAMPLE_SIZES = (64, 96)

_ragged_rows = weakref.WeakValueDictionary[int, Any]()


class BaseDataset:
    """What this module knows of a dataset, which `window` puts inside an element."""

    element_spec: Any


class DatasetSpec:
    """Describes a dataset inside an element."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec})"


def normalised(value: Any, is_result: bool = False) -> Any:
    """An element. The list that a mapped function returns is a tuple."""
    if type(value) is Tensor or (type(value) is tuple and {*map(type, value)} == {Tensor}):
        return value
    if is_result and isinstance(value, list):
        value = tuple(value)
    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, list))
    return structure.build(
        x if isinstance(x, Composite | BaseDataset | None) else convert_to_tensor(x) for x in leaves
    )


def as_numpy(x: Any) -> Any:
    if isinstance(x, Composite):
        return x._as_numpy()
    return None if x is None else x._numpy()[()]


def noted_row(row: Any) -> Any:
    """Note that this is a row of a ragged tensor."""
    _ragged_rows[id(row)] = row
    return row


def may_be_ragged(element: Any) -> bool:
    """Whether it holds a row of a ragged tensor. Only then does `batch` work out the specs."""
    return bool(_ragged_rows) and any(id(x) in _ragged_rows for x in tree.flatten(element)[0])


def rows_of(element: Any) -> Iterator[Any]:
    """Its slices along the first axis."""
    leaves, structure = tree.flatten(element)
    rows = list(map(_rows_of_leaf, leaves))
    if len(lengths := set(map(len, rows))) != 1:
        raise InvalidArgumentError(f"expected tensors of one length, got {sorted(lengths)}")
    return map(structure.build, zip(*rows, strict=True))


def _rows_of_leaf(x: Any) -> list[Any]:
    if isinstance(x, Composite):
        return list(map(noted_row, x._rows()))
    if not (array := x._numpy()).ndim:
        raise ValueError("a scalar has no rows")
    return [from_array(array[row, ...]) for row in range(len(array))]


def call_with(function: Callable[..., Any], element: Any) -> Any:
    """A tuple is passed as several arguments."""
    return as_one_pass(
        call_converted, function, *(element if type(element) is tuple else [element])
    )


def columns(rows: Sequence[Any]) -> tuple[list[tuple[Any, ...]], tree.Structure]:
    """For each leaf of these elements, its value in each."""
    structure = tree.flatten(rows[0])[1]
    return list(zip(*map(structure.leaves_of, rows), strict=True)), structure


def _stack(column: Sequence[Any], is_ragged: bool = False) -> Any:
    if (first := column[0]) is None:
        return None
    if is_ragged or isinstance(first, Composite):
        return (SparseTensor if isinstance(first, SparseTensor) else RaggedTensor)._stacked(column)
    arrays = [x._numpy() for x in column]
    if len({(array.dtype, array.shape) for array in arrays}) > 1:
        kinds = sorted({f"{x.dtype}{list(x._shape)}" for x in column})
        raise InvalidArgumentError(f"cannot batch {' with '.join(kinds)}")
    return from_array(
        np.stack(arrays) if first.ndim else np.array([*map(np.ndarray.item, arrays)], first.dtype)
    )


def stacked(rows: Sequence[Any], specs: Any = None) -> Any:
    """The batch of these elements. It is ragged wherever `specs` is."""
    found, structure = columns(rows)
    if specs is None:
        return structure.build(map(_stack, found))
    flags = [isinstance(spec, RaggedTensorSpec) for spec in structure.leaves_of(specs)]
    return structure.build(map(_stack, found, flags))


def batched_spec(spec: Any, size: int | None) -> Any:
    return spec if spec.shape is None else spec._with_shape([size, *spec.shape])


def unbatched_spec(spec: Any) -> Any:
    return spec if spec.shape is None else spec._with_shape(spec.shape[1:])


def ragged_spec(spec: Any) -> Any:
    """A spec whose batches are ragged up to its last open dimension, if it has one."""
    if not isinstance(spec, TensorSpec) or spec.shape is None or None not in spec.shape:
        return spec
    last = max(axis for axis, dim in enumerate(spec.shape) if dim is None)
    return RaggedTensorSpec(spec.shape, spec.dtype, last)


def _for_each_leaf(structure: tree.Structure, count: int, given: Any, is_one: bool) -> list[Any]:
    return [given] * count if is_one else structure.leaves_of(given)


def _padded(column: Sequence[Tensor], shape: Any, value: Any) -> Tensor:
    largest = np.max([x._shape for x in column], 0).astype(int).tolist()
    dims = [None] * len(largest) if shape is None else TensorShape(shape)
    pairs = list(zip(dims, largest, strict=True))
    if any(dim not in (None, -1) and dim < most for dim, most in pairs):
        raise InvalidArgumentError(f"cannot pad a shape of {largest} to {list(dims)}")
    final = [most if dim in (None, -1) else dim for dim, most in pairs]
    dtype = column[0].dtype
    filler = (
        empty_value(dtype) if value is None else bytes_array(value) if dtype is string else value
    )
    result: Any = np.full([len(column), *final], filler, dtype)
    for row, x in enumerate(column):
        result[(row, *map(slice, x._shape), ...)] = x._numpy()
    return from_array(result)


def padded(rows: Sequence[Any], shapes: Any, values: Any) -> Any:
    found, structure = columns(rows)
    shapes = _for_each_leaf(structure, len(found), shapes, shapes is None)
    values = _for_each_leaf(structure, len(found), values, tree.split(values) is None)
    return structure.build(map(_padded, found, shapes, values))


def map_specs(function: Callable[[Any], Any], specs: Any) -> Any:
    leaves, structure = tree.flatten(specs, is_spec)
    return structure.build(None if spec is None else function(spec) for spec in leaves)


def reshaped(specs: Any, shapes: Any) -> Any:
    """The specs with these shapes, if there are any. -1 stands for None."""
    if shapes is None:
        return specs
    leaves, structure = tree.flatten(specs, is_spec)
    given = map(TensorShape, structure.leaves_of(shapes))
    dims = [None if s.rank is None else [None if dim == -1 else dim for dim in s] for s in given]
    return structure.build(map(TensorSpec, dims, [spec.dtype for spec in leaves]))


def signature(specs: Any, dtypes: Any, shapes: Any) -> Any:
    """The specs of a generator's elements, from either way to give them."""
    if (specs is None) == (dtypes is None) or (specs is not None and shapes is not None):
        raise TypeError("from_generator: give either `output_signature` or `output_types`")
    if specs is None:
        return reshaped(tree.map_leaves(lambda dtype: TensorSpec(None, dtype), dtypes), shapes)
    if not all(map(is_spec, tree.flatten(specs, is_spec)[0])):
        raise TypeError(f"from_generator: `output_signature` must hold TensorSpecs: {specs!r:.60}")
    return map_specs(
        lambda x: x if isinstance(x, TypeSpec) else TensorSpec(x.shape, x.dtype), specs
    )


def _converted(value: Any, spec: Any) -> Any:
    if isinstance(spec, RaggedTensorSpec):
        return noted_row(spec._fitted(value, "it"))
    if spec._is_for_host():
        return spec._fitted(value, "it")
    array = np.array(value, spec.dtype)
    if spec.shape is not None:
        TensorShape(spec.shape).assert_is_compatible_with(array.shape)
    return wrap(array)


def converter(specs: Any) -> Callable[[Any], Any]:
    """A function from what a generator yields to an element of these specs."""
    leaves, structure = tree.flatten(specs, is_spec)

    def convert(value: Any) -> Any:
        try:
            return structure.build(list(map(_converted, structure.leaves_of(value), leaves)))
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"the generator's element does not fit: {error}") from None

    return convert


def trials(
    function: Callable[[Any], Any], specs: Any, as_dataset: Callable[[Any], Any]
) -> list[Any]:
    """What a function gives for elements of zeros, which differ in each open dimension."""

    def example(spec: Any, size: int) -> Any:
        if isinstance(spec, DatasetSpec):
            return as_dataset(example(spec.element_spec, size)).repeat(size)
        if spec.shape is None:
            raise NotImplementedError(f"`element_spec` cannot be worked out from {spec}")
        return spec._example(size)

    def trial(size: int) -> Any:
        return as_trial(size, function, map_specs(lambda spec: example(spec, size), specs))

    return list(map(trial, _EXAMPLE_SIZES))


def common_spec(all_specs: Sequence[Any]) -> Any:
    """The narrowest specs that admit all of these."""

    def common(*specs: Any) -> Any:
        if not is_spec(first := specs[0]):
            return first
        shapes = [spec.shape for spec in specs]
        is_ranked = None not in shapes and len(set(map(len, shapes))) == 1
        dims = (
            [d[0] if len(set(d)) == 1 else None for d in zip(*shapes, strict=True)]
            if is_ranked
            else None
        )
        return first._with_shape(dims) if is_ranked else TensorSpec(None, first.dtype)

    structure = tree.flatten(all_specs[0], is_spec)[1]
    return structure.build(map(common, *map(structure.leaves_of, all_specs)))


def spec_of(rows: Sequence[Any]) -> Any:
    """The narrowest specs that all these elements fit."""

    def spec(x: Any) -> Any:
        if isinstance(x, Composite):
            return x._spec()
        if isinstance(x, BaseDataset):
            return DatasetSpec(x.element_spec)
        return None if x is None else TensorSpec.from_tensor(x)

    return common_spec([tree.map_leaves(spec, row) for row in rows])
