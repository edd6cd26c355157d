"""Control flow that a tensor decides is traced once, on every side."""

import ast
from typing import Any

from tigon.refactor.engine.heap import Container, Object
from tigon.refactor.engine.record import Call, Certainty, Context, Control, Event, Region, Write
from tigon.refactor.engine.values import FALSE, MANY
from tigon.refactor.facts.callgraph import NearestMarks, traced_with_caller, way_down
from tigon.refactor.facts.evidence import Chain, call_step, step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import describe
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.basics import WORK
from tigon.refactor.rules.rule import Kind, rule, worded


def _control(function: Function, region: Region) -> Control | None:
    """The tensor control around a line, if staging `function` would put it in the graph."""
    control = region.control
    if control and (control.certainty is not Certainty.IF_ARRAYS or function.takes_arrays):
        return control
    return None


def _controlled_calls(function: Function) -> list[tuple[Call, Control]]:
    if not function.find(Effect.TENSOR_CONTROL, once=True):
        return []
    calls = (call for context in function.below for call in context.calls.values())
    return [
        (call, control)
        for call in calls
        if (control := _control(function, call.region)) and traced_with_caller(call)
    ]


def _found(
    function: Function, context: Context, control: Control, detail: str, *last: Any
) -> Found:
    branch = step(context, control.node, "a tensor decides")
    chain: Chain = (*way_down(function.below, context), branch, *last)
    return Found(detail, chain, control.certainty is Certainty.CERTAIN)


def is_python_syntax(event: Event) -> bool:
    return not event.detail


def _is_unconverted(call: Call) -> bool:
    return call.region.unconverted or call.callee.scope.is_generator


@rule(Kind.HAZARD, breaks=True, tigon=False)
def has_unstageable_control_flow(function: Function) -> Found | None:
    """A branch or loop on a tensor does something that a graph cannot.

    Both sides of a branch must give tensors of the same dtype and structure, so none may return
    alone or leave a variable unset. A loop's variables must keep their dtype and shape. A tensor
    cannot `break` from a Python loop, and AutoGraph does not convert generators.
    """
    if found := function.find(Effect.BAD_CONTROL, once=True):
        return found
    control = function.find(Effect.TENSOR_CONTROL, where=is_python_syntax, once=True)
    if control and function.options.get("autograph") == (FALSE,):
        return worded(control, "it branches on a tensor, and `autograph=False` forbids that")
    for event in function.events(Effect.TENSOR_CONTROL) if control else ():
        callers = function.graph.callers[event.context]
        if is_python_syntax(event) and any(map(_is_unconverted, callers)):
            return function.found_event(
                event, "it branches on a tensor where AutoGraph does not go"
            )
    return None


@rule(Kind.HAZARD, breaks=True, tigon=False)
def raises_under_tensor_control(function: Function) -> Found | None:
    """A tensor decides whether to `raise`. Tracing takes both sides, so it always raises.

    Use `tf.debugging.Assert` or one of its kin.
    """
    for event in function.events(Effect.RAISES) if function.find(Effect.TENSOR_CONTROL) else ():
        control = _control(function, event.region)
        # A Python test nested in the branch, or following it, still decides for itself.
        if control and event.region.branch in (None, control.node):
            raised = step(event.context, event.node, "raises")
            return _found(
                function, event.context, control, "a tensor decides whether it raises", raised
            )
    for call, control in _controlled_calls(function):
        for event in call.callee.events.values():
            if event.effect is Effect.RAISES and event.region.branch is None:
                detail = "a tensor decides whether it raises"
                return _found(function, call.caller, control, detail, call_step(call))
    return None


@rule(Kind.HAZARD, breaks=True, tigon=False)
def mutates_under_tensor_control(function: Function) -> Found | None:
    """A Python container is changed in a branch or loop on a tensor.

    The change is made once, whichever way the tensor goes, and a tensor stored by it cannot be used
    outside (`InaccessibleTensorError`). Collect values in a `tf.TensorArray`.
    """
    if not function.find(Effect.TENSOR_CONTROL, once=True):
        return None
    state = function.program.state
    for context in function.below:
        for write in context.writes.values():
            control = _control(function, write.region)
            if control and _predates(write, context, control):
                return _found_change(function, context, control, write)
    for call, control in _controlled_calls(function):
        if call.callee in state.writers:
            below = function.graph.below([call.callee])
            for write in state.lasting_writes([call.callee], below):
                if _predates(write, call.caller, control):
                    return _found_change(function, call.caller, control, write)
    return None


