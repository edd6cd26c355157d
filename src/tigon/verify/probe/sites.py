"""The calls of one function from within one chain of watched callers."""

import contextlib
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from . import checkpoints, frameworks, noise, state, values
from .checkpoints import ArrayFile, Arrays
from .frameworks import kind_of

MAX_SUMMARIES = 20_000  # later calls are compared at checkpoints only

_MAX_PROMPTED = 128  # checkpoints out of turn, because a Python value changed
_MAX_DISTINCT = 64
_MAX_WANDERING = 0.01  # the most drift that variables moved by rounding alone may explain

Json = dict[str, Any]


class Site:
    """`record` is what the judge reads. `reference` is the first run's, unless this is that run."""

    def __init__(self, root: str, depth: int, store: ArrayFile, reference: Json | None) -> None:
        self._root, self._depth, self._store, self._reference = root, depth, store, reference
        self.record: Json = {
            "calls": 0,
            "seconds": 0.0,
            "cpu_seconds": 0.0,
            "traces": 0,
            "tracing_calls": 0,
            "tracing_seconds": 0.0,
            "draws": False,
            "results": [],
            "checkpoints": {},
            "arguments": {},
            "changing": [],
            "frameworks": [],
            "foreign": None,
        }
        self._next, self._prompted = 0, 0
        self._changed: Callable[[], list[str]] = list
        self._last: tuple[Arrays, checkpoints.Saved] = {}, {}
        self._function: Any = None
        self._objects: Any = {}
        self._variable_ids: dict[str, int] = {}
        self._floors = (reference or {}).get("noise", {})

    def begin(self, function: Any, arguments: dict[str, Any]) -> "ActiveCall":
        call = ActiveCall(self.record["calls"], function, arguments)
        self.record["calls"] += 1
        if self._reference is not None:
            due = str(call.index) in self._reference["checkpoints"]
        else:
            is_new = self._observe(arguments)
            changed = self._changed()
            self.record["changing"] = sorted({*self.record["changing"], *changed})[:_MAX_DISTINCT]
            due = call.index >= self._next
            if (is_new or changed) and not due and not self._depth:
                self._prompted += 1
                due = self._prompted <= _MAX_PROMPTED and self._store.size < 2**30
        if due:
            self._open_checkpoint(call)
        return call

    def end(self, call: "ActiveCall", result: Any, error: type | None) -> None:
        wrote = call.reach is not None and _activity(call.reach, self._store) != call.activity
        found = dict(values.leaves(result, "the result"))
        self._note_frameworks(found)
        if call.index < MAX_SUMMARIES or call.reach is not None:
            summaries = {path: values.summary(leaf) for path, leaf in found.items()}
            if error is not None:
                summaries = {"the result": ["error", f"raises {error.__name__}", [], 0]}
            self.record["results"].append([call.index, time.time(), summaries])
        if call.reach is not None:
            self._close_checkpoint(call, call.reach, found)
            call.checkpoint.update(wrote=wrote, traced=call.traced)

    def finish(self, detector: noise.Detector) -> None:
        """The variables as the program leaves them."""
        self.record["noise"] = detector.floors(self._variable_ids)
        if self._function is None or self._depth:
            return
        reach = state.ReachableState(self._root, self._function, dict(self._objects))
        ours = checkpoints.arrays(reach.variables)
        if self._reference is None:
            self.record["final"] = self._store.save(ours, *self._last)
        elif "final" in self._reference:
            self.record["final"] = self._drift(ours, self._store.load(self._reference["final"]))

    def _drift(self, ours: Arrays, theirs: Arrays) -> list[Any]:
        found = checkpoints.drift(noise.without_noise(ours, theirs, self._floors), theirs)
        found[2] = max(found[2], min(noise.wandering(ours, theirs, self._floors), _MAX_WANDERING))
        return found

    def _open_checkpoint(self, call: "ActiveCall") -> None:
        """Save the call's inputs; or in a later run, measure their drift and put them right."""
        call.reach = reach = state.ReachableState(self._root, call.function, call.arguments)
        given = dict(leaf for n, v in call.arguments.items() for leaf in values.leaves(v, n))
        given = {path: leaf for path, leaf in given.items() if kind_of(leaf) != "variable"}
        variables, arguments = checkpoints.arrays(reach.variables), checkpoints.arrays(given)
        self.record["checkpoints"][str(call.index)] = call.checkpoint
        call.size = self._store.size
        if self._reference is None:
            call.variables = variables
            self._variable_ids |= {path: id(variable) for path, variable in reach.variables.items()}
            call.checkpoint["variables"] = self._store.save(variables, *self._last)
            call.checkpoint["arguments"] = self._store.save(arguments, {}, {})
        else:
            saved = self._reference["checkpoints"][str(call.index)]
            call.variables = self._store.load(saved["variables"])
            call.inputs = self._store.load(saved["arguments"])
            call.checkpoint["drift"] = self._drift(variables, call.variables)
            call.checkpoint["inputs"] = checkpoints.drift(arguments, call.inputs)
            checkpoints.align_variables(reach.variables, variables, call.variables)
            call.corrections = checkpoints.corrections(arguments, call.inputs)
        self._function, self._objects = call.function, weakref.WeakValueDictionary()
        for name, value in call.arguments.items():
            with contextlib.suppress(TypeError):
                self._objects[name] = value
        call.activity = _activity(reach, self._store)

    def _close_checkpoint(
        self, call: "ActiveCall", before: state.ReachableState, found: dict[str, Any]
    ) -> None:
        reach = state.ReachableState(self._root, call.function, call.arguments)
        variables, results = checkpoints.arrays(reach.variables), checkpoints.arrays(found)
        checkpoint = call.checkpoint
        changes = reach.changes_since(before)
        checkpoint["changes"] = {path: values.summary(value) for path, value in changes.items()}
        if self._reference is None:
            saved = self._store.save(variables, call.variables, checkpoint["variables"])
            checkpoint.update(updated=saved, results=self._store.save(results, {}, {}))
            self._last, self._changed = (variables, saved), reach.watcher()
            cost = self._store.size - call.size
            self._next = call.index + 1 + self._store.gap(call.index, cost, self._depth)
            return
        reference = self._reference["checkpoints"][str(call.index)]
        if "updated" in reference:
            theirs = self._store.load(reference["updated"])
            checkpoint["update"] = checkpoints.update_error(
                noise.without_noise(variables, theirs, self._floors), theirs, call.variables
            )
            for path in theirs.keys() - variables.keys():
                checkpoint["update"] = [checkpoints.UNLIKE, path, 0.0, "wholly: it is missing"]
            theirs = self._store.load(reference["results"])
            results = noise.without_noise(results, theirs, self._floors)
            checkpoint["result"] = checkpoints.result_error(results, theirs, call.inputs)

    def _observe(self, arguments: dict[str, Any]) -> bool:
        """Note the types, shapes and Python values that are passed. Says whether one is new."""
        is_new = False
        for name, value in arguments.items():
            self._note_frameworks(dict(values.leaves(value)))
            seen = self.record["arguments"].setdefault(name, {"calls": 0, "forms": []})
            seen["calls"] += 1
            if len(seen["forms"]) < _MAX_DISTINCT and (form := _form(value)) not in seen["forms"]:
                seen["forms"].append(form)
                is_new = True
        return is_new

    def _note_frameworks(self, found: dict[str, Any]) -> None:
        for kind in map(kind_of, found.values()):
            if kind in ("tf", "tigon") and kind not in self.record["frameworks"]:
                self.record["frameworks"].append(kind)


