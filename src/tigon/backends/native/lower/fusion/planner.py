"""Gathers a function's nodes into groups, in one pass.

    m = max(x, axis=1)                 y = fused[max subtract exp sum divide](x)
    e = exp(x - reshape(m))      ->
    y = e / reshape(sum(e, axis=1))

A group is *open* until something outside it needs one of its values. A node joins the open groups
of its operands if it runs over the same index space, and otherwise closes them. No open group
waits for another, so no cycle can form. A view, such as a reshape, is held back: a group reads
through it, and it is *materialised* only for a user that needs an array.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.fusion.contraction import round_compared_products
from tigon.backends.native.lower.fusion.groups import (
    FUSED_VIEWS,
    Group,
    add_window_p,
    fused_p,
    overlap_add_p,
)
from tigon.backends.native.lower.fusion.late_scalars import with_late_scalars
from tigon.backends.native.lower.fusion.overlaps import is_safe_to_read
from tigon.backends.native.lower.fusion.peepholes import merge_pairs
from tigon.backends.native.lower.fusion.popped_rows import note_popped_rows
from tigon.backends.native.lower.fusion.scalar_checks import merge_checks
from tigon.backends.native.lower.fusion.scatter_sinking import sink_scatters
from tigon.backends.native.lower.fusion.slice_copies import slices_to_copy, with_early_thin_slices
from tigon.backends.native.lower.fusion.symbolic_shapes import (
    SymbolicShape,
    SymbolicShapes,
    non_unit_axes,
    only_splits,
    squeezed,
)
from tigon.backends.native.lower.fusion.windows import find_windows
from tigon.backends.native.lower.kernels.elementwise import is_lanewise
from tigon.backends.native.lower.kernels.movement import is_shuffle
from tigon.backends.native.lower.kernels.reductions import is_unrolled
from tigon.backends.native.lower.kernels.table import CONSUMERS
from tigon.backends.native.lower.kernels.views import shares_memory
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.backends.native.lower.loops.grid import fits_one_block
from tigon.graph.ir import Function, Node, Value
from tigon.ops.base.shaping import broadcast_p, concat_p, pad_p, reshape_p
from tigon.ops.linalg.products import dot_p
from tigon.ops.math.reductions import Reduction

_MAX_VIEWS = 32  # In one chain, which each of its readers works through again.
_MAX_MEMBERS = 64  # A longer loop runs out of registers, and LLVM is quadratic in its length.


def fuse(function: Function) -> list[Node]:
    """The function's nodes, with groups in the place of those that work on memory."""
    shapes = SymbolicShapes(function)
    nodes = shapes.with_early_sizes(function.nodes)
    nodes = round_compared_products(nodes)
    nodes = find_windows(nodes, function.results, shapes)
    nodes = merge_pairs(nodes, function.results, shapes)
    nodes = sink_scatters(nodes)
    nodes = merge_checks(nodes)
    nodes = with_early_thin_slices(nodes)
    nodes = with_late_scalars(nodes)
    nodes = _FusionPlanner(nodes, function.results, shapes).plan()
    return note_popped_rows(nodes, function.results)


@dataclass(eq=False)
class _OpenGroup:
    """A `Group` that may still grow."""

    space: SymbolicShape
    members: list[Node] = field(default_factory=list)
    axes: dict[Value, Sequence[int]] = field(default_factory=dict)
    reduced: Sequence[int] | None = None

    def may_use_reductions(self) -> bool:
        """Whether members may go on to use a reduction's result, which one block must then give."""
        reduced = self.reduced or ()
        return fits_one_block([self.space[a] for a in reduced], len(self.space) - 1 in reduced)


