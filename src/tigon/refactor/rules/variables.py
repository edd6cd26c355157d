"""Variables, tapes, and the state that Keras keeps beside a call."""

from collections import Counter
from typing import Any

from tigon.refactor.engine import classes
from tigon.refactor.engine.heap import Container, Instance
from tigon.refactor.engine.record import Call, Certainty, Context, Event, Via
from tigon.refactor.engine.values import BOOL, NONE, Const, Tensor, Value, join
from tigon.refactor.facts import order
from tigon.refactor.facts.callgraph import traced_with_caller
from tigon.refactor.facts.evidence import call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded

_EAGER_IN_BUILD = {
    **dict.fromkeys((Effect.WORK, Effect.MODEL_WORK), "runs ops, whose effects would be lost"),
    Effect.DRAWS: "draws from `tf.random`",
    **dict.fromkeys(
        (Effect.EAGER_ONLY, Effect.NUMPY, Effect.NEEDS_VALUE), "needs a tensor's value"
    ),
}


def _unconditional(item: Event | Call) -> bool:
    return item.region.branch is None and (isinstance(item, Event) or traced_with_caller(item))


@rule(Kind.HAZARD, breaks=True, tigon=False)
def creates_variables(function: Function) -> Found | None:
    """The function makes a variable, layer, metric or optimizer at every call.

    `tf.function` allows that only in its first trace, and raises a `ValueError`. Make the object
    outside, or once: `if self.layer is None: self.layer = ...`.
    """
    message = "`{}` makes new variables at every call"
    effect = Effect.CREATES_VARIABLE
    if found := function.find(effect, where=_unconditional, follows=_unconditional):
        return worded(found, message)
    found = worded(function.find(effect), message)
    return found and found._replace(certain=False)  # behind a test that we do not understand


@rule(Kind.HAZARD, breaks=True, tigon=False)
def creates_variables_late(function: Function) -> Found | None:
    """A model or optimizer may first be used after the first trace, too late to make variables.

    That happens when a second one is passed to the same function, or when an argument such as
    `training` decides whether it is used. Build it beforehand, or make a function for each.
    """
    if not function.find(Effect.BUILDS_LAZILY, once=True):
        return None
    lazy = {e.subject: e for e in function.events(Effect.BUILDS_LAZILY)}
    lazy = {made: event for made, event in lazy.items() if not _is_built(function, made)}
    first: dict[object, set[Any]] = {}
    for call in function.calls if lazy else ():
        given = function.arguments(call).values()
        passed = {atom for atom in inside(given, attributes=True) if atom in lazy}
        rivals = any(sum(atom in lazy for atom in value) > 1 for value in given)
        differs = not passed <= first.setdefault(call.callee.receiver, passed)
        if (
            rivals
            or differs
            or any(isinstance(a, Instance) and function.is_made_often(a) for a in passed)
        ):
            detail = (
                "it is passed more than one model or optimizer that has yet to make its variables"
            )
            return Found(detail, function.graph.path_to(call), certain=False)
    if lazy and _may_take_other_paths(function):
        takes_lists = any(function.passed(lambda atom: isinstance(atom, Container)))
        rivalry = Counter(e.node for e in lazy.values() if takes_lists or not e.region.loop)
        for made, event in lazy.items():
            has_rivals = rivalry[event.node] > 1 or (takes_lists and made.in_loop)
            is_chosen = event.context in function.contexts and has_rivals
            if (is_chosen and len(first) == 1) or not _is_always_used(function, made):
                detail = "an argument decides whether this makes its variables in the first trace"
                return function.found_event(event, detail, certain=False)
    return None


def _is_built(function: Function, made: Instance, if_unused: bool = False) -> bool:
    """Whether it has its variables before the function is first called."""
    if "built" in made.traits:
        return True
    graph = function.graph
    uses = graph.memo("lazy", lambda: _by_subject(graph.events[Effect.BUILDS_LAZILY])).get(made, [])
    if not uses:
        return if_unused
    outside = [use for use in uses if use.context not in function.below and _unconditional(use)]
    if not outside:
        return False
    when = order.moments(
        graph, ((c.caller, order.span_of(c.node, c.region)) for c in function.calls)
    )
    earlier = (
        order.moments(graph, [(u.context, order.span_of(u.node, u.region))]) for u in outside
    )
    return any(order.may_precede(m, when) and not order.may_precede(when, m) for m in earlier)


def _by_subject(events: list[Event]) -> dict[Any, list[Event]]:
    groups: dict[Any, list[Event]] = {}
    for event in events:
        groups.setdefault(event.subject, []).append(event)
    return groups


def _may_take_other_paths(function: Function) -> bool:
    """Whether the calls differ in a flag, a shape or a structure, and so in their traces."""
    seen: dict[tuple[object, str], Value] = {}
    for call in function.calls:
        for name, value in function.arguments(call).items():
            key = (call.callee.receiver, name)
            if key in seen and _outline(seen[key]) != _outline(value):
                return True
            seen[key] = join(seen.get(key, ()), value)
    return any(
        BOOL in value or (len(value) > 1 and any(isinstance(a, Const) or a is NONE for a in value))
        for value in seen.values()
    )


