"""A tape whose Jacobians can be taken in either mode, after one run of the function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy import complex64, promote_types

from tigon.autodiff.jacobian_rows import map_rows
from tigon.autodiff.recording import TwoWayRecording
from tigon.autodiff.tape import GradientTape
from tigon.autodiff.watching import one_hot
from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.core.typing import Nest
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import moveaxis, reshape
from tigon.ops.base.structural_zeros import all_live


def _real_size(value: Nest) -> int | None:
    """The number of elements, if that is known and none is complex."""
    types = [leaf.type for leaf in tree.flatten(value)[0] if leaf is not None]
    sizes = [type.size for type in types if type.size is not None and type.dtype.kind != "c"]
    return sum(sizes) if len(sizes) == len(types) else None


class TwoWayTape(GradientTape):
    def __init__(self) -> None:
        super().__init__(watch_accessed_variables=False)
        self._recording = self._two_way = TwoWayRecording()

    def is_cheaper_forwards(self, target: Nest, sources: Nest) -> bool:
        """Forward mode takes a pass for each element of the sources, and reverse of the target."""
        rows, columns = _real_size(target), _real_size(sources)
        is_tall = rows is not None and columns is not None and columns < rows
        return is_tall and self._two_way.has_forward_rules()

    def forward_jacobian(self, target: Nest, sources: Nest) -> Nest:
        """As `jacobian`, with zeros for what is unconnected."""
        (targets, nesting), (leaves, structure) = tree.flatten(target), tree.flatten(sources)
        by_source = [self._blocks(targets, x) for x in leaves]
        return nesting.build(
            None if y is None else structure.build(blocks[n] for blocks in by_source)
            for n, y in enumerate(targets)
        )

    def _blocks(self, targets: Sequence[Any], x: Tensor | None) -> list[Tensor | None]:
        """The Jacobian of each target by one source: a pass for each one-hot tangent."""
        if x is None:
            return [None] * len(targets)
        if x.dtype.kind == "c":
            raise TypeError(f"jacfwd: take the real and imaginary parts of {x.type} apart")
        recording, count, shape, dtype = self._two_way, x.size, x._shape, x.dtype
        source, numbers = recording.number_of(x), list(map(recording.number_of, targets))

        def column(index: Tensor) -> Sequence[Tensor | None]:
            assert source is not None
            seed = one_hot(index, shape, dtype)
            return list(map(recording.forward(source, seed, self._on_other_owner).get, numbers))

        blocks: list[Tensor | None] = []
        for y, columns in zip(targets, map_rows(column, count), strict=True):
            if y is None:
                blocks.append(None)
                continue
            both = (*y._shape, *shape)
            block = zeros(both, dtype) if columns is None else moveaxis(all_live(columns), 0, -1)
            kind = promote_types(dtype, complex64) if y.dtype.kind == "c" else dtype
            blocks.append(asarray(reshape(block, both), kind))
        return blocks
