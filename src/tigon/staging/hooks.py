"""All that converted code calls, as `_tg_.<name>`."""

from __future__ import annotations

from typing import Any

from tigon.staging import text
from tigon.staging.branches import and_, as_test, if_, load, load_optional, not_, or_
from tigon.staging.calls import resolve
from tigon.staging.comparisons import compare
from tigon.staging.comprehensions import collect, each, generate
from tigon.staging.handlers import UNCATCHABLE, catching, managed
from tigon.staging.hidden_reads import imported, inspected, inspecting
from tigon.staging.lookup import Lookup
from tigon.staging.loops import for_, while_
from tigon.staging.mutation import fresh, maybe_fresh, own, will_update
from tigon.staging.outer_state import attribute, outer
from tigon.staging.places import UNUSED, names_in
from tigon.staging.stores import (
    Items,
    rebind,
    will_rebind,
    will_set_attribute,
    will_update_attribute,
)

__all__ = [
    "UNCATCHABLE",
    "UNUSED",
    "Items",
    "Lookup",
    "and_",
    "as_test",
    "attribute",
    "bind",
    "catching",
    "collect",
    "compare",
    "each",
    "f_string",
    "for_",
    "fresh",
    "generate",
    "if_",
    "imported",
    "inspected",
    "load",
    "load_optional",
    "managed",
    "maybe_fresh",
    "not_",
    "or_",
    "outer",
    "own",
    "percent",
    "rebind",
    "resolve",
    "while_",
    "will_rebind",
    "will_set_attribute",
    "will_update",
    "will_update_attribute",
]

f_string, percent = inspecting(text.f_string), inspecting(text.percent)


def bind(mention: Any, value: Any) -> Any:
    """The walrus, which must work from inside the lambdas that conversion adds."""
    names_in(mention)[0].set(value)
    return value
