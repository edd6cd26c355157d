"""Lists, tuples, sets and dicts, written out or by comprehension."""

import ast
from typing import Any

from tigon.refactor.engine import containers, iteration, names
from tigon.refactor.engine.expressions import destructure, evaluate, evaluates, spread, test
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Container
from tigon.refactor.engine.values import SETTING, Value, join_all
from tigon.refactor.knowledge import Effect


@evaluates(ast.List, ast.Tuple, ast.Set)
def _display(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items = Arguments([])
    for item in node.elts:
        if isinstance(item, ast.Starred):
            spread(frame, item, items)
        else:
            items.positional.append(evaluate(frame, item))
    frame.node = node
    kind = type(node).__name__.lower()
    if items.more or items.inexact or kind == "set":
        return (containers.collection(frame, kind, join_all(items.values())),)
    return (containers.sequence(frame, kind, items.positional),)


@evaluates(ast.Dict)
def _dict(frame: Frame, node: ast.Dict) -> Value:
    pairs: list[tuple[Value, Value]] = []
    for key, item in zip(node.keys, node.values, strict=True):
        value = evaluate(frame, item)
        if key is not None:
            pairs.append((evaluate(frame, key), value))
            continue
        for atom in value:
            if isinstance(atom, Container):
                pairs += containers.entries(frame, atom)
            else:
                pairs.append(((SETTING,), (atom,)))
    frame.node = node
    return (containers.mapping(frame, pairs, exact=None not in node.keys),)


@evaluates(ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)
def _comprehension(frame: Frame, node: Any) -> Value:
    """Run the generators and the element once, with variables of their own."""
    saved, outer = frame.locals, frame.region
    frame.locals = dict(saved)
    length = None
    sources: Value = ()
    for generator in node.generators:
        source = evaluate(frame, generator.iter)
        frame.node = generator.iter
        if len(source) == len(node.generators) == 1 and isinstance(source[0], Container):
            length = None if generator.ifs or source[0].kind == "dict" else source[0].length
        sources += source
        element = iteration.python_elements(frame, source)
        frame.region = frame.region._replace(loop=outer.loop or node)
        _bind_comprehension(frame, generator.target, element)
        for condition in generator.ifs:
            found = test(frame, condition)
            frame.node = condition
            frame.note_if_traced(Effect.NEEDS_VALUE, found.value, "to filter a comprehension")
            frame.locals |= found.yes or {}
    with iteration.unrolled(frame, node, iteration.trips(frame, sources)):
        if isinstance(node, ast.DictComp):
            pair = evaluate(frame, node.key), evaluate(frame, node.value)
        else:
            pair = (), evaluate(frame, node.elt)
    frame.locals, frame.region, frame.node = saved, outer, node
    if isinstance(node, ast.DictComp):
        return (containers.mapping(frame, [pair]),)
    if isinstance(node, ast.ListComp) and length is not None and length > 0:
        return (containers.sequence(frame, "list", [pair[1]] * length),)
    kind = {ast.ListComp: "list", ast.SetComp: "set"}.get(type(node), "iterator")
    made = containers.collection(frame, kind, pair[1])
    if any(generator.ifs for generator in node.generators):
        containers.make_uneven(frame, made)
    return (containers.sized_like(frame, made, sources if len(node.generators) == 1 else ()),)


def _bind_comprehension(frame: Frame, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        frame.locals[target.id] = value
        if frame.scope.has_inner_functions:
            frame.solver.grow(frame.context.variable(names.COMPREHENSION + target.id), value)
    else:
        destructure(frame, target, value, _bind_comprehension)