def _outline(value: Value) -> set[object]:
    return {
        (atom.length, *atom.cells) if isinstance(atom, Container) else getattr(atom, "shape", None)
        for atom in value
    }


def _is_always_used(function: Function, made: Instance) -> bool:
    """Whether every trace uses it, whichever way the tests on arguments go."""
    always = function.graph.below(function.contexts, lambda call: call.region.choice is None)
    choices = set()
    for event in function.events(Effect.BUILDS_LAZILY):
        if event.subject is made:
            # A part of a model is built along with that model, which is judged for itself.
            is_part = getattr(event.context.receiver, "role", None) == "layer"
            if event.region.choice is None and (is_part or event.context in always):
                return True
            if event.region.choice and event.context in always:
                choices.add(event.region.choice)
    return any((node, not side) in choices for node, side in choices)


@rule(Kind.HAZARD, 19, breaks=True, tigon=False)
def has_stale_variable_reads(function: Function) -> Found | None:
    """A model's trainable variables are listed before its first call, and then trained.

    The list is empty in the first trace and full in the second, so the optimizer makes its
    variables too late. Read `trainable_variables` after the forward pass.
    """
    if not function.find(Effect.GRADIENT):
        return None
    for listing in function.events(Effect.LISTS_WEIGHTS):
        uses = [e for e in function.events(Effect.BUILDS_LAZILY) if e.subject is listing.subject]
        if not uses or _is_built(function, listing.subject):
            continue
        listed, used = (order.first_pass(function.below, events) for events in ([listing], uses))
        if listed < used:
            detail = "it lists a model's variables before the model has made them"
            return function.found_event(listing, detail, certain=False)
    return None


@rule(Kind.HAZARD, breaks=True)
def uses_outer_tape(function: Function) -> Found | None:
    """The function uses a gradient tape made outside it, which cannot see into the graph.

    Stage the function that opens the tape.
    """
    events = function.events(Effect.USES_TAPE)
    calls = function.calls if events else ()
    passed = inside(value for call in calls for value in call.arguments.values())
    for event in events:
        tape = event.subject
        if tape in passed or tape.site[0] not in function.below:
            return function.found_event(
                event, "it uses a gradient tape that was opened outside it", tape in passed
            )
    return None


@rule(Kind.HAZARD, tigon=False)
def builds_while_tracing(function: Function) -> Found | None:
    """A layer is first built inside the function, and a trace would build it otherwise.

    Keras 3 then runs `build` in the graph, so it must not run an op, keep a tensor or need a
    value. And the first call sees the layer as built already. Call the layer once beforehand.
    """
    uses = function.events(Effect.BUILDS_LAZILY)
    for listing in function.events(Effect.LISTS_WEIGHTS):
        own = [use for use in uses if use.subject is listing.subject]
        if own and not _is_built(function, listing.subject):
            listed, used = (order.first_pass(function.below, events) for events in ([listing], own))
            if listed < used:
                return function.found_event(listing, "it looks at a layer before that is built")
        elif not own and not _is_built(function, listing.subject, if_unused=True):
            return function.found_event(listing, "it lists variables that may be made later")
    for use in uses if function.program.settings.keras_version == 3 else ():
        if (problem := _graph_build_problem(function, use)) and not _is_built(
            function, use.subject
        ):
            return function.found_event(use, f"a layer that is built here {problem}")
    return None


def _graph_build_problem(function: Function, use: Event) -> str | None:
    if "draws" in use.subject.traits:
        return "may draw its weights from `tf.random`"
    if "adapts" in use.subject.traits:
        return "would keep a tensor of the trace"
    calls = use.context.calls.values()
    builds = [
        c.callee for c in calls if c.region.via is Via.BUILD and c.callee.receiver is use.subject
    ]
    for context in function.graph.below(builds):
        for event in context.events.values():
            if event.effect in _EAGER_IN_BUILD and event.certainty is not Certainty.IF_ARRAYS:
                return _EAGER_IN_BUILD[event.effect]
        kept = inside(w.value for w in context.writes.values() if w.cell.owner is use.subject)
        if any(isinstance(atom, Tensor) and atom.kind in ("dense", "nest") for atom in kept):
            return "would keep a tensor of the trace"
    return None


def _taped_results(function: Function) -> Call | None:
    """The call under a tape within which it runs, if it may return several tensors."""
    tensors = [atom for atom in inside([function.result]) if isinstance(atom, Tensor)]
    is_structure = any(isinstance(atom, Container) for atom in function.result)
    return (
        function.outer_tape
        if tensors and (is_structure or any(t.kind == "nest" for t in tensors))
        else None
    )


@rule(Kind.HAZARD, tigon=False)
def hides_gradients_between_results(function: Function) -> Found | None:
    """A tape around the function may differentiate one of its results with respect to another.

    To the tape a staged call is a single op, so that gradient would be None, as in Grad-CAM. Stage
    the function that opens the tape.
    """
    if call := _taped_results(function):
        for event in function.graph.events[Effect.DIFFERENTIATES_TENSOR]:
            if event.context is call.caller:
                chain = call_step(call), step(event.context, event.node, "differentiates")
                return Found("a gradient with respect to one of its results would be None", chain)
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_connected_results(function: Function) -> Found | None:
    """The function returns several tensors under a tape, which would see it as a single op.

    A variable that only an unused result depends on then gets a zero gradient, and not None.
    """
    call = _taped_results(function)
    detail = "a tape around it is taken to use all of its results, and nothing between them"
    return call and Found(detail, (call_step(call),))


