"""Text that mentions staged tensors, and so can be written only when the compiled code runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tigon.core import tree
from tigon.core.dtypes import Array
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods, wrap
from tigon.ops.conversion import asarray
from tigon.ops.effects import perform

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _mentions_tensors(value: Any) -> bool:
    return any(isinstance(leaf, ArrayMethods) for leaf in tree.flatten(value)[0])


def _render(parts: Sequence[Any]) -> str:
    pieces = []
    for part in parts:
        value, conversion, spec = (part, -1, "") if isinstance(part, str) else part
        pieces.append(format(_CONVERSIONS[conversion](value) if conversion > 0 else value, spec))
    return "".join(pieces)


@dataclass(eq=False)
class StagedText:
    """An f-string. Each part is text, or a value with its conversion and format."""

    parts: tuple[Any, ...]

    def _refuse(self, *_: object) -> NoReturn:
        raise staging_error(
            "Python needs a string that mentions a tensor",
            cause="the tensor has no value until the compiled function runs",
            fix="pass the f-string straight to `print` or to an exception, or return the tensor",
        )

    __str__ = __eq__ = __hash__ = __len__ = __add__ = __radd__ = __format__ = _refuse


def f_string(*parts: Any) -> str | StagedText:
    return StagedText(parts) if _mentions_tensors(parts) else _render(parts)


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
    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, StagedText))
    return structure.build(
        _render(_written_out(leaf.parts)) if isinstance(leaf, StagedText) else leaf
        for leaf in leaves
    )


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
