"""`tf.GradientTape`."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.autodiff.watching import for_user, wants_zeros
from tigon.core import tree
from tigon.core.tensor import ArrayMethods
from tigon.core.typing import ArrayLike
from tigon.tf._ops.gradients import conjugated
from tigon.tf._ops.indexed_slices import dense_leaves
from tigon.tf._ops.sparse_gradients import lookups_set_aside, may_look_up, with_lookups


def _has_gradient(x: Any) -> bool:
    """Whatever is no tensor is left for Tigon's tape to refuse."""
    return not isinstance(x, ArrayMethods) or x.type.differentiable


class GradientTape(tg.GradientTape):
    """`tigon.GradientTape`, with TensorFlow's conventions.

    The gradient by a complex source is the conjugate of Tigon's, so subtracting it descends. An
    integer may be watched, and has the gradient None. A Python number is a constant.
    A source of which only rows were gathered has IndexedSlices.
    """

    _follows_numbers = False

    def watch(self, sources: Any) -> None:
        """Record what depends on these tensors or variables, which may be nested."""
        super().watch([x for x in tree.flatten(sources)[0] if _has_gradient(x)])

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = "none",
    ) -> Any:
        """The gradient of the sum of `target` for each source. Both may be nested."""
        leaves, structure = tree.flatten(sources)
        target, output_gradients = dense_leaves(target), dense_leaves(output_gradients)
        fills_zeros = wants_zeros(unconnected_gradients)
        targets = set(map(id, tree.flatten(target)[0]))
        # A target that is a source depends on it, whether it was watched or not.
        if (both := [x for x in leaves if x is not None and id(x) in targets]) and self._recording:
            self.watch(both)
        floats = [x if _has_gradient(x) else None for x in leaves]
        weights = conjugated(output_gradients)
        if self._recording is None or not may_look_up(self._recording):
            found = super().gradient(target, floats, weights)
        else:
            with lookups_set_aside(self._recording, floats) as pieces:
                found = super().gradient(target, floats, weights)
            found = list(map(with_lookups, found, pieces, floats))
        found = conjugated(found)
        if fills_zeros:
            found = [
                x if x is not None else for_user(x, y, True)
                for x, y in zip(found, leaves, strict=True)
            ]
        return structure.build(found)

    def jacobian(
        self,
        target: ArrayLike,
        sources: Any,
        unconnected_gradients: Any = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target` by each element of each source."""
        return conjugated(super().jacobian(target, sources, unconnected_gradients))

    def batch_jacobian(
        self,
        target: ArrayLike,
        source: Any,
        unconnected_gradients: Any = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each `target[i]` by `source[i]`, stacked along axis 0."""
        return conjugated(super().batch_jacobian(target, source, unconnected_gradients))
