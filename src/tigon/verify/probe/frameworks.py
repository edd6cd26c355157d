"""All that the probe knows of NumPy, TensorFlow and Tigon. None is imported for its sake."""

import contextvars
import functools
import random
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from .calls import Recorder

SEED = 0

F = TypeVar("F", bound=Callable[..., Any])

numpy: Any = None
_tensorflow: Any = None
_tigon: Any = None
_kinds: dict[type, str] = {}


def unconverted(function: F) -> F:
    """Have both frameworks call `function` as it is, like a library's, when they trace."""
    function.__code__ = function.__code__.replace(co_filename="<frozen tigon verify>")
    vars(function)["autograph_info__"] = None
    return function


@unconverted
def is_tracing() -> bool:
    if _tensorflow is not None and not _tensorflow.executing_eagerly():
        return True
    return _tigon is not None and _tigon.staging.regions.active_region() is not None


def hooks(recorder: "Recorder") -> dict[str, Callable[[Any], None]]:
    """What to do as each library is imported."""

    def on_numpy(module: Any) -> None:
        global numpy
        numpy = module

    def on_numpy_random(module: Any) -> None:
        module.seed(SEED)
        module.bit_generator.randbits = random.Random(SEED).getrandbits  # for `default_rng()`

    def on_tensorflow(module: Any) -> None:
        global _tensorflow
        seeds = sys.modules.get("tensorflow.python.framework.random_seed")
        if seeds is None:  # a stand-in, such as `tigon.tf`
            return
        _tensorflow = module
        module.random.set_seed(SEED)
        # Every op that draws from the global stream asks here for its seed.
        _surround(seeds, "get_seed", recorder.drawing)
        _watch_tape(module.GradientTape, recorder)

    def on_tigon(module: Any) -> None:
        global _tigon
        _tigon = module
        module.random.seed(SEED)
        _watch_tape(module.GradientTape, recorder)

    return {
        "numpy": on_numpy,
        "numpy.random": on_numpy_random,
        "tensorflow": on_tensorflow,
        "tigon": on_tigon,
    }


def kind_of(value: object) -> str:
    """`tf` or `tigon` for a tensor; `variable`, `array`, `composite`; or else nothing."""
    cls = type(value)
    if cls not in _kinds:
        bases = {(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__}
        _kinds[cls] = next((kind for base, kind in _BASES.items() if base in bases), "")
    return _kinds[cls]


_BASES = {
    ("tensorflow", "Variable"): "variable",
    ("tigon", "Variable"): "variable",
    ("keras", "Variable"): "variable",
    ("tensorflow", "CompositeTensor"): "composite",
    ("tensorflow", "Tensor"): "tf",
    ("tigon", "Tensor"): "tigon",
    ("numpy", "ndarray"): "array",
    ("numpy", "generic"): "array",
}


def components(value: Any) -> list[Any]:
    """The tensors of a sparse or ragged one."""
    return list(_tensorflow.nest.flatten(value, expand_composites=True))


def as_array(value: Any) -> Any:
    """The value of a tensor, variable or array; None if it has none, as one from a trace."""
    try:
        return numpy.asarray(value if kind_of(value) == "array" else value.numpy())
    except Exception:
        return None


def unrecorded(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` where no tape of the program sees it."""
    context = contextvars.Context()  # Tigon's tapes belong to a context
    tapes = sys.modules.get("tensorflow.python.eager.record")
    if tapes is None:
        return context.run(function, *args)
    with tapes.stop_recording():
        return context.run(function, *args)


def trace_count(function: Any) -> int:
    if hasattr(function, "experimental_get_tracing_count"):
        return int(function.experimental_get_tracing_count())
    return int(getattr(function, "trace_count", 0))


def _watch_tape(tape: type, recorder: "Recorder") -> None:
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
