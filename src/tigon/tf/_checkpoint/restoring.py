"""Matches a saved graph of objects with live ones, now and as more variables come to exist.

Layers and optimisers make their variables on first use, often after `restore`. A variable that is
made while saved values wait is looked for just before it is first read or assigned.
"""

from __future__ import annotations

import warnings
import weakref
from typing import Any

import numpy as np

from tigon.core.dispatch import EAGER, is_staging
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.staging.trace.models import reference_to
from tigon.tf._checkpoint import tracking, version_1
from tigon.tf._checkpoint.saved import Saved, path_to


def _exists(thing: Any) -> bool:
    """Whether it is no variable that is only being traced, or still waits for its first value."""
    return not isinstance(thing, Variable) or type(thing._value) is Tensor


unused: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()
"""The variables that were made while saved values wait, and have not been used yet."""
_waiting: list[Restoration] = []


class Restoration:
    """What `Checkpoint.restore` returns: the state of one attempt to restore."""

    def __init__(self, root: Any, saved: Saved | None) -> None:
        self._saved = saved or Saved([{}], {})
        self._children = version_1.children if self._saved.is_version_1 else tracking.children
        self._parents = self._saved.parents()
        self._matched = {id(root): (reference_to(root), 0)}
        self._advance(any_variable=True)
        if self._saved.values:
            _waiting.append(self)

    def _path(self, node: int) -> str:
        return "/".join(path_to(node, self._parents))

    def _is_matched(self, thing: Any) -> bool:
        return id(thing) in self._matched and self._matched[id(thing)][0]() is thing

    def _can_match(self, thing: Any, node: int) -> bool:
        if node not in self._saved.unreadable:
            return node in self._saved.values or not isinstance(thing, Variable)
        if isinstance(thing, Variable):
            problem = "the checkpoint has a dtype that Tigon lacks"
            raise ValueError(f"`{self._path(node)}` is {thing.type}, but {problem}")
        message = f"`{self._path(node)}` is not restored: only TensorFlow can read its state"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return True

    def _advance(self, any_variable: bool) -> bool:
        """Match what has been attached since. Says whether a saved value may still find a home."""
        values, new = self._saved.values, {}
        alive = [(thing, n) for ref, n in self._matched.values() if (thing := ref()) is not None]
        for thing, node in alive:
            for path, child in self._children(thing).items():
                is_new = not self._is_matched(child) and id(child) not in new
                twin = self._saved.follow(node, path) if is_new and _exists(child) else None
                if twin is not None and self._can_match(child, twin):
                    new[id(child)] = child, twin
                    alive.append((child, twin))
        pairs = [(x, n) for x, n in new.values() if isinstance(x, Variable) and n in values]
        for variable, node in pairs:  # All are checked before any is assigned.
            if tracking.is_step_counter(variable) and np.all(abs(values[node]) < 2**31):
                values[node] = values[node].astype(np.int32)
            if variable.type != (found := wrap(values[node]).type):
                name = self._path(node)
                raise ValueError(f"`{name}` is {variable.type}, but the checkpoint has {found}")
        states = [
            (x, n, x._decoded(values[n], f"`{self._path(n)}` in the checkpoint"))
            for x, n in new.values()
            if isinstance(x, tracking.Encoded) and n in values
        ]
        for thing, node, state in states:
            thing._restore(state)
            values.pop(node, None)
        self._matched |= {key: (reference_to(thing), n) for key, (thing, n) in new.items()}
        for variable, node in pairs:
            if any_variable or id(variable) in unused:
                EAGER.write(variable, wrap(values[node]))
            else:
                message = (
                    f"`{self._path(node)}` is not restored: it was used before it was attached"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        for _, node in pairs:
            values.pop(node, None)
        return bool(values and alive)

    def assert_existing_objects_matched(self) -> Restoration:
        """Raise AssertionError if some live variable got no value."""
        settle()
        roots = [thing for ref, _ in self._matched.values() if (thing := ref()) is not None]
        things = {id(x): x for x, _ in tracking.reachable(roots, self._required)}.values()
        missing = [
            getattr(thing, "path", thing.name)
            for thing in things
            if isinstance(thing, Variable) and not self._is_matched(thing)
        ]
        if missing or not self._saved.edges[0]:
            raise AssertionError(f"the checkpoint has no value for {missing or 'anything'}")
        return self

    def _required(self, thing: Any) -> dict[Any, Any]:
        """The children that need a value. TensorFlow saves no metric or seed of Keras's."""
        if isinstance(thing, list):
            return dict(enumerate(thing))
        if tracking.is_keras(thing, "Metric", "SeedGenerator"):
            return {}
        return {path: x for path, x in self._children(thing).items() if path != ("save_counter",)}

    def assert_consumed(self) -> Restoration:
        """Raise AssertionError unless the saved and the live variables match one to one."""
        self.assert_existing_objects_matched()
        if left := [self._path(node) for node in self._saved.values]:
            raise AssertionError(f"no variable has taken the checkpoint's {left}")
        return self

    def assert_nontrivial_match(self) -> Restoration:
        """Raise AssertionError if nothing but the counter of saves was matched."""
        settle()
        if {self._path(node) for _, node in self._matched.values()} <= {"", "save_counter"}:
            raise AssertionError("nothing in the checkpoint was matched")
        return self

    def expect_partial(self) -> Restoration:
        """Saved values that find no variable are never an error, so this changes nothing."""
        return self


def settle(any_variable: bool = False) -> None:
    """Restore the variables that have been attached since. The latest `restore` wins."""
    _waiting[:] = [one for one in _waiting if one._advance(any_variable)]
    if not _waiting:
        unused.clear()


def note_new(variable: Variable) -> None:
    if _waiting and not is_staging():  # A staged call that keeps a variable runs again, eagerly.
        unused[id(variable)] = variable


def will_use(variable: Variable) -> None:
    if id(variable) in unused:
        settle()
        unused.pop(id(variable), None)