@rule(Kind.HAZARD, breaks=True, tigon=False)
def adds_loss(function: Function) -> Found | None:
    """The function calls `add_loss`, and `losses` is read outside it, where it holds a dead tensor.

    Stage the whole training step, in which the losses are both added and read.
    """
    found = function.find(Effect.ADDS_LOSS, once=True)
    if found is None:
        reads = function.find(Effect.READS_LOSSES) if function.nearby(Effect.ADDS_LOSS) else None
        return reads and Found("it reads `losses` that are added outside it", reads.chain, False)
    readers = [
        e for e in function.graph.events[Effect.READS_LOSSES] if e.context not in function.below
    ]
    if readers or not function.find(Effect.READS_LOSSES):
        detail = "`add_loss` would leave a symbolic tensor in the layer's `losses`"
        return Found(detail, found.chain, bool(readers) and function.scope.name == "call")
    return None


def _sets_training(call: Call) -> bool:
    return call.region.training


def _leaves_mode_open(call: Call) -> bool:
    return traced_with_caller(call) and not call.region.training


def inherits_training(function: Function) -> Found | None:
    if function.scope.name == "call" and "training" in function.scope.parameters:
        return None  # Keras passes it, so each mode gets its own trace
    return function.find(Effect.INHERITS_TRAINING, follows=_leaves_mode_open)


@rule(Kind.HAZARD, breaks=True)
def freezes_training_mode(function: Function) -> Found | None:
    """A layer such as Dropout takes its mode from the Keras call around the function.

    Staged, it keeps the mode of the first call: after one training call, `training=False` still
    drops values. Give `call` a `training` parameter, and pass it on.
    """
    if found := inherits_training(function):
        told = function.graph.under("training", _sets_training)
        for context in function.contexts:
            if context in told:
                detail = f"`{found.detail}` would keep the `training` mode of the first call"
                return Found(detail, (call_step(told[context]), *found.chain))
    return None


def rehearsal(function: Function) -> Call | None:
    """A Keras call around the function that may be run just to build a layer."""
    rehearsed = function.graph.under("rehearsed", lambda call: call.region.rehearsed)
    return next((rehearsed[c] for c in function.contexts if c in rehearsed), None)


def _is_set_here(event: Event) -> bool:
    return bool(event.subject)


@rule(Kind.HAZARD, breaks=True, keras=3)
def loses_state_updates(function: Function) -> Found | None:
    """The function updates state, and runs inside a Keras `call` that Keras may first rehearse.

    Keras 3 builds a layer that has no `build` of its own by running its `call` with updates
    switched off. A trace made then is kept: BatchNormalization never learns its statistics, and
    Dropout repeats one mask. Stage the whole step in its place, or give the layer a `build`.
    """
    graph = function.graph
    call = rehearsal(function)
    if call is None:
        return None
    told = graph.under("training", _sets_training)
    where = None if any(context in told for context in function.contexts) else _is_set_here
    in_layer = function.find(Effect.UPDATES_IN_TRAINING, where=where)
    found = in_layer or function.find(Effect.UPDATES_VARIABLE)
    certain = bool(in_layer) and call.callee in function.contexts and not _has_build(call.callee)
    detail = "its updates would be lost if Keras 3 traced it while building the layer"
    return found and Found(detail, (call_step(call), *found.chain), certain)


def _has_build(context: Context) -> bool:
    layer = context.receiver
    return isinstance(layer, Instance) and classes.defines(layer.cls, "build")


@rule(Kind.HAZARD, breaks=True, tigon=False, keras=3)
def freezes_initial_weights(function: Function) -> Found | None:
    """The function uses a layer that gets its weights while Keras rehearses a `call` around it.

    During that rehearsal, Keras 3 has no variables yet, and hands out their initial values. A trace
    made then is kept, with those values in it: the layer gets no gradients, and ignores weights
    that are loaded later. Stage the whole step in its place, or build the inner layers in `build`.
    """
    call = rehearsal(function)
    if call is None:
        return None
    detail = "it would keep a layer's initial weights if Keras 3 traced it while building the layer"
    certain = call.callee in function.contexts and not _has_build(call.callee)
    for event in function.events(Effect.BUILDS_LAZILY):
        if event.subject.role == "layer" and not _is_built(function, event.subject):
            found = function.found_event(event, detail, certain)
            return found._replace(chain=(call_step(call), *found.chain))
    # Its own `build` runs within the rehearsal of a `call` further out.
    callers = (c for c in function.above if c.scope.name == "call" and c not in function.contexts)
    if any(map(_has_build, function.contexts)) and not all(map(_has_build, callers)):
        return Found(detail, (call_step(call),), certain=False)
    return None
