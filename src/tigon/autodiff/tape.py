"""Reverse mode: record the ops, then visit them backwards."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import repeat
from typing import Any

import numpy as np

from tigon.autodiff.forgotten import Apart, Numbers
from tigon.autodiff.forward_choice import fallbacks, is_one_number, weighted_tangents
from tigon.autodiff.jacobian_rows import map_rows
from tigon.autodiff.recording import Recording
from tigon.autodiff.watching import (
    UnconnectedGradients,
    Watcher,
    check_source,
    derivative_for,
    for_user,
    one_hot,
    wants_zeros,
)
from tigon.core import tree
from tigon.core.dispatch import EAGER, Handler, chain
from tigon.core.dtypes import Array, DType
from tigon.core.placement import open_placements
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import Nest
from tigon.core.variable import Variable
from tigon.ops.array.creation import ones_like, zeros
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.shaping import broadcast_to, moveaxis, reshape
from tigon.ops.base.structural_zeros import all_live, structural_zero


class GradientTape(Watcher):
    """Records the ops that depend on watched tensors, and on trainable variables.

    >>> with GradientTape() as tape:
    ...     tape.watch(x)
    ...     y = x * x
    >>> tape.gradient(y, x)

    A tape gives one gradient or Jacobian unless it is `persistent`. Tapes nest, for higher
    derivatives. A tape records only in the thread or asyncio task that entered it, and raises
    if a gradient would pass through another's work.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        super().__init__()
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._recording: Recording | None = Recording()
        self._variables: dict[int, Variable] = {}
        self._paused = False

    def watch(self, sources: Nest) -> None:
        """Record what depends on these tensors or variables, which may be nested."""
        recording = self._recording or self._require_recording("watch")
        if chain.get().base is not self._home:
            self._require_home("told to watch")
        for source in [sources] if type(sources) is Tensor else _flatten(sources)[0]:
            check_source(source, "watch")
            if recording.number_of(source) is None:
                recording.track(source)
            if type(source) is not Tensor and isinstance(source, Variable):
                self._variables[id(source)] = source

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables that are watched, in the order in which that began."""
        return tuple(self._variables.values())

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """In this block the tape records nothing, so to it the results are constants."""
        if not self._links:
            raise RuntimeError("stop_recording: the tape is not recording; use this in its block")
        self._require_home("paused")
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def _forgetting(self, apart: Apart | None) -> AbstractContextManager[None]:
        """A block whose values the tape drops, and computes again for a gradient."""
        return nullcontext() if self._recording is None else self._recording.forgetting(apart)

    def reset(self) -> None:
        """Forget all that was watched and recorded. A tape that was used up works again."""
        if self._links:
            self._require_home("reset")
        else:
            self._home = None
        self._recording, self._variables, self._taken = Recording(), {}, ()

    def gradient(
        self,
        target: Nest,
        sources: Nest,
        output_gradients: Nest = None,
        unconnected_gradients: UnconnectedGradients = "none",
    ) -> Nest:
        """The gradient of the sum of `target` for each source. Both may be nested.

        `output_gradients`, with the structure of `target`, weighs the terms of that sum; a None in
        it stands for ones. A source on which nothing depends gets None, or zeros if
        `unconnected_gradients` is "zero".
        """
        recording = self._recording or self._require_recording("gradient")
        fills_zeros = unconnected_gradients != "none" and wants_zeros(unconnected_gradients)
        (targets, nesting), (leaves, structure) = _flatten(target), _flatten(sources)
        target_numbers, source_numbers = self._numbers(recording, targets, leaves, "gradient")
        weights = None if output_gradients is None else _weights(nesting, output_gradients)
        seeds = []
        for position, target_number in enumerate(target_numbers):
            y, seed = targets[position], None
            if weights is not None and weights[position] is not None and y is not None:
                seed = all_live(derivative_for(asarray(y), weights[position], "a cotangent"))
            if target_number is not None:
                seeds.append((target_number, _ones_like(y) if seed is None else seed))
        consume = self._use_up()
        found = None
        if self._home is not EAGER and len(leaves) == 1 and source_numbers[0] is not None:
            found = self._forwards(recording, seeds, leaves[0], source_numbers[0])
        if found is None:
            found = recording.backward(seeds, {*source_numbers}, consume, self._on_other_owner)
        if structure is tree.LEAF:
            return for_user(found.get(source_numbers[0]), sources, fills_zeros)
        gradients = map(found.get, source_numbers)
        return structure.build(map(for_user, gradients, leaves, repeat(fills_zeros)))

    def _forwards(
        self, recording: Recording, seeds: Sequence[tuple[int, Tensor]], x: Tensor, source: int
    ) -> dict[int | None, Tensor] | None:
        """What the backward pass would find, by forward mode. None unless that is cheaper."""
        is_home = self._home is chain.get().base
        if not (is_home and is_one_number(x.type) and recording.is_cheaper_forwards(source)):
            return None
        tangents = recording.forward(source, asarray(1, x.dtype), self._on_other_owner)
        if not (pairs := [(seed, tangents[y]) for y, seed in seeds if y in tangents]):
            return None

        def backwards() -> Tensor:
            found = recording.backward(seeds, {source}, False, self._on_other_owner)
            return found[source] if source in found else structural_zero(x.dtype)

        return {source: fallbacks[0](weighted_tangents(pairs, x.type), backwards)}

    def jacobian(
        self, target: Nest, sources: Nest, unconnected_gradients: UnconnectedGradients = "none"
    ) -> Nest:
        """The derivative of each element of `target` by each element of each source.

        Each has the shape `target.shape + source.shape`. For a nested target, each of its leaves
        is replaced by the structure of `sources`.
        """
        return self._jacobians("jacobian", 0, target, sources, unconnected_gradients)

    def batch_jacobian(
        self, target: Nest, source: Nest, unconnected_gradients: UnconnectedGradients = "none"
    ) -> Nest:
        """The Jacobian of each `target[i]` by `source[i]`, stacked along axis 0.

        Row `i` of the target must depend on no other row of the source.
        """
        for y in _flatten(target)[0]:
            for x in _flatten(source)[0]:
                _check_rows(y, x)
        return self._jacobians("batch_jacobian", 1, target, source, unconnected_gradients)

    def _jacobians(
        self,
        caller: str,
        batch_rank: int,
        target: Nest,
        sources: Nest,
        unconnected: UnconnectedGradients,
    ) -> Nest:
        """One backward pass for each element of each target, seeded with a one-hot cotangent.

        The first `batch_rank` axes are independent, so one pass serves all their positions.
        """
        recording, fills_zeros = self._require_recording(caller), wants_zeros(unconnected)
        (targets, nesting), (leaves, structure) = _flatten(target), _flatten(sources)
        target_numbers, source_numbers = self._numbers(recording, targets, leaves, caller)
        self._use_up()

        def blocks(y: Tensor, target_number: int | None) -> Iterator[Tensor | None]:
            """The Jacobian of one target by each source."""
            if y.dtype.kind == "c":
                raise TypeError(f"{caller}: take the real and imaginary parts of {y.type} apart")
            own = y._shape[batch_rank:]
            count = math.prod(own)

            def row(index: Tensor) -> Sequence[Tensor | None]:
                assert target_number is not None
                seed = broadcast_to(one_hot(index, own, y.dtype), y._shape)
                found = recording.backward(
                    [(target_number, seed)], {*source_numbers}, False, self._on_other_owner
                )
                return list(map(found.get, source_numbers))

            stacks = [None] * len(source_numbers) if target_number is None else map_rows(row, count)
            for x, rows in zip(leaves, stacks, strict=True):
                if rows is None and not (fills_zeros and x is not None):
                    yield None
                    continue
                shape = (*y._shape, *x._shape[batch_rank:])
                if rows is None:
                    yield zeros(shape, x.dtype)
                else:
                    yield reshape(moveaxis(all_live(rows), 0, batch_rank), shape)

        return nesting.build(
            None if y is None else structure.build(blocks(asarray(y), target_number))
            for y, target_number in zip(targets, target_numbers, strict=True)
        )

    def _require_recording(self, caller: str) -> Recording:
        if self._recording is None:
            raise RuntimeError(
                f"{caller}: this tape is used up, for it has given a derivative; to ask more than "
                f"once, make it with `persistent=True`"
            )
        return self._recording

    def _use_up(self) -> bool:
        """Drop the recording, and give whether that was done.

        A persistent tape keeps it. So does one that is asked inside a staged branch or loop, since
        that code may never run.
        """
        if self._persistent or self._home not in (None, chain.get().base):
            return False
        self._recording = None
        return True

    def _numbers(
        self, recording: Recording, targets: Sequence[Any], sources: Sequence[Any], caller: str
    ) -> tuple[Numbers, Numbers]:
        """The recording's numbers for the targets and the sources, which are checked."""
        target_numbers, source_numbers = [], []
        # What is tracked has been checked already.
        for source in sources:
            source_numbers.append(number := recording.number_of(source))
            if number is None and source is not None:
                check_source(source, caller)
        if self._taken:
            self._note_lost([y for y in targets if type(y) is Tensor and not self._tracks(y)])
        for target in targets:
            target_numbers.append(number := recording.number_of(target))
            if number is None:
                _check_target(target, caller)
        if chain.get().base is not self._home:
            self._require_visible(None not in target_numbers and None not in source_numbers)
        return target_numbers, source_numbers

    def _follows(self, tensor: Tensor) -> bool:
        return self._tracks(tensor) and self._is_ours()

    def _tracks(self, tensor: Tensor) -> bool:
        recording = None if self._paused else self._recording
        return recording is not None and recording.number_of(tensor) is not None

    def _note_lost(self, tensors: Sequence[Tensor]) -> None:
        if self._recording is not None:
            self._recording.record_unseen(self._taken, tensors)

    def _note_read(self, variable: Variable, value: Tensor) -> None:
        if (recording := self._recording) is None or self._paused:
            return
        number = recording.number_of(variable)
        is_automatic = self._watches_variables and variable.trainable
        if is_automatic and id(variable) not in self._variables and variable.type.differentiable:
            number = recording.track(variable, number)
            if self._is_ours():
                self._variables[id(variable)] = variable
        if number is not None:
            recording.track(value, number)

    def _note_op(self, op: Op) -> None:
        if (recording := self._recording) is not None and not self._paused:
            recording.record(op.primitive, op.inputs, op.outputs, op.attrs, self._owner)

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        is_last = outer is EAGER and self._is_alone and not open_placements
        outputs = primitive.run(inputs, attrs) if is_last else outer.apply(primitive, inputs, attrs)
        if self._recording is not None and not self._paused:
            self._recording.record(primitive, inputs, outputs, attrs, self._owner)
            if self._taken and any(map(self._tracks, outputs)):
                self._check_constants(Op(primitive, inputs, outputs, attrs))
        return outputs


