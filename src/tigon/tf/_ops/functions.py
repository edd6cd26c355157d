"""`tf.function`."""

from __future__ import annotations

import functools
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core import tree, types
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import ArrayMethods, Tensor, shape_of
from tigon.ops.base.conversion import asarray
from tigon.staging.api import function as staged
from tigon.staging.api.function import StagedFunction
from tigon.staging.dispatch.signatures import InputSignature, is_spec
from tigon.staging.python.calls import call_converted
from tigon.tf._ops.control import numbers_as_tensors
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import host_only
from tigon.tf._ops.seed_counters import as_next_call, call_counter
from tigon.tf._ops.seeds import as_one_pass, is_in_pass
from tigon.tf._ops.specs import TensorSpec, TypeSpec, is_for_host
from tigon.tf._ops.string_tensors import holds_text

# None of these changes a result.
_HINTS = {
    *("autograph", "jit_compile", "reduce_retracing", "experimental_autograph_options"),
    *("experimental_attributes", "experimental_compile", "experimental_follow_type_hints"),
    *("experimental_implements", "experimental_relax_shapes"),
}


_ARRAYS = (Tensor, np.ndarray, np.generic)
_MAX_SAVED_CALLS = 64

Call = tuple[tuple[Any, ...], dict[str, Any]]
"""Positional and keyword arguments, with a spec in place of each tensor."""

_calls = weakref.WeakKeyDictionary[Any, deque[Call]]()
"""Those that caused a trace, by the cache of a function or of one instance's method."""


def _with_string_tensors(value: Any, kinds: Any) -> Any:
    """A nested value, in which the text of these Python types has become tensors."""
    leaves, structure = tree.flatten(value, is_spec)
    if not any(flags := [isinstance(leaf, kinds) and holds_text(leaf) for leaf in leaves]):
        return value
    pairs = zip(leaves, flags, strict=True)
    return structure.build(convert_to_tensor(x) if is_text else x for x, is_text in pairs)


def _as_tensors(result: Any) -> Any:
    if all(type(leaf) is Tensor for leaf in tree.flatten(result)[0]):
        return result
    result = numbers_as_tensors(result)
    return result if is_staging() else _with_string_tensors(result, str | bytes)


class _Signature(InputSignature):
    def __init__(self, specs: Any) -> None:
        super().__init__(specs)
        self.given = specs

    def fit(self, value: Any, spec: types.TensorSpec, name: str) -> Any:
        if isinstance(spec, TypeSpec) and spec._is_for_host():
            return spec._fitted(value, name)
        is_typed = isinstance(value, ArrayMethods | np.ndarray | np.generic)
        if is_typed and value.dtype.kind == spec.dtype.kind == "f":
            value = asarray(value, spec.dtype)
        elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
            value = value.tolist() if value.size else value.astype(as_dtype(spec.dtype))
        if spec.shape is None:
            spec = types.TensorSpec([None] * asarray(value).ndim, spec.dtype)
        return asarray(super().fit(value, spec, name))


class Function(StagedFunction[..., Any]):
    """As in TensorFlow, a Python number or string in the result comes back as a tensor."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if call_counter.is_used:
            result = as_next_call(self._cache, super().__call__, *args, **kwargs)
        else:
            result = super().__call__(*args, **kwargs)
        if type(result) is Tensor or result is None:
            return result
        return _as_tensors(result)

    def _flattened(self, args: Any, kwargs: Any) -> Any:
        f, arguments = super()._flattened(args, kwargs)
        if any(map(is_for_host, arguments.leaves)):
            raise host_only()
        return f, arguments

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        args, kwargs = _with_string_tensors((args, kwargs), np.ndarray)
        if is_in_pass():  # Seeded ops draw anew on each trip, which only a converted loop reports.
            return call_converted(super()._eagerly, args, kwargs)
        return super()._eagerly(args, kwargs)

    def _call(self, args: Any, kwargs: Any, declared: Any) -> Any:
        # TensorFlow puts it in line in the caller's graph, or makes no graph.
        if (is_staging() and is_in_pass()) or staged._run_eagerly:
            return super()._call(args, kwargs, declared)
        count = self.trace_count
        result = as_next_call(self._cache, as_one_pass, super()._call, args, kwargs, declared)
        if self.trace_count != count:
            self._note_call(args, kwargs)
        return result

    def _note_call(self, args: Any, kwargs: Any) -> None:
        """For `saved_model.save`. A call with any other Python object cannot be saved."""
        leaves, structure = tree.flatten((tuple(args), kwargs), is_spec)
        specs = [TensorSpec(shape_of(x), x.dtype) if isinstance(x, _ARRAYS) else x for x in leaves]
        if all(is_spec(x) or isinstance(x, int | float | str | None) for x in specs):
            calls = _calls.setdefault(self._cache, deque(maxlen=_MAX_SAVED_CALLS))
            calls.append(structure.build(specs))

    def _declared_call(self) -> Call | None:
        """That of its `input_signature`."""
        signature = self._signature
        return (tuple(signature.given), {}) if isinstance(signature, _Signature) else None

    def _saved_calls(self) -> list[Call]:
        declared = self._declared_call()
        return [declared] if declared else list(_calls.get(self._cache, ()))

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Any:
        """The function traced for these arguments.

        A trace has one rank. So with a spec of any rank, this gives a function that is traced for
        each rank that it meets; all the arguments must then be specs.
        """
        leaves = tree.flatten((args, kwargs), is_spec)[0]
        declared = self._signature.examples() if self._signature else ()
        if any(map(is_for_host, leaves + tree.flatten(declared, is_spec)[0])):
            return self  # It is never traced.
        if any(is_spec(leaf) and leaf.shape is None for leaf in leaves):
            if kwargs or not all(map(is_spec, args)):
                raise ValueError("get_concrete_function: a TensorSpec needs a rank, as in [None]")
            body = functools.partial(self._f, *self._instance) if self._instance else self._f
            self._note_call(args, kwargs)
            return Function(body, _Signature(args), self._backend)
        concrete = as_one_pass(super().get_concrete_function, *args, **kwargs)
        self._note_call(args, kwargs)
        return concrete

    @property
    def python_function(self) -> Any:
        """The function that is staged."""
        return self._f

    def experimental_get_tracing_count(self) -> int:
        """`trace_count`."""
        return self.trace_count


def function(
    func: Callable[..., Any] | None = None, input_signature: Any = None, **options: Any
) -> Any:
    """`tigon.function`, with TensorFlow's options. A float argument is cast to its spec's dtype."""
    if unknown := sorted(options.keys() - _HINTS):
        raise TypeError(f"function() got an unexpected keyword argument {unknown[0]!r}")
    if func is None:
        return functools.partial(function, input_signature=input_signature)
    return Function(
        func, None if input_signature is None else _Signature(input_signature), "native"
    )
