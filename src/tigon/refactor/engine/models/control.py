"""Functional control flow. Eagerly it is Python's; in a graph each function is traced once."""

from tigon.refactor.engine import calls, conditions, containers, flow, operators, shapes, tensors
from tigon.refactor.engine.calls import LibraryCall, model
from tigon.refactor.engine.expressions import require_bool
from tigon.refactor.engine.frame import traced
from tigon.refactor.engine.heap import Arguments, Container
from tigon.refactor.engine.record import Certainty, Control
from tigon.refactor.engine.values import SHAPE_FLAGS, TIGON, Atom, Value, join_all, tensor
from tigon.refactor.knowledge import Effect


@model("control")
def _control(request: LibraryCall) -> Value:
    """An op that traces the functions it is given: each branch, or a body for all trips."""
    frame = request.frame
    operands = containers.leaves(frame, join_all(request.arguments.values()))
    flags = _begin(request, operands)
    branches = "branches" in request.api.traits
    if branches:
        spelled = next(iter(getattr(frame.node, "args", ())), frame.node)
        shapes.note_branch(frame, spelled, operands)
        if request.last == "cond" and (certainty := traced(request.subject)):
            require_bool(frame, request.subject, certainty)
    else:
        frame.note(Effect.GRAPH_LOOP)
    if "carries" in request.api.traits:
        frame.note(Effect.UNSETTLED_LOOP, "the accumulator")
    loop = frame.region.loop if branches else frame.region.loop or frame.node
    results = []
    for index, function in enumerate(filter(calls.is_followed_callable, operands)):
        control = Control(frame.node, Certainty.CERTAIN, index == 0 if branches else None)
        with frame.inside(control=control, loop=loop):
            results.append(calls.call_back(frame, (function,), (tensor("nest", flags=flags),)))
        if (
            branches
            and index
            and (problem := conditions.compare(frame, control, results[0], results[-1]))
        ):
            frame.note(Effect.BAD_CONTROL, f"`{request.last}` gives {problem}")
    parts = containers.leaves(frame, join_all(results))
    if not branches and any(atom.plain for atom in parts):
        frame.note(Effect.UNSETTLED_LOOP, "a Python number")
    if branches and any(atom.plain for atom in parts):
        frame.note(Effect.UNSETTLED_BRANCH)  # eagerly, a Python number comes back as it is
    made: Value = (tensor("nest", flags=flags | tensors.flags_of(parts) & SHAPE_FLAGS),)
    return (
        shapes.of_either(frame, made, (results[0], results[-1])) if branches and results else made
    )


@model("while_loop")
def _while_loop(request: LibraryCall) -> Value:
    """The body must give back each of `loop_vars` with its dtype and shape."""
    frame, arguments = request.frame, request.arguments
    entry = _items(request, arguments.get(2, "loop_vars"))
    if entry is None or arguments.get(3, "shape_invariants"):
        if entry is None:
            frame.note(Effect.UNSETTLED_LOOP, "loop_vars")
        return shapes.flagged(_control(request), shapes.opened(frame))
    flags = _begin(request, containers.leaves(frame, join_all(entry)))
    frame.note(Effect.GRAPH_LOOP)
    entry = [join_all((_as_tensor(atom),) for atom in item) for item in entry]
    control = Control(frame.node, Certainty.CERTAIN, None)
    with frame.repeating(control=control):
        calls.call(frame, arguments.get(0, "cond"), Arguments(entry))
        result = calls.call(frame, arguments.get(1, "body"), Arguments(entry))
    end = _items(request, result) or [result]
    if len(end) != len(entry):
        frame.note(Effect.UNSETTLED_LOOP, "loop_vars")
    for index, (before, after) in enumerate(zip(entry, end, strict=False)):
        flow.check_carried(frame, control, f"loop_vars[{index}]", before, after)
    return (tensor("nest", flags=flags),)


def _begin(request: LibraryCall, operands: Value) -> int:
    """Note the op, and give the flags of its result."""
    flags = TIGON if request.name.startswith("tigon.") else 0
    operators.note_work(request.frame, (), flags)
    request.frame.note(Effect.TENSOR_CONTROL, "functional")
    return flags | tensors.flags_of(operands) & SHAPE_FLAGS


def _items(request: LibraryCall, value: Value) -> list[Value] | None:
    if len(value) == 1 and isinstance(value[0], Container):
        return containers.positions(request.frame, value[0])
    return None


def _as_tensor(atom: Atom) -> Atom:
    return tensor("dense", tensors.TENSOR_DEFAULTS[atom.plain], ()) if atom.plain else atom
