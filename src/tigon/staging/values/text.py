"""Text that mentions staged tensors, and so can be written only when the compiled code runs."""

from __future__ import annotations

import logging
import operator
import string
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import Array
from tigon.core.errors import staging_error
from tigon.core.portable import NotPortable, Portable, expect
from tigon.core.tensor import ArrayMethods, wrap
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import perform
from tigon.staging.trace.templates import Hole

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_LOG_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
_STREAMS = ("stdout", "stderr")


def _mentions_tensors(value: Any) -> bool:
    return any(isinstance(leaf, ArrayMethods) for leaf in tree.flatten(value)[0])


def _render(*parts: Any) -> str:
    """Each part of an f-string is text, or a value with its conversion and format."""
    pieces = []
    for part in parts:
        value, conversion, spec = (part, -1, "") if isinstance(part, str) else part
        pieces.append(format(_CONVERSIONS[conversion](value) if conversion > 0 else value, spec))
    return "".join(pieces)


_WRITERS: dict[str, Callable[..., Any]] = {
    "f-string": _render,
    "+": operator.add,
    "%": operator.mod,
    **{write.__name__: write for write in (str, repr, format)},
}


def _is_plain_format(template: str) -> bool:
    """Whether no field of a format string reaches into its value, as `{0.name}` does."""
    return all(
        field is None or (not {".", "["} & set(field) and _is_plain_format(spec or ""))
        for _, field, spec, _ in string.Formatter().parse(template)
    )


@dataclass(eq=False)
class StagedText(Portable, tag="text"):
    """The string `write(*args, **options)`."""

    write: Callable[..., str]
    args: tuple[Any, ...]
    options: dict[str, Any]

    def fields(self) -> Sequence[Any]:
        if isinstance(template := getattr(self.write, "__self__", None), str):
            if not _is_plain_format(template):
                raise NotPortable(f"the format {template!r}, which reads an attribute or an item")
            return "str.format", (template, *self.args), self.options
        name = next(name for name, write in _WRITERS.items() if write is self.write)
        return name, self.args, self.options

    @classmethod
    def from_fields(cls, *fields: Any) -> StagedText:
        name, args, options = fields
        args, options = expect("a text", args, tuple), expect("a text", options, dict, str)
        if name == "str.format" and _is_plain_format(expect("a format", args[0], str)):
            return cls(args[0].format, args[1:], options)
        if name not in _WRITERS:
            raise ValueError("a text is malformed")
        return cls(_WRITERS[name], args, options)

    def __add__(self, other: Any) -> Any:
        return text(operator.add, self, other)

    def __radd__(self, other: Any) -> Any:
        return text(operator.add, other, self)

    def _refuse(self, *_: object) -> NoReturn:
        raise staging_error(
            "Python needs a string that mentions a tensor",
            cause="the tensor has no value until the compiled function runs",
            fix="pass the string straight to `print` or to an exception, or return the tensor",
        )

    __str__ = __eq__ = __hash__ = __len__ = __format__ = _refuse


def text(write: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    is_staged = is_staging() and _mentions_tensors((args, options))
    return StagedText(write, args, options) if is_staged else write(*args, **options)


f_string = partial(text, _render)
percent = partial(text, operator.mod)


class Deferred:
    """A nested value whose tensors get their values later. It may have `Hole`s for them already."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = tree.flatten(value)
        self.tensors = [asarray(leaf) for leaf in leaves if isinstance(leaf, ArrayMethods)]
        self._leaves = [
            Hole(getattr(leaf, "weak", False)) if isinstance(leaf, ArrayMethods) else leaf
            for leaf in leaves
        ]

    def template(self) -> Any:
        return self._structure.build(self._leaves)

    def takes(self, types: Sequence[TensorType]) -> bool:
        """Whether arrays of these types fill the holes."""
        holes = [leaf for leaf in self._leaves if isinstance(leaf, Hole)]
        pairs = zip(holes, types, strict=False)
        return len(holes) == len(types) and not any(h.weak and t.shape for h, t in pairs)

    def resolve(self, arrays: Sequence[Array]) -> Any:
        remaining = iter(arrays)

        def value(leaf: Any) -> Any:
            if not isinstance(leaf, Hole):
                return leaf
            return next(remaining).item() if leaf.weak else wrap(next(remaining))

        return _written_out(self._structure.build(map(value, self._leaves)))


def _written_out(value: Any) -> Any:
    def write(leaf: Any) -> Any:
        if not isinstance(leaf, StagedText):
            return leaf
        return leaf.write(*_written_out(leaf.args), **_written_out(leaf.options))

    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, StagedText))
    return structure.build(map(write, leaves))


class Output(Portable, tag="output"):
    """A call of `print` or of a logger, waiting for its tensors."""

    def __init__(self, function: Callable[..., Any], call: Deferred) -> None:
        self._function, self._call = function, call

    def __call__(self, arrays: Sequence[Array]) -> None:
        args, options = self._call.resolve(arrays)
        self._function(*args, **options)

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
        logger = getattr(function, "__self__", logging.root)
        if not isinstance(logger, logging.Logger):
            raise NotPortable(f"`{function.__name__}` on a {type(logger).__name__}")
        return logger.name, function.__name__, args, options

    @classmethod
    def from_fields(cls, *fields: Any) -> Output:
        logger, name, args, options = fields
        call = Deferred((expect("an output", args, tuple), expect("an output", options, dict, str)))
        if name not in (_STREAMS if logger is None else _LOG_LEVELS) or "file" in options:
            raise ValueError("an output is malformed")
        if logger is None:
            return _Print(name, call)
        # The module's own functions give the root logger a handler if it has none.
        owner = logging if logger == logging.root.name else logging.getLogger(logger)
        return cls(getattr(owner, name), call)


class _Print(Output):
    """A `print` that has been read back. It writes to whatever the named stream is by then."""

    def __init__(self, stream: str, call: Deferred) -> None:
        super().__init__(self._print, call)
        self._stream = stream

    def _print(self, *args: Any, **options: Any) -> None:
        print(*args, **options, file=getattr(sys, self._stream))

    def fields(self) -> Sequence[Any]:
        return None, self._stream, *self._call.template()


def call_later(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> None:
    call = Deferred((tuple(args), options))
    perform(Output(function, call), call.tensors)


def staged_print(*args: Any, **options: Any) -> None:
    # Anything else is written out now, as it may have changed by the time the code runs.
    call_later(print, [arg if _mentions_tensors(arg) else str(arg) for arg in args], options)
