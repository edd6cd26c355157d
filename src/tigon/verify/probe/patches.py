"""Patches to the libraries that the program imports: fixed seeds, and watched tapes and draws."""

import functools
import random
import sys
from collections.abc import Callable
from typing import Any

from . import frameworks
from .calls import Recorder
from .frameworks import unconverted

SEED = 0


def hooks(recorder: Recorder) -> dict[str, Callable[[Any], None]]:
    """What to do as each library is imported."""

    def on_numpy(module: Any) -> None:
        frameworks.numpy = module

    def on_numpy_random(module: Any) -> None:
        module.seed(SEED)
        module.bit_generator.randbits = random.Random(SEED).getrandbits  # for `default_rng()`

    def on_tensorflow(module: Any) -> None:
        seeds = sys.modules.get("tensorflow.python.framework.random_seed")
        if seeds is None:  # a stand-in, such as `tigon.tf`
            return
        frameworks.tensorflow = module
        module.random.set_seed(SEED)
        # Every op that draws from the global stream asks here for its seed.
        _surround(seeds, "get_seed", recorder.drawing)
        _watch_tape(module.GradientTape, recorder)

    def on_tigon(module: Any) -> None:
        module.random.seed(SEED)
        _watch_tape(module.GradientTape, recorder)

    return {
        "numpy": on_numpy,
        "numpy.random": on_numpy_random,
        "tensorflow": on_tensorflow,
        "tigon": on_tigon,
    }


def _watch_tape(tape: type, recorder: Recorder) -> None:
    _surround(tape, "__enter__", recorder.opening_tape)
    _surround(tape, "__exit__", recorder.closing_tape)
    for name in ("gradient", "jacobian", "batch_jacobian"):
        _surround(tape, name, recorder.differentiating)


def _surround(owner: object, name: str, around: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @unconverted
    @functools.wraps(original)
    def surrounded(*args: Any, **kwargs: Any) -> Any:
        return around(original, args, kwargs)

    setattr(owner, name, surrounded)