def _predates(write: Write, context: Context, control: Control) -> bool:
    """Whether the thing changed was there before the branch or loop began."""
    owner = write.cell.owner
    if not write.certain or owner is write.context:
        return False
    if not isinstance(owner, Object):
        return True
    if isinstance(owner, Container) and owner.kind == "memory" and not write.counted:
        return False  # `x += 1`, which makes a new tensor
    made: Any = owner.site[1]
    began: Any = control.node
    if owner.site[0] is not context or not hasattr(made, "lineno"):
        return not (isinstance(owner, Container) and owner.kind == "iterator")
    return bool((made.lineno, made.col_offset) < (began.lineno, began.col_offset))


def _found_change(function: Function, context: Context, control: Control, write: Write) -> Found:
    what = describe(write.cell)
    change = step(write.context, write.node, f"changes {what}")
    found = _found(
        function, context, control, f"it changes {what} under a tensor's control", change
    )
    owner = write.cell.owner
    return found._replace(
        certain=found.certain and isinstance(owner, Object) and owner.site[0] is context
    )


@rule(Kind.HAZARD)
def has_branch_dependent_gradients(function: Function) -> Found | None:
    """A variable is used on only one side of a branch on a tensor, and a gradient is taken.

    Eagerly its gradient is None when the other side runs, and optimizers skip it. Staged, the
    gradient is zero, and momentum or weight decay still moves the variable. The same goes for a
    variable that only some of a function's results depend on.
    """
    branches = function.find(Effect.TENSOR_CONTROL, once=True)
    if branches or has_several_results(function):
        for event in function.graph.events[Effect.TESTS_GRADIENT]:
            nearby = event.context.scope.module.program is function.scope.module.program
            if nearby and event.context not in function.below and _is_taped_outside(function):
                detail = "a caller tests a gradient for None, and would find zeros"
                return Found(detail, (step(event.context, event.node, "here"),))
    if not branches or not _is_differentiated(function):
        return None
    sides: dict[ast.AST, dict[object, set[bool]]] = {}  # by branch, then by variable
    always = set()
    places = {}
    uses = function.events(Effect.USES_WEIGHTS)
    unbranched = function.graph.below(
        function.contexts, lambda call: not _side(function, call.region)
    )
    for event in uses:
        if control := _side(function, event.region):
            sides.setdefault(control.node, {}).setdefault(event.subject, set()).add(
                bool(control.side)
            )
            places[control.node] = event.context, control
        elif event.context in unbranched:
            always.add(event.subject)
    for call, control in _controlled_calls(function):
        if control.side is not None:
            below = function.graph.below([call.callee])
            places[control.node] = call.caller, control
            for event in (event for event in uses if event.context in below):
                sides.setdefault(control.node, {}).setdefault(event.subject, set()).add(
                    control.side
                )
    for node, by_variable in sides.items():
        if any(
            len(used) == 1 and (v in (None, MANY) or v not in always)
            for v, used in by_variable.items()
        ):
            detail = "a variable used on one side of a branch would get a zero gradient, not None"
            return _found(function, *places[node], detail)
    return None


def has_several_results(function: Function) -> bool:
    return any(isinstance(atom, Container) for atom in function.result)


def _side(function: Function, region: Region) -> Control | None:
    control = _control(function, region)
    return control if control and control.side is not None else None


def _is_taped_outside(function: Function) -> bool:
    return not function.find(Effect.USES_TAPE) and _is_differentiated(function)


def _is_differentiated(function: Function) -> bool:
    graph = function.graph
    takers = graph.memo(
        "gradients",
        lambda: NearestMarks(
            graph, ((e.context, e) for e in graph.events[Effect.USES_TAPE]), traced_with_caller
        ),
    )
    return any(context in takers for context in function.above)


def _is_handled(event: Event) -> bool:
    return event.region.handler is not None


def _is_meant_to_be_caught(item: Event | Call) -> bool:
    """Whether the handler would recover from an op's error, and not just reword another one."""
    handler = item.region.handler
    if not isinstance(handler, ast.ExceptHandler) or isinstance(handler.body[-1], ast.Raise):
        return False
    return (
        handler.type is None or ast.unparse(handler.type) == "Exception" or _catches_tf_errors(item)
    )


