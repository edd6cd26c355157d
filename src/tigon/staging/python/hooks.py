"""All that converted code calls, as `hooks.<name>`. The hooks for calls are handed in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from tigon.staging.control.branches import and_, if_, or_
from tigon.staging.control.loops import for_, while_
from tigon.staging.python import names, targets
from tigon.staging.python.comparisons import compare, compare_chain
from tigon.staging.python.comprehensions import collect, each, each_until, filled, generate
from tigon.staging.python.construction import new_class
from tigon.staging.python.handlers import (
    UNCATCHABLE,
    catching,
    caught,
    cleaning_up,
    managed,
    raised,
)
from tigon.staging.python.type_tests import matched
from tigon.staging.trace.places import UNUSED
from tigon.staging.values.append_tables import default_to_append, item_to_append
from tigon.staging.values.generators import emit_all, generator, own_generator
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import as_test, get_attribute, iterable, load, not_
from tigon.staging.values.operators import binary, binary_chain, unary, update, updated_for_others
from tigon.staging.values.optionals import load_optional
from tigon.staging.values.text import f_string, t_string

_FUNCTIONS: tuple[Any, ...] = (
    *(if_, and_, or_, not_, as_test, for_, while_),
    *(collect, each, each_until, filled, generate, generator, emit_all),
    *(catching, caught, cleaning_up, managed, raised),
    *(load, load_optional, fresh, new_class, inspected, get_attribute, iterable),
    *(item_to_append, default_to_append, targets.item_to_update),
    *(unary, binary, binary_chain, update, updated_for_others, compare, compare_chain, matched),
    *(names.outer, names.own, names.bind, names.rebind, names.will_rebind, names.imported),
    *(targets.Items, targets.Attributes, targets.unpacked, targets.each_unpacked, targets.mapping),
)
_STAGED = (abs, len, max, min, range)


def hooks(resolve: Callable[..., Any], resolve_nullary: Callable[..., Any]) -> SimpleNamespace:
    return SimpleNamespace(
        **{function.__name__: function for function in _FUNCTIONS},
        f_string=f_string,
        t_string=t_string,
        resolve=resolve,
        resolve_nullary=resolve_nullary,
        KEYS=targets.KEYS,
        UNCATCHABLE=UNCATCHABLE,
        UNUSED=UNUSED,
        AssertionError=AssertionError,  # The user may have given these names to other things.
        BaseException=BaseException,
    )


class _Attributes:
    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)


def own_hooks(users: SimpleNamespace, counterparts: Mapping[Any, Any]) -> SimpleNamespace:
    """For Tigon's own algorithms. Names, attributes, items and calls are simply Python's."""

    def resolve(function: Any, *_: object) -> Any:
        return counterparts[function] if any(function is x for x in _STAGED) else function

    plain = {
        "outer": lambda read, *_, **__: read(),
        "get_attribute": lambda owner, name, **_: getattr(owner, name),
        "Items": lambda container: container,
        "Attributes": _Attributes,
        "item_to_update": lambda holder, key: holder[key],
        "resolve": resolve,
        "resolve_nullary": resolve,
        "generator": own_generator,
    }
    return SimpleNamespace(**(vars(users) | plain))
