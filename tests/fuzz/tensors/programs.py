"""Writes a whole program: a function, a stack of transforms around it, and its arguments.

The text defines `entry` and `arguments()`. Whoever runs it supplies `function`, `batch` and `data`.
"""

import ast
import itertools
import math
from typing import NamedTuple

from .calls import batch_options, zeros
from .expressions import expression
from .scope import INDEX, PYTHON_FLOAT, PYTHON_INT, Module, Scope, Type
from .statements import indented, statements

_DERIVATIVES = ("grad", "jvp", "tape")
_MEMBERS = [1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 7, 9, 9, 17, 35, 67]
# Operations in a program. The time to compile it goes by their number, and most faults need few.
_SHORT, _LONG = range(8, 40), range(40, 150)


class Layer(NamedTuple):
    """A function that takes these parameters and gives a tuple."""

    name: str
    parameters: dict[str, Type]
    results: list[Type]


def random_program(seed, without=()):
    """The source for a seed. `without` names features to leave out."""
    for attempt in itertools.count():
        module = Module(seed, attempt, without)
        s = Scope(module, {}, [])
        stack = _stack(s)
        if "jvp" in stack or _order(s, stack) > 1 or s.has("transforms"):
            module.features.discard("custom")  # It has a first derivative, in reverse mode alone.
        if "tape" not in stack:
            module.features.add("float")  # In the block of an eager tape, it raises.
        layer = _main(s, may_write="batch" not in stack)
        if _operations(module) in (_LONG if seed % 20 == 0 else _SHORT):
            break
    for kind in stack:
        layer = _LAYERS[kind](s, layer)
    arguments = _tuple(map(module.data, layer.parameters.values()))
    ending = [f"entry = {layer.name}", f"def arguments():\n    return {arguments}\n"]
    return "\n".join(["import math", "import tigon as tg", *module.definitions, *ending])


def program_for(seed, backends):
    return random_program(seed, without=["ragged"] if "xla" in backends else [])


def bypasses(tree):
    """Programs whose entry is an inner layer."""
    names = [getattr(s, "name", None) or ast.unparse(s).split(" = ")[0] for s in tree.body]
    text = ast.unparse(tree)
    layers = [n for n in names if n.startswith(("main", "staged", "reverse", "forward", "taped"))]
    for inner in layers:
        for outer in layers[layers.index(inner) + 1 :]:
            head, _, tail = text.rpartition(outer)
            yield head + inner + tail


def _operations(module):
    functions = "\n".join(text for text in module.definitions if "def " in text)
    kinds = ast.Call | ast.BinOp | ast.Subscript | ast.Compare | ast.stmt
    return sum(isinstance(node, kinds) for node in ast.walk(ast.parse(functions)))


def _stack(s):
    """The transforms, innermost first."""
    kinds = ["function"] * 2 + ["batch"] * 4 + ["grad"] * 3 + ["jvp"] * 2
    kinds += ["tape"] * 3 * s.has("variables")
    while True:
        stack = [s.pick(*kinds) for _ in range(s.pick(1, 1, 1, 2, 2, 2, 2, 3, 3, 4))]
        if not {"function", "batch"} & set(stack):
            stack.insert(s.pick(0, len(stack), len(stack)), "function")
        if _order(s, stack) <= 2 and stack.count("batch") <= 2:
            return stack


def _order(s, stack):
    return sum(kind in _DERIVATIVES for kind in stack) + s.has("transforms")


def _tuple(items):
    return f"({', '.join(items)},)"


def _main(s, may_write):
    types = [s.type("f"), s.type("f"), s.pick(INDEX, INDEX, s.type())]
    if s.has("numbers"):
        types.append(s.pick(PYTHON_INT, PYTHON_INT, PYTHON_FLOAT))
    parameters = dict(zip("xynk", types, strict=False))
    returned = ["x", *[name for name in list(parameters)[1:] if s.chance(0.7)]]

    def leave(s):
        return _tuple(n if s.chance(0.7) else expression(s, parameters[n], 1) for n in returned)

    body = Scope(s.module, dict(parameters), ["x", *returned], leave, may_write=may_write)
    lines = [*statements(body, 2, s.pick(1, 2, 2, 3)), f"return {leave(body)}"]
    return _defined(s, "main", parameters, [parameters[name] for name in returned], lines)


