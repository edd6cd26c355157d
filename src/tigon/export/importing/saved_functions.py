"""The functions of a loaded SavedModel. Each trace is checked and compiled on its first call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.export.importing.reading import Body
from tigon.export.importing.running import as_operand, refuse_saved, run
from tigon.export.importing.structures import decode, filled, match, specs_in
from tigon.formats import FormatError
from tigon.staging.api.function import StagedFunction


def _python_signature(spec: Any) -> inspect.Signature:
    """From a `FunctionSpec`, which holds what `inspect.getfullargspec` gave."""
    names, varargs, varkw, defaults, keywords, keyword_defaults, *_ = decode(spec.fullargspec)
    names, parameter = names[1:] if spec.is_method else names, inspect.Parameter
    given = dict(zip(names[::-1], (defaults or ())[::-1], strict=False)) | (keyword_defaults or {})
    groups = {
        parameter.POSITIONAL_OR_KEYWORD: names,
        parameter.VAR_POSITIONAL: [varargs] if varargs else [],
        parameter.KEYWORD_ONLY: keywords,
        parameter.VAR_KEYWORD: [varkw] if varkw else [],
    }
    return inspect.Signature(
        [
            parameter(name, kind, default=given.get(name, parameter.empty))
            for kind, group in groups.items()
            for name in group
        ]
    )


class SavedTrace:
    """One graph of a function, with the variables and the constants that it captured."""

    def __init__(
        self,
        name: str,
        message: Any,
        captured: Sequence[Any],
        read: Callable[[], Body],
        backend: str,
    ) -> None:
        self._name, self._message, self._read, self._backend = name, message, read, backend
        self.captured = captured

    def refusal(self, problem: object) -> FormatError:
        return FormatError(f"cannot import the function {self._name!r:.80}: {problem}")

    def _decoded(self, message: Any) -> Any:
        try:
            return decode(message)
        except ValueError as error:
            raise self.refusal(error) from None

    @functools.cached_property
    def inputs(self) -> Any:
        """The positional and the keyword arguments that it was traced for."""
        inputs = self._decoded(self._message.canonicalized_input_signature)
        if type(inputs) is not tuple or list(map(type, inputs)) != [tuple, dict]:
            raise self.refusal("its signature is broken")
        return inputs

    @functools.cached_property
    def outputs(self) -> Any:
        return self._decoded(self._message.output_signature)

    @functools.cached_property
    def _staged(self) -> Callable[..., Any]:
        if not all(isinstance(x, ArrayMethods) for x in self.captured):
            raise self.refusal("it uses a table, a file or text, which are not supported")
        try:
            body, captured = self._read(), self.captured
        except (ValueError, RecursionError) as error:
            raise self.refusal(error) from None
        inputs, count = len(specs_in(self.inputs)), len(specs_in(self.outputs))
        if len(body.params) != inputs + len(captured) or len(body.results) < count:
            raise self.refusal("its graph does not fit its signature")

        def loaded(*args: Any) -> Any:
            results = run(body, [*args, *map(as_operand, captured)])[:count]
            refuse_saved(results, "the result")
            return results

        return StagedFunction(loaded, None, self._backend)

    def call(self, tensors: Sequence[Tensor]) -> Any:
        return filled(self.outputs, iter(self._staged(*tensors)))


class LoadedFunction:
    """A saved `tf.function`. A call runs the first saved trace that its arguments fit."""

    def __init__(self, spec: Any, traces: Sequence[SavedTrace]) -> None:
        self._spec, self._traces = spec, traces

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return _python_signature(self._spec)
        except (TypeError, ValueError) as error:
            raise FormatError(f"cannot import a function's parameters: {error}") from None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        problems = []
        for trace in self._traces:
            try:
                tensors = match(trace.inputs, (bound.args, bound.kwargs))
            except FormatError as error:
                problems.append(str(error))
            except (TypeError, ValueError, OverflowError) as error:
                problems.append(f"{trace.inputs}: {error}")
            else:
                return trace.call(tensors)
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise ValueError(f"none of the {len(problems)} saved traces takes these arguments{listed}")

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Those that it uses."""
        captured = {id(x): x for trace in self._traces for x in trace.captured}
        return tuple(x for x in captured.values() if isinstance(x, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)


class LoadedSignature(LoadedFunction):
    """A saved concrete function. It also takes just its tensors, by position or by name."""

    def __init__(self, message: Any, trace: SavedTrace) -> None:
        super().__init__(message.function_spec, [trace])
        self._names, self._trace = list(message.argument_keywords), trace

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        specs, rest = specs_in(self._trace.inputs), self._names[len(args) :]
        is_flat = len(args) + len(kwargs) == len(specs) and kwargs.keys() == set(rest)
        values = [*args, *map(kwargs.get, rest)]
        if is_flat and not any(isinstance(x, dict | tuple) for x in values):
            return self._trace.call(match(specs, values))
        return super().__call__(*args, **kwargs)

    @property
    def structured_input_signature(self) -> Any:
        """The positional and the keyword arguments, with a dtype and a shape for each tensor."""
        return self._trace.inputs

    @property
    def structured_outputs(self) -> Any:
        """The result, with a dtype and a shape for each tensor."""
        return self._trace.outputs
