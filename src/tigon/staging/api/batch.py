"""`batch`: runs a function that is written for one example on many."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from tigon.autodiff.functional import TransformedCall
from tigon.backends import check_backend
from tigon.core import tree
from tigon.core.primitive import Attrs
from tigon.core.typing import Nest
from tigon.ops.base.conversion import asarray
from tigon.staging.api.batch_axes import by_position, is_list_of_numbers, rows_of, with_axes
from tigon.staging.api.function import StagedFunction, in_dry_run
from tigon.staging.api.members import one_at_a_time, stage_batch
from tigon.staging.api.transformed import call_with_own_arrays
from tigon.staging.python.calls import resolve
from tigon.staging.trace.eager_needs import needs_of
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.prelude import falling_back
from tigon.staging.trace.refusals import RunEagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import forwarding

if TYPE_CHECKING:
    from tigon.transforms.batching.utilisation import Utilisation


@dataclasses.dataclass(frozen=True)
class _Options:
    backend: str
    stackless: bool | None
    dry_run: bool
    max_stack_depth: int | None

    def __post_init__(self) -> None:
        check_backend(self.backend)
        if not isinstance(self.stackless, bool | None):
            raise TypeError(f"batch: stackless is True, False or None, got {self.stackless!r}")
        if not isinstance(self.dry_run, bool):
            raise TypeError(f"batch: dry_run is True or False, got {self.dry_run!r}")
        depth = self.max_stack_depth
        if isinstance(depth, bool) or not isinstance(depth, int | np.integer | None):
            raise TypeError(f"batch: max_stack_depth is an integer or None, got {depth!r}")
        if depth is not None and not 0 < depth < 2**31:
            raise ValueError(f"batch: max_stack_depth must be from 1 to 2**31 - 1, got {depth}")

    def node_attributes(self) -> Attrs:
        depth = self.max_stack_depth and int(self.max_stack_depth)
        given = {"stackless": self.stackless, "max_stack_depth": depth}
        return {name: value for name, value in given.items() if value is not None}


class BatchedFunction(StagedFunction[..., Any]):
    """What `batch` returns."""

    def __init__(self, f: Callable[..., Any], in_axes: Any, options: _Options) -> None:
        super().__init__(f, None, options.backend)
        for axis in tree.flatten(in_axes)[0]:
            if axis is not None and type(axis) is not int:
                raise TypeError(f"batch: in_axes must hold integers and None, got {axis!r}")
        self._in_axes, self._options = in_axes, options
        self._variants = {options: self}

    def _arguments(self) -> tuple[Any, ...]:
        return self._f, self._in_axes, self._options

    def with_options(self, **changes: Any) -> BatchedFunction:
        """The same function with another `backend`, `stackless`, `max_stack_depth` or `dry_run`.

        What it compiles is kept for the next call with those options.
        """
        known = [field.name for field in dataclasses.fields(_Options)]
        if unknown := [name for name in changes if name not in known]:
            raise TypeError(f"batch has no option {unknown[0]!r}; it has {', '.join(known)}")
        options = dataclasses.replace(self._options, **changes)
        if options not in self._variants:
            self._variants[options] = BatchedFunction(self._f, self._in_axes, options)
            self._variants[options]._variants = self._variants
        variant = self._variants[options]
        return (
            cast(BatchedFunction, variant.__get__(*self._instance)) if self._instance else variant
        )

    def utilisation(self, /, *args: Any, **kwargs: Any) -> Utilisation:
        """Run on these arguments, and report how many lanes were busy in each block, by line.

        The run is slow, prints nothing and assigns to nothing.
        """
        from tigon.backends.inspection import measure_utilisation

        f, arguments = self._flattened(*self._normalised(args, kwargs))
        traced, sources = self._cache.lookup(f, arguments, {})
        inputs = [asarray(get(arguments.leaves, sources))._numpy() for get in traced.inputs]
        return measure_utilisation(traced.callee.function, self._backend, inputs)

    def _call(self, args: Any, kwargs: Any, declared: Mapping[int, Slot]) -> Any:
        if not self._options.dry_run:
            return super()._call(args, kwargs, declared)
        if active_region() is not None:
            raise RunEagerly("it calls a batch with dry_run=True")
        token = in_dry_run.set(True)
        try:
            return self._eagerly(args, kwargs)
        finally:
            in_dry_run.reset(token)

    def _axes(self, args: Any, kwargs: Any) -> tuple[list[Any], list[int | None], tree.Structure]:
        keyword_axes = self._in_axes if isinstance(self._in_axes, int) else None
        pairs = list(with_axes((tuple(args), kwargs), (self._in_axes, keyword_axes)))
        lists = {id(leaf) for leaf, axis in pairs if axis is not None}
        structure = tree.flatten(
            (tuple(args), kwargs), lambda x: id(x) in lists and type(x) is list
        )[1]
        return [leaf for leaf, _ in pairs], [axis for _, axis in pairs], structure

    def _normalised(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        leaves, axes, structure = self._axes(args, kwargs)
        pairs = zip(leaves, axes, strict=True)
        arguments: tuple[Any, Any] = structure.build(
            asarray(leaf) if axis is not None and is_list_of_numbers(leaf) else leaf
            for leaf, axis in pairs
        )
        return arguments

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        leaves, axes, structure = self._axes(args, kwargs)
        leaves, looked_up = by_position(leaves, axes)
        rows = rows_of(leaves, axes)

        updates_arrays = needs_of(self._f, [*self._instance, *leaves], {}).arrays

        @forwarding
        def on_leaves(*own: Any) -> Any:
            own_args, own_kwargs = structure.build(looked_up(list(own)))
            f = resolve(self._f) if updates_arrays or falling_back() else self._f
            return f(*self._instance, *own_args, **own_kwargs)

        def member(index: int) -> Any:
            own = [rows[n][index] if n in rows else leaf for n, leaf in enumerate(leaves)]
            if not updates_arrays:
                return on_leaves(*own)
            return call_with_own_arrays(TransformedCall("batch", on_leaves, own, {}, leaves))

        if size := len(next(iter(rows.values()))):
            return one_at_a_time(member, size)
        return self._compiled(args, kwargs, {})  # Only a trace can tell the results' types.

    @property
    def _body(self) -> Callable[..., Any]:
        f, count, axes_of = self._f, len(self._instance), self._axes
        attrs = self._options.node_attributes()

        @forwarding
        def batched(*args: Any, **kwargs: Any) -> Any:
            leaves, axes, structure = axes_of(args[count:], kwargs)
            leaves, looked_up = by_position(leaves, axes)

            def member(leaves: list[Any]) -> Any:
                own_args, own_kwargs = structure.build(looked_up(leaves))
                return resolve(f)(*args[:count], *own_args, **own_kwargs)

            return stage_batch(member, leaves, axes, attrs)

        return batched


@overload
def batch(
    f: Callable[..., Any],
    in_axes: Nest = 0,
    *,
    backend: str = "native",
    stackless: bool | None = None,
    dry_run: bool = False,
    max_stack_depth: int | None = None,
) -> BatchedFunction: ...
@overload
def batch(
    f: None = None,
    in_axes: Nest = 0,
    *,
    backend: str = "native",
    stackless: bool | None = None,
    dry_run: bool = False,
    max_stack_depth: int | None = None,
) -> Callable[[Callable[..., Any]], BatchedFunction]: ...
def batch(
    f: Any = None,
    in_axes: Nest = 0,
    *,
    backend: str = "native",
    stackless: bool | None = None,
    dry_run: bool = False,
    max_stack_depth: int | None = None,
) -> Any:
    """Stage `f` and map it over its arguments. Each member takes its own path through the code.

    `in_axes` is the axis that holds the members: one integer for all arguments, or a tuple with an
    entry for each positional argument, where None shares the argument and keywords are shared.
    The results have the members along axis 0.

    `stackless=False` asks for the program-counter machine, in which members meet across depths of
    a recursion, and True for masks alone; None lets the back end choose. A member that recurs past
    `max_stack_depth` raises RecursionError. `dry_run=True` runs the members one at a time, as plain
    Python.
    """
    options = _Options(backend, stackless, dry_run, max_stack_depth)
    if f is None:
        return functools.partial(BatchedFunction, in_axes=in_axes, options=options)
    return BatchedFunction(f, in_axes, options)
