"""Writes statements, as lists of lines. Every loop ends."""

import textwrap

from .expressions import adapted, condition, count, expression, leaf, update
from .scope import BOOL, INDEX, PYTHON_BOOL, PYTHON_FLOAT, PYTHON_INT, Grammar

simple, compound = Grammar(), Grammar()


def indented(lines):
    return [textwrap.indent(line, "    ") for line in lines]


def statements(s, depth, number):
    lines = []
    for _ in range(number):
        lines += compound(s, depth - 1) if depth > 0 and s.chance(0.55) else simple(s)
    return lines


def _block(s, depth, may_jump=True):
    s = s.inner()
    lines = statements(s, depth, s.pick(1, 1, 2))
    jumps = ["return"] * (s.leave is not None) + ["break", "continue"] * 2 * s.in_loop
    if jumps and s.chance(0.3):
        jump = s.pick(*jumps)
        jump = f"return {s.leave(s)}" if jump == "return" else jump
        lines += [jump] if may_jump else [f"if {condition(s, 0)}:", f"    {jump}"]
    return indented(lines)


def _loop_body(s, depth, names=()):
    inner = s.inner(names, in_loop=True, recursions=s.recursions if s.chance(0.3) else ())
    use = _absorb(inner, *next(iter(names.items()))) if names else []
    otherwise = ["else:", *_block(s, 0)] if s.chance(0.1) else []
    return [*indented(use), *_block(inner, depth, may_jump=False), *otherwise]


def _target(s):
    name = s.pick(*s.assignable)
    return name, s.names[name]


def _absorb(s, text, source):
    """Make a name depend on this value, so that it is not dead code."""
    name = s.pick(*[name for name in s.assignable if not s.names[name].weak])
    t = s.names[name]
    return [f"{name} = {name} {'^' if t.kind == 'b' else '+'} {adapted(s, text, source, t)}"]


@simple.rule(10)
def assignment(s):
    name, t = _target(s)
    if t.kind != "b" and s.chance(0.4):
        return [f"{name} {s.pick('+=', '-=', '+=' if t.weak else '*=')} {expression(s, t, 1)}"]
    return [f"{name} = {expression(s, t, s.pick(1, 2, 2))}"]


@simple.rule(4, "indexing")
def update_in_place(s):
    name, t = _target(s)
    changed = update(s, t, 1, name)
    return changed and [f"{name} = {changed}"]


@simple.rule(1)
def swap(s):
    name, t = _target(s)
    if others := [other for other in s.assignable if other != name and s.names[other] == t]:
        other = s.pick(*others)
        return [f"{name}, {other} = {expression(s, t, s.pick(0, 1))}, {name}"]
    return None


@simple.rule(1)
def new_name(s):
    t = s.pick(PYTHON_INT, PYTHON_FLOAT, PYTHON_BOOL) if s.has("numbers") else s.type()
    name = s.module.name("t")
    line = f"{name} = {expression(s, t, 2)}"
    s.names[name] = t
    s.assignable.append(name)
    return [line]


@simple.rule(6, "variables")
def write_variable(s):
    if not s.may_write:
        return None
    t = s.pick(*s.module.variables, _target(s)[1]._replace(weak=False))
    method = "assign" if t.kind == "b" else s.pick("assign", "assign_add", "assign_sub")
    return [f"{s.module.variable(t)}.{method}({expression(s, t, 1)})"]


@simple.rule(3, "errors")
def failure(s):
    test = f"{condition(s, 0)} and {condition(s, 0)}"
    return s.pick([f"assert not ({test})"], [f"if {test}:", "    raise KeyError('refused')"])


@simple.rule(8, "dead_ends")
def dead_end(s):
    """No path gets past it, but a tensor decides which error is raised."""
    last = s.pick(
        ["else:", "    raise AssertionError"], ["raise AssertionError"], ["math.sqrt(-1.0)"]
    )
    return [f"if {expression(s, BOOL, 1)}:", "    raise KeyError('refused')", *last]


@simple.rule(6, "prints")
def printing(s):
    return [f"print({s.module.name('at')!r}, {count(s, 7)})"]


@compound.rule(10)
def branch(s, depth):
    lines = [f"if {condition(s, 1)}:", *_block(s, depth)]
    if s.chance(0.15):
        lines += [f"elif {condition(s, 0)}:", *_block(s, 0)]
    return lines + (["else:", *_block(s, 0, may_jump=False)] if s.chance(0.4) else [])


@compound.rule(3)
def accept_or_reject(s, depth):
    """A branch that only chooses between values from outside it."""
    (name, t), other = _target(s), s.module.name("other")
    choice = [f"if {condition(s, 0)}:", f"    {name} = {other}"]
    if s.chance(0.6):
        proposal = s.has("indexing") and update(s, t, 0, name)
        return [f"{other} = {proposal or expression(s, t, 1)}", *choice]
    return [f"{other} = {name}", *statements(s, depth, 1), *choice]


@compound.rule(0.5)
def walrus(s, depth):
    name, t = _target(s)
    if t.weak or t.kind != "f":
        return None
    test = f"{condition(s, 0)} {s.pick('and', 'or')} tg.sum({name} := {expression(s, t, 1)}) > 0"
    return [f"if {test}:", *_block(s, depth)]


@compound.rule(1)
def match(s, depth):
    first = [f"case {s.pick('0 | 3', '1', '2')}:", *_block(s, depth)]
    second = [f"case {s.pick('_', '1', f'2 if {condition(s, 0)}')}:", *_block(s, 0, False)]
    return [f"match {count(s, 4)}:", *indented(first + second)]


