"""What tapes and accumulators share: whose ops they see, and checks on their arguments."""

from __future__ import annotations

import enum
import math
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypeAlias

from tigon.autodiff.waiting import arguments_from_elsewhere, current_job, is_waiting
from tigon.core.callee import invoke_p
from tigon.core.dispatch import EAGER, Handler, Route, chain, entered, open_derivatives
from tigon.core.dtypes import DType
from tigon.core.errors import StagingError, staging_error, user_location
from tigon.core.observers import Observer, active
from tigon.core.primitive import Op
from tigon.core.tensor import ArrayMethods, Dim, Tensor
from tigon.core.variable import Variable
from tigon.ops.array.creation import full_like
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.base.followed_numbers import DroppedGradient
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import conform, reshape, zeros_like
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO, all_live

UnconnectedGradients: TypeAlias = Literal["none", "zero"] | enum.Enum
"""What an unconnected source gets. TensorFlow's enumeration has the same two values."""


def current_thread_or_task() -> object:
    """The asyncio task that is running, or else the thread."""
    # Importing asyncio takes long, and a program that has not done so has no tasks.
    if "_asyncio" in sys.modules and (loop := sys.modules["_asyncio"]._get_running_loop()):
        return sys.modules["asyncio"].current_task(loop)
    return threading.get_ident()


class Watcher(Observer):
    """An observer that follows derivatives, in the one thread or task that entered its block."""

    def __init__(self) -> None:
        Observer.__init__(self)  # Each `super` would cost a hundredth of a small gradient.
        self._owner: object = None
        """The thread or task that entered the block, or None if the ops of all count."""
        self._route: Route | None = None
        self._is_alone = True
        """Whether no other derivative was open, in any thread, when the block was entered."""
        self._home: Handler | None = None
        """The end of the chain where it was first used: NumPy, or one part of a trace."""
        self._readers: frozenset[object] = frozenset()
        """The other threads and tasks that have read a variable in the block."""
        self._taken: tuple[Tensor, ...] = ()
        """Of our tensors, those whose values another thread has taken, and may have handed back."""
        self._taken_by: tuple[tuple[object, Tensor], ...] = ()
        """Those that a job has taken, which count once our thread waits for it."""

    def __enter__(self) -> Self:
        if self._links:
            raise RuntimeError(f"this {type(self).__name__} is already active")
        self._require_home("entered")
        self._owner = current_thread_or_task()
        self._is_alone = not open_derivatives
        if self._home is EAGER and self._follows_numbers:
            open_derivatives.append(self)
        return Observer.__enter__(self)

    def __exit__(self, *exception: object) -> None:
        Observer.__exit__(self)
        if self in open_derivatives:
            open_derivatives.remove(self)

    def _note_op(self, op: Op) -> None:
        """Note that another thread or task has run this op."""
        raise NotImplementedError

    def _note_read(self, variable: Variable, value: Tensor) -> None:
        """Follow the value that a read of the variable gave, in any thread."""
        raise NotImplementedError

    def _tracks(self, tensor: Tensor) -> bool:
        """Whether it depends on what we watch, whichever thread computed it."""
        raise NotImplementedError

    def _note_lost(self, tensors: Sequence[Tensor]) -> None:
        """Note that these may depend on what was taken, in a way that we cannot follow."""
        raise NotImplementedError

    def _note_foreign_read(self, variable: Variable, value: Tensor) -> None:
        self._readers |= {current_thread_or_task()}
        self._note_read(variable, value)

    def _note_taken(self, tensor: Tensor) -> None:
        """Another thread or task has made a Python number or a NumPy array of this tensor.

        That cannot be traced, so from now on any constant here may be that number. A thread that
        reads the variables by itself, as to serve a model in training, is on work of its own unless
        ours waits for it.
        """
        if not self._tracks(tensor):
            return
        if self not in active(Watcher) and current_thread_or_task() in self._readers:
            self._taken_by += ((current_job(_on_wait), tensor),)
            if not is_waiting(self._owner):
                return
        self._taken += (tensor,)

    def _check_constants(self, op: Op) -> None:
        """For an op that follows the taking of a value. A staged function may hold constants."""
        constants = [x for x in op.inputs if x.type.differentiable and not self._tracks(x)]
        if constants and all(map(self._tracks, arguments_from_elsewhere())):
            constants = []
        if constants or op.primitive is invoke_p:
            self._note_lost(op.outputs)

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        value = outer.read(variable)
        self._note_read(variable, value)
        return value

    def _call_in_all_threads(self, call: Callable[..., Any], *args: Any) -> Any:
        """Make a call, and follow what other threads compute from our tensors while it lasts.

        That suits sources which are the call's own, so that unrelated work cannot come by them.
        """
        self._owner = None
        self._route = route = Route(self._follows, chain.get(), entered.get())
        token = entered.set((*route.around, route.follows))
        try:
            return call(*args)
        finally:
            self._route = None
            entered.reset(token)

    def _is_ours(self) -> bool:
        return self._owner is None or current_thread_or_task() == self._owner

    def _require_home(self, action: str) -> None:
        """Raise unless this is the same eager code, or part of a trace, as at its first use."""
        base = chain.get().base
        if self._home is None:
            self._home = base
        elif base is not self._home:
            raise self._boundary_error(action)

    def _require_visible(self, all_known: bool) -> None:
        """From inside a staged branch or loop, one may ask only about tensors from before it."""
        if self._home is None or chain.get().base is self._home:
            return
        if self._home is EAGER or not all_known:
            raise self._boundary_error("asked for a derivative")

    def _boundary_error(self, action: str) -> StagingError:
        name = type(self).__name__
        return staging_error(
            f"a {name} is {action} across the edge of a staged function, branch or loop",
            cause="it sees such a piece of code as one op, and nothing of what happens inside",
            fix=f"make and use the {name} on the same side",
        )

    def _on_other_owner(self) -> None:
        """A derivative is wanted through an op that another thread or task ran."""
        problem = (
            f"part of this result was computed in another task or thread than the one that "
            f"entered the {type(self).__name__}"
        )
        if self._follows_numbers:
            raise DroppedGradient(
                f"{problem}, which would drop the gradient; use `tigon.grad` or `tigon.jvp`, which "
                f"follow other threads, or treat that part as a constant with `stop_gradient`, "
                f"or with `.item()` or `.numpy()` in that thread"
            )
        place = user_location()
        warnings.warn_explicit(
            f"{problem}, and counts as a constant",
            RuntimeWarning,
            place.file if place else __file__,
            place.line if place else 0,
        )


