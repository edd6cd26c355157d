"""Writes functions, and the expressions that call them: plainly, recursively or transformed."""

import dataclasses

from .expressions import adapted, count, expression, leaf, tensors
from .scope import INDEX, PYTHON_INT, Scope, Type
from .statements import indented, statements


@dataclasses.dataclass
class Helper:
    name: str
    parameters: list[Type]
    result: Type
    has_depth: bool  # Its first parameter, `depth`, goes down in each call and ends the recursion.
    may_write: bool
    recursive_calls: int = 0

    def call(self, s, depth, first=None):
        args = [expression(s, t, depth if n == 0 else 0) for n, t in enumerate(self.parameters)]
        return f"{self.name}({', '.join([first or count(s, 4)] * self.has_depth + args)})"


def _define(s, t, is_recursive):
    module = s.module
    module.helpers_left -= 1
    parameters = [t, s.pick(*s.names.values())]
    helper = Helper(
        module.name("f"), parameters, t, is_recursive or bool(s.recursions), s.may_write
    )
    names = {module.name("p"): type for type in parameters}
    first, second = names
    inner = Scope(module, dict(names), [*names], lambda s: expression(s, t, 1))
    inner.may_write, lines = s.may_write, []
    if helper.has_depth:
        lines = ["if depth <= 0:", f"    return {expression(inner, t, 1)}"]
        inner.recursions = (*s.recursions, *[helper] * is_recursive)
        if s.chance(0.3):
            inner.names["depth_"] = PYTHON_INT
            lines.append("depth_ = int(depth)")
    lines += statements(inner, 1, s.pick(0, 1, 1, 2))
    if inner.recursions and not inner.recursions[-1].recursive_calls:
        lines.append(f"{first} = {_recur(inner, inner.recursions[-1], t, 1)}")
        lines += statements(inner, 0, s.pick(0, 1))
    last = adapted(inner, second, names[second], t)
    lines.append(f"return {first} {'^' if t.kind == 'b' else s.pick('+', '*')} {last}")
    header = f"def {helper.name}({', '.join(['depth'] * helper.has_depth + [*names])}):"
    decorator = ["@function"] * s.chance(0.1)
    module.definitions.append("\n".join([*decorator, header, *indented(lines)]))
    if not s.recursions:
        module.helpers.append(helper)
    return helper


def _recur(s, helper, t, depth):
    helper.recursive_calls += 1
    call = helper.call(s, depth, s.pick("depth - 1", "depth - 1", "depth // 2"))
    return adapted(s, call, helper.result, t)


@tensors.rule(9, "calls")
def call(s, t, depth):
    known = [h for h in s.module.helpers if h.result == t and (s.may_write or not h.may_write)]
    if known and s.chance(0.7):
        return s.pick(*known).call(s, depth)
    if s.module.helpers_left <= 0:
        return None
    helper = _define(s, t, is_recursive=not s.recursions and s.chance(0.6))
    return helper.call(s, depth, "depth - 1" if s.recursions else None)


@tensors.rule(10, "calls")
def recursive_call(s, t, depth):
    open_ones = [helper for helper in s.recursions if helper.recursive_calls < 2]
    return _recur(s, s.pick(*open_ones), t, depth) if open_ones else None


def _lambda(s, parameter, result, may_write):
    name = s.module.name("a")
    inner = s.inner({name: parameter}, recursions=(), may_write=may_write)
    own, other = adapted(inner, name, parameter, result), expression(inner, result, 2)
    return f"lambda {name}: {own} {'^' if result.kind == 'b' else '*'} {other}"


@tensors.rule(4, "transforms")
def derivative(s, t, depth):
    if t.kind != "f":
        return None
    if len(t.shape) == 1 and 0 < t.shape[0] <= 4 and not s.has("draws") and s.chance(0.3):
        return f"tg.jacobian({_lambda(s, t, t, False)})({leaf(s, t)})[0]"
    if s.chance(0.5):
        return f"tg.grad({_lambda(s, t, t.shaped(), s.may_write)})({leaf(s, t)})"
    return f"tg.jvp({_lambda(s, t, t, s.may_write)}, ({leaf(s, t)},), ({leaf(s, t)},))[1]"


@tensors.rule(8, "custom")
def custom_gradient(s, t, depth):
    if t.kind != "f":
        return None
    name = s.module.name("custom")
    body = "return tg.sin(a), lambda weight: tg.tanh(weight) if tg.sum(a) > 0 else weight * a"
    s.module.definitions.append(f"@tg.custom_gradient\ndef {name}(a):\n    {body}")
    return f"{name}({expression(s, t, depth)})"


@tensors.rule(6, "transforms")
def inner_batch(s, t, depth):
    if not t.shape or not (0 if s.has("empty") else 1) <= t.shape[0] <= 17:
        return None
    row = t.shaped(*t.shape[1:])
    member = s.pick(row, INDEX)
    rows = leaf(s, member.shaped(t.shape[0], *member.shape))
    options = batch_options(s, t.shape[0], zeros(t))
    return f"batch({_lambda(s, member, row, False)}{options})({rows})"


def zeros(t):
    return f"tg.zeros({t.shape}, dtype=tg.{t.dtype})"


def batch_options(s, size, results):
    """A loop over no members cannot tell the types of their `results`, so it is given them."""
    strategy = s.pick("", "", ", stackless=False", ", stackless=False", ", stackless=True")
    return strategy if size else f"{strategy}, gives={results}"
