"""`function`: compiles a Python function on its first call."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from tigon.backends import check_backend
from tigon.core.authorship import claim_package, is_internal
from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.errors import StagingError
from tigon.core.types import TensorSpec, TensorType
from tigon.core.typing import Nest
from tigon.core.wrappers import keep_findable
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.dispatch.bailouts import Bailout
from tigon.staging.dispatch.cache import TraceCache
from tigon.staging.dispatch.search import FlattenArguments
from tigon.staging.dispatch.signatures import (
    Arguments,
    ArraySpec,
    InputSignature,
    fit,
    from_tensorflow,
    is_spec,
    leaf_key,
    named,
    signature_of,
)
from tigon.staging.dispatch.traced import Traced
from tigon.staging.python.calls import resolve
from tigon.staging.trace.patterns import Slot, slot_for
from tigon.staging.trace.prelude import Prelude, falling_back
from tigon.staging.trace.refusals import RunEagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import forwarding
from tigon.staging.values.cache_misses import CacheMiss
from tigon.staging.values.dynamic.flattening import Structure

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

_run_eagerly = False

# Members that run eagerly do so under an observer, so their calls never take the fast path.
in_dry_run = ContextVar("tigon.dry_run", default=False)


def run_functions_eagerly(run_eagerly: bool) -> None:
    """While this is on, staged functions run as plain Python, so that a debugger can step in."""
    global _run_eagerly
    _run_eagerly = run_eagerly


def without_our_frames(error: BaseException) -> BaseException:
    """Leave only the user's frames in a traceback."""
    kept, entry = [], error.__traceback__
    while entry is not None:
        if not is_internal(entry.tb_frame.f_code.co_filename):
            kept.append(entry)
        entry = entry.tb_next
    rebuilt = None
    for entry in reversed(kept):
        rebuilt = types.TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(rebuilt)


