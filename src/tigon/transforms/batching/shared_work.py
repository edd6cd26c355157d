"""Takes out of a batch's body the work that is the same for all its members.

    batch(lambda x: x * exp(w))(xs)     =>      t = exp(w)
                                                batch(lambda x: x * t)(xs)

The work is then done once. A gradient gains too: it sums over the members first, which is one
matrix product, and only then passes back through `W.T` or `exp(log_W)`.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.tensor import Tensor
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.shaping import broadcast_p
from tigon.transforms.replay import reapply, replay_nodes


def hoist_shared(body: Function, shared: Sequence[Tensor]) -> tuple[Function, list[Tensor]]:
    """Emit the ops that depend only on `shared`, which are the body's last arguments.

    Gives the rest of the body, and the shared arguments that it takes in place of those.
    """
    own = body.params[: len(body.params) - len(shared)]
    known = set(body.params[len(own) :])
    outside: list[Node] = []
    inside: list[Node] = []
    constants: set[Value] = set()  # They cost nothing, so both sides make their own.
    for node in body.nodes:
        if any(x not in known and x not in constants for x in node.inputs) or not _can_run_early(
            node
        ):
            inside.append(node)
            continue
        outside.append(node)
        if node.primitive in (const_p, broadcast_p) or constants.issuperset(node.inputs):
            inside.append(node)
        if constants.issuperset(node.inputs):
            constants.update(node.outputs)
        else:
            known.update(node.outputs)
    if len(inside) == len(body.nodes):
        return body, list(shared)
    made_inside = {y for node in inside for y in node.outputs}
    used = [*[x for node in inside for x in node.inputs], *body.results]
    passed = [x for x in dict.fromkeys(used) if x in known and x not in made_inside]
    env = dict(zip(body.params[len(own) :], shared, strict=True))
    replay_nodes(outside, env, reapply)

    def rest(*args: Tensor) -> Sequence[Tensor]:
        values = dict(zip([*own, *passed], args, strict=True))
        replay_nodes(inside, values, reapply)
        return [values[result] for result in body.results]

    return build(body.name, [x.type for x in (*own, *passed)], rest), [env[x] for x in passed]


def _can_run_early(node: Node) -> bool:
    """Whether it cannot fail. The batch may be empty, or may raise another error first."""
    if node.primitive is custom_p:
        return False  # Its rule need not be linear, so it may not be given the members' sum.
    is_static = all(value.type.size is not None for value in (*node.inputs, *node.outputs))
    return is_static and not (node.functions or node.may_raise)
