"""The arguments of a call, flattened; and `input_signature`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core import parameters, tree
from tigon.core.dtypes import PYTHON_NUMBERS
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.types import Shape, TensorSpec, TensorType
from tigon.ops.base.conversion import asarray, is_weak
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.trace.patterns import Slot, slot_for
from tigon.staging.trace.recipes import Getter

_BY_VALUE = (bool, int, str, bytes, type(None), np.dtype)


def leaf_key(leaf: Any) -> Hashable:
    """What about a leaf picks a trace. The guards see to anything else."""
    if isinstance(leaf, Tensor):
        return (float, leaf.type) if leaf.weak else leaf.type
    if type(leaf) is float:
        return float, leaf.hex()
    if (
        isinstance(leaf, np.ndarray | np.generic | StagedArray)
        and (slot := slot_for(leaf)) is not None
    ):
        return slot.type
    key: tuple[object, object] = type(leaf), leaf if isinstance(leaf, _BY_VALUE) else None
    return key


class Leaves(list[Any]):
    """Those of a call, with the `(args, kwargs)` that they came from."""

    __slots__ = ("call",)
    call: Any


class Arguments(NamedTuple):
    leaves: Sequence[Any]
    structure: tree.Structure
    """Of `(args, kwargs)`."""
    parameter_names: Sequence[str]

    @staticmethod
    def of(call: Any, is_leaf: Callable[[Any], bool], names: Sequence[str]) -> Arguments:
        found, structure = tree.flatten(call, is_leaf)
        leaves = Leaves(found)
        leaves.call = call
        return Arguments(leaves, structure, names)

    def container_at(self, path: Sequence[int]) -> Getter:
        """How each call finds a container that it was passed, by the positions leading to it."""
        structure = self.structure

        def get(leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
            value = leaves.call if isinstance(leaves, Leaves) else structure.build(leaves)
            for position in path:
                value = (tree.split(value) or ((), ()))[1][position]
            return value

        return get

    def is_constant(self, position: int) -> bool:
        return type(self.leaves[position]) is float or isinstance(self.leaves[position], _BY_VALUE)

    def exact_slots(self) -> list[Slot | None]:
        return [None if type(leaf) in PYTHON_NUMBERS else slot_for(leaf) for leaf in self.leaves]

    def names(self) -> list[str]:
        def paths(name: str, structure: tree.Structure) -> Iterator[str]:
            if structure.kind is None:
                yield name
            for key, child in zip(
                structure.keys or range(1 << 60), structure.children, strict=False
            ):
                yield from paths(f"{name}[{key!r}]", child)

        args, kwargs = self.structure.children
        given = self.by_name(args.children, dict(zip(kwargs.keys, kwargs.children, strict=True)))
        return [path for name, structure in given.items() for path in paths(name, structure)]

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return named(self.parameter_names, args, kwargs)


def named(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    unused = [name for name in names if name not in kwargs]  # It may be positional-only.
    numbered = [*unused, *[f"argument {n}" for n in range(len(unused), len(args))]]
    return {**dict(zip(numbered, args, strict=False)), **kwargs}


def signature_of(f: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return parameters.signature_of(f)
    except (TypeError, ValueError):
        return None


class ArraySpec(TensorSpec):
    """Stands for a NumPy array or scalar, of which an exported function gets a copy."""


def is_spec(value: Any) -> bool:
    return isinstance(value, TensorSpec)


def from_tensorflow(value: Any) -> Any:
    """A nested value, with NumPy arrays in place of TensorFlow's tensors and variables."""
    if (tf := sys.modules.get("tensorflow")) is None:
        return value
    leaves, structure = tree.flatten(value)
    flags = [isinstance(leaf, (tf.Tensor, tf.Variable)) for leaf in leaves]
    pairs = zip(leaves, flags, strict=True)
    return (
        structure.build(np.asarray(x) if flag else x for x, flag in pairs) if any(flags) else value
    )


def _static_shape(array: Any) -> Shape:
    return array.type.shape if isinstance(array, StagedArray) else array.shape


def fit(value: Any, wanted: TensorType, name: str) -> Any:
    """An argument as a tensor of the type that a signature asks for. An array that fits stays."""
    if type(value) in (np.ndarray, StagedArray) and wanted.admits(
        TensorType(value.dtype, _static_shape(value))
    ):
        return value
    is_typed = isinstance(value, ArrayMethods | np.ndarray | np.generic) and not is_weak(value)
    try:
        tensor = asarray(value)
        if not is_typed:  # Python numbers have no dtype of their own.
            fits = wanted.differentiable or not tensor.type.differentiable or not tensor.type.size
            tensor = asarray(value, wanted.dtype) if fits else tensor
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{name} does not match its signature, {wanted}: {error}") from None
    pairs = zip(tensor.type.shape, wanted.shape, strict=False)
    has_shape = tensor.ndim == len(wanted.shape) and all(None in p or p[0] == p[1] for p in pairs)
    if tensor.dtype != wanted.dtype or not has_shape:
        mismatch = TypeError if tensor.dtype != wanted.dtype else ValueError
        raise mismatch(f"{name} does not match its signature: expected {wanted}, got {tensor.type}")
    return tensor


class InputSignature:
    """Specs for the leading parameters."""

    def __init__(self, specs: Any) -> None:
        if not isinstance(specs, list | tuple):
            raise TypeError(
                f"input_signature must be a list or a tuple, not {type(specs).__name__}"
            )
        self._specs = [tree.flatten(spec, is_spec) for spec in specs]
        for leaf in (leaf for leaves, _ in self._specs for leaf in leaves):
            if not is_spec(leaf):
                raise TypeError(f"input_signature must hold TensorSpecs, got {leaf!r:.60}")

    def examples(self) -> tuple[Any, ...]:
        return tuple(structure.build(leaves) for leaves, structure in self._specs)

    def slots(self) -> dict[int, Slot]:
        specs = [spec for leaves, _ in self._specs for spec in leaves]
        # `tigon.tf` has specs of any rank. Such an argument is traced like one without a spec.
        ranked = {n: spec for n, spec in enumerate(specs) if spec.shape is not None}
        return {n: Slot(TensorType(spec.dtype, spec.shape)) for n, spec in ranked.items()}

    def convert(self, args: Sequence[Any], names: Sequence[str]) -> tuple[Any, ...]:
        if len(args) < len(self._specs):
            raise TypeError(
                f"input_signature has {len(self._specs)} specs for {len(args)} arguments"
            )
        converted = []
        for number, (specs, structure) in enumerate(self._specs):
            name = f"`{names[number]}`" if number < len(names) else f"argument {number}"
            try:
                pairs = list(zip(structure.leaves_of(args[number]), specs, strict=True))
            except ValueError as error:
                raise TypeError(f"{name} does not match its signature: {error}") from None
            converted.append(structure.build(self.fit(leaf, spec, name) for leaf, spec in pairs))
        return (*converted, *args[len(self._specs) :])

    def fit(self, value: Any, spec: TensorSpec, name: str) -> Any:
        return fit(value, TensorType(spec.dtype, spec.shape), name)
