"""The value of each kind of expression, and assignment to each kind of target."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from tigon.refactor.engine import (
    attributes,
    calls,
    classes,
    conditions,
    containers,
    iteration,
    names,
    operators,
    rewrites,
    shapes,
)
from tigon.refactor.engine.conditions import Test
from tigon.refactor.engine.frame import Frame, Locals, traced
from tigon.refactor.engine.heap import Arguments, Closure, Container, Instance
from tigon.refactor.engine.record import Certainty, Control
from tigon.refactor.engine.values import (
    BOOL,
    GRADIENT,
    MAYBE_NUMBER,
    NONE,
    SETTING,
    STAGED_INT,
    UNKNOWN,
    Atom,
    Tensor,
    Value,
    const,
    join,
    join_all,
    only_constant,
    scalar,
    varies,
)
from tigon.refactor.knowledge import Effect

Evaluator = Callable[[Frame, Any], Value]

_EVALUATORS: dict[type, Evaluator] = {}


def evaluate(frame: Frame, node: ast.expr) -> Value:
    if type(node) is ast.Name:  # by far the commonest, and mostly a local
        frame.node = node
        value = frame.locals.get(node.id)
        if value is None or frame.unmergeable or node.id in frame.scope.shared:
            return names.load(frame, node.id)
        return value
    return _EVALUATORS.get(type(node), _unknown)(frame, node)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        frame.node = target
        names.store(frame, target.id, value)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(frame, target.value)
        frame.node = target
        attributes.store(frame, owner, target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, key = evaluate(frame, target.value), evaluate(frame, target.slice)
        frame.node = target
        if isinstance(target.slice, ast.Slice) and any(isinstance(a, Container) for a in owner):
            value = iteration.elements(frame, value)
        operators.store_item(frame, owner, key, value)
    else:
        destructure(frame, target, value, assign)


def test(frame: Frame, node: ast.expr) -> Test:
    """Evaluate a condition, and see what either outcome would tell."""
    if type(node) is ast.UnaryOp and isinstance(node.op, ast.Not):
        inner = test(frame, node.operand)
        frame.node = node
        rewrites.apply(frame, "logical_not", inner.value)
        return Test(_truth(inner.value), inner.no, inner.yes)
    if type(node) is ast.BoolOp:
        return _short_circuit(frame, node)
    if type(node) is ast.Compare and (holds := _compares_isinstance(node)) is not None:
        inner = test(frame, node.left)
        return inner if holds else Test(inner.value, inner.no, inner.yes)
    if type(node) is ast.Compare and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
        other = node.comparators[-1]
        if len(node.ops) == 1 and type(other) is ast.Constant and other.value is None:
            subject = evaluate(frame, node.left)
            _note_gradient_test(frame, subject)
            found = _split(frame, node.left, subject, conditions.is_none)
            return found if isinstance(node.ops[0], ast.Is) else Test((BOOL,), found.no, found.yes)
    value = evaluate(frame, node)
    for atom in value:
        if type(atom) is Container:
            containers.read_keys(frame, atom)  # its truth depends on them
        elif isinstance(atom, Instance) and (size := classes.own_method(frame, atom, "__len__")):
            calls.call_with(frame, size)
    if type(node) is ast.Call and _is_isinstance(node):
        types = containers.leaves(frame, evaluate(frame, node.args[1]))
        subject = evaluate(frame, node.args[0])
        return _split(frame, node.args[0], subject, lambda a: conditions.is_instance(a, types))
    if NONE in value:
        found = _split(frame, node, value, lambda atom: False if atom is NONE else None)
        return found._replace(value=value)
    return Test(value, {}, {})


def control_of(frame: Frame, node: ast.AST, value: Value) -> Control | None:
    """Note a branch on `value`, if it is a tensor."""
    if (certainty := traced(value)) is None:
        return None
    frame.node = node
    frame.note(Effect.TENSOR_CONTROL, certainty=certainty)
    require_bool(frame, value, certainty)
    return Control(node, certainty, True)


def mentions_local(frame: Frame, node: ast.AST) -> bool:
    """Whether a test looks at a local other than `self`, which the arguments may then decide."""
    if isinstance(node, ast.Name):
        scope = frame.scope
        return node.id in frame.locals and scope.kind != "module" and node.id != scope.receiver
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        return mentions_local(frame, node.value)
    parts = () if isinstance(node, ast.Constant) else ast.iter_child_nodes(node)
    return any(mentions_local(frame, part) for part in parts)


def require_bool(frame: Frame, value: Value, certainty: Certainty) -> None:
    """Python takes the truth of any number; a graph only that of a bool."""
    tensors = [atom for atom in value if isinstance(atom, Tensor) and traced((atom,))]
    unfit = [atom for atom in tensors if atom.dtype != "bool"]
    if unfit or STAGED_INT in value:
        if unfit != tensors or any(atom.dtype is None for atom in unfit):
            certainty = min(certainty, Certainty.POSSIBLE)
        frame.note(Effect.BAD_CONTROL, "a condition is a tensor, but not a bool", certainty)


def make_closure(
    frame: Frame, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef
) -> Closure:
    closure = frame.context.objects.get(node)
    if not isinstance(closure, Closure):
        closure = Closure((frame.context, node), frame.scope.module.scopes[node])
        frame.context.objects[node], closure.in_loop = closure, frame.in_loop
    spec = node.args
    if not (spec.defaults or spec.kw_defaults):
        return closure
    keyword_defaults = zip((arg.arg for arg in spec.kwonlyargs), spec.kw_defaults, strict=True)
    defaults = zip(reversed(closure.scope.positional), reversed(spec.defaults), strict=False)
    for name, default in (*defaults, *keyword_defaults):
        if default is not None:
            frame.solver.grow(closure.defaults.cell(name), evaluate(frame, default))
    return closure


def evaluates(*kinds: type) -> Callable[[Evaluator], Evaluator]:
    def register(function: Evaluator) -> Evaluator:
        _EVALUATORS.update(dict.fromkeys(kinds, function))
        return function

    return register


def _unknown(frame: Frame, node: ast.AST) -> Value:
    """Syntax from a Python newer than this code."""
    frame.node = node
    frame.note(Effect.UNKNOWN_CALL, type(node).__name__)
    return (UNKNOWN,)


@evaluates(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Value:
    key = (type(node.value), node.value)
    value = frame.solver.constants.get(key)
    if value is None:
        value = frame.solver.constants[key] = (const(node.value),)
    return value


@evaluates(ast.Attribute)
def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    owner = evaluate(frame, node.value)
    frame.node = node
    return attributes.load(frame, owner, node.attr)


@evaluates(ast.Call)
def _call(frame: Frame, node: ast.Call) -> Value:
    """Evaluate the callee and then the arguments, and make the call."""
    owner: Value = ()
    if isinstance(node.func, ast.Attribute):
        owner = evaluate(frame, node.func.value)
        frame.node = node.func
        callee = attributes.load(frame, owner, node.func.attr)
    else:
        callee = evaluate(frame, node.func)
    arguments = Arguments([], {})
    for argument in node.args:
        if type(argument) is ast.Starred:
            spread(frame, argument, arguments)
        elif arguments.more:
            arguments.more = join(arguments.more, evaluate(frame, argument))
        else:
            arguments.positional.append(evaluate(frame, argument))
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        if keyword.arg is None:
            _spread_keywords(frame, value, arguments)
        else:
            arguments.keywords[keyword.arg] = value
    frame.node = node
    if UNKNOWN in callee or not callee:  # a method that the tables lack may change its object
        containers.may_change(frame, owner)
        for atom in owner:
            if isinstance(atom, Instance) and atom.role:
                state = frame.solver.library_state(atom.role)
                frame.write(state, (), counted=False, certain=False)
    return calls.call(frame, callee, arguments)


def spread(frame: Frame, node: ast.Starred, arguments: Arguments) -> None:
    value = evaluate(frame, node.value)
    frame.node = node
    if (
        len(value) == 1
        and isinstance(source := value[0], Container)
        and not arguments.more
        and source.kind in ("list", "tuple", "shape")
        and not frame.read(source.rest)
    ):
        count = len(source.cells) if source.length is None else source.length
        items = (frame.read(source.cell(index)) for index in range(count))
        arguments.positional += [containers.mark_arrays(item, passed=True) for item in items]
        arguments.inexact |= source.length is None
        return
    arguments.more = join(arguments.more, iteration.python_elements(frame, value))


def _spread_keywords(frame: Frame, value: Value, arguments: Arguments) -> None:
    for atom in value:
        if not isinstance(atom, Container):
            arguments.more_keywords = join(arguments.more_keywords, (atom,))
            continue
        pairs = containers.entries(frame, atom)
        arguments.inexact |= len(value) > 1 or len(pairs) != atom.length
        for key, item in pairs:
            if isinstance(name := only_constant(key), str):
                arguments.keywords[name] = join(arguments.keywords.get(name, ()), item)
            else:
                arguments.more_keywords = join(arguments.more_keywords, item)


@evaluates(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Value:
    left, right = evaluate(frame, node.left), evaluate(frame, node.right)
    frame.node = node
    name = operators.NAMES[type(node.op)]
    return operators.binary(frame, name, left, right, (node.left, node.right))


@evaluates(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return test(frame, node).value
    value = evaluate(frame, node.operand)
    frame.node = node
    if isinstance(node.op, ast.Invert):
        rewrites.apply(frame, "logical_not", value)
    return operators.binary(frame, "mul", value, (const(1 if type(node.op) is ast.UAdd else -1),))


@evaluates(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Value:
    result: Value = ()
    left = evaluate(frame, node.left)
    for comparison, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(frame, operand)
        frame.node = node
        if name := operators.NAMES.get(type(comparison)):
            result = join(result, operators.binary(frame, name, left, right, (node.left, operand)))
        else:
            if isinstance(comparison, (ast.In, ast.NotIn)):
                searched = join(left, tuple(a for a in right if isinstance(a, Tensor)))
                searched = tuple(a for a in searched if getattr(a, "kind", "") != "nest")
                frame.note_if_traced(Effect.NEEDS_VALUE, searched, "by `in`")
                for atom in right:
                    if isinstance(atom, Container):
                        containers.read_keys(frame, atom)
            elif traced(right) is Certainty.CERTAIN:  # each argument becomes a tensor of its own
                frame.note_if_traced(Effect.TESTS_MODE, left, "is")
            elif any(isinstance(atom, Container) for atom in right):  # an argument is a copy
                frame.note(Effect.TESTS_MODE, "is", Certainty.POSSIBLE)
            if right == (NONE,) or left == (NONE,):
                _note_gradient_test(frame, containers.leaves(frame, left + right))
            result = join(result, (BOOL,))
        left = right
    return result


def _note_gradient_test(frame: Frame, value: Value) -> None:
    if any(isinstance(atom, Tensor) and atom.flags & GRADIENT for atom in value):
        frame.note(Effect.TESTS_GRADIENT)


@evaluates(ast.BoolOp)
def _boolean(frame: Frame, node: ast.BoolOp) -> Value:
    return _short_circuit(frame, node).value


def _short_circuit(frame: Frame, node: ast.BoolOp) -> Test:
    """`and` or `or`. Each operand sees the locals as the ones before it have narrowed them."""
    is_and = isinstance(node.op, ast.And)
    saved = frame.locals
    going: Locals | None = {}
    value: Value = ()
    can_stop = False
    for operand in node.values:
        frame.locals = saved | going if going else saved
        found = test(frame, operand)
        goes, stops = (found.yes, found.no) if is_and else (found.no, found.yes)
        can_stop |= stops is not None
        if operand is not node.values[-1] and (certainty := traced(found.value)):
            frame.node = operand
            frame.note(Effect.TENSOR_CONTROL, certainty=certainty)
            shapes.note_branch(frame, operand, found.value)
            require_bool(frame, found.value, certainty)
        passed_over = not is_and and operand is not node.values[-1]
        value = join(value, tuple(a for a in found.value if not (passed_over and a is NONE)))
        going = None if goes is None or going is None else going | goes
        if going is None:
            break
    for name in frame.locals.keys() - saved.keys():  # bound by `:=`
        saved[name] = frame.locals[name]
    frame.locals = saved
    if BOOL in value and any(getattr(atom, "dtype", None) == "bool" for atom in value):
        value = shapes.flagged(tuple(a for a in value if a is not BOOL), MAYBE_NUMBER)
    stopped: Locals | None = {} if can_stop else None
    return Test(value, going, stopped) if is_and else Test(value, stopped, going)


def _split(
    frame: Frame, node: ast.expr, value: Value, holds: Callable[[Atom], bool | None]
) -> Test:
    if not value:
        return Test((BOOL,), {}, {})
    sides: list[Locals | None] = []
    for excluded in (False, True):
        kept = tuple(atom for atom in value if holds(atom) is not excluded)
        if isinstance(node, ast.Name) and node.id in frame.locals and kept and kept != value:
            sides.append({node.id: kept})
        else:
            sides.append({} if kept else None)
    return Test((BOOL,), *sides)


def _is_isinstance(node: ast.Call) -> bool:
    named = isinstance(node.func, ast.Name) and node.func.id == "isinstance"
    return named and len(node.args) == 2 and isinstance(node.args[0], (ast.Name, ast.Attribute))


def _compares_isinstance(node: ast.Compare) -> bool | None:
    """For `isinstance(...) is False` and its kin, whether it is true when `isinstance` is."""
    if len(node.ops) > 1 or not (isinstance(node.left, ast.Call) and _is_isinstance(node.left)):
        return None
    other = getattr(node.comparators[0], "value", None)
    if isinstance(other, bool) and isinstance(node.ops[0], (ast.Is, ast.Eq, ast.IsNot, ast.NotEq)):
        return other == isinstance(node.ops[0], (ast.Is, ast.Eq))
    return None


def _truth(value: Value) -> Value:
    truths = join_all([(atom if traced((atom,)) else BOOL,) for atom in value])
    return truths if truths == (BOOL,) else shapes.flagged(truths, MAYBE_NUMBER)


@evaluates(ast.IfExp)
def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    found = test(frame, node.test)
    control = control_of(frame, node, found.value)
    shapes.note_branch(frame, node.test, found.value)
    saved, outer = frame.locals, frame.region
    sides: list[Value] = []
    for narrowed, branch in ((found.yes, node.body), (found.no, node.orelse)):
        if narrowed is not None:
            frame.locals = saved | narrowed if narrowed else saved
            if control:
                frame.region = outer._replace(control=control._replace(side=branch is node.body))
            elif not outer.choice and mentions_local(frame, node.test):
                frame.region = outer._replace(choice=(node, branch is node.body))
            sides.append(evaluate(frame, branch))
    frame.locals, frame.region, frame.node = saved, outer, node
    if control is None or len(sides) < 2:
        return join_all(sides)
    if problem := conditions.compare(frame, control, sides[0], sides[1]):
        frame.note(Effect.BAD_CONTROL, f"a choice by a tensor gives {problem}", control.certainty)
    return shapes.of_either(
        frame, conditions.staged(frame, join_all(sides), control), (sides[0], sides[1])
    )


@evaluates(ast.Subscript)
def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    value = evaluate(frame, node.value)
    if isinstance(node.slice, ast.Slice):
        bounds = _bounds(frame, node.slice)
        frame.node = node
        frame.resizing.add(node)
        return operators.sliced(frame, value, bounds)
    key = evaluate(frame, node.slice)
    frame.node = node
    result = operators.subscript(frame, value, key)
    if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
        _narrow_shape_read(frame, node, key, result)
    if isinstance(node.slice, ast.Tuple):
        windows = (_bounds(frame, part) for part in node.slice.elts if isinstance(part, ast.Slice))
        if flags := max((operators.slice_flags(frame, bounds) for bounds in windows), default=0):
            return tuple(
                a.with_flags(a.flags | flags) if isinstance(a, Tensor) else a for a in result
            )
    return result


def _narrow_shape_read(frame: Frame, node: ast.Subscript, key: Value, size: Value) -> None:
    """`x.shape[k]` needs one axis, not the whole shape."""
    events, read = frame.context.events, node.value
    if isinstance(axis := only_constant(key), int) and (
        event := events.get((Effect.READS_SHAPE, read, None))
    ):
        events[Effect.READS_SHAPE, read, None] = event._replace(subject=axis)
    if only_constant(size) is not None:
        events.pop((Effect.READS_VARYING_SHAPE, read, None), None)


def _bounds(frame: Frame, node: ast.Slice) -> list[Value]:
    parts = (node.lower, node.upper, node.step)
    return [evaluate(frame, part) if part else (NONE,) for part in parts]


@evaluates(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> Value:
    _bounds(frame, node)
    return (SETTING,)


def destructure(
    frame: Frame, target: ast.expr, value: Value, bind: Callable[[Frame, ast.expr, Value], None]
) -> None:
    targets: Sequence[ast.expr] = getattr(target, "elts", ())
    star = next((i for i, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
    frame.node = target
    for part, item in zip(targets, iteration.unpack(frame, value, len(targets), star), strict=True):
        if isinstance(part, ast.Starred):
            frame.node = part
            bind(frame, part.value, (containers.collection(frame, "list", item),))
        else:
            bind(frame, part, item)


@evaluates(ast.JoinedStr)
def _f_string(frame: Frame, node: ast.JoinedStr) -> Value:
    parts = [
        evaluate(frame, part.value) for part in node.values if type(part) is ast.FormattedValue
    ]
    frame.node = node
    for part in parts:
        operators.text(frame, part)
    return (scalar("str", any(map(varies, parts))),)


@evaluates(ast.Lambda)
def _lambda(frame: Frame, node: ast.Lambda) -> Value:
    return (make_closure(frame, node),)


@evaluates(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    assign(frame, node.target, value)
    return value


@evaluates(ast.Await, ast.Starred)
def _transparent(frame: Frame, node: ast.Await | ast.Starred) -> Value:
    return evaluate(frame, node.value)


@evaluates(ast.Yield, ast.YieldFrom)
def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(frame, node.value) if node.value else (NONE,)
    frame.node = node
    if isinstance(node, ast.YieldFrom):
        value = iteration.python_elements(frame, value)
    frame.node = frame.scope.node
    containers.collection(frame, "iterator", value)
    return (NONE,)
