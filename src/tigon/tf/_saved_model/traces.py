"""Which traces of a function are saved, and how one becomes a signature."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from tigon.core import parameters, tree
from tigon.core.tensor import ArrayMethods
from tigon.export.interface import as_specs, interface_of
from tigon.staging.api.function import ConcreteFunction, StagedFunction
from tigon.staging.dispatch.signatures import is_spec
from tigon.staging.trace.templates import Hole
from tigon.tf._ops.control import numbers_as_tensors
from tigon.tf._ops.functions import Call, Function
from tigon.tf._ops.specs import TensorSpec

_MAX_RANK = 5
_MAX_TRACES_OF_A_CALL = 64


class NotASignature(ValueError):
    """A function's result is not what a signature can give."""


def _with_ranks(call: Call) -> list[Call]:
    """A trace has one rank for each argument, so a spec of any rank stands for several."""
    leaves, structure = tree.flatten(call, is_spec)
    count = sum(is_spec(x) and x.shape is None for x in leaves)
    ranks = range(_MAX_RANK + 1)
    choices: Iterable[tuple[int, ...]] = itertools.product(ranks, repeat=count)
    if len(ranks) ** count > _MAX_TRACES_OF_A_CALL:
        choices = [(rank,) * count for rank in ranks]

    def ranked(chosen: Iterator[int]) -> Call:
        specs = [
            TensorSpec([None] * next(chosen), x.dtype) if is_spec(x) and x.shape is None else x
            for x in leaves
        ]
        return cast(Call, structure.build(specs))

    return [ranked(iter(choice)) for choice in choices]


def _traced(function: Any, call: Call) -> list[ConcreteFunction]:
    """A trace for each choice of ranks that the function takes.

    They are of a function of their own, so that Python numbers in the result become tensors first.
    """

    def saved(*args: Any, **kwargs: Any) -> Any:
        return numbers_as_tensors(function(*args, **kwargs))

    traces, errors = [], []
    for args, kwargs in _with_ranks(call):
        try:
            traces.append(
                StagedFunction(saved, None, "numpy").get_concrete_function(*args, **kwargs)
            )
        except (ValueError, IndexError, TypeError) as error:
            errors.append(error)
    if not traces:
        raise errors[-1]
    # An error that follows an effect is staged, and its trace has no result.
    return [trace for trace in traces if _result(trace) is not None] or traces


def _result(trace: ConcreteFunction) -> Any:
    return interface_of(trace)[1].bindings.result


def signature_of(function: Function | ConcreteFunction) -> inspect.Signature:
    return parameters.signature_of(_staged(function))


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


def traces_of(function: Function | ConcreteFunction) -> list[list[ConcreteFunction]]:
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


def as_signature(key: str, function: Any) -> list[ConcreteFunction]:
    """Traces that take their inputs by keyword, and give a dict."""
    is_declared = isinstance(function, Function) and function._declared_call() is not None
    if not (is_declared or isinstance(function, ConcreteFunction)):
        raise ValueError(
            f"the signature {key!r} must be a concrete function, or a `tf.function` with an "
            "`input_signature`"
        )
    (call,) = _calls(function)
    names, (leaves, structure) = _input_names(function, call), tree.flatten(call, is_spec)

    def serve(**inputs: Any) -> Any:
        given = (inputs[name] for name in names)
        args, kwargs = structure.build(next(given) if is_spec(x) else x for x in leaves)
        result = _staged(function)(*args, **kwargs)
        if not isinstance(result, Mapping):
            outputs = result if isinstance(result, list | tuple) else [result]
            result = {f"output_{number}": y for number, y in enumerate(outputs)}
        return dict(result)

    specs = dict(zip(names, filter(is_spec, leaves), strict=True))
    traces = _traced(serve, ((), specs))
    result = _result(traces[0])
    if not result or not all(isinstance(y, Hole | ArrayMethods) for y in result.values()):
        raise NotASignature(f"the signature {key!r} must give a tensor, or a list or dict of them")
    return traces
