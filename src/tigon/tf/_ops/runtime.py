"""What TensorFlow programs ask of the runtime: modes, scopes, and calls into Python."""

from __future__ import annotations

import contextlib
import enum
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import tigon as tg
from tigon.core.dispatch import is_staging
from tigon.staging.dispatch.signatures import is_spec
from tigon.staging.trace.refusals import run_eagerly
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import HostValue
from tigon.tf._ops.seeds import outside_any_pass
from tigon.tf._ops.string_tensors import is_string_dtype


class UnconnectedGradients(enum.Enum):
    """What a tape gives for a source on which nothing depends."""

    NONE = "none"
    ZERO = "zero"


def executing_eagerly() -> bool:
    """True, in a staged function too, which must give the eager answer."""
    return True


@contextlib.contextmanager
def control_dependencies(control_inputs: Any) -> Iterator[None]:
    """Effects happen in program order, so this changes nothing."""
    yield


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """A block that runs eagerly. A staged function that has one runs as plain Python."""
    require_eager("enters `init_scope`")
    yield


def device(device_name: str | None) -> contextlib.AbstractContextManager[Any]:
    """`tigon.device`. As in TensorFlow, the CPU stands in for a GPU that is not there."""
    is_gpu = re.fullmatch(r"/?(device:)?gpu(:\d+)?", device_name or "", re.IGNORECASE)
    return tg.device("CPU:0" if is_gpu else device_name)


def require_eager(what: str) -> None:
    """Make a staged function that gets here run as plain Python."""
    if is_staging():
        raise run_eagerly(f"a staged function {what}", "do that outside, and pass tensors in")


def _result(value: Any, kind: Any) -> Any:
    if isinstance(value, HostValue) and is_spec(kind):
        return kind._fitted(value, "the result")
    dtype = kind.dtype if is_spec(kind) else kind
    return convert_to_tensor(value, dtype) if is_string_dtype(dtype) else tg.asarray(value, dtype)


def _python_call(
    func: Callable[..., Any], inputs: Any, types: Any, prepare: Callable[[Any], Any]
) -> Any:
    require_eager("calls `py_function` or `numpy_function`")
    tensors = [x if isinstance(x, HostValue) else convert_to_tensor(x) for x in inputs]
    results = outside_any_pass(func, *map(prepare, tensors))
    kinds = types if isinstance(types, list | tuple) else [types]
    if not isinstance(results, list | tuple) or len(kinds) == 1 != len(results):
        results = [] if results is None else [results]
    pairs = zip(results, kinds, strict=True)
    outputs = [_result(y, kind) for y, kind in pairs]
    return outputs if kinds is types else outputs[0]


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """`func(*inp)` on tensors, with results of the dtypes `Tout`. Without `inp`, a decorator."""
    if func is None:
        return functools.partial(py_function, Tout=Tout)
    if inp is None:
        return functools.wraps(func)(lambda *args: py_function(func, args, Tout))
    return _python_call(func, inp, Tout, lambda x: x)


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Like `py_function`, on NumPy arrays."""
    if func is None:
        return functools.partial(numpy_function, Tout=Tout)
    if inp is None:
        return functools.wraps(func)(lambda *args: numpy_function(func, args, Tout))
    return _python_call(func, inp, Tout, lambda x: x._numpy().copy()[()])
