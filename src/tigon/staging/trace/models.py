"""What staging asks of each kind of Python value, and the table of the models that answer.

The models themselves are in `staging.values`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tigon.core.types import TensorType
from tigon.staging.trace.guards import Test
from tigon.staging.trace.plan import Remedy, Tag
from tigon.staging.trace.recipes import Recipe, RecipeWriter

Keys: TypeAlias = tuple[Any, ...]
Maker: TypeAlias = Callable[[Sequence[Any]], Any]


class Check(NamedTuple):
    """A guard's test, and what `explain` says that it expects."""

    holds: Test
    expected: str


class AsTensor(NamedTuple):
    """How a value travels through compiled code as one tensor."""

    type: TensorType
    weak: bool = False
    """Whether it is a Python number, which takes the dtype of what it meets."""
    is_numpy: bool = False


def reference_to(thing: Any) -> Callable[[], Any]:
    """A reference that does not keep the thing alive, if it allows one."""
    try:
        return weakref.ref(thing)
    except TypeError:
        return lambda: thing


def same_constant(a: Any, b: Any) -> bool:
    """Whether two Python values are interchangeable. NaN equals NaN, and 0.0 is not -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex | range | np.generic) and not isinstance(a, np.void):
        return repr(a) == repr(b)
    if isinstance(a, frozenset):
        return a == b and {*map(repr, a)} == {*map(repr, b)}
    return isinstance(a, int | str | bytes | np.dtype) and bool(a == b)


class Model:
    """How one kind of value is guarded, read, written, called, joined and committed.

    The defaults suit a value that never changes and holds nothing: each operation is Python's own.
    Operations are asked of a model only during a trace, and only if the user's class does not
    define them itself.
    """

    types: tuple[type, ...] = ()
    is_constant = False
    """Whether equal values are interchangeable, so that the heap need not know them."""
    is_plain_operand = False
    """Whether an operator may be left to Python, as far as this operand is concerned."""
    is_mutable = False
    is_container = False
    """Whether its parts are all that there is to it, so that a copy of them will do as well."""
    needs_loading = False
    """Whether it only stands for a value, so that code which is not converted must not see it."""
    may_be_chosen = True
    """Whether it may be an option of a `Choice`."""
    holds_choices = False
    """Whether it takes a `Choice` as a key or an item, where others need a branch for each."""
    holds_numbers = False
    """Whether storing a `Choice` in it needs a branch for each option too."""

    def matches(self, kind: type) -> bool:
        return issubclass(kind, self.types)

    # What it consists of.

    def parts(self, value: Any) -> Sequence[Any]:
        """The objects that it holds directly."""
        return ()

    def maker(self, value: Any) -> Maker:
        """Gives a function that makes a value like this one from other parts.

        That function keeps none of the old parts alive. The default gives the value itself, which
        will do if it never changes.
        """
        return lambda parts: value

    def snapshot(self, value: Any) -> Any:
        """A shallow copy."""
        return self.maker(value)(self.parts(value))

    def overwrite(self, value: Any, other: Any) -> None:
        """Make a mutable value hold what `other`, which is a snapshot, holds."""

    def same_contents(self, a: Any, b: Any) -> bool:
        """Whether two values hold the very same parts."""
        mine, theirs = self.parts(a), self.parts(b)
        return len(mine) == len(theirs) and all(map(same_constant, mine, theirs))

    def same_shell(self, a: Any, b: Any) -> bool:
        """Whether two values of one type agree in all but their parts."""
        return True

    def storage(self, value: Any) -> Any:
        """The object that a write to this one really changes, as the base of a view is."""
        return value

    def is_opaque(self, value: Any) -> bool:
        """Whether it has state that no guard can see, so that each use must be made again."""
        return False

    # Guarding.

    def check(self, value: Any, may_be_new: bool) -> Check:
        """The guard for a source with this value. With `may_be_new`, identity is no matter."""
        same, name = reference_to(value), type(value).__name__
        return Check(lambda new, _: new is same() and new is not None, f"the same {name}")

    def guarded_items(self, value: Any) -> Iterable[Hashable]:
        """The keys of the items that become sources along with it."""
        return ()

    def on_source(self, value: Any, source: int) -> None:
        """Called when an object from outside first gets a source, to guard what goes with it."""

    def may_widen(self, value: Any, name: str) -> bool:
        """Whether, once it has been seen to vary, it may become an input instead of a guard."""
        return False

    def starts_as_input(self, value: Any, name: str) -> bool:
        """Whether it is an input before it has been seen to vary. `name` is that of its source."""
        return False

    def input_check(self, value: Any, name: str) -> Check | None:
        """The guard for an input that is not one tensor. `as_input` then gets no parameter."""
        return None

    def as_input(self, value: Any, parameter: Any, source: int) -> Any:
        """What converted code sees for it, given the parameter of the compiled function."""
        return parameter

    def allocated(self, value: Any, is_only_view: bool) -> Any:
        """What converted code gets for a new one, which a library has made."""
        return value

    def inspect(self, value: Any, names: Collection[str] | None) -> Sequence[Any]:
        """Guard what code that is not converted may read of it, and give the parts to go on with.

        Such code asks for the attributes in `names`, or for any if that is None.
        """
        return self.parts(value)

    # Reading.

    def load(self, value: Any) -> Any:
        """What converted code sees when a name, an attribute or a call gives this value."""
        return value

    def examples(self, value: Any) -> Sequence[Any]:
        """A value of each type that plain Python may have here, for `isinstance` and its kin."""
        return (value,)

    def will_observe(self, value: Any, way: str) -> None:
        """Called as Python takes the `hash` or the `repr` of a staged value by itself."""

    def truth(self, value: Any) -> Any:
        """`bool(value)`, or the boolean scalar that stands for it."""
        return bool(value)

    def length(self, value: Any) -> Any:
        return len(value)

    def contains(self, value: Any, item: Any) -> Any:
        return item in value

    def iterable(self, value: Any) -> Any:
        """Something that Python may iterate over in its place."""
        return value

    def indexed(self, value: Any) -> Any:
        """An `Indexed` over its items, if a loop over it can be staged. Otherwise None."""
        return None

    def get_attribute(self, value: Any, name: str, to_append: bool) -> Any:
        """With `to_append`, the attribute is read only to call its `append`."""
        return getattr(value, name)

    def get_item(self, value: Any, key: Any) -> Any:
        return value[key]

    def operate(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """A function of the `operator` module, on operands of which one is of this kind."""
        return operation(*operands)

    # Writing.

    def will_be_refused(self, value: Any) -> None:
        """Called before a change to it is refused, in case another trace could do better."""

    def remedy_for_change(self, value: Any) -> Remedy | None:
        """What would let the next trace change it, if this one has to refuse."""
        return None

    def set_attribute(self, value: Any, name: str, new: Any) -> None:
        setattr(value, name, new)

    def delete_attribute(self, value: Any, name: str) -> None:
        delattr(value, name)

    def set_item(self, value: Any, key: Any, new: Any) -> None:
        value[key] = new

    def delete_item(self, value: Any, key: Any) -> None:
        del value[key]

    def update(self, operation: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
        """Change it in place, as by `operator.iadd`. NotImplemented asks for the plain operator."""
        return NotImplemented

    # Calling.

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any] | None:
        """What to call in place of a method that a library defines. None makes a library call."""
        return None

    # Joining, where values reach one point by different paths.

    def as_tensor(self, value: Any) -> AsTensor | None:
        """The tensor that can stand for it, if there is one."""
        return None

    def staged_parts(self, value: Any) -> Sequence[Any]:
        """Its parts that a region may have made, and that then cannot leave it as they are."""
        return (value,)

    def pattern(self, value: Any, varies: Callable[[Any], bool]) -> Any:
        """Its own kind of `Slot`, if it has one. `varies` picks the parts that must go into it."""
        return None

    def will_be_copied(self, value: Any) -> None:
        """Called as compiled code makes a copy of it, where plain Python would keep it itself."""

    def will_cross(self, value: Any, slot: AsTensor) -> None:
        """Called as it goes into a staged branch, loop or call, where it loses its identity."""

    def may_be_dynamic(self, value: Any) -> bool:
        """Whether, if the trace has made it, it gets a tag by which a plan can know it."""
        return False

    def may_be_split(self, value: Any) -> bool:
        """Whether it is split once the plan lets its class vary."""
        return False

    def tags(self, value: Any) -> frozenset[Tag]:
        """Those of a container that the trace has made."""
        return frozenset()

    def is_kept_whole(self, value: Any) -> bool:
        """Whether the plan has it as an option of a `Choice`, although it could be split."""
        return False

    def is_copied_by_plan(self, value: Any) -> bool:
        """Whether it is split only because the plan says so. No copy of it may then be changed."""
        return False

    def will_be_split(self, value: Any) -> None:
        """Called as its children go into a staged branch, loop or call."""

    def split(self, value: Any) -> tuple[Keys, Sequence[Any]] | None:
        """The keys and the children of a value that is joined child by child. A leaf gives None."""
        return None

    def build(self, kind: type, keys: Keys, children: Sequence[Any]) -> Any:
        """The inverse of `split`."""
        raise NotImplementedError

    # Committing.

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe | None:
        """How each call makes its own copy of a result. None leaves that to `split` and `build`."""
        return None


_models: list[Model] = [Model()]
_by_type: dict[type, Model] = {}
_met: ContextVar[dict[type, Model] | None] = ContextVar("tigon.models", default=None)


def register(*models: Model) -> None:
    """From now on, use each model for the types that it matches, in place of any earlier one."""
    _models[:0] = reversed(models)
    known = [kind for each in _models for kind in each.types]
    _by_type.update({kind: _search(kind) for kind in known})


def _search(kind: type) -> Model:
    return next((model for model in _models if model.matches(kind)), _models[-1])


def _model_for_other(kind: type) -> Model:
    if (met := _met.get()) is None:
        return _search(kind)
    return met.get(kind) or met.setdefault(kind, _search(kind))


@contextmanager
def remembering_models() -> Iterator[None]:
    """For the length of a trace. Beyond it, a class may change, and must be free to die."""
    token = _met.set({})
    try:
        yield
    finally:
        _met.reset(token)


def model_of(value: Any) -> Model:
    # Not by `isinstance`, which a proxy can mislead.
    return _by_type.get(type(value)) or _model_for_other(type(value))


def snapshot(value: Any) -> Any:
    return model_of(value).snapshot(value)


def reachable(
    root: Any, depth: int, parts: Callable[[Any], Sequence[Any]] | None = None
) -> Iterator[Any]:
    """The objects within so many steps of `root`, each once and the nearest first."""
    level, seen = [root], {}
    for _ in range(depth + 1):
        found, level = level, []
        for value in found:
            if not (model := model_of(value)).is_constant and id(value) not in seen:
                seen[id(value)] = value
                yield value
                level += (parts or model.parts)(value)
