"""A staged function is another kind of object, and a library that is given one can tell."""

from tigon.refactor.engine import classes
from tigon.refactor.engine.heap import Instance
from tigon.refactor.engine.values import KERAS, Library, Opaque, Tensor
from tigon.refactor.facts.escapes import of_receiver
from tigon.refactor.facts.evidence import call_step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.keras import HOOKS
from tigon.refactor.rules.guesses import assumes_no_unseen_changes
from tigon.refactor.rules.rule import Kind, found_at, rule


@rule(Kind.HAZARD)
def escapes_to_library(function: Function) -> Found | None:
    """The function, or the object whose hook it is, goes to a library that does not just call it.

    Keras saves a loss, an activation or a regulariser by its name, and passes a constraint its own
    variables. Stage the function that uses it in its place.
    """
    handed, name = function.program.escapes.handed_over, function.scope.name
    if event := handed.get(function.scope):
        return found_at(event, "it is given to a library that may do more than call it")
    for context in function.contexts if name in HOOKS or name.startswith("on_") else ():
        role = getattr(context.receiver, "role", None)
        if role in ("function", "metric", "optimizer", "callback"):
            return Found(f"its class is made to be given to Keras, which calls `{name}`")
        is_forward_pass = name == "call" and role == "layer"
        if not is_forward_pass and (event := of_receiver(handed, context)):
            return found_at(event, f"its object is given to a library that calls `{name}`")
    return None


@rule(Kind.HAZARD)
def is_saved_with_its_object(function: Function) -> Found | None:
    """The function belongs to an object that is saved, and would be saved with it.

    A SavedModel holds a graph of each staged method, and of all the variables that those use.
    """
    saved = function.program.escapes.saved
    events = [saved.get(function.scope), *(of_receiver(saved, c) for c in function.contexts)]
    event = next(filter(None, events), None)
    return event and found_at(event, "its object is saved, and its graph would be saved too")


@rule(Kind.HAZARD, tigon=False, keras=3)
def takes_keras_variables(function: Function) -> Found | None:
    """A caller passes Keras 3 variables, which reach a staged function as plain tensors.

    They then have no `assign`, and no gradient. Pass the layer or model, and list them inside.
    """

    def is_keras_variable(atom: object) -> bool:
        return isinstance(atom, Tensor) and atom.kind == "variable" and bool(atom.flags & KERAS)

    for name, call in function.passed(is_keras_variable):
        return Found(f"`{name}` receives Keras variables", function.graph.path_to(call))
    return None


@rule(Kind.HAZARD, tigon=False)
def runs_in_replica(function: Function) -> Found | None:
    """The function updates variables inside `strategy.run`, where replicas must meet.

    They cannot meet inside a staged function. Stage the function that calls `run`.
    """
    call = function.within("replicated", lambda call: call.region.replicated)
    if call and function.find(Effect.UPDATES_VARIABLE, Effect.UPDATES_IN_TRAINING):
        return Found("it updates variables inside `strategy.run`", (call_step(call),))
    return None


@rule(Kind.HAZARD, tigon=False)
def uses_patched_name(function: Function) -> Found | None:
    """The function uses a name that a mock or a patch replaces. A trace keeps the old one."""
    patched, program = function.program.escapes.patched, function.scope.module.program
    for context in function.below if patched else ():
        for name in (context.scope.name, *sorted(context.scope.mentions)):
            if event := patched.get((program, name.lstrip("."))):
                return found_at(event, f"it uses `{event.subject}`, which is patched")
    return None


@rule(Kind.GUESS)
def assumes_object_stays_private(function: Function) -> Found | None:
    """The function's object is known to code that cannot be seen, which may call or save it.

    That code is given the object, or is a base class of it. Or it lists the members of the
    function's class or module, as `globals()`, `inspect` and `getattr` with any name can.
    """
    escapes = function.program.escapes
    if event := escapes.exposed.get(function.scope):
        return found_at(event, "it can be fetched from its module or class without being named")
    if (event := escapes.unseen.get(function.scope)) and not event.subject.is_function:
        return found_at(event, "an object that holds it is given to code that cannot be seen")
    for context in function.contexts:
        receiver = context.receiver
        if event := of_receiver(escapes.unseen, context):
            found = found_at(event, "its object is given to code that cannot be seen")
            return None if assumes_no_unseen_changes.run(function) else found  # one guess a cause
        if not isinstance(receiver, Instance) or receiver.cls is None:
            continue
        has_foreign_base = any(isinstance(base, Library) for base in receiver.cls.order)
        if has_foreign_base and classes.library_base(receiver.cls) is None:
            return Found("its class has a base that cannot be seen")
        for event in escapes.saves if receiver.role else ():
            nearby = event.context.scope.module.program is function.scope.module.program
            if nearby and isinstance(event.subject, Opaque):
                return found_at(event, "an object of unknown origin is saved")
    return None
