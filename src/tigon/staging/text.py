"""Text that mentions staged tensors, and so can be written only when the compiled code runs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.dtypes import Array
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods, wrap
from tigon.ops.conversion import asarray
from tigon.ops.effects import perform

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _mentions_tensors(value: Any) -> bool:
    return any(isinstance(leaf, ArrayMethods) for leaf in tree.flatten(value)[0])


def _render(*parts: Any) -> str:
    """Each part of an f-string is text, or a value with its conversion and format."""
    pieces = []
    for part in parts:
        value, conversion, spec = (part, -1, "") if isinstance(part, str) else part
        pieces.append(format(_CONVERSIONS[conversion](value) if conversion > 0 else value, spec))
    return "".join(pieces)


@dataclass(eq=False)
class StagedText:
    """The string `write(*args, **options)`."""

    write: Callable[..., str]
    args: tuple[Any, ...]
    options: dict[str, Any]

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
    """A nested value whose tensors get their values later."""

    def __init__(self, value: Any) -> None:
        leaves, self._structure = tree.flatten(value)
        self.tensors = [asarray(leaf) for leaf in leaves if isinstance(leaf, ArrayMethods)]
        self._weak = [
            getattr(leaf, "weak", False) if isinstance(leaf, ArrayMethods) else None
            for leaf in leaves
        ]
        self._leaves = [None if isinstance(leaf, ArrayMethods) else leaf for leaf in leaves]

    def resolve(self, arrays: Sequence[Array]) -> Any:
        remaining = iter(arrays)
        value = self._structure.build(
            leaf if weak is None else next(remaining).item() if weak else wrap(next(remaining))
            for leaf, weak in zip(self._leaves, self._weak, strict=True)
        )
        return _written_out(value)


def _written_out(value: Any) -> Any:
    def write(leaf: Any) -> Any:
        if not isinstance(leaf, StagedText):
            return leaf
        return leaf.write(*_written_out(leaf.args), **_written_out(leaf.options))

    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, StagedText))
    return structure.build(map(write, leaves))


class Output:
    """A call of `print` or of a logger, waiting for its tensors."""

    def __init__(self, function: Callable[..., Any], call: Deferred) -> None:
        self._function, self._call = function, call

    def __call__(self, arrays: Sequence[Array]) -> None:
        args, options = self._call.resolve(arrays)
        self._function(*args, **options)


def call_later(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> None:
    call = Deferred((tuple(args), options))
    perform(Output(function, call), call.tensors)


def staged_print(*args: Any, **options: Any) -> None:
    # Anything else is written out now, as it may have changed by the time the code runs.
    call_later(print, [arg if _mentions_tensors(arg) else str(arg) for arg in args], options)
