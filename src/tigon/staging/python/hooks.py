"""All that converted code calls, as `_tg_.<name>`."""

from __future__ import annotations

from typing import Any

from tigon.staging.control.branches import and_, as_test, if_, load, load_optional, not_, or_
from tigon.staging.control.loops import for_, while_
from tigon.staging.python.calls import resolve, resolve_nullary
from tigon.staging.python.comparisons import compare
from tigon.staging.python.comprehensions import collect, each, generate
from tigon.staging.python.handlers import UNCATCHABLE, catching, managed
from tigon.staging.python.hidden_reads import imported, inspected, inspecting
from tigon.staging.python.lookup import Lookup
from tigon.staging.python.stores import (
    Items,
    rebind,
    will_rebind,
    will_set_attribute,
    will_update_attribute,
)
from tigon.staging.trace.places import UNUSED, names_in
from tigon.staging.values import text
from tigon.staging.values.mutation import fresh, maybe_fresh, own, will_update
from tigon.staging.values.outer_state import attribute, outer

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
    "resolve_nullary",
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
