"""All that the probe knows of NumPy, TensorFlow and Tigon. None is imported for its sake."""

import contextvars
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Each is set once the program has imported it.
numpy: Any = None
tensorflow: Any = None
_kinds: dict[type, str] = {}


def unconverted(function: F) -> F:
    """Have both frameworks call `function` as it is, like a library's, when they trace."""
    function.__code__ = function.__code__.replace(co_filename="<frozen tigon verify>")
    vars(function)["autograph_info__"] = None
    return function


@unconverted
def is_tracing() -> bool:
    if tensorflow is not None and not tensorflow.executing_eagerly():
        return True
    regions = sys.modules.get("tigon.staging.trace.regions")  # eager code does not load staging
    return regions is not None and regions.active_region() is not None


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
    return list(tensorflow.nest.flatten(value, expand_composites=True))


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
