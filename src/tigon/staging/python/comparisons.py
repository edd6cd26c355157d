"""Comparisons, chained ones too, `in` and `is`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.graph.control import batch_p
from tigon.staging.arrays.identity import are_same_array
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.structured import StructuredArray, are_same_structured
from tigon.staging.control.branches import and_
from tigon.staging.python.folds import FOLDS
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Partial
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.values.comparing import depends_on_tensors, equal
from tigon.staging.values.dispatching import note_test
from tigon.staging.values.identity import same_object
from tigon.staging.values.indexed import is_in_range
from tigon.staging.values.mutation import fresh
from tigon.staging.values.operations import as_test, contains, load, not_
from tigon.staging.values.operators import binary


def _contains(item: Any, container: Any) -> Any:
    if active_region() is not None and (found := is_in_range(item, container)) is not None:
        return as_test(found)
    is_number = isinstance(item, Tensor) and item.weak
    is_listed = type(container) in (list, tuple) or (
        is_number and type(container) in (set, frozenset, dict)
    )
    if active_region() is None or not (is_listed and depends_on_tensors((item, container))):
        return as_test(contains(container, item))
    return FOLDS[any](fresh(equal(item, load(other)) for other in container))


def _is_chosen(tensor: Tensor) -> bool:
    """Whether it comes out of a staged branch, loop or recursion, or is carried round one."""
    if not isinstance(tensor, Symbol):
        return False
    if (node := tensor.value.producer) is not None:
        return bool(node.functions) and node.primitive is not batch_p
    return isinstance(tensor.builder, Region) and tensor.builder.kind not in ("function", "batch")


def _is(a: Any, b: Any) -> Any:
    if isinstance(a, Partial):
        return not_(a.exists) if b is None and type(a.value) is not Choice else _is(load(a), b)
    if type(a) is Choice or type(b) is Choice:
        choice, other = (a, b) if type(a) is Choice else (b, a)
        results = {number: _is(option, other) for number, option in choice.options.items()}
        tests = [(choice.index == n) & x for n, x in results.items() if x is not False]
        note_test(result := as_test(reduce(or_, tests) if tests else False), choice, results)
        return result
    for staged, other in ((a, b), (b, a)):
        if isinstance(staged, Tensor) and staged.weak and isinstance(other, bool):
            return staged == other if staged.dtype.kind == "b" else False
    if StructuredArray in (type(a), type(b)):
        return are_same_structured(a, b)
    if isinstance(a, StagedArray) or isinstance(b, StagedArray):
        return are_same_array(a, b)
    if isinstance(a, Tensor) and isinstance(b, Tensor) and (region := active_region()):
        region.trace.sees_identity = True
        if a is not b and (a.dtype, a.ndim) == (b.dtype, b.ndim) and any(map(_is_chosen, (a, b))):
            raise staging_error(
                "`is` compares tensors, and tensor conditions decide which object one of them is",
                cause="compiled code keeps the values of tensors, and not their identities",
                fix="compare the values, or keep a flag that says which it is",
            )
    elif active_region() and not (model_of(a).is_constant or model_of(b).is_constant):
        return same_object(a, b)
    return a is b


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": partial(binary, "eq"),
    "NotEq": partial(binary, "ne"),
    "Lt": partial(binary, "lt"),
    "LtE": partial(binary, "le"),
    "Gt": partial(binary, "gt"),
    "GtE": partial(binary, "ge"),
    "Is": _is,
    "IsNot": lambda a, b: not_(_is(a, b)),
    "In": _contains,
    "NotIn": lambda a, b: not_(_contains(a, b)),
}


def compare(name: str, left: Any, right: Any) -> Any:
    """One comparison, named as in `ast`."""
    return _COMPARISONS[name](left, right)


def compare_chain(left: Any, assigned: Any, *links: tuple[str, Callable[[], Any]]) -> Any:
    """`left < a <= b ...`, where each link is an operator and its right operand."""
    (name, operand), *rest = links
    right = operand()
    result = compare(name, left, right)
    return and_(result, lambda: compare_chain(right, assigned, *rest), assigned) if rest else result
