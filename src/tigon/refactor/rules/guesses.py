"""What a proposal may have to assume. `fix` makes such a change only with `--unsafe-fixes`."""

from tigon.refactor.engine.heap import Cell, LibraryObject, Wrapper
from tigon.refactor.engine.record import Via
from tigon.refactor.facts import signatures
from tigon.refactor.facts.evidence import EvidenceStep, call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import describe
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded
from tigon.refactor.rules.variables import inherits_training, rehearsal


@rule(Kind.GUESS)
def assumes_tensors_from_name(function: Function) -> Found | None:
    """No tensor was seen to reach the function, but its name suggests that one does.

    Such names are `train_step`, `test_step`, `..._inference`, `run_model`, and `call` on a model.
    """
    if function.tensor_parameter and not function.tensor_argument and not function.hints:
        return Found("only its name suggests that it receives tensors")
    return None


@rule(Kind.GUESS)
def assumes_tensors_from_hint(function: Function) -> Found | None:
    """No tensor was seen to reach the function, but an annotation says that one does."""
    if function.hints and not function.tensor_argument:
        return Found(f"only the annotation of `{function.hints[0]}` says that it is a tensor")
    return None


@rule(Kind.GUESS)
def assumes_known_callers(function: Function) -> Found | None:
    """The function may be called in ways that Tigon has not seen.

    An argument is of unknown origin, the function is handed to a library, or code that no entry
    point reaches refers to it.
    """
    if unknown := function.unknown_argument:
        name, call = unknown
        return Found(f"what `{name}` receives is not always known", function.graph.path_to(call))
    for call in function.calls:
        if call.region.via is Via.UNKNOWN:
            return Found("it is handed to code that cannot be seen", (call_step(call),))
        if any(
            getattr(made, "lost", False)
            for made in (call.callee.closure, call.callee.receiver, call.region.stager)
        ):
            return Found("it is one of too many alternatives for all its calls to be followed")
    if user := function.graph.uncalled_user(function.scope):
        here = EvidenceStep(user.module, user.node.lineno, "seems to use it")
        return Found(f"`{user.dotted}` may call it, and was never seen to run", (here,))
    return None


@rule(Kind.GUESS)
def assumes_plain_decorator(function: Function) -> Found | None:
    """The function or a callee has a decorator that Tigon takes to do no more than call it."""
    for node in function.scope.node.decorator_list:
        made = function.program.solver.decorators.get(node, ())
        if any(isinstance(atom, Wrapper) and atom.kind == "opaque" for atom in made):
            here = EvidenceStep(function.scope.module, node.lineno, "here")
            return Found("one of its decorators is not known", (here,))
    return worded(function.find(Effect.UNKNOWN_DECORATOR), "a callee's decorator is not known")


@rule(Kind.GUESS, tigon=False)
def assumes_no_unseen_changes(function: Function) -> Found | None:
    """The function reads state that code which was not followed may change.

    Mostly that is a global or attribute assigned by a function that nothing calls.
    """
    unseen = function.program.escapes.unseen
    for context in function.below:
        for cell, node in context.reads.items():
            if getattr(cell.owner, "lost", False) and getattr(cell.owner, "kind", "") != "tuple":
                detail = f"it reads {describe(cell)}, not all of whose uses could be followed"
                return Found(detail, (step(context, node, "here"),))
            if (event := unseen.get(cell.owner)) and _is_plain_state(cell):
                chain = step(context, node, "reads it"), step(event.context, event.node, "here")
                return Found(f"code that cannot be seen may change {describe(cell)}", chain)
            if write := function.program.state.blind_write(cell):
                chain = step(context, node, "reads it"), step(write.context, write.node, "here")
                return Found(f"`{cell.name}` is assigned on an object of unknown origin", chain)
            changer = function.program.state.unseen_changer(cell)
            if changer and cell.owner not in function.below:
                chain = (
                    step(context, node, f"reads `{cell.name}`"),
                    EvidenceStep(changer.module, changer.node.lineno, "would change it"),
                )
                return Found(f"`{changer.dotted}` would change `{cell.name}`", chain)
    return None


def _is_plain_state(cell: Cell) -> bool:
    """Whether it is a module's variable, or an attribute or item that the program gave a value."""
    is_ours = not isinstance(cell.owner, LibraryObject) or cell.owner.role == "namespace"
    return is_ours and bool(cell.value) and getattr(cell.owner, "kind", "") != "tuple"


@rule(Kind.GUESS, tigon=False)
def assumes_op_traces_alike(function: Function) -> Found | None:
    """The function uses an op, a layer or a form of call that Tigon has not compared in a graph.

    It may need a value or a shape that a trace lacks. It may have no gradient, and a tape around a
    staged call asks for that of every op in it. Or a graph may convert its arguments otherwise:
    there, `tf.maximum(0, x)` raises for a float `x`.
    """
    found = function.find(Effect.UNTESTED_OP, once=True)
    return worded(found, "`{}` is taken to work in a graph as it does eagerly")


@rule(Kind.GUESS)
def assumes_one_training_mode(function: Function) -> Found | None:
    """A `call` uses a layer such as Dropout, and would go wrong if a caller set `training`.

    No caller does now. See `FREEZES_TRAINING_MODE` and `LOSES_STATE_UPDATES`.
    """
    found = inherits_training(function) if function.scope.name == "call" else None
    if function.program.settings.keras_version == 3 and rehearsal(function):
        found = found or function.find(Effect.UPDATES_IN_TRAINING)
    return worded(found, "one of its layers would go wrong if a caller ever set `training`")


@rule(Kind.GUESS, tigon=False)
def assumes_stable_loop_shapes(function: Function) -> Found | None:
    """A loop on a tensor carries a variable whose shape is not known, and must not change."""
    found = function.find(Effect.UNSETTLED_LOOP, once=True)
    return worded(found, "`{}` is taken to keep its dtype and shape through the loop")


@rule(Kind.GUESS, tigon=False)
def assumes_matching_dtypes(function: Function) -> Found | None:
    """An array argument meets a tensor, and their dtypes, which must agree, are not known."""
    for event, coercion in signatures.coercions(function):
        unknown = coercion.dtype is None or coercion.other is None
        if unknown and not (coercion.parameter and signatures.inferred(function)):
            return function.found_event(
                event, "an array argument is taken to have the dtype that it meets"
            )
    return None


@rule(Kind.GUESS)
def assumes_any_rank_works(function: Function) -> Found | None:
    """The signature leaves a rank open, and some ops cannot be traced without one."""
    if any(spec.shape is None for spec in signatures.specs(signatures.inferred(function) or [])):
        return Found("its signature leaves a rank open")
    return None
