"""Text that mentions staged tensors, and so can be written only when the compiled code runs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.errors import Location, StagingError, staging_error
from tigon.core.portable import NotPortable, Portable, expect
from tigon.core.tensor import ArrayMethods
from tigon.core.variable import Variable
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.viewing import copy_of
from tigon.staging.trace.models import model_of, snapshot
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.trace.user_code import class_attribute, users_method
from tigon.staging.values.calling import evaluate
from tigon.staging.values.dispatching import for_each_option
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import call_special
from tigon.staging.values.sinks import require_unassigned
from tigon.staging.values.tensors import will_hand_over

_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def mentions_tensors(value: Any) -> bool:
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
    import string  # It compiles a pattern, which takes a millisecond.

    return all(
        field is None or (not {".", "["} & set(field) and _is_plain_format(spec or ""))
        for _, field, spec, _ in string.Formatter().parse(template)
    )


def needs_the_text(location: Location | None = None) -> StagingError:
    return staging_error(
        "Python needs a string that mentions a tensor",
        cause="the tensor has no value until the compiled function runs",
        fix="pass the string straight to `print` or to an exception, or return the tensor",
        location=location,
    )


@dataclass(eq=False, repr=False)
class StagedText(Portable, Unprintable, tag="text"):
    """The string `write(*args, **options)`."""

    write: Callable[..., str]
    args: tuple[Any, ...]
    options: dict[str, Any]

    def fields(self) -> Sequence[Any]:
        if isinstance(template := getattr(self.write, "__self__", None), str):
            if not _is_plain_format(template):
                raise NotPortable(f"the format {template!r}, which reads an attribute or an item")
            return "str.format", (template, *self.args), self.options
        names = [name for name, write in _WRITERS.items() if write is self.write]
        if not names:
            raise NotPortable(f"a call of `{self.write.__name__}` on a text that mentions a tensor")
        return names[0], self.args, self.options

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
        raise needs_the_text()

    __str__ = __eq__ = __hash__ = __len__ = _refuse
    __float__ = __int__ = __fspath__ = __getitem__ = __contains__ = __lt__ = __gt__ = _refuse


def parts_but_text(value: Any) -> Sequence[Any]:
    """For `reachable`, to find the tensors that are more than mentioned."""
    return () if isinstance(value, StagedText) else model_of(value).parts(value)


def describer(value: Any, conversion: str) -> Callable[..., Any] | None:
    """The method of the user's that "format", "str" or "repr" would call for this value."""
    names = ("format", "str", "repr")
    for name in names[names.index(conversion) :]:
        method = class_attribute(type(value), f"__{name}__")
        if method is not vars(object)[f"__{name}__"]:
            return users_method(value, f"__{name}__")
    return None


def will_describe(value: Any, conversion: str) -> None:
    """A `repr` shows whether a value is a tensor or NumPy's, and so does a container's text."""
    if conversion == "repr" or not isinstance(value, ArrayMethods):
        for leaf in tree.flatten(value)[0]:
            will_hand_over(leaf)


def described(value: Any, conversion: str, spec: Any = "") -> Any:
    """The text that the user's own method gives for the value, or else the value."""
    will_describe(value, conversion)
    if (method := describer(value, conversion)) is None or (
        spec and method.__name__ != "__format__"
    ):
        return value
    return call_special(method, value, *([spec] if method.__name__ == "__format__" else []))


def as_it_is_now(value: Any) -> Any:
    """A copy to be shown later. A write that the copy could still show makes the call fall back."""
    heap = current_region().heap
    require_unassigned(tree.flatten(value)[0])

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, StagedArray):
            return copy_of(leaf)
        if isinstance(leaf, Variable):
            return asarray(leaf)
        if model_of(leaf).is_container:
            return snapshot(leaf)
        heap[leaf].has_escaped |= heap.site(leaf) is not None
        return leaf

    return tree.map_leaves(copied, value)


def text(write: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """`write(*args, **options)`, now or when its tensors have values."""
    if is_staging() and mentions_tensors((args, options)):
        return fresh(StagedText(write, *as_it_is_now(inspected((args, options)))))
    return evaluate(write, *args, **options)


def f_string(*parts: Any) -> Any:
    def prepared(value: Any, conversion: int, spec: Any) -> Any:
        name = "format" if conversion < 0 else _CONVERSIONS[conversion].__name__
        own = value if name == "ascii" else described(value, name, spec if conversion < 0 else "")
        return (
            (value, conversion, spec) if own is value else (own, -1, "" if conversion < 0 else spec)
        )

    def written(*values: Any) -> Any:
        given = iter(values)
        return text(
            _render, *[x if isinstance(x, str) else prepared(next(given), *x[1:]) for x in parts]
        )

    return for_each_option(written, *[part[0] for part in parts if not isinstance(part, str)])


def t_string(template: Any) -> Any:
    """Python 3.14's `t"..."`, which keeps its values where staging cannot follow them."""
    if is_staging() and not all(model_of(value).is_constant for value in template.values):
        raise run_eagerly("a template string holds more than constants", "use an f-string")
    return fresh(template)


def shown(write: Callable[..., str], /, *args: Any, **options: Any) -> Any:
    """`str`, `repr` or `format`."""
    is_plain = len(args) == 1 or (write is format and len(args) == 2)
    own = described(args[0], write.__name__, *args[1:]) if is_plain else None
    return text(write, *args, **options) if own is None or own is args[0] else own
