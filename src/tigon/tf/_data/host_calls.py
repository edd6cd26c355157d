"""Takes the ops on strings out of a mapped function, so that the rest of it can be compiled.

    def load(path):                              in Python:  data = read_file(path)
        x = decode_jpeg(read_file(path))    =>               x = decode_jpeg(data)
        return resize(x, size) / 255             compiled:   resize(x, size) / 255

An eager run on the first element records the calls. The trace is then given the numbers that they
gave as arguments, and must make just the same calls. If it does not, as when one stands under a
condition, the function is not staged. Host ops change nothing, so they may run ahead of the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.dispatch import EAGER, handled_by
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.staging.python.calls import resolve
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import forwarding
from tigon.tf._ops.conversion import static_value
from tigon.tf._ops.host import HostValue, Interceptor, host_only, interceptor


class _Earlier(NamedTuple):
    """Stands for a value: a tensor of the element, or a result of an earlier call."""

    number: int


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: list[Any]
    """The leaves of `(args, kwargs)`: constants, or `_Earlier`."""
    structure: tree.Structure
    results: tree.Structure


def _is_earlier(leaf: Any) -> bool:
    return type(leaf) is _Earlier


def _is_number(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, HostValue)


def _with_interceptor(intercept: Interceptor | None, f: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = interceptor.set(intercept)
    try:
        return f(*args, **kwargs)
    finally:
        interceptor.reset(token)


def _is_same_constant(recorded: Any, traced: Any) -> bool:
    if isinstance(recorded, Tensor) and isinstance(traced, Tensor):
        with handled_by(EAGER):
            ours, theirs = recorded._numpy(), static_value(traced)
        return theirs is not None and ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    if type(recorded) is type(traced) is np.ndarray:
        return bool(recorded.dtype == traced.dtype and np.array_equal(recorded, traced))
    if type(recorded) in (bool, int, float, str, bytes, slice):
        return type(traced) is type(recorded) and repr(traced) == repr(recorded)
    # The function may assign to a variable before the call.
    return recorded is traced and not isinstance(recorded, ArrayMethods)


class HostCalls:
    """The calls of host ops that a function makes for an element."""

    def __init__(self, element: Any) -> None:
        self._values, self._structure = tree.flatten(element)
        self._calls: list[_Call] = []
        self._element_size = len(self._values)

    def record(self, run: Callable[[], Any]) -> Any:
        """`run()`, which calls the function eagerly on the element."""
        return _with_interceptor(self._record_call, run)

    def _record_call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = _with_interceptor(None, function, *args, **kwargs)
        leaves, structure = tree.flatten((args, kwargs))
        results, nesting = tree.flatten(result)
        self._calls.append(_Call(function, _referring(leaves, self._values), structure, nesting))
        self._values += results
        return result

    @property
    def is_needed(self) -> bool:
        """Whether the function cannot be staged as it is."""
        return bool(self._calls) or any(isinstance(x, HostValue) for x in self._values)

    @property
    def number_count(self) -> int:
        """How many numbers the recorded element and calls hand to the rest of the function."""
        return sum(value.size for value in self._values if _is_number(value))

    def run(self, element: Any) -> list[Any]:
        """The values for another element: its own tensors, and then the results of each call."""
        values = self._structure.leaves_of(element)
        for function, arguments, structure, nesting in self._calls:
            args, kwargs = structure.build(_resolved(arguments, values))
            values += nesting.leaves_of(function(*args, **kwargs))
        return values

    @staticmethod
    def numbers(values: list[Any]) -> list[Tensor]:
        """The arguments for `remainder`."""
        return list(filter(_is_number, values))

    @staticmethod
    def completed(result: Any, values: list[Any]) -> Any:
        """The function's result, from that of `remainder`."""
        leaves, structure = tree.flatten(result, _is_earlier)
        return structure.build(_resolved(leaves, values))

    def remainder(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The rest of the function, to be staged. It reads nothing of the recorded strings."""

        @forwarding
        def rest(*numbers: Tensor) -> Any:
            given = iter(numbers)
            values = [next(given) if _is_number(x) else x for x in self._values]
            replay = _Replay(self._calls, values, self._element_size)
            element = self._structure.build(values)
            args = element if type(element) is tuple else [element]
            result = _with_interceptor(replay, resolve(function), *args)
            leaves, structure = tree.flatten(result)
            strings = [x if isinstance(x, HostValue) else None for x in values]
            return structure.build(_referring(leaves, strings))

        return rest


def _referring(leaves: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The leaves, with an `_Earlier` for each that is one of these tensors."""
    numbers = {id(x): n for n, x in enumerate(values) if isinstance(x, Tensor | HostValue)}
    return [_Earlier(numbers[id(x)]) if id(x) in numbers else x for x in leaves]


def _resolved(leaves: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    return [values[x.number] if type(x) is _Earlier else x for x in leaves]


class _Replay:
    """In a trace, answers each call with the values that stand for its results."""

    def __init__(self, calls: list[_Call], values: list[Any], start: int) -> None:
        self._calls, self._values, self._next_value = iter(calls), values, start

    def __call__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        call, (leaves, structure) = next(self._calls, None), tree.flatten((args, kwargs))
        is_expected = call is not None and (call.function, call.structure) == (function, structure)
        if call is None or not is_expected or current_region().parent is not None:
            raise host_only()
        for recorded, traced in zip(call.arguments, leaves, strict=True):
            if _is_earlier(recorded):
                is_same = traced is self._values[recorded.number]
            else:
                is_same = _is_same_constant(recorded, traced)
            if not is_same:
                raise host_only()
        result = call.results.build(self._values[self._next_value :])
        self._next_value += len(call.results.leaves_of(result))
        return result
