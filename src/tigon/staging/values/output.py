"""Output that compiled code makes at its own point of the program: prints, logs and warnings."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import FunctionType
from typing import Any, NamedTuple

from tigon.core import tree
from tigon.core.dtypes import Array
from tigon.core.errors import Location, caller_location
from tigon.core.locks import freed_by_fork
from tigon.core.portable import NotPortable, Portable, expect
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import perform
from tigon.staging.arrays.staged_array import StagedArray, is_numpy, is_staged
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.patterns import Partial
from tigon.staging.trace.prelude import note_output
from tigon.staging.trace.refusals import reads_the_stack, run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.templates import Hole
from tigon.staging.trace.unprintable import Unprintable, needs_the_value
from tigon.staging.values.calling import resolve
from tigon.staging.values.inspection import inspected
from tigon.staging.values.sinks import note_sinks, sinks_of_log
from tigon.staging.values.tensors import will_hand_over
from tigon.staging.values.text import (
    StagedText,
    as_it_is_now,
    describer,
    mentions_tensors,
    will_describe,
)

_MAX_DEPTH = 4
LOG_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
_STREAMS = ("stdout", "stderr")
_printing = freed_by_fork()  # `print` writes word by word, and members print on several threads.
_FORWARD = lambda function, /, *args, **options: function(*args, **options)  # noqa: E731 (one line)


class _Picked(NamedTuple):
    """A `Choice`, whose parts `Deferred` can see."""

    number: Any
    options: tuple[tuple[int, Any], ...]


def with_choices_opened(value: Any) -> Any:
    """For a nested value that Python gets with the very types that it has."""

    def opened(leaf: Any) -> Any:
        if type(leaf) is Choice:
            return _Picked(leaf.index, with_choices_opened(tuple(leaf.options.items())))
        will_hand_over(leaf)
        return leaf

    leaves, structure = tree.flatten(value)
    new = list(map(opened, leaves))
    return value if all(map(operator.is_, new, leaves)) else structure.build(new)


class Deferred:
    """A nested value whose tensors get their values later. It may have `Hole`s for them already."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = tree.flatten(value, lambda part: type(part) is Partial)
        self._tensors = [asarray(leaf) for leaf in leaves if isinstance(leaf, ArrayMethods)]
        hidden = [x for x in leaves if not isinstance(x, ArrayMethods)]
        parts = list(reachable(hidden, _MAX_DEPTH, _shown_parts))
        if stand_ins := [part for part in parts if isinstance(part, Unprintable)]:
            raise needs_the_value(stand_ins[0].label)
        if any(map(is_staged, parts)):
            raise run_eagerly(
                "an object that holds a tensor is printed, logged, raised or appended",
                "pass the tensor itself, or keep it in a dataclass",
            )
        staged = [leaf for leaf in leaves if isinstance(leaf, ArrayMethods | Hole)]
        self._kinds = [(is_numpy(leaf), isinstance(leaf, StagedArray)) for leaf in staged]
        self._leaves = [
            Hole(getattr(leaf, "weak", False)) if isinstance(leaf, ArrayMethods) else leaf
            for leaf in leaves
        ]

    def take_tensors(self) -> list[Tensor]:
        """Those that fill the holes. The IR keeps this object, and must not keep the trace too."""
        tensors, self._tensors = self._tensors, []
        return tensors

    def template(self) -> Any:
        return self._structure.build(self._leaves)

    def takes(self, types: Sequence[TensorType]) -> bool:
        """Whether arrays of these types fill the holes."""
        holes = [leaf for leaf in self._leaves if isinstance(leaf, Hole)]
        pairs = zip(holes, types, strict=False)
        return len(holes) == len(types) and not any(h.weak and t.shape for h, t in pairs)

    def resolve(self, arrays: Sequence[Array]) -> Any:
        remaining = zip(arrays, self._kinds, strict=True)

        def value(leaf: Any) -> Any:
            if not isinstance(leaf, Hole):
                return leaf
            array, (is_numpys, is_array) = next(remaining)
            if is_numpys:
                return array.copy() if is_array else array[()]
            return array.item() if leaf.weak else wrap(array)

        return _written_out(self._structure.build(map(value, self._leaves)))


def _shown_parts(value: Any) -> Sequence[Any]:
    args = value.args if isinstance(value, BaseException) else ()
    return () if isinstance(value, Unprintable) else [*args, *model_of(value).parts(value)]


def shows_stand_ins(value: Any) -> bool:
    parts = reachable(value, _MAX_DEPTH, _shown_parts)
    return any(is_staged(part) or isinstance(part, Unprintable) for part in parts)


def _written_out(value: Any) -> Any:
    def write(leaf: Any) -> Any:
        if isinstance(leaf, _Picked):
            return _written_out(dict(leaf.options)[int(leaf.number)])
        if not isinstance(leaf, StagedText):
            return leaf
        return leaf.write(*_written_out(leaf.args), **_written_out(leaf.options))

    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, StagedText | _Picked))
    return structure.build(map(write, leaves))