@forwarding
class StagedFunction(Generic[P, R]):
    """What `function`, `jit` and `batch` return. Call it like the function that it wraps."""

    _is_jit = False

    def __init__(
        self, f: Callable[..., Any], signature: InputSignature | None, backend: str
    ) -> None:
        if not callable(f):
            raise TypeError(f"expected a function, got {type(f).__name__}")
        functools.update_wrapper(self, f, updated=())
        claim_package(getattr(f, "__module__", None))
        self._f, self._signature, self._backend = f, signature, check_backend(backend)
        self._name = getattr(f, "__name__", type(f).__name__)
        self._cache = TraceCache(self._name, backend, self._is_jit)
        self._instances: dict[int, TraceCache] = {}
        self._python_signature = signature_of(f)
        parameters = self._python_signature.parameters.values() if self._python_signature else ()
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._instance: tuple[Any, ...] = ()

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: StagedFunction[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> StagedFunction[Q, R]: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, it has a cache for each instance, which dies with that instance."""
        if instance is None:
            return self
        bound = object.__new__(type(self))
        method = types.MethodType(self._f, instance)  # For `inspect.signature`, which Keras asks.
        bound.__dict__.update(self.__dict__, _instance=(instance,), __wrapped__=method)
        if id(instance) not in self._instances:
            try:
                weakref.finalize(instance, self._instances.pop, id(instance), None)
            except TypeError:
                return bound  # Its guards tell the instances apart in the shared cache.
            self._instances[id(instance)] = TraceCache(self._name, self._backend, self._is_jit)
        bound._cache = self._instances[id(instance)]
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickled by name if it has one, as a function is. Its traces are left behind."""
        name = getattr(self, "__qualname__", "")
        named: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            named = getattr(named, part, None)
        is_named = isinstance(named, StagedFunction) and named._instances is self._instances
        if not is_named:
            keep_findable(self._f)
        if not self._instance:
            return name if is_named else (type(self), self._arguments())
        unbound = named if is_named else type(self)(*self._arguments())
        return StagedFunction.__get__, (unbound, *self._instance)

    def _arguments(self) -> tuple[Any, ...]:
        """What it was made from."""
        return self._f, self._signature, self._backend

    @property
    def trace_count(self) -> int:
        """How many times the function has been traced."""
        return self._cache.trace_count

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        try:
            if not (kwargs or _run_eagerly or open_derivatives) and chain.get() is EAGER:
                try:
                    result = self._cache.fast_path(args + self._instance)
                except Bailout as bailout:
                    reason = bailout
                else:
                    if result is NotImplemented:
                        result = self._general_call(args, kwargs)
                    return result
                result = self._fall_back(*self._normalised(args, kwargs), reason, reason.prelude)
            else:
                result = self._general_call(args, kwargs)
            return result
        except Exception as error:
            raise without_our_frames(error) from error.__cause__

    def _general_call(self, args: Any, kwargs: Any) -> Any:
        args, kwargs = self._normalised(*self._own_tensors(args, kwargs))
        return self._call(args, kwargs, self._signature.slots() if self._signature else {})

    def _own_tensors(self, *call: Any) -> Any:
        return from_tensorflow(call) if self._backend == "tensorflow" else call

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        return resolve(self._f)(*self._instance, *args, **kwargs)

    @property
    def _body(self) -> Callable[..., Any]:
        return self._f

    def _parameter_names(self) -> list[str]:
        return self._positional[len(self._instance) :]

    def _bound(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """One spelling for a call, with the arguments by position wherever that is possible."""
        if self._python_signature is None or not (kwargs or self._signature):
            return args, kwargs
        bound = self._python_signature.bind(*self._instance, *args, **kwargs)
        if self._signature is not None:
            bound.apply_defaults()
        return bound.args[len(self._instance) :], bound.kwargs

    def _normalised(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        args, kwargs = self._bound(args, kwargs)
        if self._signature is not None:
            args = self._signature.convert(args, self._parameter_names())
        return args, kwargs

    def _flattened(self, args: Any, kwargs: Any) -> tuple[Callable[..., Any], Arguments]:
        """The instance goes last, so that the arguments with specs come first."""
        names, body = self._parameter_names(), self._body
        if not self._instance:
            return body, Arguments.of((tuple(args), kwargs), is_spec, names)

        @forwarding
        def method(*args: Any, self: Any, **kwargs: Any) -> Any:
            return resolve(body)(self, *args, **kwargs)

        everything = tuple(args), {**kwargs, "self": self._instance[0]}
        return method, Arguments.of(
            everything, lambda x: is_spec(x) or x is self._instance[0], names
        )

    def _call(self, args: Any, kwargs: Any, declared: Mapping[int, Slot]) -> Any:
        if active_region() is not None:
            return resolve(self._body)(*self._instance, *args, **kwargs)
        if _run_eagerly or in_dry_run.get() or falling_back():
            return self._eagerly(args, kwargs)
        prelude = Prelude()
        try:
            return self._compiled(args, kwargs, declared, prelude)
        except RunEagerly as error:
            reason = error  # Errors of the user's must not show this one as their context.
        finally:
            prelude.finish()
        return self._fall_back(args, kwargs, reason, prelude)

    def _fall_back(self, args: Any, kwargs: Any, reason: RunEagerly, prelude: Prelude) -> Any:
        reason.__traceback__ = reason.__context__ = None  # They would keep the trace's files open.
        try:
            with prelude.fallen_back(resolve):
                return self._eagerly(args, kwargs)
        finally:  # Any earlier, and the function's own `catch_warnings` might get the warning.
            self._cache.note_eager_call(reason)

    def _trace_for(
        self, args: Any, kwargs: Any, declared: Mapping[int, Slot], prelude: Prelude | None
    ) -> tuple[Arguments, Traced, list[Any]]:
        """An argument becomes a structure if a trace asks for that, until one fails with it."""
        cache, given = self._cache, named(self._parameter_names(), args, kwargs)
        may_flatten = cache.structures is not None and prelude is not None and not declared
        while True:
            chosen = given.keys() & (cache.structures or ()) if may_flatten else set()
            values = [Structure(x) if name in chosen else x for name, x in given.items()]
            keywords = dict(zip(kwargs, values[len(args) :], strict=True))
            f, arguments = self._flattened(values[: len(args)], keywords)
            others = frozenset(given.keys() - chosen if may_flatten else ())
            try:
                return arguments, *cache.lookup(f, arguments, declared, prelude, others)
            except FlattenArguments as request:
                cache.structures = {*(cache.structures or ()), *request.args[0]}
            except StagingError as error:
                if not chosen:
                    raise
                cache.structures = None
                try:
                    return self._trace_for(args, kwargs, declared, prelude)
                except StagingError as other:
                    raise other if isinstance(other, RunEagerly) else error from None

    def _compiled(
        self, args: Any, kwargs: Any, declared: Mapping[int, Slot], prelude: Prelude | None = None
    ) -> Any:
        arguments, traced, sources = self._trace_for(args, kwargs, declared, prelude)
        try:
            result = traced.run(arguments.leaves, sources, prelude)
        except Bailout as bailout:
            if isinstance(bailout.error, CacheMiss) and not bailout.prelude.has_output:
                fill = traced.cache_fills[bailout.error.args[0]]
                can_retrace = bailout.prelude.fill(fill, arguments.leaves, sources)
            else:
                can_retrace = bailout.is_our_doing and self._cache.retreat(traced)
            if not can_retrace or bailout.prelude.has_output:
                raise
        else:
            if not kwargs and chain.get() is EAGER and (self._signature or not declared):
                self._cache.remember(traced, arguments)
            return result
        return self._compiled(args, kwargs, declared, prelude)  # With no error as its context.

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """Trace for these arguments, which may be TensorSpecs, without running."""
        if self._signature is not None and not args and not kwargs:
            args = self._signature.examples()
        return ConcreteFunction(self, *self._bound(*self._own_tensors(args, kwargs)))

    def explain(self) -> str:
        """Why each trace in the cache was made, what it assumes, and its IR."""
        sections = [
            f"trace of {self._name}, because of {entry.reason}\n{entry.traced.explain()}"
            for entry in self._cache.entries()
        ]
        return "\n\n".join(sections) or f"{self._name} has not been traced yet"


class ConcreteFunction:
    """A staged function for arguments of fixed types."""

    def __init__(self, staged: StagedFunction[..., Any], args: Any, kwargs: Any) -> None:
        self._staged = staged
        self._f, self._example = staged._flattened(args, kwargs)
        leaves = list(self._example.leaves)
        self._declared = staged._signature.slots() if staged._signature else {}
        for position, leaf in enumerate(leaves):
            if isinstance(leaf, TensorSpec):
                self._declared[position] = Slot(TensorType(leaf.dtype, leaf.shape))
            elif (slot := slot_for(leaf)) is not None and not slot.weak:
                self._declared.setdefault(position, slot)
        if staged._is_jit and any(map(is_spec, leaves)):
            self._traced = self._current()[0]
        else:
            self._traced = staged._cache.lookup(self._f, self._example, self._declared)[0]

    @property
    def name(self) -> str:
        """The name of the Python function."""
        return self._staged._name

    def _current(self) -> tuple[Traced, Arguments, Sequence[Any]]:
        """The trace that a call would use now, its arguments as specs, and what it reads."""
        leaves = list(self._example.leaves)
        for position, slot in self._declared.items():
            leaf = leaves[position]
            is_array = is_numpy(leaf) or (self._staged._is_jit and is_spec(leaf))
            kind = ArraySpec if is_array else TensorSpec
            leaves[position] = kind(slot.type.shape, slot.type.dtype)
        arguments = self._example._replace(leaves=leaves)
        traced, sources = self._staged._cache.lookup(self._f, arguments, self._declared)
        return traced, arguments, sources

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        staged, structure = self._staged, self._example.structure
        args, kwargs = staged._bound(*staged._own_tensors(args, kwargs))
        if staged._instance:
            kwargs = {**kwargs, "self": staged._instance[0]}
        leaves = structure.leaves_of((args, kwargs))
        for position, name in enumerate(self._example.names()):
            traced_with = self._example.leaves[position]
            if (slot := self._declared.get(position)) is not None:
                leaves[position] = fit(leaves[position], slot.type, f"`{name}`")
            elif leaf_key(leaves[position]) != leaf_key(traced_with):
                raise TypeError(f"`{name}` was {traced_with!r:.40} when this function was traced")
        args, kwargs = structure.build(leaves)
        if staged._instance:
            del kwargs["self"]
        return staged._call(args, kwargs, self._declared)

    def explain(self) -> str:
        """What the trace assumes, and its IR."""
        return self._traced.explain()


@overload
def function(
    f: Callable[P, R], input_signature: Sequence[Nest] | None = None, *, backend: str = "native"
) -> StagedFunction[P, R]: ...
@overload
def function(
    f: None = None, input_signature: Sequence[Nest] | None = None, *, backend: str = "native"
) -> Callable[[Callable[P, R]], StagedFunction[P, R]]: ...
def function(
    f: Callable[..., Any] | None = None,
    input_signature: Sequence[Nest] | None = None,
    *,
    backend: str = "native",
) -> Any:
    """Stage `f`: trace it on its first call, compile it, and give the answer that `f` would.

    `input_signature` is a list of TensorSpecs, which may be nested, for the leading parameters.
    `backend` is "native", "numpy", or with an extra "xla" or "tensorflow". Use it as
    `function(f)`, `@function` or `@function(...)`.
    """
    if f is None:
        return functools.partial(function, input_signature=input_signature, backend=backend)
    signature = None if input_signature is None else InputSignature(input_signature)
    return StagedFunction(f, signature, backend)