def _defined(s, name, parameters, results, lines):
    header = f"def {name}({', '.join(parameters)}):"
    s.module.definitions.append("\n".join([header, *indented(lines)]))
    return Layer(name, parameters, results)


def _function(s, inner):
    name, signature = s.module.name("staged"), ""
    if s.chance(0.4):
        specs = [
            f"tg.TensorSpec({[None if s.chance(0.7) else n for n in t.shape]}, tg.{t.dtype})"
            for t in inner.parameters.values()
            if not t.weak
        ]
        signature = f", [{', '.join(specs)}]"
    s.module.definitions.append(f"{name} = function({inner.name}{signature})")
    return inner._replace(name=name)


def _batch(s, inner):
    name, types = s.module.name("batched"), [*inner.parameters.values(), *inner.results]
    room = 3 if "batched" in "".join(s.module.definitions) else max(_MEMBERS)
    room = min(room, max(2, 100_000 // max(1, *[math.prod(t.shape) for t in types])))
    size = s.pick(*[size for size in _MEMBERS if size <= room])
    size = 0 if s.has("empty") and s.chance(0.7) else size
    axes = [None]
    while all(axis is None for axis in axes):
        axes = [
            None if t.weak or s.chance(0.3) else s.pick(0, 0, 0, len(t.shape))
            for t in inner.parameters.values()
        ]
    results = [t.shaped(size, *t.shape) for t in inner.results]
    options = batch_options(s, size, _tuple(map(zeros, results)))
    s.module.definitions.append(f"{name} = batch({inner.name}, {tuple(axes)}{options})")
    parameters = {
        name: t if axis is None else t.shaped(*t.shape[:axis], size, *t.shape[axis:])
        for (name, t), axis in zip(inner.parameters.items(), axes, strict=True)
    }
    return Layer(name, parameters, results)


def _floats(inner):
    return [n for n, t in enumerate(inner.results) if t.kind == "f" and not t.weak]


def _loss(s, inner):
    """Lines that compute `results` and a scalar, `loss`."""
    form = s.pick("tg.sum(results[{}])", "tg.sum(tg.sin(results[{}]))")
    loss = " + ".join(map(form.format, _floats(inner)[: s.pick(1, 2, 2)]))
    return [f"results = {inner.name}({', '.join(inner.parameters)})", f"loss = {loss}"]


def _grad(s, inner):
    active = s.pick("x", "y", "xy", "xy")
    names, types = ", ".join(active), [inner.parameters[name] for name in active]
    lines = [
        f"def objective({names}):",
        *indented([*_loss(s, inner), "return loss, results[0]"]),
        f"slopes, first = tg.grad(objective, {tuple(range(len(active)))}, has_aux=True)({names})",
    ]
    if s.chance(0.5):
        lines, types = [*lines, "return (*slopes, first)"], [*types, inner.results[0]]
    else:
        lines.append("return slopes")
    return _defined(s, s.module.name("reverse"), inner.parameters, types, lines)


def _jvp(s, inner):
    active, kept = s.pick("x", "y", "xy", "xy"), _floats(inner)[:2]
    tangents = _tuple(s.module.constant(inner.parameters[name]) for name in active)
    lines = [
        f"def floats({', '.join(active)}):",
        f"    results = {inner.name}({', '.join(inner.parameters)})",
        f"    return {_tuple(f'results[{n}]' for n in kept)}",
        f"values, tangents = tg.jvp(floats, {_tuple(active)}, {tangents})",
        "return (*tangents, values[0])",
    ]
    types = [inner.results[n] for n in [*kept, kept[0]]]
    return _defined(s, s.module.name("forward"), inner.parameters, types, lines)


def _tape(s, inner):
    variables = {t: name for t, name in s.module.variables.items() if t.kind == "f"}
    sources = ", ".join([*variables.values(), "x"])
    lines = [
        "with tg.GradientTape() as tape:",
        *indented(["tape.watch(x)", *_loss(s, inner)]),
        f"return tuple(tape.gradient(loss, [{sources}], unconnected_gradients='zero'))",
    ]
    types = [*variables, inner.parameters["x"]]
    return _defined(s, s.module.name("taped"), inner.parameters, types, lines)


_LAYERS = {"function": _function, "batch": _batch, "grad": _grad, "jvp": _jvp, "tape": _tape}