class Output(Portable, tag="output"):
    """A call of `print` or of a logger, waiting for its tensors."""

    error_type: type[Exception] | None = None
    """What the call may be expected to raise."""

    def __init__(self, function: Callable[..., Any], call: Deferred) -> None:
        self._function, self._call = function, call

    def __call__(self, arrays: Sequence[Array]) -> None:
        args, options = self._call.resolve(arrays)
        self._invoke(*args, **options)
        note_output(self.stands_for())

    def _invoke(self, /, *args: Any, **options: Any) -> None:
        with _printing if self._function is print else nullcontext():
            self._function(*args, **options)

    def stands_for(self) -> Callable[..., Any]:
        """The function that the program calls here."""
        return self._function

    def takes(self, types: Sequence[TensorType]) -> bool:
        return self._call.takes(types)

    def fields(self) -> Sequence[Any]:
        """The logger's name or None, the stream or the log level, the arguments, the options."""
        (args, options), function = self._call.template(), self._function
        if function is print:
            file = options.pop("file", None) or sys.stdout
            for name in _STREAMS:
                if file is getattr(sys, name) or file is getattr(sys, f"__{name}__"):
                    return None, name, args, options
            raise NotPortable("a `print` to a file")
        import logging  # Slow to import, and loaded by now.

        logger = getattr(function, "__self__", logging.root)
        if not isinstance(logger, logging.Logger):
            raise NotPortable(f"`{function.__name__}` on a {type(logger).__name__}")
        return logger.name, function.__name__, args, options

    @classmethod
    def from_fields(cls, *fields: Any) -> Output:
        logger, name, args, options = fields
        call = Deferred((expect("an output", args, tuple), expect("an output", options, dict, str)))
        if name not in (_STREAMS if logger is None else LOG_LEVELS) or "file" in options:
            raise ValueError("an output is malformed")
        if logger is None:
            return _Print(name, call)
        import logging

        # The module's own functions give the root logger a handler if it has none.
        owner = logging if logger == logging.root.name else logging.getLogger(logger)
        return cls(getattr(owner, name), call)


class _Print(Output):
    """A `print` that has been read back. It writes to whatever the named stream is by then."""

    def __init__(self, stream: str, call: Deferred) -> None:
        super().__init__(self._print, call)
        self._stream = stream

    def _print(self, *args: Any, **options: Any) -> None:
        with _printing:
            print(*args, **options, file=getattr(sys, self._stream))

    def fields(self) -> Sequence[Any]:
        return None, self._stream, *self._call.template()


def _calling_from(location: Location | None) -> Callable[..., Any]:
    """A function that calls another from a frame at this line, for loggers and warnings to name."""
    if location is None:
        return operator.call
    file, line, name = location
    modules = [m for m in list(sys.modules.values()) if vars(m).get("__file__") == file]
    namespace = vars(modules[0]) if modules else {"__name__": "__main__"}
    code = _FORWARD.__code__.replace(co_filename=file, co_firstlineno=line, co_name=name)
    return FunctionType(code, namespace)


class _FromLine(Output):
    """A call that names the user's line so many levels up the stack."""

    def __init__(self, function: Callable[..., Any], call: Deferred, stacklevel: int) -> None:
        """A level that lies outside the staged function is found when the call is made."""
        super().__init__(function, call)
        inside = len(current_region().trace.activations)
        self._levels_outside = max(stacklevel - inside, 0) if stacklevel > 1 else 0
        self._from_line = _calling_from(caller_location(stacklevel))

    def _invoke(self, /, *args: Any, **options: Any) -> None:
        outside = self._levels_outside
        from_line = _calling_from(caller_location(outside)) if outside else self._from_line
        from_line(self._function, *args, **options)


class _Warning(_FromLine):
    """A call of `warnings.warn`. It is saved as a `print` of its text."""

    error_type = Warning

    def fields(self) -> Sequence[Any]:
        (message, category), _ = self._call.template()
        shown = str(message) if isinstance(message, Warning) else message
        return None, "stderr", (f"{category.__name__}:", shown), {}


def call_later(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> None:
    call = Deferred((tuple(args), options))
    perform(Output(function, call), call.take_tensors())


def staged_log(function: Callable[..., Any], /, *args: Any, **options: Any) -> None:
    if options.get("exc_info") or options.get("stack_info"):
        raise reads_the_stack("a logger")
    note_sinks(sinks_of_log(function))
    stacklevel = options.pop("stacklevel", 1)
    call = Deferred(as_it_is_now(inspected((function, args, options))[1:]))
    perform(_FromLine(function, call, stacklevel), call.take_tensors())


def staged_print(*args: Any, **options: Any) -> None:
    for arg in args:
        will_describe(arg, "str")
    # Anything else is written out now, as it may have changed by the time the code runs.
    shown = [inspected(arg) if _is_written_later(arg) else resolve(str)(arg) for arg in args]
    note_sinks([options.get("file") or sys.stdout])
    if options.get("file") not in (None, sys.stdout, sys.stderr):
        current_region().trace.has_library_effects = True
    call_later(print, as_it_is_now(shown), inspected(options))


def _is_written_later(value: Any) -> bool:
    return mentions_tensors(value) and describer(value, "str") is None


def staged_warning(message: Any, category: Any = None, stacklevel: int = 1, **_: Any) -> None:
    category = type(message) if isinstance(message, Warning) else category or UserWarning
    call = Deferred(((message, category), {}))
    perform(_Warning(warnings.warn, call, stacklevel), call.take_tensors())
