"""The library calls that are made for one call of a staged function, before its compiled code.

Such a call may draw a number or write to a file, so it must happen exactly once. But several
readers may come to it: the guards of each trace that is tried, a new trace, and plain Python if the
call falls back to that. All follow the same program, so the first makes the call and notes its
outcome, and the others take it from the notes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

from tigon.core.dispatch import resolver
from tigon.staging.trace.guards import Unavailable
from tigon.staging.trace.models import model_of, reachable, same_constant, snapshot
from tigon.staging.trace.places import Name
from tigon.staging.trace.user_code import is_routine

_MAX_DEPTH = 5  # To which arguments are compared, and watched for changes.


class PreludeCall(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def mutables(self) -> list[Any]:
        """The objects in it that the function might change, where that can be seen."""
        found = reachable(tuple(self), _MAX_DEPTH)
        return [value for value in found if model_of(value).is_mutable]


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    changes: Mapping[int, Any]
    """By position in `PreludeCall.mutables`, a copy of each argument as the call left it."""

    def apply(self, call: PreludeCall) -> Any:
        """Give the result or raise the error, after making the changes to this call's arguments."""
        for position, value in enumerate(call.mutables() if self.changes else ()):
            if position in self.changes:
                model_of(value).overwrite(value, self.changes[position])
        if self.error is not None:
            raise self.error
        return self.result


def observe(call: PreludeCall) -> Outcome:
    """Make a call. What it changes in its arguments is noted, and put back."""
    watched = [(value, snapshot(value)) for value in call.mutables()]
    result, error, changes = None, None, {}
    token = _current.set(None)  # The library may call a staged function, or converted code.
    try:
        result = call.function(*call.args, **call.kwargs)
    except Exception as raised:
        error = raised
    finally:
        _current.reset(token)
    for position, (value, before) in enumerate(watched):
        if not (model := model_of(value)).same_contents(value, before):
            changes[position] = snapshot(value)
            model.overwrite(value, before)
    return Outcome(result, error, changes)


def alike(a: Any, b: Any, depth: int = _MAX_DEPTH) -> bool:
    """Whether two values are the same, or are copies that two readers have made for themselves."""
    if same_constant(a, b):
        return True
    model = model_of(a)
    if type(a) is not type(b) or model.is_constant or model.is_opaque(a):
        return False
    mine, theirs = model.parts(a), model.parts(b)
    if not mine:
        if type(a) is FunctionType and a.__closure__ and a.__code__ is b.__code__:
            return bool(depth) and alike(_closure_of(a), _closure_of(b), depth - 1)
        if is_routine(a):  # Cython's functions look like objects without attributes.
            return False
        return (model.is_mutable or model.is_container) and model.same_contents(a, b)
    if len(mine) != len(theirs) or not model.same_shell(a, b):
        return False
    return not depth or all(alike(x, y, depth - 1) for x, y in zip(mine, theirs, strict=True))


def _closure_of(function: FunctionType) -> list[Any]:
    return [Name(cell, "").get() for cell in function.__closure__ or ()]


def _is_equal(a: Callable[..., Any], b: Callable[..., Any]) -> bool:
    return type(a) is type(b) and bool(a == b)


class CacheFill(NamedTuple):
    """A call that fills a cache of the user's. It is made only once compiled code has missed."""

    position: int
    """Among the calls of the prelude."""
    get: Callable[[Sequence[Any], Sequence[Any]], PreludeCall]
    """From the leaves of the arguments, and the values of the guards' sources."""


