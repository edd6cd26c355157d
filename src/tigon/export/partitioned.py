"""`partitioned_call`: calls a function, with each of its ops on the device that it asks for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tigon.backends import check_backend
from tigon.backends.devices.local import AS_WRITTEN
from tigon.core.devices import placed
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import as_dtype
from tigon.core.placement import placement
from tigon.core.typing import DTypeLike, Nest
from tigon.export.function_library import FunctionRef, resolve_function
from tigon.export.graph_function import GraphFunction
from tigon.staging.trace.templates import holes


def partitioned_call(
    args: Sequence[Nest],
    f: FunctionRef,
    tout: Sequence[DTypeLike] | None = None,
    config: Mapping[str, Any] | None = None,
    executor_type: str | None = None,
) -> Nest:
    """Call `f` on the list `args`, cut into one piece for each device and stage.

    `f` is a concrete or loaded function, its name in the default library, or a `NameAttrList`.
    Independent pieces run at the same time, and effects keep their order. The result is what `f`
    returns, which may be None.

    `tout` lists the dtypes that the tensors in the result must have. `executor_type` names the back
    end, in place of the function's own. `config={"optimise": False}` runs each op as it is written,
    on NumPy. In a staged function the call is part of that function, and is compiled as it is.
    """
    function = resolve_function(f, "partitioned_call", "f")
    if not isinstance(args, list | tuple):
        raise TypeError(f"partitioned_call: `args` must be a list, got {type(args).__name__}")
    backend = _backend(config, executor_type)
    if tout is not None:
        _check_dtypes(function, tout)
    if backend is None or is_staging():
        return function(*args)
    with placed(placement.get()._replace(backend=backend)):
        return function(*args)


def _backend(config: Any, executor_type: Any) -> str | None:
    """The back end that the options ask for. None leaves the function its own."""
    if executor_type is not None and not isinstance(executor_type, str):
        kind = type(executor_type).__name__
        raise TypeError(f"partitioned_call: `executor_type` must be a string, got {kind}")
    try:
        backend = check_backend(executor_type) if executor_type else None
    except ValueError as error:
        raise ValueError(f"partitioned_call: `executor_type`: {error}") from None
    if config is None:
        return backend
    if not isinstance(config, Mapping):
        raise TypeError(f"partitioned_call: `config` must be a dict, got {type(config).__name__}")
    for key, value in config.items():
        if key != "optimise" or not isinstance(value, bool):
            raise ValueError(
                f"partitioned_call: `config` has {key!r}: {value!r}; "
                f"its one setting is 'optimise', which is True or False"
            )
    if config.get("optimise", True):
        return backend
    if backend not in (None, "numpy"):
        raise ValueError(
            f"partitioned_call: the {backend!r} back end always optimises; "
            f"leave `executor_type` out to switch that off"
        )
    return AS_WRITTEN


def _check_dtypes(function: GraphFunction, tout: Any) -> None:
    """Before the call, so that a mismatch has no effects."""
    if not isinstance(tout, list | tuple):
        raise TypeError(f"partitioned_call: `tout` must be a list, got {type(tout).__name__}")
    expected = [as_dtype(dtype).name for dtype in tout]
    count = len(holes(function._interface.bindings.result))
    found = [type.dtype.name for type in function._ir.result_types[:count]]
    if expected != found:
        raise TypeError(
            f"partitioned_call: `tout` is {expected}, but `{function.name}` gives {found}"
        )
