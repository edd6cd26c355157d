"""A branch or loop on a tensor can be staged only in code that AutoGraph converts."""

import functools
from collections.abc import Iterator

from tigon.refactor.engine.record import Call, Certainty, Context
from tigon.refactor.facts import syntax
from tigon.refactor.facts.callgraph import traced_with_caller, way_down
from tigon.refactor.facts.evidence import call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.control import is_python_syntax
from tigon.refactor.rules.rule import Kind, rule

# The library models that convert what they call: those of `tf.data`, and those of Keras 2.
_CONVERTING = ("", "dataset_map", "dataset_same")
_CONVERTING_IN_KERAS_2 = ("layer_call", "apply", "metric_call")


@rule(Kind.HAZARD, tigon=False)
def defeats_autograph(function: Function) -> Found | None:
    """A tensor decides a branch or loop, in or below a function that AutoGraph cannot convert.

    AutoGraph gives up on `:=`, `match`, a loop with `else`, private names such as `self.__size`,
    and two like lambdas on one line. It then runs the function and its callees as they are.
    """
    if not function.find(Effect.TENSOR_CONTROL, where=is_python_syntax, once=True):
        return None
    for context, found in unconverted_syntax(function):
        below = function.graph.below([context])
        for event in function.events(Effect.TENSOR_CONTROL):
            if is_python_syntax(event) and event.context in below:
                detail = f"it branches on a tensor, and {found.detail}"
                chain = (*found.chain, step(event.context, event.node, "a tensor decides"))
                return Found(detail, chain, certain=False)
    return None


def unconverted_syntax(function: Function) -> Iterator[tuple[Context, Found]]:
    """It and its callees, where they hold syntax that AutoGraph is not known to convert."""
    for context in function.below:
        scope = context.scope
        found = function.graph.memo(("syntax", scope), functools.partial(syntax.unconverted, scope))
        if not found and context.parent not in function.below and syntax.has_twin(scope):
            found = "two like lambdas on one line", scope.node
        if found:
            chain = (*way_down(function.below, context), step(context, found[1], "here"))
            yield context, Found(f"AutoGraph may give up on {found[0]}", chain)


@rule(Kind.GUESS, tigon=False)
def assumes_autograph_converts(function: Function) -> Found | None:
    """The function or a callee has syntax that AutoGraph is not known to convert.

    See `DEFEATS_AUTOGRAPH`. With no branch on a tensor it mostly runs, after a warning.
    """
    return next((found for _, found in unconverted_syntax(function)), None)


@rule(Kind.HAZARD, tigon=False)
def branches_beyond_autograph(function: Function) -> Found | None:
    """A tensor decides a branch or loop in a callee that AutoGraph does not reach.

    AutoGraph follows only the calls that are written out. It does not enter a constructor, a
    property, an operator, a function given to `map`, or the `call` of a Keras 3 layer or loss. Use
    `tf.where` or `tf.cond` there.
    """
    if not function.find(Effect.TENSOR_CONTROL, where=is_python_syntax, once=True):
        return None
    unconverted = _unconverted_callees(function)
    for event in function.events(Effect.TENSOR_CONTROL):
        is_traced = event.certainty is not Certainty.IF_ARRAYS or function.takes_arrays
        if is_traced and is_python_syntax(event) and (call := unconverted.get(event.context)):
            chain = call_step(call), step(event.context, event.node, "a tensor decides")
            return Found("it branches on a tensor where AutoGraph does not go", chain)
    return None


def _unconverted_callees(function: Function) -> dict[Context, Call]:
    """Each callee that may run as it is written, with the call at which AutoGraph stops."""
    converting: tuple[str, ...] = _CONVERTING
    if function.program.settings.keras_version == 2:
        converting += _CONVERTING_IN_KERAS_2
    calls = (call for context in function.below for call in context.calls.values())
    pending = [(call, call) for call in calls if call.through not in converting]
    found: dict[Context, Call] = {}
    for call, stop in pending:
        callee = call.callee
        # An inner function is converted along with the one around it.
        is_converted = callee.parent in function.below and callee.parent not in found
        if (
            callee not in found
            and traced_with_caller(call)
            and not (is_converted or call.region.stager)
        ):
            found[callee] = stop
            pending += [(inner, stop) for inner in callee.calls.values()]
    return found
