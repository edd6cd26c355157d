"""Writes a whole program: definitions, a staged function, and a series of calls and changes.

Whoever runs the text supplies `function`, `call` and `FOLDER`.
"""

import ast
import random
import re
import textwrap

from .grammar import topics
from .writing import Scope, Writer

_IMPORTS = {
    "np": "numpy as np",
    "tg": "tigon as tg",
    **{name: name for name in ("scipy.special", "scipy.stats", "scipy.sparse", "scipy.integrate")},
    **{
        name: name
        for name in """abc bisect collections configparser contextlib copy csv dataclasses enum
        fractions functools heapq io itertools json logging math operator os pathlib random re
        statistics threading types typing warnings""".split()  # noqa: SIM905
    },
}
_PARAMETERS = {
    "y": "scalar",
    "j": "index",
    "rate": "setting",
    "n": "count",
    "mode": "text",
    "training": "flag",
}
# Arguments with a structure: how one is written, and the parts that the function reads.
_STRUCTURES = {
    "batch": (
        "{{'y': {scalar}, 'rates': [{setting}, 0.5]}}",
        {"batch['y']": "scalar", "batch['rates'][0]": "setting"},
    ),
    "flags": (
        "types.SimpleNamespace(n={count}, on={flag})",
        {"flags.n": "count", "flags.on": "flag"},
    ),
    "masked": (
        "np.ma.array([{setting}, 1.0, 9.0], mask=[0, 0, {flag}])",
        {"float(masked.mean())": "setting"},
    ),
}
_LOCALS = """
v:vector = <<x|x * $real>>
s:scalar = <<tg.sum(x)|x[0]|x.mean()>>
a:float = <<0.0|$setting>>
c:int = <<0|$count>>
"""
# `mixed` is a Python number on some paths and a tensor on others, so the judge lets it widen.
_RESULTS = [
    "(v, s, a, c)",
    "[s, v, (a, c)]",
    "{'v': v, 's': s, 'a': a, 'c': c}",
    "{'all': (v, s, a, c), 'mixed': mixed}",
    "s + tg.sum(v) * a + c",
]
# The ways to stage a function: its definition, and what is called.
_FORMS = [
    ("@function\ndef main({parameters}):\n{body}", "main"),
    ("@function\ndef main({parameters}):\n{body}", "main"),
    ("def step({parameters}):\n{body}\nmain = function(lambda *a, **k: step(*a, **k))", "main"),
    (
        "@function\ndef step({parameters}):\n{body}\n"
        "@function\ndef main(*args, **options):\n    return step(*args, **options)",
        "main",
    ),
    (
        "class Runner:\n    @function\n    def run(self, {parameters}):\n{deep}\nrunner = Runner()",
        "runner.run",
    ),
    (
        "class Runner:\n    def __call__(self, {parameters}):\n{deep}\nmain = function(Runner())",
        "main",
    ),
]


def random_program(seed):
    rng = random.Random(seed)
    chosen = rng.sample(sorted(set(topics()) - {"core"}), rng.choice([1, 2, 2, 3]))
    writer = Writer(rng, chosen)
    parameters = {"x": "vector"} | {n: k for n, k in _PARAMETERS.items() if rng.random() < 0.45}
    parameters |= {name: name for name in _STRUCTURES if rng.random() < 0.1}
    body = _body(writer, parameters)
    form, callee = rng.choice(_FORMS)
    main = form.format(
        parameters=", ".join(parameters),
        body=textwrap.indent(body, " " * 4),
        deep=textwrap.indent(body, " " * 8),
    )
    series = _series(writer, callee, parameters)
    text = "\n".join([*writer.setups.values(), main, *series])
    imports = [
        f"import {what}" for name, what in _IMPORTS.items() if re.search(rf"\b{name}\.", text)
    ]
    return ast.unparse(_with_globals_first(ast.parse("\n".join([*imports, text])))) + "\n"


def _body(writer, parameters):
    names = {name: kind for name, kind in parameters.items() if name not in _STRUCTURES}
    for name in parameters:
        names |= _STRUCTURES[name][1] if name in _STRUCTURES else {}
    scope = Scope(names, result=writer.random.choice(_RESULTS))
    start = writer.lines(_LOCALS, scope)
    middle = writer.statements(scope, writer.random.choice([1, 2, 2, 3, 3]))
    if "mixed" in scope.result + middle:
        start += "\nmixed = 0"
    return f"{start}\n{middle}\nreturn {scope.result}"


def _series(writer, callee, parameters):
    """Calls, with changes between them. Some arguments vary, so that they become inputs."""
    rng = writer.random
    wrapper = rng.choice(["tg.asarray", "tg.asarray", "np.array"])
    varies = {name: rng.random() < 0.6 for name in parameters} | {"y": True, "j": True}
    changes = [change for name in writer.setups for change in topics()[name].changes]
    favourite = rng.choice(changes) if changes else None
    size, values, lines = rng.randrange(2, 5), {}, []
    for number in range(rng.choice([5, 5, 5, 6])):
        size = rng.randrange(1, 7) if varies["x"] else size
        values["x"] = f"{wrapper}({[round(rng.uniform(-1.5, 1.5), 4) for _ in range(size)]})"
        for name, kind in list(parameters.items())[1:]:
            if varies[name] or not number:
                values[name] = _argument(rng, kind)
        by_position = rng.randrange(1, len(values) + 1) if rng.random() < 0.1 else len(values)
        arguments = [
            value if position < by_position else f"{name}={value}"
            for position, (name, value) in enumerate(values.items())
        ]
        if changes and number:
            # A value becomes an input only if it keeps changing.
            made = [change for change in (favourite, rng.choice(changes)) if rng.random() < 0.6]
            if any(topics()[name].may_fail for name in writer.setups):
                made = [f"with contextlib.suppress(Exception):\n    {change}" for change in made]
            lines += [writer.lines(change, Scope()) for change in made]
        lines.append(f"call({callee}, {', '.join(arguments)})")
    return lines


def _argument(rng, kind):
    if kind in _STRUCTURES:
        text, parts = _STRUCTURES[kind]
        return text.format(**{part: _argument(rng, part) for part in (*parts.values(), "flag")})
    match kind:
        case "scalar":
            return f"tg.asarray({rng.uniform(-1.5, 1.5):.4f})"
        case "index":
            return f"tg.asarray({rng.randrange(4)})"
        case "setting":
            return f"{rng.uniform(-1.5, 1.5):.3f}"
        case "count":
            return str(rng.randrange(5))
        case "text":
            return repr(rng.choice(["fast", "slow"]))
    return str(rng.random() < 0.5)


def _with_globals_first(tree):
    """Templates say `global` where they need it, but Python wants it before any use of the name."""

    class Hoister(ast.NodeTransformer):
        def __init__(self):
            self.names = set()

        def visit_Global(self, node):
            self.names.update(node.names)

        def visit_FunctionDef(self, node):
            inner = Hoister()
            inner.generic_visit(node)
            if inner.names:
                node.body.insert(0, ast.Global(sorted(inner.names)))
            return node

    return Hoister().visit(tree)
