"""Matches a saved graph of objects with live ones, now and as more variables come to exist.

Layers and optimisers make their variables on first use, often after `restore`. A variable that is
made while saved values wait is looked for just before it is first read or assigned.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from tigon.core.dispatch import EAGER, is_staging
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.staging.trace.models import reference_to
from tigon.tf._checkpoint.tracking import children


class Saved(NamedTuple):
    """Objects by number. The first is the root."""

    edges: list[dict[str, int]]
    values: dict[int, Array]

    def paths(self) -> dict[int, str]:
        """A shortest path to each object."""
        paths, order = {0: ""}, [0]
        for node in order:
            for name, child in self.edges[node].items():
                if child not in paths:
                    paths[child] = f"{paths[node]}/{name}".lstrip("/")
                    order.append(child)
        return paths


def reachable(root: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each object once, the root first, with its children."""
    order, seen = [root], {id(root)}
    for thing in order:
        yield thing, (found := children(thing))
        for child in found.values():
            if id(child) not in seen:
                seen.add(id(child))
                order.append(child)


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
        self._paths, self._root = self._saved.paths(), reference_to(root)
        self._matched = {id(root): (self._root, 0)}
        self._advance(any_variable=True)
        if self._saved.values:
            _waiting.append(self)

    def _is_matched(self, thing: Any) -> bool:
        return id(thing) in self._matched and self._matched[id(thing)][0]() is thing

    def _advance(self, any_variable: bool) -> bool:
        """Match what has been attached since. Says whether a saved value may still find a home."""
        (edges, values), new = self._saved, {}
        alive = [(thing, n) for ref, n in self._matched.values() if (thing := ref()) is not None]
        for thing, node in alive:
            for name, child in children(thing).items():
                is_new = not self._is_matched(child) and id(child) not in new
                if is_new and name in edges[node] and _exists(child):
                    new[id(child)] = child, edges[node][name]
                    alive.append(new[id(child)])
        pairs = [(x, n) for x, n in new.values() if isinstance(x, Variable) and n in values]
        for variable, node in pairs:  # All are checked before any is assigned.
            if variable.type != (found := wrap(values[node]).type):
                path = self._paths[node]
                raise ValueError(f"`{path}` is {variable.type}, but the checkpoint has {found}")
        self._matched |= {key: (reference_to(thing), n) for key, (thing, n) in new.items()}
        for variable, node in pairs:
            if any_variable or id(variable) in unused:
                EAGER.write(variable, wrap(values[node]))
            else:
                message = (
                    f"`{self._paths[node]}` is not restored: it was used before it was attached"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        for _, node in pairs:
            values.pop(node, None)
        return bool(values and alive)

    def assert_existing_objects_matched(self) -> Restoration:
        """Raise AssertionError if some live variable got no value."""
        settle()
        roots = [thing for ref, _ in self._matched.values() if (thing := ref()) is not None]
        things = {id(thing): thing for root in roots for thing, _ in reachable(root)}.values()
        missing = [
            getattr(thing, "path", thing.name)
            for thing in things
            if isinstance(thing, Variable) and not self._is_matched(thing)
        ]
        if missing or not self._saved.edges[0]:
            raise AssertionError(f"the checkpoint has no value for {missing or 'anything'}")
        return self

    def assert_consumed(self) -> Restoration:
        """Raise AssertionError unless the saved and the live variables match one to one."""
        self.assert_existing_objects_matched()
        if left := [self._paths[node] for node in self._saved.values]:
            raise AssertionError(f"no variable has taken the checkpoint's {left}")
        return self

    def assert_nontrivial_match(self) -> Restoration:
        """Raise AssertionError if nothing but the counter of saves was matched."""
        settle()
        if {self._paths[node] for _, node in self._matched.values()} <= {"", "save_counter"}:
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