def _on_wait(job: object) -> None:
    for watcher in active(Watcher):
        watcher._taken += tuple(tensor for taker, tensor in watcher._taken_by if taker is job)


def check_source(source: Any, caller: str) -> None:
    if not isinstance(source, ArrayMethods):
        raise TypeError(
            f"{caller}: expected a tensor or a variable, got {type(source).__name__}; "
            f"convert it with `tigon.asarray` before you compute with it"
        )
    if source.dtype.kind not in "fc":
        raise TypeError(
            f"{caller}: cannot differentiate with respect to {source.type}, which is not a float; "
            f"convert it with `astype` first"
        )


def derivative_for(primal: ArrayMethods, value: Any, role: str) -> Tensor:
    """`value` as a tangent or cotangent of `primal`."""
    derivative, wanted = asarray(value, primal.dtype), primal.type
    pairs = zip(derivative.type.shape, wanted.shape, strict=False)
    if derivative.ndim != primal.ndim or any(None not in p and p[0] != p[1] for p in pairs):
        raise ValueError(f"{role} is {derivative.type}, but belongs to a value of {wanted}")
    if wanted.size is None or derivative.type.size is None:
        for got, expected in zip(derivative._shape, primal._shape, strict=True):
            raise_if(got != expected, ValueError(f"{role} differs in shape from its value"))
    return conform(derivative, wanted.shape)


def gradient_term(x: Tensor, value: Any, role: str) -> Tensor:
    """The gradient that a user's rule gave for `x`, checked against the type of `x`."""
    return derivative_for(x, full_like(x, value) if is_weak(value) else value, role)


def wants_zeros(unconnected_gradients: UnconnectedGradients) -> bool:
    """Whether the choice is "zero" and not "none". Any other is a ValueError."""
    choice = getattr(unconnected_gradients, "value", unconnected_gradients)
    if choice not in ("none", "zero"):
        raise ValueError(f"unconnected_gradients must be 'none' or 'zero', got {choice!r}")
    return bool(choice == "zero")


def for_user(derivative: Tensor | None, value: Any, fills_zeros: bool) -> Tensor | None:
    """The derivative of `value`, as it is handed out."""
    if derivative is not None:
        return all_live(derivative)
    return zeros_like(value) if fills_zeros and value is not None else None


def one_hot(index: Tensor, shape: Sequence[Dim], dtype: DType) -> Tensor:
    """The seed for one row or column of a Jacobian."""
    is_chosen = iota(math.prod(shape)) == index
    return reshape(where(is_chosen, asarray(1, dtype), STRUCTURAL_ZERO), shape)
