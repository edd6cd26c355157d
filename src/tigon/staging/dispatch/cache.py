"""The traces of one function, and the choice of how general the next one should be.

The first two calls that differ get exact traces. From the third on, the Python numbers and the
dimensions that have varied become run-time inputs, unless the trace turns out to need their values.
"""

from __future__ import annotations

import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tigon.core.errors import StagingError, user_location
from tigon.core.locks import freed_by_fork
from tigon.core.types import TensorType
from tigon.staging.arrays.float_traps import NO_TRAPS, trapped_errors
from tigon.staging.dispatch.fast_path import FastPath, fast_path_for, no_fast_path
from tigon.staging.dispatch.search import FlattenArguments, record
from tigon.staging.dispatch.signatures import Arguments, leaf_key
from tigon.staging.dispatch.traced import Traced
from tigon.staging.libraries.registered import watching_libraries
from tigon.staging.trace.callee import is_on_xla
from tigon.staging.trace.patterns import Slot, slot_for
from tigon.staging.trace.prelude import Prelude, alike, current_prelude, following
from tigon.staging.trace.refusals import RunEagerly, run_eagerly
from tigon.staging.trace.regions import Strategy

MAX_TRACES = 64
_EXACT_TRACES = 2
_WARN_AFTER = 8


class RetracingWarning(UserWarning):
    """A staged function keeps being traced and compiled again."""


def _warn(message: str) -> None:
    file, line, _ = user_location() or (__file__, 0, "")
    warnings.warn_explicit(message, RetracingWarning, file, line)


class CacheEntry(NamedTuple):
    traced: Traced
    slots: Sequence[Slot | None]
    keys: Sequence[Hashable]
    reason: str
    suits_xla: bool
    """One that was widened for another back end may take a size as an input."""

    def admits(self, leaves: Sequence[Any], keys: Sequence[Hashable]) -> bool:
        for slot, leaf, key, known in zip(self.slots, leaves, keys, self.keys, strict=True):
            if slot is not None and key != known:
                own = slot_for(leaf)
                if own is None or own.weak != slot.weak or not slot.type.admits(own.type):
                    return False
            elif key != known:
                return False
        return True


@dataclass
class _Family:
    """The calls that differ at most in their numbers, dimensions and guards."""

    slots: list[Slot | None]
    """As wide as all the calls so far need."""
    keys: Sequence[Hashable]
    entries: list[CacheEntry] = field(default_factory=list)
    traces: int = 0
    changed: set[str] = field(default_factory=set)
    """The guarded values that have been seen to change."""
    pinned: set[int | str] = field(default_factory=set)
    """What has varied, but must stay a guard since a trace needs its value."""
    is_cautious: bool = False
    eager_because: str | None = None
    """Why no trace can be trusted for these calls, if one has shown that."""


def _loose_key(leaf: Any, key: Hashable) -> Hashable:
    if type(key) is TensorType:
        return key.dtype, len(key.shape), False
    if isinstance(leaf, bool) or (slot := slot_for(leaf)) is None:
        return key
    return slot.type.dtype, len(slot.type.shape), slot.weak


def _opened(slots: Sequence[Slot | None], exact: Sequence[Slot | None]) -> list[tuple[int, int]]:
    """The argument and the axis of each dimension that has been widened."""
    return [
        (position, axis)
        for position, (wide, narrow) in enumerate(zip(slots, exact, strict=True))
        if wide is not None and narrow is not None
        for axis, dim in enumerate(wide.type.shape)
        if dim != narrow.type.shape[axis]
    ]


def _survey(traced: Traced, leaves: Sequence[Any]) -> tuple[list[Any], list[str]]:
    current_prelude().rewind(may_call=False)
    return traced.guards.survey(leaves)


class _NewTrace(NamedTuple):
    traced: Traced
    slots: Sequence[Slot | None]
    inputs: dict[int, Any]
    """By source, the value of each input when the function read it."""


def _sources_as_traced(
    traced: Traced, inputs: dict[int, Any], leaves: Sequence[Any], family: _Family
) -> list[Any]:
    """The values of a new trace's sources, for the call that has made it.

    Code that was not converted may have changed what the function read. Only another trace would do
    that again. If that code is in the prelude, which is made just once, only plain Python would.
    """
    sources, changed = _survey(traced, leaves)
    for source, value in inputs.items():
        if not alike(sources[source], value):
            changed.append(traced.guards.sources[source].name)
        sources[source] = value
    if changed:
        traced.guards.expire(changed[0])
        if current_prelude().position:
            family.eager_because = (
                f"a library call changes `{changed[0]}`, which the function reads"
            )
    return sources


