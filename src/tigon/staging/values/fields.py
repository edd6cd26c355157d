"""An object as its attributes, which are read and set without any of its class's code."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, Generic

from tigon.staging.trace.places import UNBOUND
from tigon.staging.trace.user_code import inherits, is_library_class

_PLAIN_BASES = (object, SimpleNamespace, abc.ABC, Generic)


def _slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: slot
        for base in kind.__mro__
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType and not name.startswith("__")
    }


def fields_of(value: Any) -> dict[str, Any]:
    fields = dict(getattr(value, "__dict__", {}))
    for name, slot in _slots_of(type(value)).items():
        with contextlib.suppress(AttributeError):
            fields[name] = slot.__get__(value)
    return fields


def reader_for(kind: type) -> Callable[[Sequence[Any]], list[dict[str, Any]]]:
    """What gives the fields of many instances quickly. Those are only to be read."""
    slots, has_dict = _slots_of(kind), bool(kind.__dictoffset__)

    def read(instances: Sequence[Any]) -> list[dict[str, Any]]:
        if has_dict and not slots:
            return list(map(vars, instances))
        if slots and not has_dict:
            with contextlib.suppress(AttributeError):  # Unless one is empty.
                rows = zip(*[map(slot.__get__, instances) for slot in slots.values()], strict=True)
                return list(map(dict, map(partial(zip, slots), rows)))
        return list(map(fields_of, instances))

    return read


def set_fields(value: Any, fields: dict[str, Any]) -> None:
    table, before = getattr(value, "__dict__", {}), fields_of(value)
    for name in before | fields:
        if (field := fields.get(name, UNBOUND)) is before.get(name, UNBOUND):
            continue
        if field is UNBOUND:
            object.__delattr__(value, name)
        elif name in table:
            table[name] = field
        else:
            object.__setattr__(value, name, field)


def from_fields(kind: Any, names: Sequence[str], parts: Sequence[Any]) -> Any:
    new = next(filter(is_library_class, kind.__mro__)).__new__(kind)
    set_fields(new, dict(zip(names, parts, strict=True)))
    return new


def is_plain(kind: type) -> bool:
    """Whether an instance has nothing but attributes to it."""
    return all(base in _PLAIN_BASES for base in filter(is_library_class, kind.__mro__))


def can_be_pooled(kind: type) -> bool:
    return not is_library_class(kind) and is_plain(kind) and inherits(kind, "__new__")
