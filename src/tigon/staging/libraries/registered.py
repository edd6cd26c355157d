"""Staging for a library whose objects hold changing Python state, as Keras's layers do.

Such a library is traced as it is, like any other. But while a trace lasts, its classes report each
read and write of an attribute. A read becomes a guard, a write is staged, and a function of the
user's that the library takes from an attribute is converted.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tigon.core import tree
from tigon.core.dtypes import int64
from tigon.core.errors import StagingError
from tigon.core.locks import freed_by_fork
from tigon.core.tensor import Tensor, shape_of
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.graph.builder import Symbol
from tigon.ops.base.conversion import asarray
from tigon.staging.libraries.snapshots import Snapshot
from tigon.staging.python.calls import resolve
from tigon.staging.trace import user_code
from tigon.staging.trace.guards import MISSING, Source
from tigon.staging.trace.heap import OuterStore
from tigon.staging.trace.models import same_constant
from tigon.staging.trace.places import Field, Place
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import Region, Trace, active_region
from tigon.staging.trace.user_code import class_attribute, is_users_function
from tigon.staging.values.mutation import will_write
from tigon.staging.values.operations import get_attribute, load
from tigon.staging.values.tensors import crossing_checks
from tigon.staging.values.unconverted import guard_unconverted, unconverted_code_mentions


class RegisteredLibrary:
    """What staging must know of a library. Subclass it, and `register` an instance."""

    name: str
    classes: tuple[type, ...]
    """The bases of the objects that are watched. None is a subclass of another."""
    modules: tuple[str, ...] = ()
    """The prefixes of its modules that expect an open dimension to be None."""
    entry_points: tuple[str, ...] = ("__call__",)
    """Methods of its classes through which code that is not converted enters those modules."""
    bookkeeping: frozenset[str] = frozenset()
    """Attributes on which no result depends. They are read and written as they are."""

    def ambient(self) -> tuple[Any, ...]:
        """The state outside its objects on which a result may depend."""
        return ()

    def annotates(self, tensor: Any) -> bool:
        """Whether the library has tied something to this very tensor, which a copy would lack."""
        return False

    def begin(self) -> Callable[[Trace], None]:
        """Called as a trace starts. What it gives is called at the end, if the library was used."""
        return lambda trace: None

    def will_read(self, owner: Any, name: str) -> None:
        """Called before the library reads an attribute of an object from outside the trace."""


def is_stored(owner: Any, name: str) -> bool:
    """Whether the function being traced has assigned this attribute of an outer object."""
    region = active_region()
    return region is not None and region.heap.is_stored(owner, name)


def will_store(field: Field) -> None:
    """Make each call of the staged function leave the field as the trace does."""
    owner, name = field.owner, field.name
    will_write(field, f"`{name}` is assigned", lambda: get_attribute(owner, name, MISSING))


def store_after_calls(trace: Trace, place: Place, restore: Callable[[], None]) -> None:
    """Like `will_store`, for ambient state that the trace has changed already."""
    trace.heap.stores[place.key] = OuterStore(place, None, restore)


class _Fresh:
    def __init__(self, make: Callable[[], int]) -> None:
        self._make = make

    def __tigon_tensor__(self) -> Tensor:
        return asarray(self._make(), int64)


def fresh_integer(make: Callable[[], int], what: str) -> Tensor:
    """An input of the compiled function, for which each call runs `make` once beforehand."""
    region = active_region()
    assert region is not None
    if region.parent is not None:
        raise run_eagerly(f"{what} is made under a tensor condition", "make it beforehand")
    sources, fresh = region.trace.sources, _Fresh(make)
    source = sources.add(Source(what, None, lambda _: fresh, lambda *_: True, "new for each call"))
    sources.guards.have_effects = True
    sources.inputs[source] = region.parameter(TensorType(int64))
    return sources.inputs[source]


class _Use:
    """One library's part in one trace."""

    def __init__(self, library: RegisteredLibrary) -> None:
        self.library, self.snapshot, self.is_used = library, Snapshot(), False
        self.saw_none = False
        self.old_values: dict[Hashable, Any] = {}
        """Of the attributes that it assigns to, by the keys of their places."""
        self._ambient, self._end = library.ambient(), library.begin()

    def finish(
        self, trace: Trace, result: Any, leaves: Sequence[Any], opened: Sequence[tuple[int, int]]
    ) -> None:
        library, ambient, snapshot = self.library, self._ambient, self.snapshot
        self._end(trace)
        stores = trace.heap.stores
        for key, old in self.old_values.items():  # A temporary is put back, as a dropout mask is.
            if key in stores and same_constant(stores[key].place.get(), old):
                stores[key] = stores[key]._replace(is_incidental=True)
        if (changed := snapshot.undo_changes()) is not None:
            raise run_eagerly(f"{library.name} changes `{changed}` in place", "do that beforehand")
        if any(map(library.annotates, tree.flatten(result)[0])):
            raise _annotated(library, "is returned")

        def are_ordinary(leaves: Sequence[Any], _: object = None) -> bool:
            """Seeing None, the library skips what it does for the sizes 0 and 1."""
            shapes = [(shape_of(leaves[position]), axis) for position, axis in opened]
            return all(axis < len(shape) and shape[axis] > 1 for shape, axis in shapes)

        if opened and self.saw_none:
            # The library may have called such code, which must not see None in place of a size.
            if not are_ordinary(leaves) or unconverted_code_mentions(trace, "shape"):
                raise StagingError("these sizes need a trace of their own")
            trace.sources.require("whether a size is 0 or 1", are_ordinary)

        def same_ambient(leaves: Sequence[Any], _: object) -> bool:
            is_same = all(map(same_constant, library.ambient(), ambient))
            return is_same and not any(map(library.annotates, leaves))

        trace.sources.require(f"the global state of {library.name}", same_ambient)
        name = f"{len(snapshot)} attributes that {library.name} reads"
        trace.sources.require(name, snapshot.sealed(), snapshot.changes)