class TraceCache:
    def __init__(self, name: str, backend: str, is_jit: bool = False) -> None:
        self._name, self._backend, self._is_jit = name, backend, is_jit
        self._families: dict[Hashable, _Family] = {}
        self._recent: OrderedDict[int, tuple[Hashable, CacheEntry]] = OrderedDict()
        self._causes: Counter[str] = Counter()
        self._lock = freed_by_fork()
        self.trace_count = self._eager_calls = 0
        self.fast_path: FastPath = no_fast_path
        self._fast_path_key: object = None
        self.structures: set[str] | None = set()
        """The names of the arguments that are flattened. None, if a trace has failed with them."""

    def entries(self) -> list[CacheEntry]:
        return [entry for _, entry in self._recent.values()]

    def note_eager_call(self, reason: Exception) -> None:
        self._eager_calls += 1
        if self._eager_calls == _WARN_AFTER:
            message = f"`{self._name}` has run as plain Python {_WARN_AFTER} times: {reason}"
            _warn(message)

    def retreat(self, traced: Traced) -> bool:
        """Give up a trace whose Python numbers did not fit, if a cautious one may do better."""
        with self._lock:
            families = [
                self._families[key] for key, e in self._recent.values() if e.traced is traced
            ]
            if not (families and traced.could_be_unrolled):
                return False
            families[0].is_cautious = True
            traced.guards.expire("its Python numbers fit compiled code")
            self.fast_path, self._fast_path_key = no_fast_path, None
            return True

    def remember(self, traced: Traced, arguments: Arguments) -> None:
        """Let the next call try this trace first."""
        key = id(traced), trapped_errors(), arguments.structure, *map(type, arguments.leaves)
        if key != self._fast_path_key:
            self.fast_path, self._fast_path_key = fast_path_for(traced, arguments), key

    def lookup(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        declared: Mapping[int, Slot],
        prelude: Prelude | None = None,
        flattenable: frozenset[str] = frozenset(),
    ) -> tuple[Traced, list[Any]]:
        """A trace that is valid now, and the values of its guards' sources.

        A caller that gives the `prelude` goes on with it if this raises RunEagerly.
        """
        calls = prelude or Prelude()
        try:
            with self._lock, following(calls):
                traced, sources = self._lookup(
                    f, arguments, declared, calls, flattenable, prelude is not None
                )
                # With no call to start again, as in an export, no path may miss a cache.
                while prelude is None and any(
                    calls.fill(fill, arguments.leaves, sources) for fill in traced.cache_fills
                ):
                    traced, sources = self._lookup(f, arguments, declared, calls)
                return traced, sources
        except BaseException as error:
            if prelude is None or not isinstance(error, RunEagerly):
                calls.abandon(error)
            raise

    def _lookup(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        declared: Mapping[int, Slot],
        prelude: Prelude,
        flattenable: frozenset[str] = frozenset(),
        is_call: bool = False,
    ) -> tuple[Traced, list[Any]]:
        leaves = arguments.leaves
        keys = [declared.get(n) or leaf_key(leaf) for n, leaf in enumerate(leaves)]
        loose = [declared.get(n) or _loose_key(leaf, keys[n]) for n, leaf in enumerate(leaves)]
        # Only NumPy's operations trap, so it then matters which arguments are NumPy's.
        traps = (trapped_errors(), *map(type, leaves)) if is_call and trapped_errors() else ()
        family_key, on_xla = (arguments.structure, traps, *loose), is_on_xla(self._backend)
        family = self._families.get(family_key)
        if family and family.eager_because:
            raise run_eagerly(family.eager_because, "make that call outside the staged function")
        for entry in family.entries if family else ():
            if (entry.suits_xla or not on_xla) and entry.admits(leaves, keys):
                prelude.rewind()
                if (found := entry.traced.guards.check(leaves)) is not None:
                    self._recent.move_to_end(id(entry))
                    return entry.traced, found
        exact = [declared.get(n, slot) for n, slot in enumerate(arguments.exact_slots())]
        family = family or _Family(self._first_slots(leaves, exact), keys)
        latest = family.entries[-1].traced if family.entries else None
        changed = _survey(latest, leaves)[1] if latest else []
        family.changed.update(changed)
        cause = f"`{changed[0]}` changed" if changed else self._cause(family, arguments, keys)
        suits_xla = on_xla or (family.traces < _EXACT_TRACES and not self._is_jit)
        strategy = Strategy(
            (),
            family.is_cautious,
            flattens=self._is_jit or self.trace_count > 0,
            flattenable=flattenable,
            returns_numpy=self._is_jit,
            ignored_traps=NO_TRAPS if is_call else trapped_errors(),
        )
        traced, slots, inputs = self._trace(f, arguments, family, exact, keys, strategy)
        entry = CacheEntry(traced, slots, keys, cause, suits_xla)
        self._store(family_key, family, entry)
        if latest and latest.guards.have_effects:  # Only now has all of the prelude been made.
            family.changed.update(_survey(latest, leaves)[1])
        return traced, _sources_as_traced(traced, inputs, leaves, family)

    def _first_slots(
        self, leaves: Sequence[Any], exact: Sequence[Slot | None]
    ) -> list[Slot | None]:
        pairs = zip(leaves, exact, strict=True)
        return [slot_for(x) if self._is_jit and type(x) in (int, float) else s for x, s in pairs]

    def _cause(self, family: _Family, arguments: Arguments, keys: Sequence[Hashable]) -> str:
        if not self.trace_count:
            return "the first call"
        latest = self.entries()[-1] if self._recent else None
        known = family.entries[-1].keys if family.entries else latest.keys if latest else ()
        if len(known) == len(keys):
            for name, old, new in zip(arguments.names(), known, keys, strict=True):
                if old != new:
                    return f"`{name}` changed"
        return "the structure of the arguments changed"

    def _trace(
        self,
        f: Callable[..., Any],
        arguments: Arguments,
        family: _Family,
        exact: Sequence[Slot | None],
        keys: Sequence[Hashable],
        strategy: Strategy,
    ) -> _NewTrace:
        """Widen as much as works of what has varied. `jit` starts with its numbers."""
        for position, (old, new) in enumerate(zip(family.keys, keys, strict=True)):
            if old != new and (own := slot_for(arguments.leaves[position])) is not None:
                known = (family.slots[position] or own).type.shape
                dims = [m if m == n else None for m, n in zip(known, own.type.shape, strict=True)]
                family.slots[position] = Slot(own.type.with_shape(dims), own.weak)
        varied: set[int | str] = {n for n, slot in enumerate(family.slots) if slot != exact[n]}
        if family.traces >= _EXACT_TRACES:
            varied |= family.changed
        else:
            varied = {n for n in varied if self._is_jit and exact[n] is None}  # type: ignore[index]
        varied -= family.pinned

        def trace(wide: set[int | str]) -> _NewTrace:
            slots = [family.slots[n] if n in wide else slot for n, slot in enumerate(exact)]
            watched = watching_libraries(f, arguments.leaves, _opened(slots, exact))
            widened = strategy._replace(widened=wide)
            recording, inputs = record(watched, self._name, arguments, slots, widened)
            return _NewTrace(Traced(recording, self._backend), slots, inputs)

        # First all; then all but what Python has needed; then all but one more; then nothing.
        needed: set[int | str] = set()
        guesses: list[set[int | str]] | None = None
        while wide := varied - needed - (guesses[-1] if guesses else set()):
            try:
                result, leaves = trace(wide), arguments.leaves
                result.traced.check_sizes(leaves, _survey(result.traced, leaves)[0])
            except FlattenArguments:
                raise
            except Exception as error:  # If the fault is the user's, the exact trace will show it.
                if isinstance(error, StagingError) and not wide.isdisjoint(error.inputs):
                    needed |= wide & error.inputs
                    continue
                guesses = [{one} for one in wide] if guesses is None else guesses[:-1]
                if not guesses:
                    break
            else:
                family.pinned |= varied - wide
                return result
        result = trace(set())
        family.pinned |= varied
        return result

    def _store(self, key: Hashable, family: _Family, entry: CacheEntry) -> None:
        self.trace_count += 1
        family.traces += 1
        family.entries.append(entry)
        self._families[key] = family
        self._recent[id(entry)] = key, entry
        if len(self._recent) > MAX_TRACES:
            old_key, oldest = self._recent.popitem(last=False)[1]
            entries = self._families[old_key].entries
            entries[:] = [other for other in entries if other is not oldest]
            if not entries:
                del self._families[old_key]
        self._causes[entry.reason] += 1
        if self.trace_count == _WARN_AFTER:
            cause = self._causes.most_common(1)[0][0]
            message = f"`{self._name}` has been traced {_WARN_AFTER} times, mostly because {cause}"
            _warn(message)
