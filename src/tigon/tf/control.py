"""TensorFlow's explicit control flow, on the machinery that stages Python's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tigon as tg
from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.ops.checks import raise_if
from tigon.ops.conversion import is_weak
from tigon.staging.branches import and_, as_test, if_, load
from tigon.staging.calls import resolve
from tigon.staging.loops import while_
from tigon.tf.errors import InvalidArgumentError
from tigon.tf.tensors import convert_to_tensor, sizes


def numbers_as_tensors(value: Any) -> Any:
    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, TensorArray))
    if not any(map(is_weak, leaves)):
        return value
    return structure.build(convert_to_tensor(x) if is_weak(x) else x for x in leaves)


def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """`true_fn()` if `pred` holds, else `false_fn()`."""
    return if_(pred, resolve(true_fn), resolve(false_fn))


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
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
        results = numbers_as_tensors(resolve(body)(*values))
        is_bare = len(values) == 1 and not isinstance(results, list | tuple)
        values, trips = (results,) if is_bare else tuple(results), trips + 1

    while_(test, trip, None, lambda: (values, trips), lambda: (values, trips))
    final = load(values) if back_prop else tg.stop_gradient(load(values))
    return tree.Structure(type(loop_vars), (), (tree.LEAF,) * len(final)).build(final)


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` on each row of `elems`, with the results stacked. This is `tigon.batch`."""
    return tg.batch(lambda row: numbers_as_tensors(resolve(fn)(row)))(
        tree.map_leaves(convert_to_tensor, elems)
    )


@dataclass(init=False, eq=False)
class TensorArray:
    """A list of tensors of one shape, for use in loops. `write` gives the updated array."""

    dtype: Any
    _is_dynamic: Any
    _size: Any
    _rows: Tensor | None

    def __init__(
        self,
        dtype: Any,
        size: Any = 0,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        # Not a Python boolean, which a staged loop would carry as a value.
        self.dtype, self._is_dynamic, self._size = (
            dtype,
            "yes" if dynamic_size else None,
            sizes(size),
        )
        is_known = element_shape is not None and None not in element_shape
        self._rows = tg.zeros([self._size, *element_shape], dtype) if is_known else None

    def _with(self, size: Any, rows: Tensor) -> TensorArray:
        array = object.__new__(TensorArray)
        vars(array).update(vars(self), _size=size, _rows=rows)
        return array

    def _checked(self, index: Any) -> Any:
        raise_if(
            (index < 0) | (index >= self._size),
            InvalidArgumentError("TensorArray: index out of range"),
        )
        return index

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        """An array with `value` at `index`."""
        row, size = convert_to_tensor(value, self.dtype), self._size
        rows = tg.zeros([size, *row.shape], self.dtype) if self._rows is None else self._rows
        if self._is_dynamic:
            size = sizes(tg.maximum(size, tg.asarray(index, tg.int64) + 1))

            def grown() -> Tensor:
                return tg.concat([rows, tg.zeros([size, *row.shape], self.dtype)])

            rows = if_(size > rows.shape[0], grown, lambda: rows)
        array = self._with(size, rows)
        return array._with(size, rows.at[array._checked(index)].set(row))

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """The tensor at `index`; zeros if none was written there."""
        if self._rows is None:
            raise InvalidArgumentError("TensorArray: nothing has been written")
        return self._rows[self._checked(index)]

    def stack(self, name: str | None = None) -> Tensor:
        """All the tensors, along a new first axis."""
        if self._rows is None:
            return tg.zeros([self._size], self.dtype)
        return self._rows[: self._size] if self._is_dynamic else self._rows

    def concat(self, name: str | None = None) -> Tensor:
        """All the tensors, joined along their first axis."""
        return tg.concat(self.stack())

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        """An array of the rows of `value`."""
        rows = convert_to_tensor(value, self.dtype)
        return self._with(rows.shape[0], rows)

    def size(self, name: str | None = None) -> Tensor:
        """The number of tensors."""
        return tg.asarray(self._size, tg.int32)
