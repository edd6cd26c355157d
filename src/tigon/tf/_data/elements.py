"""The elements of datasets, and their specs. Tuples and dicts nest; a list is one tensor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor, wrap
from tigon.staging.dispatch.signatures import is_spec
from tigon.staging.python.calls import call_converted
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.functions import TensorSpec
from tigon.tf._ops.seeds import as_one_pass
from tigon.tf._ops.shapes import TensorShape
from tigon.tf.errors import InvalidArgumentError

# Two trial sizes for an open dimension. A result's dimension is open if it differs between them.
_EXAMPLE_SIZES = (64, 96)


class DatasetSpec:
    """Describes a dataset inside an element, as `window` makes."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec})"


def normalised(value: Any, dataset_class: type | None = None) -> Any:
    """An element. The list that a mapped function returns is a tuple; it may hold datasets too."""
    if dataset_class is not None and isinstance(value, list):
        value = tuple(value)
    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, list))
    return structure.build(
        x if x is None or type(x) is dataset_class else convert_to_tensor(x) for x in leaves
    )


def call_with(function: Callable[..., Any], element: Any) -> Any:
    """A tuple is passed as several arguments."""
    return as_one_pass(
        call_converted, function, *(element if type(element) is tuple else [element])
    )


def columns(rows: Sequence[Any]) -> tuple[list[tuple[Any, ...]], tree.Structure]:
    """For each leaf of these elements, its value in each."""
    structure = tree.flatten(rows[0])[1]
    return list(zip(*map(structure.leaves_of, rows), strict=True)), structure


def _stack(column: Sequence[Any]) -> Tensor | None:
    if column[0] is None:
        return None
    if len(kinds := {x.type for x in column}) > 1:
        raise InvalidArgumentError(f"cannot batch {' with '.join(sorted(map(str, kinds)))}")
    return wrap(np.stack([x._numpy() for x in column]))


def stacked(rows: Sequence[Any]) -> Any:
    found, structure = columns(rows)
    return structure.build(map(_stack, found))


def _for_each_leaf(structure: tree.Structure, count: int, given: Any, is_one: bool) -> list[Any]:
    return [given] * count if is_one else structure.leaves_of(given)


def _padded(column: Sequence[Tensor], shape: Any, value: Any) -> Tensor:
    largest = np.max([x._shape for x in column], 0).astype(int).tolist()
    dims = [None] * len(largest) if shape is None else TensorShape(shape)
    pairs = list(zip(dims, largest, strict=True))
    if any(dim not in (None, -1) and dim < most for dim, most in pairs):
        raise InvalidArgumentError(f"cannot pad a shape of {largest} to {list(dims)}")
    final = [most if dim in (None, -1) else dim for dim, most in pairs]
    result: Any = np.full([len(column), *final], 0 if value is None else value, column[0].dtype)
    for row, x in enumerate(column):
        result[(row, *map(slice, x._shape))] = x._numpy()
    return wrap(result)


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
    return specs


def converter(specs: Any) -> Callable[[Any], Any]:
    """A function from what a generator yields to an element of these specs."""
    leaves, structure = tree.flatten(specs, is_spec)
    wanted = [(spec.dtype, TensorShape(spec.shape)) for spec in leaves]

    def convert(value: Any) -> Any:
        try:
            pairs = list(zip(structure.leaves_of(value), wanted, strict=True))
            arrays = [np.array(x, dtype) for x, (dtype, _) in pairs]
            for array, (_, shape) in zip(arrays, wanted, strict=True):
                if shape.rank is not None:
                    shape.assert_is_compatible_with(array.shape)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"the generator's element does not fit: {error}") from None
        return structure.build(map(wrap, arrays))

    return convert


def examples(specs: Any, as_dataset: Callable[[Any], Any] | None = None) -> list[Any]:
    """Elements of zeros that fit these specs, and differ in each open dimension."""

    def example(spec: Any, size: int) -> Any:
        if isinstance(spec, DatasetSpec) and as_dataset is not None:
            return as_dataset(example(spec.element_spec, size)).repeat(size)
        if getattr(spec, "shape", None) is None:
            raise NotImplementedError(f"`element_spec` cannot be worked out from {spec}")
        return wrap(np.zeros([size if dim is None else dim for dim in spec.shape], spec.dtype))

    return [map_specs(lambda spec, n=n: example(spec, n), specs) for n in _EXAMPLE_SIZES]  # type: ignore[misc]


def spec_of(rows: Sequence[Any]) -> Any:
    """The narrowest specs that all these elements fit."""

    def spec(column: Sequence[Any]) -> Any:
        if not isinstance(first := column[0], Tensor):
            return first and DatasetSpec(first.element_spec)
        dims = zip(*[x._shape for x in column], strict=True)
        return TensorSpec([dim[0] if len(set(dim)) == 1 else None for dim in dims], first.dtype)

    found, structure = columns(rows)
    return structure.build(map(spec, found))
