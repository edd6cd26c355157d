"""`tf.Variable`, `tf.Module` and `tf.name_scope`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from tigon.core import tree, variable
from tigon.core.tensor import Tensor
from tigon.tf import arrays, restoring
from tigon.tf.shapes import TensorShape
from tigon.tf.tensors import convert_to_tensor


class Reference:
    """Stands for one tensor or variable in a set, or as a key."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        """What it stands for."""
        return self._target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target


class Variable(variable.Variable):
    """A variable whose dtype, unless it is given, is TensorFlow's default for the initial value.

    Keras's optimisers apply its `constraint` after each step.
    """

    __slots__ = ("constraint",)

    def __init__(
        self,
        initial_value: Any,
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        shape: Any = None,
        constraint: Any = None,
    ) -> None:
        value = convert_to_tensor(
            initial_value() if callable(initial_value) else initial_value, dtype
        )
        if shape is not None and TensorShape(shape) != value._shape:
            raise ValueError(
                f"a variable keeps its first shape, {value._shape}; `shape` is {shape}"
            )
        super().__init__(value, trainable=trainable is not False, name=f"{name or 'Variable'}:0")
        self.constraint = constraint
        restoring.note_new(self)

    def value(self) -> Tensor:
        """The current value. Later assignments do not change it."""
        if restoring.unused:
            restoring.will_use(self)
        return super().value()

    def read_value(self) -> Tensor:
        """The current value."""
        return self.value()

    def assign(
        self, value: Any, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Variable:
        """Replace the value with one of the same shape. The other arguments change nothing."""
        if restoring.unused:
            restoring.will_use(self)
        super().assign(value)
        return self

    def assign_add(
        self, delta: Any, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Variable:
        """Add to the value."""
        return self.assign(self + delta)

    def assign_sub(
        self, delta: Any, use_locking: Any = None, name: Any = None, read_value: bool = True
    ) -> Variable:
        """Subtract from the value."""
        return self.assign(self - delta)

    def scatter_nd_update(self, indices: Any, updates: Any) -> Variable:
        """Replace the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_update(self, indices, updates))

    def scatter_nd_add(self, indices: Any, updates: Any) -> Variable:
        """Add to the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_add(self, indices, updates))

    def scatter_nd_sub(self, indices: Any, updates: Any) -> Variable:
        """Subtract from the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_sub(self, indices, updates))

    def ref(self) -> Reference:
        """A key that stands for this variable."""
        return Reference(self)


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """Ops have no names here, only source lines, so this changes nothing."""
    yield name


class Module:
    """A holder of variables and of other modules, which it finds among its attributes."""

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self._name = name

    @property
    def name(self) -> str:
        """The name that it was given, or else its class's in lower case."""
        default = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()
        return getattr(self, "_name", default)

    @property
    def name_scope(self) -> contextlib.AbstractContextManager[str]:
        """`name_scope` with the module's name."""
        return name_scope(self.name)

    @classmethod
    def with_name_scope(cls, method: Any) -> Any:
        """The method as it is, since ops have no names."""
        return method

    def _members(self, seen: set[int]) -> Iterator[Any]:
        """In TensorFlow's order: by attribute name, and a module's own before its modules'."""
        found = []
        for leaf in tree.flatten(_sorted(vars(self)))[0]:
            if isinstance(leaf, Module | variable.Variable) and id(leaf) not in seen:
                seen.add(id(leaf))
                found.append(leaf)
        yield from found
        for member in found:
            if isinstance(member, Module):
                yield from member._members(seen)

    @property
    def variables(self) -> tuple[variable.Variable, ...]:
        """The variables of this module and of those inside it."""
        return tuple(m for m in self._members({id(self)}) if isinstance(m, variable.Variable))

    @property
    def trainable_variables(self) -> tuple[variable.Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(v for v in self.variables if v.trainable)

    @property
    def non_trainable_variables(self) -> tuple[variable.Variable, ...]:
        """The rest of `variables`."""
        return tuple(v for v in self.variables if not v.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules inside this one, at any depth."""
        return tuple(m for m in self._members({id(self)}) if isinstance(m, Module))


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return [_sorted(value[key]) for key in sorted(value, key=str)]
    return list(map(_sorted, value)) if isinstance(value, list | tuple) else value
