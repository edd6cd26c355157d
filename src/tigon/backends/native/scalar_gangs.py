"""Builds a gang that can also run its members one at a time, for `trial_loop.py` to choose.

def f.gang(x, active, is_scalar):
    if not is_scalar:
        return lockstep(x, active)
    for lane in range(count(active)):
        y[lane] = f(x[lane])
    return y
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.lower.kernels.private import count_p
from tigon.core.dispatch import apply_one
from tigon.core.dtypes import bool_
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, all_nodes
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import effect_p
from tigon.transforms.effects import is_raise
from tigon.transforms.replay import Flags

_MAX_NODES = 200  # A second copy of a longer member would slow the first call too much.


def can_run_twice(member: Function) -> bool:
    """Whether it is short, and has no output that a trial would repeat."""
    nodes = [node for node in all_nodes(member) if node.inputs]
    has_output = any(node.primitive is effect_p and not is_raise(node) for node in nodes)
    return len(nodes) <= _MAX_NODES and not has_output


def either_way(lockstep: Function, member: Function, mapped: Flags) -> Function:
    def one_at_a_time(*params: Tensor) -> Sequence[Tensor]:
        *args, active = params
        count = apply_one(count_p, active)

        def trip(lane: Tensor, *outputs: Tensor) -> Sequence[Tensor]:
            own = [x[lane] if flag else x for x, flag in zip(args, mapped, strict=True)]
            pairs = zip(outputs, control.call(member, own), strict=True)
            following = lane + 1
            return [following < count, following, *[rows.at[lane].set(y) for rows, y in pairs]]

        empty = [zeros(type.static_shape, type.dtype) for type in lockstep.result_types]
        return control.while_loop(asarray(True), trip, [asarray(0), *empty])[1:]

    def gang(*params: Tensor) -> Sequence[Tensor]:
        *args, is_scalar = params
        return control.cond(is_scalar, [lambda *x: control.call(lockstep, x), one_at_a_time], args)

    return build(lockstep.name, [*lockstep.param_types, TensorType(bool_)], gang)