def _annotated(library: RegisteredLibrary, event: str) -> RunEagerly:
    return run_eagerly(
        f"a tensor that carries a {library.name} mask {event}", "pass the mask as a value"
    )


_libraries: list[RegisteredLibrary] = []
_uses: ContextVar[dict[RegisteredLibrary, _Use] | None] = ContextVar(
    "tigon.libraries", default=None
)


def register(library: RegisteredLibrary) -> None:
    """Watch this library in all traces from now on, and in those that have begun."""
    _libraries.append(library)
    user_code.watched_classes.extend(library.classes)
    user_code.libraries_by_modules[library.modules] = library

    def refuse_annotated(value: Any) -> None:
        if library.annotates(value):
            raise _annotated(library, "crosses a staged branch or loop")

    crossing_checks.append(refuse_annotated)
    if (uses := _uses.get()) is not None:
        uses[library] = _Use(library)
        _hooks.install(library)


def watching_libraries(
    f: Callable[..., Any], leaves: Sequence[Any], opened: Sequence[tuple[int, int]]
) -> Callable[..., Any]:
    """`f`, to be traced for arguments with these leaves, and these of their axes widened."""

    @user_code.forwarding
    def watched(*args: Any, **kwargs: Any) -> Any:
        region, result = active_region(), None
        assert region is not None
        for library in _libraries:
            if any(map(library.annotates, leaves)):
                raise _annotated(library, "is an argument")
        uses = {library: _Use(library) for library in _libraries}
        token = _uses.set(uses)
        try:
            with _hooks.installed():
                result = user_code.run_as(None, lambda: resolve(f)(*args, **kwargs))
        finally:  # An error may be staged too, and then needs the guards.
            _uses.reset(token)
            for use in uses.values():
                if use.is_used:
                    use.finish(region.trace, result, leaves, opened)
        return result

    return watched


def _use_of(library: RegisteredLibrary) -> tuple[_Use, Region] | None:
    if (uses := _uses.get()) is None or (region := active_region()) is None or library not in uses:
        return None
    uses[library].is_used = True
    return uses[library], region


def _is_users_callable(function: Any) -> bool:
    while isinstance(function, types.MethodType | functools.partial):
        function = function.__func__ if isinstance(function, types.MethodType) else function.func
    return is_users_function(function)