def _flatten(value: Any) -> tuple[list[Any], tree.Structure]:
    return ([value], tree.LEAF) if isinstance(value, ArrayMethods) else tree.flatten(value)


@functools.cache
def _one(dtype: DType) -> Array:
    return np.array(1, dtype)


def _ones_like(y: ArrayMethods) -> Tensor:
    is_scalar = type(y) is Tensor and not y._buffer.ndim
    return chain.get().constant(_one(y.dtype)) if is_scalar else ones_like(y)


def _weights(nesting: tree.Structure, output_gradients: Any) -> list[Any]:
    try:
        return nesting.leaves_of(output_gradients)
    except ValueError as error:
        raise ValueError(f"gradient: the cotangents do not match the target: {error}") from None


def _check_target(target: Any, caller: str) -> None:
    if not (isinstance(target, ArrayMethods) or is_weak(target) or target is None):
        raise TypeError(
            f"{caller}: the target must be a tensor, got {type(target).__name__}; a tape records "
            f"nothing that NumPy computes"
        )


def _check_rows(target: Any, source: Any) -> None:
    _check_target(target, "batch_jacobian")
    check_source(source, "batch_jacobian")
    target = asarray(target)
    error = ValueError(
        f"batch_jacobian: the target, {target.type}, and the source, {source.type}, must have "
        f"the same size along axis 0"
    )
    raise_if(not (target.ndim and source.ndim) or target._shape[0] != source._shape[0], error)
