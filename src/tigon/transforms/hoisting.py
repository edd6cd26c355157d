"""Loop-invariant code motion: moves work that is the same on every trip out of its loop.

    while go:                       t = exp(w)
        x = x * exp(w)      =>      while go:
                                        x = x * t

An op on run-time sizes might raise. It moves only if it comes before the body's first check, call
or effect, and the moved work is then guarded so that it runs only if the loop makes a trip. The
pass takes simplified code, and gives simplified code.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import Body
from tigon.graph.ir import Function, Node, Value, all_nodes, const_p
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.iota import iota_p
from tigon.ops.base.shaping import broadcast_p, dim_p, reshape_p, slice_p, transpose_p
from tigon.ops.math.arithmetic import add, multiply
from tigon.transforms.replay import Rewriter, reapply, replay_nodes
from tigon.transforms.simplify.dead_code import remove_dead_code
from tigon.transforms.speculation import is_trivial

# These cost nothing where they are used, and would cost a copy anywhere else.
_FREE = {const_p, dim_p, reshape_p, broadcast_p, transpose_p, slice_p}


def invariant_nodes(body: Function, carried: int) -> list[Node]:
    """The nodes of a loop's body that could run before it."""
    known, found = set(body.params[carried:]), []
    before_any_error = True
    for node in body.nodes:
        if node.functions or node.may_raise or node.primitive.foreign or not node.outputs:
            before_any_error = False
        elif (
            known.issuperset(node.inputs)
            and not any(value.type.linear for value in (*node.inputs, *node.outputs))
            and (before_any_error or _is_static(node))
        ):
            known.update(node.outputs)
            found.append(node)
    return found


def _worth_moving(body: Function, nodes: Sequence[Node]) -> list[Node]:
    """The evenly spaced indices of a scatter stay with it, where a back end can see them."""
    indices = [x for node in body.nodes if node.primitive is scatter_p for x in node.inputs[3:]]
    spacing = {node for index in indices for node in _spacing(index)}
    return [node for node in nodes if node.primitive not in _FREE and node not in spacing]


def _spacing(index: Value) -> list[Node]:
    """The nodes of `start + step * iota(n)`, or none if the value is something else."""
    if (node := index.producer) is None or node.primitive not in (iota_p, reshape_p, add, multiply):
        return []
    arrays = [operand for operand in node.inputs if operand.type.shape]
    inner = _spacing(*arrays) if len(arrays) == 1 else []
    return [node, *inner] if inner or node.primitive is iota_p else []


def _is_static(node: Node) -> bool:
    sizes = [value.type.size for value in (*node.inputs, *node.outputs)]
    return None not in (*sizes, *node.attrs.get("sizes", ()))


class Hoister(Rewriter):
    """The pass. A back end may add work before a loop, by overriding `prepares` and `prepare`."""

    def run(self, function: Function) -> Function:
        """The function with invariant work moved, or the function itself if none is worth it."""
        loops = [node for node in all_nodes(function) if node.primitive is control.while_p]
        if any(self._is_worthwhile(loop.functions[0], len(loop.outputs)) for loop in loops):
            function = self.function(function)
            remove_dead_code(function)
        return function

    def _is_worthwhile(self, body: Function, carried: int) -> bool:
        nodes = invariant_nodes(body, carried)
        if not all(map(is_trivial, _worth_moving(body, nodes))):
            return True
        known = {*body.params[carried:], *[y for node in nodes for y in node.outputs]}
        return any(self.prepares(node, [x in known for x in node.inputs]) for node in body.nodes)

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Rebuild a loop as its invariant nodes, followed by a loop over the rest of its body."""
        if node.primitive is not control.while_p:
            return super().node(node, inputs)
        body, count = self.function(node.functions[0]), len(node.outputs)
        if not (body.defined and self._is_worthwhile(body, count)):
            return super().node(node, inputs)
        go, carried, fixed = inputs[0], inputs[1 : 1 + count], inputs[1 + count :]
        invariant = invariant_nodes(body, count)
        hoisted = set(_worth_moving(body, invariant))

        def enter(*initial: Tensor) -> Sequence[Tensor]:
            """Emit the invariant work, then the loop."""
            before: dict[Value, Tensor] = dict(zip(body.params[count:], fixed, strict=True))
            replay_nodes(invariant, before, reapply)
            prepared = {
                inner: self.prepare(inner, [before.get(x) for x in inner.inputs])
                for inner in body.nodes
                if inner not in hoisted
                and self.prepares(inner, [x in before for x in inner.inputs])
            }

            def step(inner: Node, args: list[Tensor]) -> Sequence[Tensor]:
                return prepared[inner](*args) if inner in prepared else reapply(inner, args)

            def trip(*state: Tensor) -> Sequence[Tensor]:
                env = before | dict(zip(body.params, state, strict=False))
                replay_nodes([inner for inner in body.nodes if inner not in hoisted], env, step)
                return [env[result] for result in body.results]

            return control.while_loop(go, trip, initial)

        if all(map(_is_static, invariant)):
            return enter(*carried)
        return control.cond(go, [lambda *initial: initial, enter], carried)

    def prepares(self, node: Node, invariant: Sequence[bool]) -> bool:
        """Whether a node gains from work on its invariant inputs."""
        return False

    def prepare(self, node: Node, invariant: Sequence[Tensor | None]) -> Body:
        """Do that work, and give what replaces the node on each trip."""
        raise NotImplementedError
