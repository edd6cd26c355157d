"""Branches, loops and exits, with what AutoGraph demands of them when a tensor decides."""

import ast
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tigon.refactor.engine import (
    conditions,
    containers,
    iteration,
    names,
    rewrites,
    shapes,
    tensors,
)
from tigon.refactor.engine.expressions import assign, control_of, evaluate, mentions_local, test
from tigon.refactor.engine.frame import Frame, Locals, traced
from tigon.refactor.engine.heap import Cell, Container, Instance
from tigon.refactor.engine.record import Certainty, Control, Guard
from tigon.refactor.engine.values import (
    MAYBE_NUMBER,
    NONE,
    OBJECT,
    SETTING,
    UNKNOWN,
    Shape,
    Tensor,
    Value,
)
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.python import LOOKUP_ERRORS
from tigon.refactor.source import liveness
from tigon.refactor.source.scopes import dotted_name

Executor = Callable[[Frame, Any], None]

_EXECUTORS: dict[type, Executor] = {}


def executes(*kinds: type) -> Callable[[Executor], Executor]:
    def register(function: Executor) -> Executor:
        _EXECUTORS.update(dict.fromkeys(kinds, function))
        return function

    return register


def run(frame: Frame, body: Sequence[ast.stmt]) -> None:
    for statement in body:
        if not frame.live:
            return
        if executor := _EXECUTORS.get(type(statement)):
            frame.statement = statement
            executor(frame, statement)


def finish(frame: Frame) -> None:
    """Check that returns under a tensor's control agree with the others."""
    controlled = {value: control for value, control in frame.returns if control}
    counts = Counter(value for value, _ in frame.returns)
    for value, control in controlled.items():
        for other, count in counts.items():
            frame.node = control.node
            if (other != value or count > 1) and (
                problem := conditions.compare(frame, control, value, other)
            ):
                detail = f"a branch on a tensor returns {problem}"
                frame.note(Effect.BAD_CONTROL, detail, control.certainty)
                return