class Prelude:
    def __init__(self) -> None:
        self._notes: list[tuple[PreludeCall, Outcome]] = []
        self._position = 0
        self._may_call = True
        self._outputs: list[Callable[..., Any]] = []
        """The function of each print, append and other effect that compiled code has made."""
        self._undoing: list[tuple[Outcome, Callable[[], object]]] = []
        self.have_effects: list[PreludeCall] = []
        """Calls that were tried as reads, and turned out to change something."""
        self.is_falling_back = False
        self._fills: list[CacheFill] = []

    @property
    def has_output(self) -> bool:
        return bool(self._outputs)

    @property
    def position(self) -> int:
        """How many notes the reader has come past."""
        return self._position

    @property
    def is_used_up(self) -> bool:
        """Whether the reader has come past all that has been done."""
        return self._position == len(self._notes) and not self._outputs

    def rewind(self, may_call: bool = True) -> None:
        """Start a reader. One that may have left the program's path must not make calls."""
        self._position, self._may_call = 0, may_call

    @contextmanager
    def fallen_back(self, resolve: Callable[[Any], Callable[..., Any]]) -> Iterator[None]:
        """A block in which plain Python is the reader, and calls go through `resolve`."""
        for outcome, undo in reversed(self._undoing):
            if undo():
                self._notes = [note for note in self._notes if note[1] is not outcome]
        self.rewind()
        self.is_falling_back, token = True, resolver.set(resolve)
        try:
            with following(self):
                yield
        finally:
            resolver.reset(token)
            self._notes, self._undoing = [], []  # A file that the program has dropped must close.

    def mentions(self, function: Callable[..., Any]) -> bool:
        """Whether a call of this function may be among those that the reader has not come to."""
        functions = [call.function for call, _ in self._notes[self._position :]] + self._outputs
        return any(alike(function, other) or _is_equal(function, other) for other in functions)

    def recall(self, call: PreludeCall) -> Outcome | None:
        """The outcome of the next such call that has been made, if there is one."""
        for position in range(self._position, len(self._notes)):
            noted, outcome = self._notes[position]
            if alike(tuple(noted), tuple(call)):
                self._position = position + 1
                return outcome
        for position, function in enumerate(self._outputs if self.is_falling_back else ()):
            if _is_equal(function, call.function):
                del self._outputs[position]
                return Outcome(None, None, {})
        return None

    def retract(self, another: tuple[PreludeCall, Outcome] | None) -> None:
        """Give back the last call, which was only a trial. None says that it has been undone.

        Otherwise it waits to be recalled again, and so does `another` trial that followed it.
        """
        self._position -= 1
        if another is None:
            del self._notes[self._position]
        else:
            self._notes.insert(self._position + 1, another)

    def perform(
        self, call: PreludeCall, saving: Callable[[], Callable[[], object]] | None = None
    ) -> Outcome:
        """Make the call, unless it has been made.

        Plain Python may never come to it. For that case, `saving` gives a function that takes the
        call's effects back, and says whether it had any.
        """
        if (outcome := self.recall(call)) is None:
            if not self._may_call:
                raise Unavailable
            undo = saving and saving()
            outcome = observe(call)
            if undo is not None:
                self._undoing.append((outcome, undo))
            self._notes.insert(self._position, (call, outcome))
            self._position += 1
        return outcome

    def fill(self, fill: CacheFill, leaves: Sequence[Any], sources: Sequence[Any]) -> bool:
        """Make the call for the next reader, unless it has been made in vain. Says if it did."""
        if fill in self._fills:
            return False
        self._fills.append(fill)
        outcome = observe(call := fill.get(leaves, sources))
        self._notes.insert(fill.position, (call, outcome))
        outcome._replace(error=None).apply(call)
        return True

    def finish(self) -> None:
        """The end of an iteration leads to frames that hold the notes, and so to a cycle."""
        for _, outcome in self._notes:
            if isinstance(outcome.error, StopIteration):
                outcome.error.__traceback__ = None

    def abandon(self, error: BaseException) -> None:
        """Leave the `with` blocks that it has entered, since no reader will come to their ends."""
        entered: dict[int, Any] = {}
        for call, outcome in self._notes:
            name, manager = (getattr(call.function, x, None) for x in ("__name__", "__self__"))
            if name == "__enter__" and outcome.error is None:
                entered[id(manager)] = manager
            elif name == "__exit__":
                entered.pop(id(manager), None)
        for manager in reversed(entered.values()):
            manager.__exit__(type(error), error, error.__traceback__)


_current: ContextVar[Prelude | None] = ContextVar("tigon.prelude", default=None)


def current_prelude() -> Prelude:
    prelude = _current.get()
    assert prelude is not None
    return prelude


def is_in_prelude_call() -> bool:
    """Ask while a trace lasts."""
    return _current.get() is None


def note_output(function: Callable[..., Any]) -> None:
    """Compiled code has called this for its effect, which plain Python must then not repeat."""
    if (prelude := _current.get()) is not None and not prelude.is_falling_back:
        prelude._outputs.append(function)


def made_ahead(call: PreludeCall) -> Outcome | None:
    """The outcome of an effect of compiled code, if the guards of another trace have made it."""
    prelude = _current.get()
    return None if prelude is None or prelude.is_falling_back else prelude.recall(call)


def calls_ahead() -> list[PreludeCall]:
    """The calls that an earlier reader has made, and that the current one has not come to."""
    prelude = _current.get()
    return [] if prelude is None else [call for call, _ in prelude._notes[prelude.position :]]


def falling_back() -> Prelude | None:
    """The prelude that plain Python is now running after, if it has not come past all of it."""
    prelude = _current.get()
    is_pending = prelude is not None and prelude.is_falling_back and not prelude.is_used_up
    return prelude if is_pending else None


class following:
    """A block with this prelude. Every call enters one, and a generator would be slower."""

    def __init__(self, prelude: Prelude) -> None:
        self._prelude = prelude

    def __enter__(self) -> None:
        self._token = _current.set(self._prelude)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
