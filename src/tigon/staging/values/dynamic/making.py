"""Makes the stand-in for a container that the plan has as dynamic."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from tigon.staging.trace.plan import Tag
from tigon.staging.trace.regions import current_region
from tigon.staging.values.dynamic.base import Dynamic, Form
from tigon.staging.values.dynamic.sequences import DynamicList
from tigon.staging.values.dynamic.tables import DynamicDict, DynamicSet

STAND_INS: dict[type, type[Dynamic]] = {
    list: DynamicList,
    deque: DynamicList,
    set: DynamicSet,
    **dict.fromkeys((dict, defaultdict, Counter, OrderedDict), DynamicDict),
}


def form_of(container: Any) -> Form:
    option = getattr(container, "maxlen", getattr(container, "default_factory", None))
    return Form(type(container), option)


def make_dynamic(container: Any) -> Any:
    """With the same contents."""
    (tag,) = current_region().heap[container].tags
    new = empty_like(container, tag)
    if isinstance(new, DynamicList):
        new.extend(list(container))
    else:
        new.add_all(container)
    return new


def empty_like(container: Any, tag: Tag) -> Any:
    return STAND_INS[type(container)].new(form_of(container), tag)