def _converting(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def converted(*args: Any, **kwargs: Any) -> Any:
        return load(resolve(function)(*args, **kwargs))

    return converted


def _reading(
    library: RegisteredLibrary, read: Callable[[Any, str], Any]
) -> Callable[[Any, str], Any]:
    def __getattribute__(owner: Any, name: str) -> Any:
        if name.startswith("__") or name in library.bookkeeping or not (found := _use_of(library)):
            return read(owner, name)
        # Converted code reads through staging, which has guards of its own that can widen.
        if user_code.running.get() is user_code.STAGING:
            return user_code.run_as(None, read, owner, name)  # A property's reads are watched.
        use, region = found
        defined = class_attribute(type(owner), name)
        if isinstance(defined, property) and _is_users_callable(defined.fget):
            return _converting(defined.fget)(owner)
        if inspect.isdatadescriptor(defined):
            return read(owner, name)
        if region.heap.site(owner) is None:
            library.will_read(owner, name)
            if not is_stored(owner, name):
                for member in use.snapshot.add(owner, name):
                    _watch_callback(member)
        value = read(owner, name)
        if callable(value) and not isinstance(value, type):
            _hooks.convert_calls(type(value))
        return _converting(value) if _is_users_callable(value) else value

    return __getattribute__


def _open_as_none(plain: property) -> property:
    """`Symbol.shape`, with None for each open dimension while a library's code is running."""

    def shape(symbol: Symbol) -> Any:
        library = user_code.running.get()
        is_open = None in symbol.type.shape
        if is_open and isinstance(library, RegisteredLibrary) and (found := _use_of(library)):
            found[0].saw_none = True
            shape = plain.__get__(symbol)  # Under `tigon run`, it is a TensorShape.
            return getattr(shape, "_make", tuple)(symbol.type.shape)
        return plain.__get__(symbol)

    return property(shape)


def _entry_point(method: types.FunctionType) -> Callable[..., Any]:
    return functools.wraps(method)(
        lambda *args, **kwargs: user_code.entering(method, method)(*args, **kwargs)
    )


def _watch_callback(member: Any) -> None:
    """What lies in a container reaches the library as it is."""
    if isinstance(member, types.FunctionType):
        if _is_users_callable(member):
            guard_unconverted(member)
    elif callable(member) and not isinstance(member, type):
        _hooks.convert_calls(type(member))


def _writing(
    library: RegisteredLibrary, write: Callable[[Any, str, Any], None]
) -> Callable[..., None]:
    def __setattr__(owner: Any, name: str, value: Any) -> None:
        if not (found := _use_of(library)):
            return write(owner, name, value)
        if inspect.isdatadescriptor(class_attribute(type(owner), name)):
            return object.__setattr__(owner, name, value)
        (use, region), field = found, Field(owner, name)
        if not vars(owner):
            region.allocate(owner)
            region.trace.made_variables = True  # If the object is kept, the call runs eagerly.
        if (site := region.heap.site(owner)) is not None:
            if site is not region and name not in library.bookkeeping:
                region.will_write(field)
            return write(owner, name, value)
        if name in library.bookkeeping:
            return field.set(value)
        if same_constant(field.get(), value) and not is_stored(owner, name):
            use.snapshot.add(owner, name)
            return None
        if any(isinstance(x, (Variable, *library.classes)) for x in tree.flatten(value)[0]):
            raise run_eagerly(
                f"a {type(owner).__name__} is given new state, `{name}`", "do that beforehand"
            )
        if not is_stored(owner, name):
            use.old_values[field.key] = field.get()
        if region.parent is None:  # The old value is lost on every path, and needs no guard.
            will_write(field, f"`{name}` is assigned", field.get)
        else:
            will_store(field)
        return field.set(value)

    return __setattr__


class _Hooks:
    """Methods that are put on classes only while some thread traces, so eager code pays nothing."""

    def __init__(self) -> None:
        self._lock, self._traces = freed_by_fork(), 0
        self._replaced: dict[tuple[type, str], Any] = {}

    def _replace(self, kind: type, name: str, wrap: Callable[[Any], Any]) -> None:
        with self._lock:
            if (kind, name) not in self._replaced:
                self._replaced[kind, name] = vars(kind).get(name, MISSING)
                replacement = wrap(original := class_attribute(kind, name, MISSING))
                user_code.patched_methods[id(replacement)] = original
                setattr(kind, name, replacement)

    def convert_calls(self, kind: type) -> None:
        """Python finds `__call__` without asking the object."""
        for base in kind.__mro__:
            if _is_users_callable(vars(base).get("__call__")):
                self._replace(base, "__call__", _converting)

    def install(self, library: RegisteredLibrary) -> None:
        self._replace(Symbol, "shape", _open_as_none)
        for kind in library.classes:
            self._replace(kind, "__getattribute__", functools.partial(_reading, library))
            self._replace(kind, "__setattr__", functools.partial(_writing, library))
        kinds = list(library.classes)
        for kind in kinds:
            kinds += type.__subclasses__(kind)
            if "__call__" in vars(kind):
                self.convert_calls(kind)
            for name in library.entry_points:
                method = vars(kind).get(name)
                if isinstance(method, types.FunctionType) and not _is_users_callable(method):
                    self._replace(kind, name, _entry_point)

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            self._traces += 1
        try:
            for library in _libraries:
                self.install(library)
            yield
        finally:
            with self._lock:
                self._traces -= 1
                while not self._traces and self._replaced:
                    (kind, name), original = self._replaced.popitem()
                    user_code.patched_methods.pop(id(vars(kind)[name]), None)
                    delattr(kind, name) if original is MISSING else setattr(kind, name, original)


_hooks = _Hooks()
