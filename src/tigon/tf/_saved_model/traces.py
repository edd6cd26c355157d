"""Which traces of a function are saved, and how one becomes a signature."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from tigon.core import tree
from tigon.export.interface import as_specs, interface_of
from tigon.staging.api.function import ConcreteFunction, StagedFunction
from tigon.staging.dispatch.signatures import is_spec
from tigon.tf._ops.control import numbers_as_tensors
from tigon.tf._ops.functions import Call, Function


def _traced(function: Any, call: Call) -> ConcreteFunction:
    """In a function of its own, so that Python numbers in the result become tensors first."""

    def saved(*args: Any, **kwargs: Any) -> Any:
        return numbers_as_tensors(function(*args, **kwargs))

    return StagedFunction(saved, None, "numpy").get_concrete_function(*call[0], **call[1])


def signature_of(function: Function | ConcreteFunction) -> inspect.Signature:
    return inspect.signature(_staged(function))


def _calls(function: Function | ConcreteFunction) -> list[Call]:
    """With every default filled in, as TensorFlow compares them."""
    if isinstance(function, ConcreteFunction):
        interface = interface_of(function)[1]
        count, values = interface.positional, as_specs(tuple(interface.arguments))
        given = [(values[:count], dict(zip(interface.names[count:], values[count:], strict=True)))]
    else:
        given = function._saved_calls()
    calls = {}
    for args, kwargs in given:
        bound = signature_of(function).bind(*args, **kwargs)
        bound.apply_defaults()
        calls[repr(bound)] = bound.args, bound.kwargs
    return list(calls.values())


def _staged(function: Function | ConcreteFunction) -> Any:
    return function._staged if isinstance(function, ConcreteFunction) else function


def traces_of(function: Function | ConcreteFunction) -> list[ConcreteFunction]:
    return [_traced(_staged(function), call) for call in _calls(function)]


def _input_names(function: Any, call: Call) -> list[str]:
    """A spec's own name, or else its parameter's, which is numbered if it holds several."""
    names = []
    for name, value in signature_of(function).bind(*call[0], **call[1]).arguments.items():
        specs = filter(is_spec, tree.flatten(value, is_spec)[0])
        for number, spec in enumerate(specs):
            names.append(getattr(spec, "name", None) or (f"{name}_{number}" if number else name))
    if len(set(names)) < len(names):
        raise ValueError(f"the inputs of a signature need distinct names, and have {names}")
    return names


def as_signature(key: str, function: Any) -> tuple[list[str], ConcreteFunction]:
    """The names of its inputs, and a trace that takes those by keyword and gives a dict."""
    is_declared = isinstance(function, Function) and function._declared_call() is not None
    if not (is_declared or isinstance(function, ConcreteFunction)):
        raise ValueError(
            f"the signature {key!r} must be a concrete function, or a `tf.function` with an "
            f"`input_signature` whose specs have ranks"
        )
    (call,) = _calls(function)
    names, (leaves, structure) = _input_names(function, call), tree.flatten(call, is_spec)

    def serve(**inputs: Any) -> Any:
        given = (inputs[name] for name in names)
        args, kwargs = structure.build(next(given) if is_spec(x) else x for x in leaves)
        result = _staged(function)(*args, **kwargs)
        if isinstance(result, Mapping):
            return dict(result)
        outputs = result if isinstance(result, list | tuple) else [result]
        return {f"output_{number}": y for number, y in enumerate(outputs)}

    specs = dict(zip(names, filter(is_spec, leaves), strict=True))
    return sorted(names), _traced(serve, ((), specs))
