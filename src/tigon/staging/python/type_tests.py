"""`isinstance` and its kin, which must answer for a staged value as for the plain one."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable
from typing import Any

from tigon.core.tensor import Tensor
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import is_library_class
from tigon.staging.values.inspection import inspected
from tigon.staging.values.operations import load

_MAX_DEPTH = 6


def ask_type(question: Callable[[Any], Any], value: Any) -> Any:
    """The answer for the type that plain Python would have, if that settles it."""
    value = load(value)
    first, *others = map(question, model_of(value).examples(value))
    if any(other != first for other in others):
        raise _unknown_type()
    return first


def _unknown_type() -> Exception:
    return run_eagerly(
        "the code asks for the type of a value that may be NumPy's or Python's, or a tensor",
        "pass tensors, or convert the value with `tigon.asarray`",
    )


def _plain_type(example: Any) -> type:
    return Tensor if isinstance(example, Tensor) else type(example)


def type_of(*args: Any, **options: Any) -> Any:
    return ask_type(_plain_type, args[0]) if len(args) == 1 else type(*args, **options)


def is_instance(value: Any, kinds: Any) -> bool:
    _guard_test(isinstance, value, kinds)
    return bool(ask_type(lambda example: isinstance(example, kinds), value))


def is_subclass(kind: Any, kinds: Any) -> bool:
    _guard_test(issubclass, kind, kinds)
    return issubclass(kind, kinds)


def _guard_test(test: Callable[[Any, Any], bool], value: Any, kinds: Any) -> None:
    """An abstract class or a protocol may come to accept one of the user's objects."""
    kind = value if test is issubclass else type(value)
    listed = kinds if isinstance(kinds, tuple) else getattr(kinds, "__args__", (kinds,))
    is_open = any(isinstance(each, ABCMeta) for each in listed) and isinstance(kind, type)
    if not is_open or is_library_class(kind) or (region := active_region()) is None:
        return
    sources = region.trace.sources
    if (source := sources.source_of(value, kind.__name__)) is not None:
        name = f"{test.__name__} of {sources.name(source)}"
        sources.guard((source, kinds), name, lambda x: test(x, kinds), test(value, kinds), source)


def matched(subject: Any, values: Any, classes: tuple[Any, ...], names: tuple[str, ...]) -> Any:
    """The subject of a `match`, whose patterns have these values, classes and attribute names."""
    inspected((subject, values), names)
    for part in reachable(subject, _MAX_DEPTH) if classes and active_region() else ():
        examples = model_of(part).examples(part)
        if any(isinstance(x, kind) != isinstance(part, kind) for x in examples for kind in classes):
            raise _unknown_type()
    return subject