class ActiveCall:
    """One call under way."""

    def __init__(self, index: int, function: Any, arguments: dict[str, Any]) -> None:
        self.index, self.function, self.arguments = index, function, arguments
        self.traced = False
        # The rest is for a checkpoint.
        self.checkpoint: Json = {}
        self.reach: state.ReachableState | None = None
        self.variables: Arrays = {}
        self.inputs: Arrays = {}
        self.corrections: dict[str, Callable[[Any], Any]] = {}
        self.activity: list[object] = []
        self.size = 0


def _form(value: Any, depth: int = 0) -> Json:
    """What staging would make a trace for."""
    kind = kind_of(value)
    if kind in ("tf", "tigon", "array") or (kind == "variable" and hasattr(value, "shape")):
        dtype = str(getattr(value.dtype, "name", value.dtype))
        kind = "tensor" if kind in ("tf", "tigon") else kind
        return {"kind": kind, "dtype": dtype, "shape": list(value.shape)}
    if type(value) in values.PLAIN:
        return {"kind": "python", "type": type(value).__name__, "value": values.summary(value)[1:3]}
    if isinstance(value, list | tuple | dict) and len(value) <= _MAX_DISTINCT and depth < 4:
        items = value.values() if isinstance(value, dict) else value
        return {"kind": type(value).__name__, "items": [_form(i, depth + 1) for i in items]}
    return {"kind": "object", "type": type(value).__name__}


def _activity(reach: state.ReachableState, store: ArrayFile) -> list[object]:
    """Something that changes whenever the program prints, logs or writes to a file."""
    marks: list[object] = [state.position(file) for file in (sys.stdout, sys.stderr, *reach.files)]
    if (written := _bytes_written()) is not None:
        marks.append(written - store.size)
    return marks


def _bytes_written() -> int | None:
    """By this process, to any file. None if the system does not say."""
    if sys.platform == "win32":
        import ctypes

        this_process, counts = ctypes.c_void_p(-1), (ctypes.c_uint64 * 6)()
        ctypes.windll.kernel32.GetProcessIoCounters(this_process, counts)
        return counts[4] if any(counts) else None  # `WriteTransferCount`. Wine counts nothing.
    with contextlib.suppress(OSError), open("/proc/self/io") as counters:
        return sum(int(line[6:]) for line in counters if line.startswith("wchar:"))
    return None


def has_tensors(arguments: dict[str, Any]) -> bool:
    return any(frameworks.kind_of(leaf) for _, leaf in values.leaves(arguments))
