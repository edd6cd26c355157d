"""A graph draws from streams of its own, which the seed at the time of its trace fixes."""

from tigon.refactor.facts import order
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded


def _draw(function: Function) -> Found | None:
    effects = [Effect.DRAWS, *[Effect.LAYER_DRAWS] * (function.program.settings.keras_version == 2)]
    return function.find(*effects, once=True)


@rule(Kind.HAZARD, tigon=False)
def replays_random_stream(function: Function) -> Found | None:
    """The function draws from `tf.random` in a seeded program, and would repeat or ignore the seed.

    Once a seed is set, each trace replays one stream: so do the methods of several objects, and a
    function that is traced for several shapes. Seeding again has no effect on a trace. Draw from a
    `tf.random.Generator`, or with the `tf.random.stateless_*` functions.
    """
    draw, graph = _draw(function), function.graph
    if draw is None:
        return None
    calls = order.moments(
        graph, ((c.caller, order.span_of(c.node, c.region)) for c in function.calls)
    )
    for seed in graph.events[Effect.SEED]:
        if seed.context.scope.module.program is not function.scope.module.program:
            continue
        chain = (step(seed.context, seed.node, "sets the seed"), *draw.chain)
        seeded = order.moments(graph, [(seed.context, order.span_of(seed.node, seed.region))])
        if order.may_precede(calls, seeded) and order.may_precede(seeded, calls):
            return Found(f"`{draw.detail}` would ignore a seed that is set between calls", chain)
        if _has_several_traces(function):
            return Found(f"`{draw.detail}` would give each object the same draws", chain)
    return None


def _has_several_traces(function: Function) -> bool:
    owners = {context.receiver or context.closure for context in function.contexts}
    return len(owners) > 1 or any(
        getattr(owner, "in_loop", False) or "merged" in getattr(owner, "traits", ())
        for owner in owners
    )


@rule(Kind.GUESS, tigon=False)
def assumes_any_random_stream(function: Function) -> Found | None:
    """The function draws from `tf.random`. Staged, it draws other numbers under the same seed."""
    return worded(_draw(function), "`{}` would draw other numbers under the same seed")