@executes(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    """Run each side that the types allow, in a region that says what decides, and merge them."""
    watched: list[Cell] = []
    frame.watched = watched if _may_guard(frame, node) else None
    found = test(frame, node.test)
    frame.watched = None
    control = control_of(frame, node.test, found.value)
    shapes.note_branch(frame, node.test, found.value)
    for cell in watched[-2:]:
        if isinstance(cell.owner, Instance) and not cell.owner.role and NONE in cell.value:
            frame.node = node.test
            frame.note(Effect.BUILDS_LAZILY, subject=cell.owner)
    before, outer = frame.locals, frame.region
    is_choice = not control and not outer.choice and mentions_local(frame, node.test)
    ends: dict[bool, Locals] = {}
    for side, narrowed, body in ((True, found.yes, node.body), (False, found.no, node.orelse)):
        if narrowed is None:
            continue
        frame.locals, frame.live = before | narrowed, True
        if not body:
            ends[side] = frame.locals
            continue
        frame.region = outer._replace(
            branch=node,
            control=Control(node, control.certainty, side) if control else outer.control,
            choice=(node, side) if is_choice else outer.choice,
            guard=Guard(node, tuple(watched)) if side and watched and not control else outer.guard,
        )
        run(frame, body)
        if frame.live:
            ends[side] = frame.locals
    frame.live = bool(ends)
    if len(ends) == 2:
        if control:
            frame.locals = conditions.merge_under(frame, control, ends[True], ends[False])
        else:
            frame.locals = conditions.merge(ends[True], ends[False])
    elif ends:
        side, frame.locals = ends.popitem()
        if control:
            frame.after_exit = frame.after_exit or Control(node, control.certainty, side)
        elif is_choice:
            frame.after_choice = frame.after_choice or (node, side)
    frame.leave(outer)


def _may_guard(frame: Frame, node: ast.If) -> bool:
    """Whether this has the form of `if self.thing is None:`, and sets no local."""
    probe = node.test
    if isinstance(probe, ast.UnaryOp) and isinstance(probe.op, ast.Not):
        subject = probe.operand
    elif isinstance(probe, ast.Compare) and isinstance(probe.ops[0], ast.Is):
        subject = probe.left
    else:
        return False
    if node.orelse or (isinstance(subject, ast.Name) and subject.id in frame.locals):
        return False
    if any(isinstance(statement, ast.Return) for statement in _statements(node)):
        return False
    return frame.locals.keys().isdisjoint(_assignments(node))


@executes(ast.For, ast.AsyncFor)
def _for(frame: Frame, node: ast.For) -> None:
    source = evaluate(frame, node.iter)
    frame.node = node.iter
    control = None
    if certainty := iteration.loop_certainty(source):
        control = Control(node, certainty, None)
        frame.note(Effect.TENSOR_CONTROL, certainty=certainty)
    element = iteration.elements(frame, source)
    if any(map(iteration.is_dataset, source)):
        frame.note(Effect.GRAPH_LOOP, subject="dataset")
        element = shapes.of_any_batch(frame, element)
    with iteration.unrolled(frame, node, iteration.trips(frame, source)):
        may_skip = iteration.may_be_empty(source)
        _loop(frame, node, control, lambda: assign(frame, node.target, element), may_skip)


@executes(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    first = control_of(frame, node.test, test(frame, node.test).value)
    control = first and Control(node, first.certainty, None)

    def enter() -> None:
        found = test(frame, node.test)
        frame.locals |= found.yes or {}
        if not control and (late := control_of(frame, node.test, found.value)):
            detail = "the loop's condition starts as a Python value and then becomes a tensor"
            frame.note(Effect.BAD_CONTROL, detail, late.certainty)

    with iteration.unrolled(frame, node, 0 if control else math.inf):
        _loop(frame, node, control, enter, may_skip=True)


def _loop(
    frame: Frame,
    node: ast.For | ast.While,
    control: Control | None,
    enter: Callable[[], None],
    may_skip: bool,
) -> None:
    """Run the body until the locals at its head stop growing. `enter` starts each trip."""
    entry, outer = frame.locals, frame.region
    saved = frame.breaks, frame.continues, frame.loop, frame.loop_control, frame.after_exit
    frame.loop, frame.loop_control = node, control
    if control:
        frame.note(Effect.GRAPH_LOOP, certainty=control.certainty)
    inner = outer._replace(loop=outer.loop or node, control=control or outer.control)
    # Starting from the last run's fixed point keeps nested loops from multiplying their passes.
    known = {} if control else frame.context.loop_states.get(node, {})
    head = conditions.merge(entry, known)
    while True:
        frame.locals, frame.live, frame.region = dict(head), True, inner
        frame.breaks, frame.continues, frame.after_exit = [], [], saved[-1]
        enter()
        run(frame, node.body)
        end = _merge_all([*frame.continues, *([frame.locals] if frame.live else [])])
        carried = {n: v for n, v in (end or {}).items() if n in head or n in frame.missed}
        if control:
            carried = _carry(frame, node, control, entry, carried)
        grown = conditions.merge(head, carried)
        if all(head.get(name) is value for name, value in grown.items()):
            break
        head = grown
        frame.solver.spend(frame.scope, (node.end_lineno or 0) - node.lineno + 10)
    frame.context.loop_states[node] = head
    frame.locals, frame.live = _after_loop(head, end or {}, may_skip), True
    if control:
        for name in frame.locals.keys() - entry.keys():
            frame.unmergeable[name] = control, "is first set inside a loop on a tensor"
    breaks = frame.breaks
    frame.breaks, frame.continues, frame.loop, frame.loop_control, frame.after_exit = saved
    frame.leave(outer)
    if node.orelse and control:
        frame.node = node.orelse[0]
        frame.note(Effect.BAD_CONTROL, "a loop on a tensor cannot have `else`", control.certainty)
    run(frame, node.orelse)
    _continue_from(frame, [*breaks, *([frame.locals] if frame.live else [])])


def _after_loop(head: Locals, end: Locals, may_skip: bool) -> Locals:
    after = conditions.merge(head, end)
    for name, value in end.items():
        # `total = 0.0` before a loop that adds tensors to it: one atom stands for both.
        if value and value is not after[name] and all(isinstance(a, Tensor) for a in value):
            kept = tuple(atom for atom in after[name] if atom.plain is None)
            is_open = may_skip and len(kept) < len(after[name])
            after[name] = shapes.flagged(kept, MAYBE_NUMBER) if is_open else kept
    return after


def _carry(
    frame: Frame, node: ast.For | ast.While, control: Control, entry: Locals, end: Locals
) -> Locals:
    """Check the variables of a graph loop, which must keep their dtype and shape."""
    carried = dict(end)
    if node not in frame.solver.loop_assignments:
        frame.solver.loop_assignments[node] = _bound_otherwise(node) | _assignments(node)
    for name, statement in frame.solver.loop_assignments[node].items():
        if name not in entry or name not in end:
            continue
        if statement is None:
            frame.note(Effect.UNSETTLED_LOOP, name, control.certainty)
            continue
        frame.node = statement
        check_carried(frame, control, name, entry[name], end[name], resizes(frame, statement, name))
        value = conditions.staged(frame, end[name], control)
        is_graph = control.certainty is Certainty.CERTAIN
        carried[name] = rewrites.forget(value) if is_graph else value
    return carried


def check_carried(
    frame: Frame, control: Control, name: str, entry: Value, end: Value, resized: bool = False
) -> None:
    """Compare one variable of a graph loop before and after a trip."""
    before, after = tensors.type_of(frame, entry), tensors.type_of(frame, end)
    if len(entry) == len(end) == 1 and isinstance(entry[0], Container) and entry != end:
        items = [_types(containers.leaves(frame, value)) for value in (entry, end)]
        if items[0] != items[1] or any(shape is None for _, shape in items[0]):
            frame.note(Effect.UNSETTLED_LOOP, name, control.certainty)
    if _retyped(entry, end):
        detail = f"`{name}` changes type in a loop on a tensor"
        frame.note(Effect.BAD_CONTROL, detail, control.certainty)
    elif resized or _differ(before.shape, after.shape):
        detail = f"`{name}` changes shape in a loop on a tensor"
        frame.note(Effect.BAD_CONTROL, detail, control.certainty)
    elif conditions.has_variable(entry + end):
        frame.note(Effect.UNSETTLED_LOOP, name, control.certainty)
    elif any(isinstance(atom, Tensor) and not atom.flags & OBJECT for atom in end):
        same_shape = before.shape is not None and before.shape == after.shape
        if not same_shape or (before.dtype is None) != (after.dtype is None):
            frame.note(Effect.UNSETTLED_LOOP, name, control.certainty)


def _types(value: Value) -> list[tuple[object, Shape]]:
    return [(a.dtype, a.shape) if isinstance(a, Tensor) else (a, ()) for a in value]


def _retyped(before: Value, after: Value) -> bool:
    """A Python number enters the loop as an int32 or a float32, whatever the body makes of it."""
    if len(before) == 1 and (name := before[0].plain) in ("int", "float"):
        allowed = ("int32",) if name == "int" else ("float32", None)
        if any(isinstance(atom, Tensor) and atom.dtype not in allowed for atom in after):
            return True
    return conditions.mismatch(before, after) is not None


def _assignments(block: ast.AST) -> dict[str, ast.stmt]:
    found: dict[str, ast.stmt] = {}
    for node in _statements(block):
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for part in getattr(target, "elts", [target]):
                    if isinstance(part, ast.Name):
                        found[part.id] = node
    return found


def _bound_otherwise(loop: ast.For | ast.While) -> dict[str, ast.stmt | None]:
    """The variables that its body binds by an inner loop, a `with`, or a nested target."""
    targets: list[ast.AST] = []
    for node in _statements(loop):
        if isinstance(node, ast.Assign):
            targets += (target for target in node.targets if hasattr(target, "elts"))
        elif isinstance(node, ast.With):
            targets += (item.optional_vars for item in node.items if item.optional_vars)
        elif isinstance(node, ast.For) and node is not loop:
            targets.append(node.target)
    return dict.fromkeys(liveness.stores(*targets))


def _statements(block: ast.AST) -> Iterator[ast.AST]:
    """All the statements in a compound one, at any depth."""
    pending = [block]
    for node in pending:
        yield node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())


def resizes(frame: Frame, statement: Any, name: str) -> bool:
    """Whether the assignment has the form of `name = concat([name, ...])`."""
    value = statement.value
    if value not in frame.resizing:
        return False
    return any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(value))


