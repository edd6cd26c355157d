"""What staged code holds in place of a NumPy array or a NumPy scalar.

`arrays.methods` gives the array its operators and methods.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import Array, DType
from tigon.core.tensor import ArrayMethods, Dim, Tensor
from tigon.core.types import Shape, TensorType
from tigon.graph.builder import Symbol, build_together
from tigon.graph.control import cond_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p, where
from tigon.ops.base.shaping import conform
from tigon.staging.arrays.storage import Storage
from tigon.staging.arrays.windows import Window
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.refusals import run_eagerly


class NumpyScalar(Symbol):
    """A staged tensor that is a NumPy scalar in plain Python."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> NumpyScalar:
        return self


def as_kind(kind: type[Symbol], tensor: Tensor) -> Tensor:
    """The same staged value, as a `NumpyScalar` or as a plain `Symbol`."""
    if not isinstance(tensor, Symbol) or (type(tensor) is kind and not tensor.weak):
        return tensor
    if chain.get() is chain.get().base or not tensor.type.differentiable:
        return kind(tensor.value, tensor.builder)
    twin = apply_one(identity_p, tensor)  # Tapes know a tensor by its identity.
    twin.__class__ = kind
    return twin


class View(NamedTuple):
    storage: Storage
    part: Window | None = None
    """None stands for all of it."""

    @property
    def window(self) -> Window:
        return self.part or Window.whole(self.storage.get()._shape)

    @property
    def static_shape(self) -> Shape:
        return self.storage.first.type.shape if self.part is None else self.part.static_shape

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements are sure to lie in row-major order, without gaps."""
        return self.storage.is_row_major and (self.part is None or self.part.is_contiguous)

    def get(self, value: Tensor) -> Tensor:
        """What it shows, if the storage has this value."""
        return value if self.part is None else self.part.get(value)


class StagedArray(ArrayMethods):
    """A view of a storage. Where tensors decide which of several, `selector` is its position."""

    __slots__ = ("__weakref__", "made_by", "selector", "views")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, views: Sequence[View], selector: Tensor | None = None) -> None:
        self.views, self.selector = views, selector
        self.made_by: tuple[StagedArray, Any] | None = None
        """The array and the key, if it comes from indexing."""

    @staticmethod
    def of(value: Tensor, is_row_major: bool = False) -> StagedArray:
        """A new array."""
        return StagedArray([View(Storage(value, is_row_major))])

    @property
    def storages(self) -> list[Storage]:
        return list({id(view.storage): view.storage for view in self.views}.values())

    @property
    def dtype(self) -> DType:
        return self.views[0].storage.first.dtype

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, common_shape([view.static_shape for view in self.views]))

    @property
    def _shape(self) -> tuple[Any, ...]:
        if None not in (static := self.type.shape):
            return static
        columns = zip(*[view.window.shape for view in self.views], strict=True)
        return tuple(
            asarray(self.pick(sizes))._with_weak(True) if known is None else known
            for known, sizes in zip(static, columns, strict=True)
        )

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape

    @property
    def is_ordered(self) -> bool:
        """Whether what NumPy computes from it, element by element, is in row-major order."""
        return self.ndim < 2 or all(_is_ordered(storage, part) for storage, part in self.views)

    def pick(self, numbers: Sequence[Dim]) -> Dim:
        """Of a number for each view, that of the one that it is."""
        picked = numbers[-1]
        for position, number in enumerate(numbers[:-1]):
            picked = where(self.selector == position, number, picked)
        return picked

    def switch(self, branches: Sequence[Callable[[], Sequence[Tensor]]]) -> Sequence[Tensor]:
        """Of a function for each view, run that of the one that it is."""
        if self.selector is None:
            return branches[0]()
        functions, captured = build_together("view", [], branches)
        return apply_control(cond_p, [self.selector, *captured], {"functions": functions})

    def read(self, to_update: bool = False) -> Tensor:
        """Its elements, as they are now."""
        if self.selector is None:
            return self.views[0].get(self.views[0].storage.read(to_update))
        shape = self.type.shape
        return self.extract(lambda view, value: conform(view.get(value), shape), to_update)

    def extract(self, get: Callable[[View, Tensor], Tensor], to_update: bool = False) -> Tensor:
        """`get(view, the value of its storage)`, for the view that it is."""

        def branch(view: View, value: Tensor) -> list[Tensor]:
            return [get(view, value)]

        values = [view.storage.read(to_update) for view in self.views]
        return self.switch(
            [partial(branch, *pair) for pair in zip(self.views, values, strict=True)]
        )[0]

    def update(self, change: Callable[[View, Tensor], Tensor]) -> None:
        """Replace the value of its storage by `change(view, that value)`."""
        storages = self.storages
        if len({storage.is_writeable for storage in storages}) > 1:
            raise run_eagerly("an array is updated that may be read-only", "update a copy of it")
        for storage in storages:
            storage.will_write()
        old = [storage.read(to_update=True) for storage in storages]

        def branch(view: View) -> list[Tensor]:
            pairs = zip(storages, old, strict=True)
            return [change(view, x) if storage is view.storage else x for storage, x in pairs]

        new = self.switch([partial(branch, view) for view in self.views])
        for storage, value in zip(storages, new, strict=True):
            storage.write(value)

    def write(self, value: Tensor) -> None:
        """Assign a tensor of its dtype, which is broadcast."""
        self.update(lambda view, old: view.window.set(old, value))

    def viewed(self, change: Callable[[Window, Tensor | None], Window]) -> StagedArray:
        """Another view of the same memory. `change` also gets whether the window is the one."""
        views = [
            View(view.storage, change(view.window, self._is_view(position)))
            for position, view in enumerate(self.views)
        ]
        return StagedArray(views, self.selector)

    def _is_view(self, position: int) -> Tensor | None:
        return None if self.selector is None else self.selector == position

    def __tigon_tensor__(self) -> Tensor:
        return self.read()

    def numpy(self) -> Array:
        return self.read()._numpy()

    _numpy = numpy

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        value = self.read()
        return repr(value if isinstance(value, Symbol) else np.array(value._numpy()))


def _is_ordered(storage: Storage, window: Window | None) -> bool:
    while window is not None and not window.is_transposed:
        window = window.frame and window.frame.window
    return window is None and storage.is_row_major


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The dimensions on which shapes of one rank agree."""
    if len(shapes) == 1:
        return shapes[0]
    return tuple(dims[0] if len(set(dims)) == 1 else None for dims in zip(*shapes, strict=True))


def is_staged(value: Any) -> bool:
    """Whether it has no values until compiled code runs."""
    return isinstance(value, Symbol | StagedArray)


def is_numpy(value: Any) -> bool:
    """Whether plain Python has an array or a scalar of NumPy's here."""
    return isinstance(value, StagedArray | NumpyScalar | np.ndarray | np.generic)


def is_true_tensor(value: Any) -> bool:
    """Whether plain Python has a tensor or a variable here."""
    is_ours = isinstance(value, ArrayMethods) and not isinstance(value, StagedArray | NumpyScalar)
    return is_ours and not getattr(value, "weak", False)