class _FusionPlanner:
    """Visits the nodes in order, and appends to the plan each that is unfused and each group."""

    def __init__(
        self, nodes: Sequence[Node], results: Sequence[Value], shapes: SymbolicShapes
    ) -> None:
        self._results, self._shapes = dict.fromkeys(results), shapes
        self._order = {node: position for position, node in enumerate(nodes)}
        self._users: dict[Value, list[Node]] = defaultdict(list)
        for node in nodes:
            for value in node.inputs:
                self._users[value].append(node)
        self._copied_slices = slices_to_copy(nodes, self._results)
        self._views: dict[Value, Node] = {}
        self._depths: dict[Value, int] = {}
        """For each view that is held back, the length of the chain of views that it ends."""
        self._group_of: dict[Value, _OpenGroup] = {}
        self._planned: list[Node] = []

    def plan(self) -> list[Node]:
        for node in self._order:
            self._place(node)
        for result in self._results:
            self._materialise(result)
        return self._planned

    def _place(self, node: Node) -> None:
        """Send a node to the method for its kind."""
        values, primitive = [*node.inputs, *node.outputs], node.primitive
        is_pending = any(x in self._views or x in self._group_of for x in node.inputs)
        is_small = all(in_registers(value.type) for value in values)
        if primitive in (dot_p, pad_p, concat_p, add_window_p, overlap_add_p):
            self._start_group(node)
        elif primitive is set_window_p and not in_registers(node.inputs[1].type):
            self._update(node)
        elif isinstance(primitive, Reduction):
            self._reduction(node)
        elif any(value.type.linear for value in values) or (is_small and not is_pending):
            self._unfused(node)
        elif primitive in FUSED_VIEWS:
            self._view(node)
        elif is_lanewise(node):
            self._elementwise(node)
        else:
            self._unfused(node)

    def _unfused(self, node: Node) -> None:
        """Plan a node as it is, after all that it needs as arrays."""
        if node.functions or not node.outputs:
            # Keep nothing alive over a loop or a call, and let errors come before later effects.
            for group in dict.fromkeys(self._group_of.values()):
                if node.functions or not all(isinstance(dim, int) for dim in group.space):
                    self._close(group)
        for value in node.inputs:
            self._materialise(value)
        if node.functions or node.primitive in CONSUMERS:
            for value in node.inputs if node.functions else node.inputs[:1]:
                self._finish_reading(value, node)
        self._planned.append(node)

    def _update(self, node: Node) -> None:
        """Have the group that computes a window's new elements write them there, if it may."""
        array, value, *starts = node.inputs
        for operand in (array, *starts):
            self._materialise(operand)
        space = squeezed(self._shapes[value])
        everywhere = list(range(len(space)))
        root, places = self._source(value, self._shapes[value])
        group = self._group_of.get(root)
        if not (
            group is not None
            and (group.space, group.reduced, places) == (space, None, everywhere)
            and list(group.axes[root]) == everywhere
            and not any(member.primitive is dot_p for member in group.members)
            and self._may_overwrite(node, [x for member in group.members for x in member.inputs])
        ):
            self._make_readable([value])
            if not self._may_overwrite(node, [value]):
                self._materialise(value)
            group = _OpenGroup(space)
        self._finish_reading(array, node, group)
        self._add(group, node, everywhere)
        self._close(group)

    def _may_overwrite(self, update: Node, operands: Sequence[Value]) -> bool:
        return all(is_safe_to_read(x, update, self._views, self._shapes) for x in operands)

    def _finish_reading(self, value: Value, writer: Node, own: _OpenGroup | None = None) -> None:
        """Plan the earlier readers of an array before a node that may update it, or its own group.

        A read that was put off until after the update would cost a copy of the whole array.
        """
        if in_registers(value.type):
            return
        for user in self._users[value]:
            if self._order[user] >= self._order[writer]:
                return
            for output in user.outputs:
                if self._group_of.get(output, own) is not own:
                    self._close(self._group_of[output])
                elif output in self._views:
                    last = self._order[self._users[output][-1]] if self._users[output] else 0
                    if output in self._results or last > self._order[writer]:
                        self._materialise(output)
                    else:
                        self._finish_reading(output, writer, own)

    def _view(self, node: Node) -> None:
        """Hold a view back, unless it is small. If no strides describe it, store its source."""
        source, (result,) = node.inputs[0], node.outputs
        for size in node.inputs[1:]:
            self._materialise(size)
        old, new = self._shapes[source], self._shapes[result]
        joins_axes = node.primitive is reshape_p and not only_splits(old, new)
        if source in self._views and (joins_axes or self._depths[source] >= _MAX_VIEWS):
            self._materialise(source)
        if in_registers(result.type) and not (source in self._views or source in self._group_of):
            self._planned.append(node)
            return
        self._views[result] = node
        self._depths[result] = 1 + (self._depths[source] if source in self._views else 0)

    def _materialise(self, value: Value) -> None:
        """Make a value exist as an array."""
        if value in self._group_of:
            self._close(self._group_of[value])
        elif (node := self._views.get(value)) is not None:
            source = node.inputs[0]
            is_direct = source not in self._views or in_registers(source.type)
            is_alias = shares_memory(node) and (is_direct or node.primitive is reshape_p)
            needs_no_copy = is_alias and value not in self._copied_slices
            if needs_no_copy or (is_direct and in_registers(value.type)):
                self._materialise(source)
                self._planned.append(node)
            else:
                self._make_readable([value])
                self._emit(_OpenGroup(squeezed(self._shapes[value])), [value], node)
            del self._views[value]

    def _make_readable(self, values: Iterable[Value]) -> None:
        """Make these values readable, through whatever views they are."""
        for value in values:
            if value in self._views:
                self._make_readable(self._views[value].inputs)
            else:
                self._materialise(value)

    def _start_group(self, node: Node) -> None:
        """Start a group with a node that reads its operands in an order of its own."""
        is_small = is_unrolled(node) if node.primitive is dot_p else is_shuffle(node)
        if is_small:
            self._unfused(node)
            return
        self._make_readable(node.inputs)
        if node.primitive is add_window_p:
            self._materialise(node.inputs[0])
            self._finish_reading(node.inputs[0], node)
        group = _OpenGroup(squeezed(self._shapes[node.outputs[0]]))
        self._add(group, node, range(len(group.space)))
        if node.primitive is not dot_p or in_registers(node.outputs[0].type):
            self._close(group)

    def _elementwise(self, node: Node) -> None:
        """Add a node to the groups of its operands, or start one."""
        (result,) = node.outputs
        shape = self._shapes[result]
        space, everywhere = squeezed(shape), range(len(squeezed(shape)))
        sources = [self._source(value, shape) for value in node.inputs]
        # Work on the result of a reduction, such as a mean's division, joins that larger space.
        for root, axes in sources:
            group = self._group_of.get(root)
            if group is not None and group.space != space and axes == list(everywhere):
                kept = group.axes[root]
                if tuple(group.space[a] for a in kept) == space and group.may_use_reductions():
                    self._join(node, sources, group.space, kept, group.reduced, only=group)
                    return
        self._join(node, sources, space, everywhere, None)

    def _reduction(self, node: Node) -> None:
        (value,) = node.inputs
        if in_registers(value.type) and is_unrolled(node):
            self._unfused(node)
            return
        shape = self._shapes[value]
        non_unit, space = non_unit_axes(shape), squeezed(shape)
        reduced = [position for position, axis in enumerate(non_unit) if axis in node.attrs["axes"]]
        self._join(node, [self._source(value, shape)], space, range(len(space)), reduced)

    def _source(self, value: Value, shape: SymbolicShape) -> tuple[Value, list[int] | None]:
        """Look through broadcasts, and reshapes that only add or drop axes of size one.

        Gives the value underneath, and which of the non-unit axes of `shape` it has. That is None
        if another kind of view is in the way.
        """
        non_unit, own = non_unit_axes(shape), self._shapes[value]
        places = [axis + len(shape) - len(own) for axis in non_unit_axes(own)]
        while (node := self._views.get(value)) is not None:
            inner = self._shapes[node.inputs[0]]
            if node.primitive is broadcast_p:
                place = dict(zip(non_unit_axes(own), places, strict=True))
                shift = len(own) - len(inner)
                if any(inner[a] != own[a + shift] for a in non_unit_axes(inner)):
                    return value, None
                places = [place[axis + shift] for axis in non_unit_axes(inner)]
            elif node.primitive is not reshape_p or squeezed(inner) != squeezed(own):
                return value, None
            value, own = node.inputs[0], inner
        if squeezed(own) != tuple(shape[place] for place in places):
            return value, None
        return value, [non_unit.index(place) for place in places]

    def _join(
        self,
        node: Node,
        sources: Sequence[tuple[Value, list[int] | None]],
        space: SymbolicShape,
        axes: Sequence[int],
        reduced: Sequence[int] | None,
        only: _OpenGroup | None = None,
    ) -> None:
        """Add a node that runs over these axes of a space, and merge the groups of its operands.

        A group is closed instead if its space, its layout or its reduced axes do not agree, or if
        `only` names another.
        """
        for root, places in sources:
            group = self._group_of.get(root)
            if group is None or places is None:
                self._make_readable([root])
            elif (
                group.space != space
                or (only is not None and group is not only)
                or list(group.axes[root]) != [axes[place] for place in places]
                or (self._is_reduced(root) and not group.may_use_reductions())
            ):
                self._close(group)
        joined = _OpenGroup(space, reduced=reduced)
        for group in dict.fromkeys(self._group_of.get(root) for root, _ in sources):
            if group is None:
                continue
            agrees = None in (joined.reduced, group.reduced) or joined.reduced == group.reduced
            if not agrees or len(joined.members) + len(group.members) >= _MAX_MEMBERS:
                self._close(group)
                continue
            joined.members += group.members
            joined.axes |= group.axes
            joined.reduced = joined.reduced if group.reduced is None else group.reduced
        if not joined.members and not isinstance(node.primitive, Reduction):
            if in_registers(node.outputs[0].type):
                self._unfused(node)
                return
            joined = _OpenGroup(tuple(space[axis] for axis in axes))
            axes = range(len(axes))
        self._group_of.update(dict.fromkeys(joined.axes, joined))
        if isinstance(node.primitive, Reduction):
            axes = [axis for axis in axes if axis not in (reduced or ())]
        self._add(joined, node, axes)

    def _is_reduced(self, value: Value) -> bool:
        return value.producer is not None and isinstance(value.producer.primitive, Reduction)

    def _add(self, group: _OpenGroup, node: Node, axes: Sequence[int]) -> None:
        group.members.append(node)
        group.axes[node.outputs[0]] = axes
        self._group_of[node.outputs[0]] = group

    def _close(self, group: _OpenGroup) -> None:
        """Plan a group. Its results are those of its values that something outside it uses."""
        group.members.sort(key=self._order.__getitem__)
        inside = set(group.members)

        def escapes(value: Value) -> bool:
            return value in self._results or any(
                user not in inside
                and (user.primitive not in (reshape_p, broadcast_p) or escapes(user.outputs[0]))
                for user in self._users[value]
            )

        for value in group.axes:
            del self._group_of[value]
        results = [node.outputs[0] for node in group.members if escapes(node.outputs[0])]
        if results:
            self._emit(group, results, group.members[-1])

    def _emit(self, group: _OpenGroup, results: Sequence[Value], like: Node) -> None:
        """Append a `fused` node, located as `like` is. Its inputs are found through its views."""
        inputs: dict[Value, None] = {}
        views: dict[Value, Node] = {}

        def reach(value: Value) -> None:
            if value in self._views and value not in views:
                views[value] = self._views[value]
                for operand in views[value].inputs:
                    reach(operand)
            elif value not in self._views and value not in group.axes:
                inputs[value] = None

        for value in [*[x for node in group.members for x in node.inputs], *results]:
            reach(value)
        closed = Group(
            list(inputs),
            results,
            group.members,
            views,
            group.axes,
            group.reduced or (),
            self._shapes,
        )
        attrs = {"group": closed}
        self._planned.append(
            replace(like, primitive=fused_p, inputs=list(inputs), attrs=attrs, outputs=results)
        )
