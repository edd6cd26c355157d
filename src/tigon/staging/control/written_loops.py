"""A data-dependent loop for Tigon's own functions, which are not converted."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.core.dispatch import is_staging
from tigon.core.tensor import Tensor
from tigon.ops.base.shaping import conform


def repeat_while(
    test: Callable[..., Tensor], step: Callable[..., Sequence[Tensor]], *state: Tensor
) -> Sequence[Tensor]:
    """`while test(*state): state = step(*state)`. Neither function may capture a tensor."""
    if not is_staging():
        while test(*state):
            state = tuple(step(*state))
        return state
    # `import tigon` loads this module, and must not load staging with it.
    from tigon.graph.builder import build
    from tigon.graph.control import while_p
    from tigon.staging.trace.callee import apply_control

    def trip(*old: Tensor) -> list[Tensor]:
        new = [conform(y, x.type.shape) for x, y in zip(old, step(*old), strict=True)]
        return [test(*new), *new]

    body = build("loop", [x.type for x in state], trip)
    return apply_control(while_p, [test(*state), *state], {"functions": (body,)})
