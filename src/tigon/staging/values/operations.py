"""Python's operations on any value.

Each calls the special method that the user has written for it, converted, if there is one.
Otherwise it asks the value's model.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

from tigon.core.tensor import Tensor
from tigon.staging.arrays.computing import leaves
from tigon.staging.arrays.shadows import shadowed
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.plan import remedied_by
from tigon.staging.trace.prelude import PreludeCall, falling_back
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import class_attribute, is_users_function, users_method
from tigon.staging.values.attributes import guard_definition
from tigon.staging.values.calling import evaluate, resolve, unless_done
from tigon.staging.values.dispatching import for_each_option, has_choice, without_none
from tigon.staging.values.mutation import (
    fresh,
    note_loaded,
    or_dynamic,
    or_flattened,
    remedy_for_items,
)

_MAX_DOUBTFUL_ITEMS = 1000


def load(value: Any) -> Any:
    """The value of an expression, which staged control flow may have assigned."""
    model = model_of(value)
    if (model.is_mutable or model.is_container) and (region := active_region()) is not None:
        loaded = model.load(value)
        if loaded is value:
            note_loaded(value, region)
        return loaded
    return model.load(value)


def call_special(method: Callable[..., Any], *args: Any) -> Any:
    if type(method) is types.MethodType:
        guard_definition(type(method.__self__), method.__func__)
    else:
        guard_definition(type(args[0]), method)
    return load(resolve(method)(*args))


def _operation(special: str, plain: Callable[..., Any], modelled: str) -> Callable[..., Any]:
    has_key = special.endswith("item__") or special == "__contains__"

    def operation(value: Any, *args: Any) -> Any:
        if (method := users_method(value, special)) is not None:
            return call_special(method, value, *args)
        if active_region() is None:
            return shadowed(unless_done(plain, shadowed(value), *args))
        model = model_of(value)
        if not has_key or model.holds_choices:
            return getattr(model, modelled)(value, *args)
        key, *rest = args
        if not model.is_container or isinstance(value, list | tuple):
            is_nested = type(key) is tuple and has_choice(key)
            key = tuple(map(without_none, key)) if is_nested else without_none(key)
        is_read = model.is_container and modelled in ("contains", "get_item")
        is_staged_write = not is_read and (type(key) is Choice or any(map(is_staged, leaves(key))))
        adopting = remedied_by(remedy_for_items(value) if is_staged_write else None)
        with or_flattened(value) if is_read else adopting, or_dynamic(value):
            action = functools.partial(getattr(model, modelled), value)
            if model.holds_numbers:
                return for_each_option(action, key, *rest)
            return for_each_option(lambda one: action(one, *rest), key)

    return operation


length = _operation("__len__", len, "length")
contains = _operation("__contains__", operator.contains, "contains")
get_item = _operation("__getitem__", operator.getitem, "get_item")
_set_item = _operation("__setitem__", operator.setitem, "set_item")
delete_item = _operation("__delitem__", operator.delitem, "delete_item")
_set_attribute = _operation("__setattr__", setattr, "set_attribute")
_delete_attribute = _operation("__delattr__", delattr, "delete_attribute")
_truth = _operation("__bool__", bool, "truth")


def set_item(container: Any, key: Any, value: Any) -> None:
    is_eager = active_region() is None
    _set_item(shadowed(container, will_get=value) if is_eager else container, key, value)


def truth(value: Any) -> bool | Tensor:
    """`bool(value)`, or the boolean scalar that stands for it."""
    if value is True or value is False:
        return value
    if users_method(value, "__len__") is not None and not hasattr(type(value), "__bool__"):
        value = length(value)
    answer: bool | Tensor = _truth(value)
    return truth(answer) if users_method(value, "__bool__") is not None else answer


def not_(value: Any) -> Any:
    condition = truth(value)
    return not condition if isinstance(condition, bool) else (~condition)._with_weak(True)


def as_test(value: Any) -> Any:
    """A value of which only the truth is used."""
    condition = truth(value)
    return condition if isinstance(condition, bool) else condition._with_weak(True)


def iterable(value: Any) -> Any:
    """Something with the same items, over which Python may iterate by itself."""
    if (method := users_method(value, "__iter__")) is not None:
        iterator = call_special(method, value)
        if (advance := users_method(iterator, "__next__")) is None:
            return iterable(iterator)
        return fresh(_until(StopIteration, lambda _: call_special(advance, iterator)))
    if not hasattr(type(value), "__iter__") and users_method(value, "__getitem__") is not None:
        return fresh(_until(IndexError, functools.partial(get_item, value)))
    if active_region() is not None:
        return model_of(value).iterable(value)
    return _iterable_as_before(value)


def _iterable_as_before(value: Any) -> Any:
    """In plain Python, first the items that the prelude has taken already."""
    prelude = falling_back()
    for function in (list, iter) if prelude is not None else ():
        call = PreludeCall(function, (value,), {})
        if prelude is not None and (outcome := prelude.recall(call)) is not None:
            found = outcome.apply(call)
            return found if function is list else items_of(found)
    return value


def items_of(iterator: Any) -> Iterator[Any]:
    """Advances an iterator by calls of `next`, each of which may be part of the prelude."""
    return _until(StopIteration, lambda _: evaluate(next, iterator))


def _until(end: type[Exception], item: Callable[[int], Any]) -> Iterator[Any]:
    doubtful = 0
    for index in itertools.count():
        region = active_region()
        start = len(region.nodes) if region else 0
        try:
            found = expecting(end, item, index)
        except end:
            return
        # An index beyond a run-time size would end it too, but never while it is traced.
        if region and end is IndexError and any(node.may_raise for node in region.nodes[start:]):
            region.trace.bails_out_on.add(end)
            if (doubtful := doubtful + 1) > _MAX_DOUBTFUL_ITEMS:
                raise _decided_by_tensors(end)
        yield found


def expecting(signal: type[Exception], code: Callable[..., Any], *args: Any) -> Any:
    """Run code whose error Python itself would catch, as it does an iterator's StopIteration."""
    raises = region.trace.raises if (region := active_region()) else []
    start = len(raises)
    try:
        return code(*args)
    finally:
        if any(issubclass(kind, signal) for kind in raises[start:]):
            raise _decided_by_tensors(signal)


