"""What ragged and sparse tensors share, and all that a dataset needs to know of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self

from tigon.tf._ops.host import HostValue, NotNumbersError, require_host
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.specs import TypeSpec


class Composite(HostValue):
    """A tensor that is made of several dense ones."""

    __array_ufunc__ = None  # Makes `ndarray + tensor` call our operator.
    _how_to_densify: ClassVar[str]

    def __getattribute__(self, name: str) -> Any:
        # A trace would keep whatever it read of this object for all later calls.
        if not name.startswith("__"):
            require_host()
        return object.__getattribute__(self, name)

    def __tigon_tensor__(self) -> NoReturn:
        kind = type(self)
        raise NotNumbersError(
            f"this needs a dense tensor, and got a {kind.__name__}; use {kind._how_to_densify}"
        )

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        raise NotImplementedError

    @property
    def shape(self) -> TensorShape:
        """The dimensions. A ragged one is None."""
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        """`shape`."""
        return self.shape

    def _rows(self) -> list[Any]:
        """The slices along the first axis."""
        raise NotImplementedError

    def _as_numpy(self) -> Any:
        """What `as_numpy_iterator` gives."""
        raise NotImplementedError

    @classmethod
    def _stacked(cls, rows: Sequence[Any]) -> Self:
        raise NotImplementedError

    def _spec(self) -> TypeSpec:
        raise NotImplementedError
