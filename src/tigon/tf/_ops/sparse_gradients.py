"""Makes a tape give IndexedSlices for a source of which only rows were looked up.

For one backward pass, each recorded op that looks up rows of a source is replaced by one that
keeps its cotangent aside, in place of adding it to the source's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import tigon as tg
from tigon.autodiff.recording import Recording
from tigon.core.callee import invoke_p
from tigon.core.primitive import Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.graph.ir import Function
from tigon.ops.array.gather_scatter import gather_p, is_lookup
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.shaping import conform
from tigon.ops.base.structural_zeros import all_live
from tigon.staging.trace.callee import StagedCallee
from tigon.tf._ops.indexed_slices import IndexedSlices
from tigon.transforms import lookups
from tigon.transforms.replay import transforming

Pieces: TypeAlias = list[tuple[Tensor, Tensor]]
"""The cotangents of a table's lookups as rows, and their indices."""


class _Lookup(Primitive):
    registered = False

    def __init__(self, pieces: Pieces) -> None:
        super().__init__(gather_p.name, infer=gather_p.type_rule)
        self._pieces = pieces

    def passes_derivative(self, index: int) -> bool:
        return index == 0

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (table, _, indices), (cotangent,) = op.inputs, cotangents
        assert cotangent is not None
        rows = tg.reshape(cotangent, [indices.size, *table._shape[1:]])
        self._pieces.append((rows, tg.reshape(indices, [-1])))
        return [None] * len(wanted)


class _CalleeWithLookups(StagedCallee):
    def __init__(self, callee: StagedCallee, tables: dict[int, Pieces]) -> None:
        vars(self).update(vars(callee))
        self._tables = tables

    def _derived(self, transform: Callable[[Function, Sequence[int]], Function]) -> StagedCallee:
        derived, positions = self.function.derived, tuple(self._tables)
        with transforming:
            if (transform, positions) not in derived:
                derived[transform, positions] = transform(self.function, positions)
        callee = StagedCallee(derived[transform, positions], self._backend)
        callee.checks = self.checks
        return callee

    def vjp(
        self, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Sequence[bool]
    ) -> Derivatives:
        lists, offsets = self._derived(lookups.indices_looked_up)(inputs), []
        for position, indices in zip(self._tables, lists, strict=True):
            table = inputs[position]
            zeros = tg.zeros([indices.size, *table._shape[1:]], table.dtype)
            offsets.append(conform(zeros, (None, *table.type.shape[1:])))
        shifted, count = self._derived(lookups.with_offsets), len(inputs)
        terms = shifted.vjp([*inputs, *offsets], cotangents, [*wanted, *[True] * len(offsets)])
        for pieces, rows, indices in zip(self._tables.values(), terms[count:], lists, strict=True):
            if rows is not None:
                pieces.append((rows, indices))
        return terms[:count]


def _with_pieces(op: Op, tables: dict[int, Pieces]) -> Op | None:
    """The op that sets aside its lookups in the inputs at these positions, if it has any."""
    if is_lookup(op.attrs) and 0 in tables:
        return op._replace(primitive=_Lookup(tables[0]))
    if op.primitive is not invoke_p or not isinstance(callee := op.attrs["callee"], StagedCallee):
        return None
    used = {n: pieces for n, pieces in tables.items() if lookups.is_table(callee.function, n)}
    return op._replace(attrs={"callee": _CalleeWithLookups(callee, used)}) if used else None


def may_look_up(recording: Recording) -> bool:
    return any(
        op and (is_lookup(op.attrs) or op.primitive is invoke_p) for op, *_ in recording._steps
    )


@contextlib.contextmanager
def lookups_set_aside(recording: Recording, sources: Sequence[Any]) -> Iterator[list[Pieces]]:
    """A backward pass in this block fills the pieces of each source, and leaves those out."""
    steps, originals = recording._steps, {}
    pieces: dict[int | None, Pieces] = {recording.number_of(x): [] for x in sources}
    # A source that is computed has to pass its whole gradient on, and so stays dense.
    computed = {None, *[number for _, _, outputs, _ in steps for number in outputs]}
    tables = {number: pieces[number] for number in pieces.keys() - computed}
    for position, (op, inputs, outputs, origin) in enumerate(steps):
        used = {n: tables[number] for n, number in enumerate(inputs) if number in tables}
        if op is None or not used:
            continue
        if op.primitive is identity_p and outputs[0] not in pieces:
            tables[outputs[0]] = used[0]
        elif (replacement := _with_pieces(op, used)) is not None:
            originals[position] = steps[position]
            steps[position] = replacement, inputs, outputs, origin
    try:
        yield [pieces[recording.number_of(x)] for x in sources]
    finally:
        if steps:  # The tape is persistent.
            for position, step in originals.items():
                steps[position] = step


def with_lookups(gradient: Tensor | None, pieces: Pieces, source: Any) -> Any:
    """The whole gradient. As in TensorFlow, it is dense if the source has any other use."""
    if not pieces:
        return gradient
    values, indices = (x[0] if len(x) == 1 else tg.concat(x) for x in zip(*pieces, strict=True))
    values = all_live(values)
    values = all_live(values)
    if gradient is None:
        return IndexedSlices(values, indices, source._shape)
    total: Tensor = gradient.at[indices].add(values)
    return total
