"""`tf.TensorSpec`, and what it shares with the specs of ragged and sparse tensors."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tigon.core import types
from tigon.core.dtypes import float32
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import DTypeLike
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import HostValue
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.signatures import PartialShape
from tigon.tf._ops.string_tensors import blank, holds_text, is_string_dtype, string


class TypeSpec(types.TensorSpec):
    """Describes a dense, a ragged or a sparse tensor."""

    value_type: ClassVar[type]
    shape: Any

    def __init__(
        self, shape: PartialShape, dtype: DTypeLike = float32, name: str | None = None
    ) -> None:
        dims, is_text = TensorShape(shape), is_string_dtype(dtype)
        super().__init__(() if dims.rank is None else dims, float32 if is_text else dtype)
        if is_text:
            object.__setattr__(self, "dtype", string)
        object.__setattr__(self, "shape", None if dims.rank is None else TensorShape(self.shape))
        object.__setattr__(self, "name", name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether it has this dtype, and a shape that may be this one."""
        shape = TensorShape(self.shape)
        return self.dtype == spec_or_tensor.dtype and shape.is_compatible_with(spec_or_tensor.shape)

    def _with_shape(self, shape: Any) -> TypeSpec:
        return type(self)(shape, self.dtype)

    def _example(self, size: int) -> Any:
        """A value of zeros or empty strings, with this size for each open dimension."""
        return blank([size if dim is None else dim for dim in self.shape], self.dtype)

    def _is_for_host(self) -> bool:
        return self.dtype is string or self.value_type is not Tensor

    def _fitted(self, value: Any, name: str) -> Any:
        """The value as a tensor that this describes."""
        value = convert_to_tensor(value, self.dtype) if self.value_type is Tensor else value
        if not (isinstance(value, self.value_type) and self.is_compatible_with(value)):
            raise TypeError(f"{name} does not match {self}: {value!r:.60}")
        return value


class TensorSpec(TypeSpec):
    """Describes a tensor argument, float32 by default. A shape of None admits any rank."""

    value_type = Tensor

    @classmethod
    def from_tensor(cls, tensor: ArrayMethods, name: str | None = None) -> TensorSpec:
        """The spec that just such tensors fit."""
        return cls(
            tensor._shape if tensor.dtype is string else tensor.type.shape, tensor.dtype, name
        )


def is_for_host(value: Any) -> bool:
    """Whether it is a value, an array, a dtype or a spec that compiled code has no type for."""
    if isinstance(value, TypeSpec):
        return value._is_for_host()
    if value is string:
        return True
    return isinstance(value, HostValue) or (isinstance(value, np.ndarray) and holds_text(value))