@compound.rule(4)
def while_loop(s, depth):
    fuel = s.module.name("fuel")
    start, test = s.pick("0", f"{leaf(s, INDEX)} % 3"), f"{fuel} < 3"
    if s.chance(0.2):
        header = ["while True:", f"    if not {test} or {condition(s, 0)}:", "        break"]
    else:
        header = [f"while {test} and {condition(s, 0)}:"]
    return [f"{fuel} = {start}", *header, f"    {fuel} += 1", *_loop_body(s, depth)]


@compound.rule(5)
def range_loop(s, depth):
    name = s.module.name("i")
    bounds = s.pick(count(s, 4), count(s, 5), "2", f"{count(s, 3)}, 3", f"{count(s, 6)}, 0, -2")
    if not (depth or s.in_loop or s.recursions) and s.chance(0.08):
        bounds = "40"  # Too long to be unrolled.
    names = {name: PYTHON_INT} if s.chance(0.3) else {}
    return [f"for {name} in range({bounds}):", *_loop_body(s, depth, names)]


@compound.rule(2)
def row_loop(s, depth):
    t = s.type()
    if not t.shape or t.shape[0] > 9:
        return None
    row, other, rows = s.module.name("row"), s.module.name("i"), leaf(s, t)
    names = {row: t.shaped(*t.shape[1:])}
    header, more = s.pick(
        (f"{row} in {rows}", {}),
        (f"{row} in reversed({rows})", {}),
        (f"{other}, {row} in enumerate({rows})", {other: PYTHON_INT}),
        (f"{other}, {row} in zip(range({count(s, 5)}), {rows})", {other: PYTHON_INT}),
    )
    return [f"for {header}:", *_loop_body(s, depth, names | more)]


def _around(s, depth, lines):
    """These lines, under a condition or in a loop that a tensor controls."""
    is_loop = s.chance(0.7)
    header = f"for _ in range({count(s, 4)}):" if is_loop else f"if {condition(s, 0)}:"
    inner = s.inner(in_loop=True, recursions=()) if is_loop else s
    return [header, *indented(lines), *_block(inner, depth, may_jump=False)]


@compound.rule(1)
def none_until_set(s, depth):
    name, t = s.module.name("best"), s.type("f")
    step = f"{name} = {expression(s, t, 1)} if {name} is None else {name} * {leaf(s, t)}"
    use = [f"if {name} is not None:", *indented(_absorb(s, name, t))]
    return [f"{name} = None", *_around(s, depth, [step]), *use]


@compound.rule(1)
def item_of_a_container(s, depth):
    name, t = s.module.name("box"), s.type("f")
    start, item = s.pick(("{{'a': {}}}", "['a']"), ("[0, {}]", "[1]"))
    step = f"{name}{item} {s.pick('=', '+=', '*=')} {expression(s, t, 1)}"
    first = f"{name} = {start.format(leaf(s, t))}"
    return [first, *_around(s, depth, [step]), *_absorb(s, name + item, t)]


@compound.rule(3, "variables")
def local_variable(s, depth):
    name, t = s.module.name("u"), s.type("ffi")
    step = f"{name}.{s.pick('assign', 'assign_add')}({expression(s, t, 1)})"
    first = f"{name} = tg.Variable({leaf(s, t)})"
    return [first, *_around(s, depth, [step]), *_absorb(s, f"{name}.value()", t)]


@compound.rule(6, "ragged")
def growing(s, depth):
    name, t = s.module.name("kept"), s.type("f")
    first, item = leaf(s, t), expression(s, t, 1)
    if s.chance(0.5):
        lines = [f"{name} = [{first}]", *_around(s, depth, [f"{name}.append({item})"])]
        uses = [f"tg.mean(tg.stack({name}), axis=0)", f"{name}[-1]", f"sum({name})"]
    else:
        step = f"{name} = tg.concat([tg.sin({name}), {item}[None]])"
        lines = [f"{name} = {first}[None]", *_around(s, depth, [step])]
        uses = [f"tg.mean({name}, axis=0)", f"{name}[-1]", f"tg.max({name}, axis=0)"]
    return lines + _absorb(s, s.pick(*uses, f"({name}[0] * len({name}))"), t)


@compound.rule(1)
def long_loop_that_appends(s, depth):
    if depth or s.in_loop or s.recursions:
        return None
    name, i, t = s.module.name("rows"), s.module.name("i"), s.type("f")
    first = f"{name} = [{s.pick('', leaf(s, t))}]"
    inner = s.inner({i: PYTHON_INT}, leave=None, recursions=())
    body = [*statements(inner, s.pick(0, 0, 1), 1), f"{name}.append({expression(inner, t, 1)})"]
    use = s.pick(f"tg.mean(tg.stack({name}), axis=0)", f"{name}[-1]", f"({name}[0] + {name}[17])")
    return [first, f"for {i} in range(36):", *indented(body), *_absorb(s, use, t)]


@compound.rule(2, "calls")
def closure(s, depth):
    name, (target, _) = s.module.name("step"), _target(s)
    inner = s.inner(in_loop=False, leave=None, recursions=())
    inner.assignable = [target]
    if s.names[target].weak:
        return None
    body = [f"    nonlocal {target}", *_block(inner, depth)]
    return [f"def {name}():", *body, *_around(s, 0, [f"{name}()"])]
