"""`checkpoint`: a function whose inner values are computed again for its gradient."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import ParamSpec, TypeVar

from tigon.autodiff.functional import TransformedFunction
from tigon.autodiff.tape import GradientTape
from tigon.autodiff.watching import Watcher
from tigon.core.dispatch import chain, is_staging
from tigon.core.observers import active
from tigon.staging.python.calls import call_carrying
from tigon.staging.trace.eager_needs import is_carrying
from tigon.transforms.recomputing import apart, marked_for_recomputing

P = ParamSpec("P")
R = TypeVar("R")


def checkpoint(f: Callable[P, R]) -> Callable[P, R]:
    """`f`, but reverse mode keeps only its inputs, and computes its inner values again.

    That trades one more run of its ops for their memory. Its Python code runs once, so prints,
    assignments and random draws are not repeated. Long staged loops do this by themselves.
    """
    if not callable(f):
        raise TypeError(f"checkpoint: expected a function, got {type(f).__name__}")

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with ExitStack() as blocks:
            if is_staging():
                blocks.enter_context(marked_for_recomputing())
            # A second watcher would have to know the new values for the old.
            if len(watchers := active(Watcher)) == 1 and isinstance(watchers[0], GradientTape):
                blocks.enter_context(watchers[0]._forgetting(apart if is_staging() else None))
            run = call_carrying if is_carrying.get() and not is_staging() else chain.get().base.call
            result: R = run(f, args, kwargs)
            return result

    return TransformedFunction(call, f, checkpoint)