def _differ(a: tuple[int | None, ...] | None, b: tuple[int | None, ...] | None) -> bool:
    if a is None or b is None:
        return False
    return len(a) != len(b) or any(x != y and None not in (x, y) for x, y in zip(a, b, strict=True))


@executes(ast.Break, ast.Continue)
def _jump(frame: Frame, node: ast.Break | ast.Continue) -> None:
    if isinstance(node, ast.Break):
        _check_exit(frame, node, "break")
    (frame.breaks if isinstance(node, ast.Break) else frame.continues).append(frame.locals)
    frame.live = False


@executes(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    value = evaluate(frame, node.value) if node.value else (NONE,)
    if frame.loop_control:
        frame.node = node
        detail = "a loop on a tensor cannot `return`"
        frame.note(Effect.BAD_CONTROL, detail, frame.loop_control.certainty)
    _check_exit(frame, node, "return")
    frame.returns.append((value, frame.region.control))
    frame.live = False


def _check_exit(frame: Frame, node: ast.stmt, word: str) -> None:
    control, loop = frame.region.control, frame.loop
    if control and loop and not frame.loop_control and _starts_after(control.node, loop):
        frame.node = node
        detail = f"a tensor decides whether to `{word}` from a Python loop"
        frame.note(Effect.BAD_CONTROL, detail, control.certainty)


def _starts_after(a: Any, b: Any) -> bool:
    return (a.lineno, a.col_offset) > (b.lineno, b.col_offset)


@executes(ast.Raise)
def _raise(frame: Frame, node: ast.Raise) -> None:
    _evaluate_message(frame, node.exc)
    frame.node = node
    frame.note(Effect.RAISES)
    frame.live = False


@executes(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    found = test(frame, node.test)
    _evaluate_message(frame, node.msg)
    frame.node = node
    frame.note_if_traced(Effect.NEEDS_VALUE, found.value, "by `assert`")
    frame.locals |= found.yes or {}


def _evaluate_message(frame: Frame, node: ast.expr | None) -> None:
    """An error's text matters only to a run that has already failed."""
    if node is not None:
        events = frame.context.events
        frame.context.events = {}
        evaluate(frame, node)
        frame.context.events = events


@executes(ast.Try, ast.TryStar)
def _try(frame: Frame, node: ast.Try) -> None:
    handler = next(filter(_may_catch_op_error, node.handlers), None)
    interrupted = dict(frame.locals)
    tried = frame.region.tried or any(map(_catches_errors, node.handlers))
    with frame.inside(handler=handler or frame.region.handler, tried=tried):
        for statement in node.body:
            run(frame, [statement])
            interrupted = conditions.merge(interrupted, frame.locals)
    run(frame, node.orelse)
    ends = [frame.locals] if frame.live else []
    for clause in node.handlers:
        frame.locals, frame.live = dict(interrupted), True
        if clause.name:
            frame.locals[clause.name] = (SETTING,)
        run(frame, clause.body)
        ends += [frame.locals] if frame.live else []
    frame.locals, frame.live = _merge_all(ends) or interrupted, True
    run(frame, node.finalbody)
    frame.live &= bool(ends)


def _catches_errors(handler: ast.ExceptHandler) -> bool:
    """Whether it may do more with an error than raise it again."""
    last = handler.body[-1]
    is_interrupt = handler.type is not None and dotted_name(handler.type) == "KeyboardInterrupt"
    return not is_interrupt and not (isinstance(last, ast.Raise) and last.exc is None)


def _may_catch_op_error(handler: ast.ExceptHandler) -> bool:
    caught = getattr(handler.type, "elts", [handler.type])
    return any(kind is None or dotted_name(kind) not in LOOKUP_ERRORS for kind in caught)


@executes(ast.Match)
def _match(frame: Frame, node: ast.Match) -> None:
    subject = evaluate(frame, node.subject)
    frame.node = node.subject
    if certainty := traced(subject):
        frame.note(Effect.NEEDS_VALUE, "by `match`", certainty)
    before = frame.locals
    ends = [before]
    for case in node.cases:
        frame.locals, frame.live = dict(before), True
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                names.store(frame, name, subject if pattern is case.pattern else (UNKNOWN,))
        if case.guard:
            frame.note_if_traced(Effect.NEEDS_VALUE, evaluate(frame, case.guard), "by `match`")
        run(frame, case.body)
        ends += [frame.locals] if frame.live else []
    last = node.cases[-1]
    exhaustive = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern
    _continue_from(frame, ends[1:] if exhaustive and not last.guard else ends)


def _continue_from(frame: Frame, ends: list[Locals]) -> None:
    merged = _merge_all(ends)
    frame.locals, frame.live = frame.locals if merged is None else merged, merged is not None


def _merge_all(ends: list[Locals]) -> Locals | None:
    merged = None
    for end in ends:
        merged = conditions.merge(merged, end)
    return merged
