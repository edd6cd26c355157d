"""Whether a graph would earn back its tracing, judged by the form of the program."""

import ast
import math
from typing import Any

from tigon.refactor.engine.heap import Bound, Closure, Object
from tigon.refactor.engine.record import Call, Event
from tigon.refactor.engine.values import VARIES, Tensor
from tigon.refactor.facts import signatures
from tigon.refactor.facts.evidence import call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.basics import WORK
from tigon.refactor.rules.rule import Kind, rule
from tigon.refactor.source.idioms import counter_of
from tigon.refactor.source.scopes import Scope, blocks, dotted_name, encloses

# The trips of a Python loop that are worth tracing, if the function runs often and if it does not.
MAX_TRIPS, MAX_TRIPS_ONCE = 32, 8
BREAK_EVEN = 256  # calls of a small step that earn back its trace
_ONE_TO_ONE = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


@rule(Kind.GUESS)
def assumes_enough_work(function: Function) -> Found | None:
    """The function runs a single op. Calling a graph costs more than that op saves."""
    if function.find(Effect.MODEL_WORK, Effect.TENSOR_CONTROL):
        return None
    counts: dict[ast.AST, int] = {}  # by op, since several contexts may run the same one
    for context, call in function.below.items():
        for event in context.events.values():
            if event.effect in WORK:
                counts[event.node] = 2 if event.region.loop or (call and call.region.loop) else 1
        if sum(counts.values()) > 1:
            return None
    return Found("it runs a single op, so it will probably be slower")


@rule(Kind.GUESS)
def assumes_few_traces(function: Function) -> Found | None:
    """The function may be traced at almost every call, which is far slower than not staging it.

    Either the shapes of its arguments keep changing, which an `input_signature` cures, or the
    function or its object is made anew for each call.
    """
    if not signatures.inferred(function):
        for name, call in function.passed(lambda a: isinstance(a, Tensor) and a.flags & VARIES):
            if call.region.loop or call.caller in function.graph.repeated:
                return Found(
                    f"the shape of `{name}` changes from call to call", function.graph.path_to(call)
                )
    for call in function.calls:
        makers = [
            getattr(made, "site", (None,))[0]
            for made in (call.callee.closure, call.callee.receiver)
        ]
        reused = isinstance(call.region.loop, ast.For | ast.While)
        if call.caller in makers and call.caller in function.graph.repeated and not reused:
            return Found("it is made anew for each call", (call_step(call),))
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_short_loops(function: Function) -> Found | None:
    """A Python loop may be long, and a trace holds a copy of its body for each trip.

    Loop over `tf.range`, or stage the body alone.
    """
    limit = MAX_TRIPS if function.runs_often else MAX_TRIPS_ONCE
    for event in function.events(Effect.UNROLLS):
        if event.subject > limit and _holds_work(function, event):
            count = (
                "each of its trips" if math.isinf(event.subject) else f"{event.subject:.0f} trips"
            )
            return function.found_event(event, f"a Python loop would be traced for {count}")
    return None


def _holds_work(function: Function, loop: Event) -> bool:
    context, effects = loop.context, function.graph.effects
    nodes = [event.node for event in context.events.values() if event.effect in WORK]
    nodes += [c.node for c in context.calls.values() if not effects[c.callee].isdisjoint(WORK)]
    return any(encloses(loop.node, node) for node in nodes)


@rule(Kind.WASTE, breaks=True)
def stages_at_every_call(function: Function) -> Found | None:
    """`tf.function` is applied anew before each call, in a loop, so each call is traced.

    Apply it once, outside the loop, and call the result.
    """
    events = function.graph.memo("staged anew", lambda: _staged_anew(function))
    if event := events.get(function.scope):
        context, node = event.subject.site
        chain = step(context, node, "stages it"), step(event.context, event.node, "calls it")
        return Found("a staged function is made in a loop, and traced for each call", chain)
    return None


