"""Running an op by its name."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from tigon.core import devices
from tigon.core.devices import find_device
from tigon.core.dispatch import apply, is_staging
from tigon.core.errors import staging_error
from tigon.core.parameters import signature_of
from tigon.core.primitive import PRIMITIVES, Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import Elementwise
from tigon.ops.base.foreign import Foreign

namespaces: list[Mapping[str, Any]] = []
"""Where the array functions are. `tigon`, which is written over this module, registers itself."""

# These mean something only in the IR.
_INTERNAL = frozenset(
    {"assigned", "bitcast", "check", "const", "dim", "each_member", "effect"}
    | {"accumulate", "can_factorise", "loosen", "new_stack", "reserve"}
)


def _function(name: str) -> Callable[..., Any] | None:
    """The function that checks and converts the operands of this op, if there is one."""
    for namespace in namespaces:
        found = namespace.get(name) if name in namespace["__all__"] else None
        if isinstance(found, Elementwise):
            return found
        is_ours = inspect.isfunction(found) and found.__module__.startswith("tigon.ops.")
        if is_ours and found is not execute and "Tensor" in found.__annotations__.get("return", ""):
            return found
    primitive = _primitive(name)
    if isinstance(primitive, Foreign):
        return primitive.function
    return primitive if isinstance(primitive, Elementwise) else None


def _primitive(name: str) -> Primitive | None:
    found = PRIMITIVES.get(name)
    return found if found and found.numpy is not None and name not in _INTERNAL else None


def list_ops() -> list[str]:
    """The names that `execute` knows: the array functions, the primitives, and your own ops."""
    names = {*PRIMITIVES, *[name for namespace in namespaces for name in namespace["__all__"]]}
    return sorted(name for name in names if _function(name) or _primitive(name))


def execute(
    op_name: str,
    inputs: Sequence[ArrayLike],
    attrs: Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    num_outputs: int | None = None,
) -> list[Tensor]:
    """Run the op of this name on a list of inputs, and return the list of its results.

    For an array function, `attrs` holds its keyword arguments. The name and attributes that an
    `op_callback` is given work too. If `num_outputs` is given, the op must have so many results.

    >>> execute("sum", [x], {"axis": 0})
    """
    if not isinstance(op_name, str):
        raise TypeError(f"execute: `op_name` must be a string, got {type(op_name).__name__}")
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"execute: `inputs` must be a list, got {type(inputs).__name__}")
    if attrs is not None and not isinstance(attrs, Mapping):
        raise TypeError(f"execute: `attrs` must be a dict, got {type(attrs).__name__}")
    expected = None if num_outputs is None else operator.index(num_outputs)
    with nullcontext() if device is None else devices.device(find_device("execute", device)):
        result = _bind(op_name, inputs, attrs or {})()
    results = list(result) if isinstance(result, tuple | list) else [result]
    if expected not in (None, len(results)):
        raise ValueError(f"{op_name}: `num_outputs` is {expected}, but it has {len(results)}")
    return results


def _bind(name: str, inputs: Sequence[Any], attrs: Attrs) -> Callable[[], Any]:
    """The call to make: of the array function if the arguments fit it, or else the primitive."""
    function, primitive = _function(name), _primitive(name)
    problems = []
    if function is not None:
        signature = _signature(function)
        arrays = signature.parameters.get("arrays")  # `concat` and its kin take one list.
        args = [inputs] if arrays and arrays.kind is not arrays.VAR_POSITIONAL else inputs
        if (problem := _mismatch(signature, args, attrs)) is None:
            return lambda: function(*args, **attrs)
        problems.append(problem)
    if primitive is not None and not isinstance(primitive, Elementwise):
        if (problem := _mismatch(signature_of(primitive.type_rule), inputs, attrs)) is None:
            return lambda: _run_primitive(primitive, inputs, attrs)
        problems.append(problem)
    if problems:
        raise TypeError(f"{name}: {problems[0]}")
    import difflib  # Only for this message.

    close = difflib.get_close_matches(name.lower(), list_ops(), n=1)
    hint = f"did you mean {close[0]!r}?" if close else "`tigon.list_ops()` gives the names"
    raise ValueError(f"execute: there is no op named {name!r}; {hint}")


_PLAIN = inspect.Parameter("x", inspect.Parameter.POSITIONAL_ONLY)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if not isinstance(function, Elementwise):
        return inspect.signature(function)
    return inspect.Signature([_PLAIN.replace(name=f"x{n + 1}") for n in range(function.arity)])


def _mismatch(signature: inspect.Signature, inputs: Sequence[Any], attrs: Attrs) -> str | None:
    try:
        signature.bind(*inputs, **attrs)
    except TypeError as error:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        return f"{error}; it takes {inspect.Signature(bare)}"
    return None


def _run_primitive(primitive: Primitive, inputs: Sequence[Any], attrs: Attrs) -> Sequence[Tensor]:
    if is_staging():
        raise staging_error(
            f"the primitive `{primitive.name}` is run by name in a staged function",
            cause="compiled code relies on the checks that array functions make on attributes",
            fix="name the array function, and give its keyword arguments as the attributes",
        )
    attrs = {name: tuple(value) if type(value) is list else value for name, value in attrs.items()}
    return apply(primitive, list(map(asarray, inputs)), attrs)
