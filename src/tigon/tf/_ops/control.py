"""TensorFlow's explicit control flow, on the machinery that stages Python's."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tigon as tg
from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import is_weak
from tigon.staging.control.branches import and_, if_
from tigon.staging.control.loops import while_
from tigon.staging.python.calls import resolve
from tigon.staging.trace.places import UNUSED
from tigon.staging.values.operations import as_test, load
from tigon.tf._ops.conversion import convert_to_tensor, sizes
from tigon.tf._ops.seeds import is_in_pass, next_pass, on_each_row
from tigon.tf.errors import InvalidArgumentError


def numbers_as_tensors(value: Any) -> Any:
    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, TensorArray))
    if not any(map(is_weak, leaves)):
        return value
    return structure.build(convert_to_tensor(x) if is_weak(x) else x for x in leaves)


def cond(
    pred: ArrayLike,
    true_fn: Callable[[], Any],
    false_fn: Callable[[], Any],
    name: str | None = None,
) -> Any:
    """`true_fn()` if `pred` holds, else `false_fn()`."""
    return if_(pred, resolve(true_fn), resolve(false_fn))


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """The function of the first pair whose condition holds, or else `default`."""
    pairs = list(pred_fn_pairs)
    count = tg.sum(tg.stack([tg.asarray(pred, tg.bool) for pred, _ in pairs]))
    if exclusive:
        raise_if(count > 1, InvalidArgumentError("case: more than one condition holds"))
    if default is None:
        raise_if(count < 1, InvalidArgumentError("case: no condition holds"))
        default = pairs.pop()[1]
    for pred, function in reversed(pairs):
        default = functools.partial(cond, pred, function, default)
    return resolve(default)()


def switch_case(
    branch_index: SizeLike, branch_fns: Any, default: Any = None, name: str | None = None
) -> Any:
    """The function with this index; for any other index `default`, or else the last."""
    is_listed = not isinstance(branch_fns, dict) and callable(branch_fns[0])
    functions = dict(enumerate(branch_fns) if is_listed else branch_fns)
    pairs = [(branch_index == index, functions[index]) for index in sorted(functions)]
    if default is None and len(pairs) > 1:
        default = pairs.pop()[1]
    return case(pairs, default or pairs[0][1])


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: int | Tensor | None = None,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` with `body(*loop_vars)` while `cond(*loop_vars)` holds.

    Shapes may change without `shape_invariants`.
    """
    values, trips = tuple(numbers_as_tensors(loop_vars)), 0

    def test() -> Any:
        has_trips = maximum_iterations is None or as_test(trips < maximum_iterations)
        return and_(has_trips, lambda: as_test(resolve(cond)(*values)))

    def trip() -> None:
        nonlocal values, trips
        next_pass()
        results = numbers_as_tensors(resolve(body)(*values))
        is_bare = len(values) == 1 and not isinstance(results, list | tuple)
        values, trips = (results,) if is_bare else tuple(results), trips + 1

    while_(test, trip, None, lambda: (values, trips), lambda: (values, trips), None)
    final = load(values) if back_prop else tg.stop_gradient(load(values))
    return tree.Structure(type(loop_vars), (), (tree.LEAF,) * len(final)).build(final)


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` on each row of `elems`, with the results stacked. This is `tigon.batch`."""
    rows = tree.map_leaves(convert_to_tensor, elems)
    lengths = [x._shape[0] for x in tree.flatten(rows)[0] if x.ndim]
    numbers = tg.arange(lengths[0] if lengths else 0)
    return on_each_row(lambda row: numbers_as_tensors(resolve(fn)(row)), rows, numbers)


def _checked(index: Any, size: Any) -> Any:
    raise_if((index < 0) | (index >= size), InvalidArgumentError("TensorArray: index out of range"))
    return index


_successors = weakref.WeakKeyDictionary["TensorArray", weakref.ref["TensorArray"]]()
"""A function that runs as plain Python may drop what `write` gives. That is caught."""


@dataclass(init=False, eq=False)
class TensorArray:
    """A list of tensors of one shape, for use in loops. `write` gives the updated array."""

    dtype: Any
    _is_dynamic: Any
    _size: Any
    _rows: Tensor

    def __init__(
        self,
        dtype: DTypeLike,
        size: SizeLike = 0,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        infer_shape: bool = True,
        element_shape: Sequence[SizeLike | None] | None = None,
        name: str | None = None,
    ) -> None:
        # Not a Python boolean, which a staged loop would carry as a value.
        self.dtype, self._is_dynamic, self._size = (
            dtype,
            "yes" if dynamic_size else None,
            sizes(size),
        )
        self._rows = UNUSED
        if element_shape is not None and None not in element_shape:
            self._rows = tg.zeros([self._size, *sizes(element_shape)], dtype)

    def _with(self, size: Any, rows: Tensor) -> TensorArray:
        if not (is_staging() or is_in_pass()):  # As eager TensorFlow does.
            self._size, self._rows = size, rows
            return self
        array = object.__new__(TensorArray)
        vars(array).update(dtype=self.dtype, _is_dynamic=self._is_dynamic, _size=size, _rows=rows)
        if not is_staging():
            _successors[self] = weakref.ref(array)
        return array

    def _with_room(self, size: Any, shape: Any) -> Tensor:
        """The buffer, at least so long. Before the first write, staged code may hold any there."""
        if self._rows is UNUSED:
            return tg.zeros([size, *shape], self.dtype)

        def grown() -> Tensor:
            return tg.concat([self._rows, tg.zeros([size, *shape], self.dtype)])

        rows: Tensor = if_(size > self._rows._shape[0], grown, lambda: self._rows)
        return rows

    def write(self, index: SizeLike, value: ArrayLike, name: str | None = None) -> TensorArray:
        """An array with `value` at `index`."""
        row, size = convert_to_tensor(value, self.dtype), self._size
        if self._is_dynamic:
            size = sizes(tg.maximum(size, tg.asarray(index, tg.int64) + 1))
        rows = self._with_room(size, row._shape)
        error = ValueError(f"TensorArray: holds tensors of one shape, which {row.type} is not")
        raise_if(rows.ndim != row.ndim + 1, error)
        for have, want in zip(row._shape, rows._shape[1:], strict=True):
            raise_if(have != want, error)
        return self._with(size, rows.at[_checked(index, size)].set(row))

    def scatter(self, indices: ArrayLike, value: ArrayLike, name: str | None = None) -> TensorArray:
        """An array with the rows of `value` at these indices."""
        places, new = convert_to_tensor(indices), convert_to_tensor(value, self.dtype)
        size = self._size
        if self._is_dynamic:
            size = sizes(tg.maximum(size, tg.asarray(tg.max(places), tg.int64) + 1))
        rows = self._with_room(size, new._shape[1:])
        return self._with(size, rows.at[_checked(places, size)].set(new))

    def read(self, index: SizeLike, name: str | None = None) -> Tensor:
        """The tensor at `index`; zeros if none was written there."""
        return self.stack()[_checked(index, self._size)]

    def stack(self, name: str | None = None) -> Tensor:
        """All the tensors, along a new first axis."""
        if self in _successors and _successors[self]() is None:
            raise RuntimeError(
                "TensorArray: this one is read after a `write`, which does not change it; "
                "keep the result, as in `array = array.write(index, value)`"
            )
        if self._rows is UNUSED:
            return tg.zeros([self._size], self.dtype)
        if not self._is_dynamic and isinstance(self._rows._shape[0], int):
            return self._rows
        return self._with_room(self._size, self._rows._shape[1:])[: self._size]

    def concat(self, name: str | None = None) -> Tensor:
        """All the tensors, joined along their first axis."""
        return tg.concat(self.stack())

    def unstack(self, value: ArrayLike, name: str | None = None) -> TensorArray:
        """An array of the rows of `value`."""
        rows = convert_to_tensor(value, self.dtype)
        return self._with(rows._shape[0], rows)

    def gather(self, indices: ArrayLike, name: str | None = None) -> Tensor:
        """The tensors at these indices, stacked."""
        return self.stack()[_checked(convert_to_tensor(indices), self._size)]

    def size(self, name: str | None = None) -> Tensor:
        """The number of tensors."""
        return tg.asarray(self._size, tg.int32)