def _staged_anew(function: Function) -> dict[Scope, Event]:
    """By the `def` that is staged; for a lambda or a model, by the `def` that stages it."""
    found: dict[Scope, Event] = {}
    for event in function.graph.events[Effect.STAGES_ANEW]:
        targets = [
            atom.function if isinstance(atom, Bound) else atom for atom in event.subject.rest.value
        ]
        scopes = [t.scope for t in targets if isinstance(t, Closure) and t.scope.kind == "function"]
        # A test stages each of its cases on purpose.
        if not (event.subject.graph_use or event.context.scope.module.is_test):
            found |= dict.fromkeys(scopes or [event.context.scope], event)
    return found


@rule(Kind.REMOVAL_GUESS)
def assumes_many_traces(function: Function) -> Found | None:
    """A Python argument varies, but may take only a few values, and then the decorator pays."""
    if not function.varying_argument:
        return None
    for call in function.calls:
        if not _passes_a_new_value(call):
            return Found(
                "its Python arguments are taken to be new at most calls", (call_step(call),)
            )
    return None


def _passes_a_new_value(call: Call) -> bool:
    """Whether an argument follows a counter of the innermost loop, which never starts again."""
    node, outermost = call.node, call.region.loop
    if not isinstance(node, ast.Call) or not isinstance(outermost, (ast.For, ast.While)):
        return False
    loops = [outermost, *(s for block in blocks(outermost) for s in block)]
    loop: Any = [s for s in loops if isinstance(s, (ast.For, ast.While)) and encloses(s, node)][-1]
    fresh = set()
    if loop is outermost and not call.caller.repeats:
        fresh.add(counter_of(loop))

    def is_fresh(value: ast.expr) -> bool:
        if isinstance(value, ast.BinOp) and isinstance(value.op, _ONE_TO_ONE):
            return is_fresh(value.left) or is_fresh(value.right)
        return isinstance(value, ast.Name) and value.id in fresh

    for statement in loop.body:
        if isinstance(statement, ast.AugAssign) and isinstance(statement.op, _ONE_TO_ONE):
            fresh.add(dotted_name(statement.target))
        elif isinstance(statement, ast.Assign) and is_fresh(statement.value):
            fresh.update(map(dotted_name, statement.targets))
    numbers = {name for name, value in call.arguments.items() if any(a.plain for a in value)}
    scope = call.callee.scope
    names = [name for name in scope.positional if name != scope.receiver]
    given = [*zip(names, node.args, strict=False), *((k.arg, k.value) for k in node.keywords)]
    return any(name in numbers and is_fresh(value) for name, value in given)


@rule(Kind.GUESS)
def assumes_enough_trips(function: Function) -> Found | None:
    """An extracted step may be traced again before its loop has earned that back.

    It is defined anew at each call of the function around it. Pass the model and optimizer to a
    step at the top level, or stage the function around it.
    """
    for call in function.calls if function.scope.step else ():
        home, closure = call.caller, call.callee.closure
        loops = (e for e in home.events.values() if e.effect is Effect.UNROLLS)
        trips = max((e.subject for e in loops if encloses(e.node, call.node)), default=math.inf)
        is_in_loop = closure is not None and closure.in_loop
        if BREAK_EVEN <= trips < math.inf and not is_in_loop:
            continue
        if (home.repeats or is_in_loop) and not _trains_new_weights(function):
            return Found("it would be traced each time that its loop starts", (call_step(call),))
        if trips < BREAK_EVEN and _only_computes(Function(function.program, home.scope)):
            detail = f"it would be traced for {trips:.0f} trips at each call of `{home.scope.name}`"
            return Found(detail, (call_step(call),))
    return None


def _trains_new_weights(function: Function) -> bool:
    """Whether each definition of the step has a model of its own, which needs a trace anyway."""
    owners = (event.subject for event in function.events(Effect.USES_WEIGHTS))
    return any(isinstance(o, Object) and (o.in_loop or o.site[0].repeats) for o in owners)


def _only_computes(function: Function) -> bool:
    """Whether it is a function of tensors that is made to be called again, unlike a `main`."""
    return (
        function.scope.kind == "function"
        and bool(function.tensor_argument)
        and not (function.side_effects or function.find(Effect.EAGER_ONLY, Effect.NEEDS_VALUE))
    )