def _decided_by_tensors(signal: type[Exception]) -> Exception:
    return run_eagerly(
        f"tensors decide whether a special method raises {signal.__name__}",
        "test for the condition with `if` or `while`",
    )


def _descriptor_method(target: Any, name: str, verb: str) -> Callable[..., Any] | None:
    """The user's code that gets, sets or deletes this attribute, bound to all but the value."""
    defined = class_attribute(type(target), name)
    if isinstance(defined, property):
        accessor = getattr(defined, {"get": "fget", "set": "fset", "delete": "fdel"}[verb])
        return types.MethodType(accessor, target) if is_users_function(accessor) else None
    if verb != "get":
        method = users_method(defined, f"__{verb}__")
        return method and functools.partial(types.MethodType(method, defined), target)
    instance, owner = (None, target) if isinstance(target, type) else (target, type(target))
    defined = class_attribute(owner, name)
    if (method := users_method(defined, "__get__")) is None:
        return None
    is_shadowed = inspect.getattr_static(target, name) is not defined
    return None if is_shadowed else functools.partial(method, defined, instance, owner)


def _call_bound(bound: Any, *args: Any) -> Any:
    if isinstance(bound, functools.partial):  # Made here, so it needs no guards.
        return call_special(bound.func, *bound.args, *args)
    return call_special(bound, *args)


def get_attribute(target: Any, name: str, *default: Any, to_append: bool = False) -> Any:
    """`getattr`. With `to_append`, the attribute is read only to call its `append`."""
    try:
        if (getter := _descriptor_method(target, name, "get")) is not None:
            return expecting(AttributeError, _call_bound, getter)
        if active_region() is None:
            return shadowed(unless_done(getattr, shadowed(target), name))
        return model_of(target).get_attribute(target, name, to_append)
    except AttributeError:
        if not default:
            raise
        return default[0]


def set_attribute(target: Any, name: str, value: Any) -> None:
    setter = _descriptor_method(target, name, "set")
    if setter is not None and users_method(target, "__setattr__") is None:
        _call_bound(setter, value)
    else:
        _set_attribute(target, name, value)


def delete_attribute(target: Any, name: str) -> None:
    deleter = _descriptor_method(target, name, "delete")
    if deleter is not None and users_method(target, "__delattr__") is None:
        _call_bound(deleter)
    else:
        _delete_attribute(target, name)