@rule(Kind.HAZARD, breaks=True)
def catches_op_errors(function: Function) -> Found | None:
    """A `try` surrounds an op. Staged, the op runs after the `try` ends, and its error escapes.

    Test for the condition with a tensor `if`, or catch the error in the caller. A caller that
    catches `tf.errors` is in the way too: while tracing, a shape error is a `ValueError`.
    """
    failing = (*WORK, Effect.CHECKS_VALUES)
    if found := function.find(*failing, where=_is_handled, once=True):
        meant = function.find(*failing, where=_is_meant_to_be_caught, once=True)
        return Found(
            "a `try` could not catch the errors of the op in it",
            (meant or found).chain,
            bool(meant),
        )
    graph = function.graph

    def working() -> NearestMarks[Call]:
        events = (event for effect in failing for event in graph.events[effect])
        workers = NearestMarks(
            graph, ((event.context, event) for event in events), traced_with_caller
        )
        calls = (call for callers in graph.callers.values() for call in callers)
        tried = (
            c for c in calls if c.region.handler and c.callee in workers and traced_with_caller(c)
        )
        return NearestMarks(graph, ((call.caller, call) for call in tried), traced_with_caller)

    if tried := graph.memo("tried", working).find(function.contexts):
        call, chain = tried
        certain = call.region.stager is None and _is_meant_to_be_caught(call)
        return Found(
            "a `try` could not catch the errors of the ops in it",
            (*chain, call_step(call)),
            certain,
        )
    catching = graph.under("op errors", _catches_tf_errors)
    for context in function.contexts:
        if context in catching and not function.find(Effect.CHECKS_VALUES):
            detail = "a caller catches `tf.errors`, and a shape error would become a ValueError"
            return Found(detail, (call_step(catching[context]),), certain=False)
    return None


def _catches_tf_errors(call: Event | Call) -> bool:
    handler = call.region.handler  # an `except` clause, or a call such as `pytest.raises(...)`
    caught = handler if isinstance(handler, ast.Call) else getattr(handler, "type", None)
    return caught is not None and any(
        word in ast.unparse(caught) for word in ("errors.", "ArgumentError", "OpError")
    )


@rule(Kind.GUESS, tigon=False)
def assumes_both_branches_trace(function: Function) -> Found | None:
    """Both sides of a branch on a tensor are traced, and they are not known to fit together.

    A side that does not run may be invalid for the arguments at hand, unless all its ops take any
    shape. And both sides must give one dtype, which a Python number such as `0` fixes.
    """
    if found := function.find(Effect.BRANCHES_ON_SHAPE, once=True):
        return worded(found, "the side that does not suit the arguments is traced too")
    found = function.find(Effect.UNSETTLED_BRANCH, once=True) or _misfit(function)
    return worded(found, "both sides of a branch are taken to work, and to give one dtype")


def _misfit(function: Function) -> Found | None:
    """An op on one side of a branch that may be invalid for the shapes at hand."""
    if not function.find(Effect.TENSOR_CONTROL, once=True):
        return None
    calls = (call for call, control in _controlled_calls(function) if control.side is not None)
    on_one_side = function.graph.below(call.callee for call in calls)
    for event in function.events(Effect.MAY_NOT_FIT) + function.events(Effect.CHECKS_VALUES):
        if _side(function, event.region) or event.context in on_one_side:
            return function.found_event(event, "")
    return None


def _taped_loops(function: Function) -> list[Event]:
    taped = function.graph.under("taped", lambda call: call.region.taped)
    loops = function.events(Effect.GRAPH_LOOP)
    traced = (e for e in loops if e.certainty is not Certainty.IF_ARRAYS or function.takes_arrays)
    return [event for event in traced if event.region.taped or event.context in taped]


@rule(Kind.HAZARD, tigon=False)
def differentiates_dataset_loop(function: Function) -> Found | None:
    """A tape records a loop over a dataset. In a graph, no gradient passes through such a loop."""
    for event in _taped_loops(function):
        if event.subject == "dataset":
            return function.found_event(event, "a tape records its loop over a dataset")
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_same_gradients(function: Function) -> Found | None:
    """A tape records a loop on a tensor; or a branch, and differentiates with respect to a tensor.

    In a graph, what did not run gives a gradient of zero and not None. A value from within a loop
    has no gradient, and a loop not always a Jacobian or a second derivative.
    """
    for loop in _taped_loops(function):
        return function.found_event(loop, "its loop is taken to have the same gradients in a graph")
    if function.find(Effect.DIFFERENTIATES_TENSOR, once=True):
        found = function.find(Effect.TENSOR_CONTROL, once=True)
        return worded(found, "its branch is taken to have the same gradients in a graph")
    return None


@rule(Kind.GUESS)
def assumes_same_errors(function: Function) -> Found | None:
    """A caller catches or expects an error, and staging changes the class and text of errors."""
    call = function.within("recovering", _recovers)
    return call and Found("a caller handles its errors, which may change", (call_step(call),))


def _recovers(call: Call) -> bool:
    return call.region.tried or isinstance(call.region.handler, ast.expr)
