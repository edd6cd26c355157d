"""Does an operation on a `Choice`, with a staged branch for each option."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.graph.ir import Value
from tigon.ops.base.conversion import asarray
from tigon.staging.arrays.staged_array import as_kind
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.patterns import Partial, slot_for
from tigon.staging.trace.refusals import bail_out_if
from tigon.staging.trace.regions import active_region, current_region

_KEEPS_OUTCOME = {"identity": True, "reshape": True, "invert": False}


class _Test(NamedTuple):
    """The state of a condition's value, if it holds for just these options of a choice."""

    selector: Value
    holds: dict[int, bool]


def dispatch(choice: Choice, action: Callable[[Any], Any]) -> Any:
    results: dict[int, Any] = {}

    def run(number: int) -> Any:
        results[number] = action(choice.options[number])
        return results[number]

    result = _bisect(choice.index, sorted(choice.options), run)
    note_test(result, choice, results)
    return result if type(result) is Partial else model_of(result).load(result)


def note_test(condition: Any, choice: Choice, results: dict[int, Any]) -> None:
    is_test = all(type(result) is bool for result in results.values())
    if is_test and isinstance(condition, Symbol) and isinstance(choice.index, Symbol):
        current_region().heap.attach(condition.value, _Test(choice.index.value, results))


def ruled_out(condition: Tensor, outcome: bool) -> dict[Value, Collection[int]]:
    """The options that a branch on this condition excludes, as `if node is not None` does."""
    value = getattr(condition, "value", None)
    while value is not None:
        if (test := current_region().heap.state(value, _Test)) is not None:
            return {test.selector: [n for n, holds in test.holds.items() if holds != outcome]}
        if (node := value.producer) is None or node.primitive.name not in _KEEPS_OUTCOME:
            break
        value, outcome = node.inputs[0], outcome == _KEEPS_OUTCOME[node.primitive.name]
    return {}


def narrowed(choice: Choice) -> Any:
    """Without the options that the branches around here exclude."""
    if (region := active_region()) is None or not isinstance(choice.index, Symbol):
        return choice
    gone = {n for each in region.ancestry() for n in each.ruled_out.get(choice.index.value, ())}
    left = choice.options.keys() - gone
    return _among(choice, left) if gone and left else choice


def _among(choice: Choice, numbers: Collection[int]) -> Any:
    options = {number: option for number, option in choice.options.items() if number in numbers}
    return Choice(choice.index, options) if len(options) > 1 else next(iter(options.values()))


@staged
def _bisect(index: Tensor, numbers: Sequence[int], action: Callable[[int], Any]) -> Any:
    middle = len(numbers) // 2
    if not middle:
        return action(numbers[0])
    if index < numbers[middle]:
        return _bisect(index, numbers[:middle], action)
    return _bisect(index, numbers[middle:], action)


def is_data(value: Any) -> bool:
    """Whether it is a choice between a tensor and NumPy's value of the same type."""
    if type(value) is not Choice:
        return False
    first, *others = map(slot_for, value.options.values())
    return first is not None and not first.weak and all(slot == first for slot in others)


def as_one_tensor(value: Any) -> Any:
    """For our own functions, which take NumPy's value as a tensor. Anything else stays as it is."""
    return dispatch(value, lambda x: as_kind(Symbol, asarray(x))) if is_data(value) else value


def has_choice(values: Iterable[Any]) -> bool:
    return Choice in map(type, values)


def for_each_option(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that is given no `Choice`."""
    for position, arg in enumerate(args):
        if type(arg) is Choice:
            before, after = args[:position], args[position + 1 :]
            return dispatch(
                arg,
                lambda x: for_each_option(function, *before, x, *after, **kwargs),  # noqa: B023
            )
    for name, arg in kwargs.items():
        if type(arg) is Choice:
            return dispatch(arg, lambda x: for_each_option(function, *args, **{**kwargs, name: x}))  # noqa: B023
    return function(*args, **kwargs)


def taking_choices(function: Callable[..., Any], takes_none: bool) -> Callable[..., Any]:
    """A library's function, or a counterpart, that may now be given a `Choice`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if not (has_choice(args) or has_choice(kwargs.values())):
            return function(*args, **kwargs)
        if not takes_none:
            args = tuple(map(without_none, args))
            kwargs = {name: without_none(arg) for name, arg in kwargs.items()}
        return for_each_option(function, *args, **kwargs)

    return call


def without_none(value: Any) -> Any:
    """For a use that None is all but sure to fail at. Plain Python deals with that case.

    Staging cannot always tell that a test has ruled it out, and must not type the use for None.
    """
    if type(value) is not Choice:
        return value
    absent = {number for number, option in value.options.items() if option is None}
    for number in absent:
        bail_out_if(value.index == number, "a value that is None on this path is used")
    return _among(value, value.options.keys() - absent)
