"""Works on the elements that a mask selects where they lie, without packing them together.

    p = nonzero(mask)
    y = scatter(x, 1 / gather(x, p), p)      =>      y = where(mask, 1 / x, x)
    total = sum(gather(x, p))                        total = sum(where(mask, x, 0))

That is one pass, which fuses, and no shape depends on the mask's values. What is computed for the
other elements is thrown away, and cannot raise.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.array.nonzero import nonzero_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.conversion import asarray, convert_p
from tigon.ops.base.elementwise import Elementwise, where
from tigon.ops.base.shaping import broadcast_p, broadcast_to, dim_p, reshape_p
from tigon.ops.base.structural_zeros import is_live_p, mark_live_p, restore_live_p
from tigon.ops.math.reductions import any_p, sum_p
from tigon.transforms.replay import Rewriter, reapply
from tigon.transforms.simplify.rewrites import uniform
from tigon.transforms.speculation import CHEAP

_LIKE_ELEMENTWISE = {convert_p, is_live_p, mark_live_p, restore_live_p}
_RESIZING = (broadcast_p, reshape_p)
_REDUCING = (sum_p, any_p, check_p)
# A mask may select very few elements, so long work is still done on those alone.
_MAX_COST = 48
_COST_OF_FUNCTION = 8  # In instructions, of the likes of `exp`.


def unpack_selections(entry: Function) -> Function:
    """The function without each `nonzero` whose every use can be done under its mask."""
    plan = {
        user: node
        for function in reachable([entry])
        for node in function.nodes
        if node.primitive is nonzero_p
        for user in _Selection(node).nodes_in(function)
    }
    return _Unpacker(plan).function(entry) if plan else entry


def _length(vector: Value) -> Hashable:
    """Something that is equal for two vectors only if their lengths are."""
    reshaped = vector.made_by(reshape_p)
    if vector.type.size is not None or reshaped is None:
        return vector if vector.type.size is None else vector.type.size
    dim = reshaped.inputs[1].made_by(dim_p)
    is_of_vector = dim is not None and len(dim.inputs[0].type.shape) == 1
    return _length(dim.inputs[0]) if dim and is_of_vector else reshaped.inputs[1]


def _is_number(value: Value) -> bool:
    return value.type.shape in ((), (1,))


class _Selection:
    """Follows the result of one `nonzero` through its function."""

    def __init__(self, nonzero: Node) -> None:
        self._nonzero, self._mask, self._positions = nonzero, nonzero.inputs[0], nonzero.outputs[0]
        self._packed: set[Value] = set()
        """The vectors with one element for each position."""
        self._counts: set[Value] = set()
        self._cost = 0

    def nodes_in(self, function: Function) -> list[Node]:
        """All those that are to be replaced, or none if one of them cannot be."""
        found = [self._nonzero]
        for node in function.nodes[function.nodes.index(self._nonzero) + 1 :]:
            is_sized = node.primitive in _RESIZING and self._has_one_per_position(node)
            if is_sized or any(map(self._is_ours, node.inputs)):
                if not self._follow(node):
                    return []
                found.append(node)
        return [] if self._cost > _MAX_COST or any(map(self._is_ours, function.results)) else found

    def _is_ours(self, value: Value) -> bool:
        return value is self._positions or value in self._packed

    def _has_one_per_position(self, node: Node) -> bool:
        return node.attrs["sizes"] == (None,) and node.inputs[1] in self._counts

    def _follow(self, node: Node) -> bool:
        """Note what the node makes. Says whether it could do so under the mask."""
        primitive, first = node.primitive, node.inputs[0]
        if primitive is dim_p:
            self._counts.update(node.outputs)
            return True
        if primitive in _REDUCING:
            return first in self._packed and not any(y.type.shape for y in node.outputs)
        if primitive is scatter_p:
            updates = node.inputs[1]
            return self._selects(node) and (updates in self._packed or _is_number(updates))
        if primitive is gather_p:
            is_packed = self._selects(node)
        elif primitive in _RESIZING:
            fits = first in self._packed or (primitive is broadcast_p and _is_number(first))
            is_packed = fits and self._has_one_per_position(node)
        else:
            is_elementwise = isinstance(primitive, Elementwise) or primitive in _LIKE_ELEMENTWISE
            is_packed = is_elementwise and all(
                x in self._packed or _is_number(x) for x in node.inputs
            )
            self._cost += 1 if primitive in CHEAP else _COST_OF_FUNCTION
        self._packed.update(node.outputs)
        return is_packed

    def _selects(self, node: Node) -> bool:
        """Whether a gather or a scatter is at just our positions, in a vector like the mask."""
        array, *_, active, index = node.inputs
        is_plain = node.attrs["axes"] == (None,) and node.attrs["rank"] == 1
        if not (is_plain and index is self._positions and uniform(active) is True):
            return False
        is_whole = not (self._is_ours(array) or array.type.linear or active.type.shape)
        return is_whole and _length(array) == _length(self._mask)


class _Unpacker(Rewriter):
    """Each packed vector becomes one as long as the mask, with anything in the other places."""

    def __init__(self, plan: dict[Node, Node]) -> None:
        super().__init__()
        self._plan = plan
        self._masks: dict[Node, Tensor] = {}

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node not in self._plan:
            return super().node(node, inputs)
        primitive, x = node.primitive, inputs[0]
        mask = self._masks.setdefault(self._plan[node], x)  # The `nonzero` comes first.
        if primitive in (nonzero_p, gather_p):
            return [x]
        if primitive is dim_p:
            return [asarray(mask, int64).sum()]
        if primitive in _RESIZING:
            return [broadcast_to(x, mask._shape)]
        if primitive is scatter_p:
            return [where(mask, x + inputs[1] if node.attrs["add"] else inputs[1], x)]
        if primitive in _REDUCING:
            inputs = [where(mask, x, asarray(False, x.dtype))]
        return reapply(node, inputs)
