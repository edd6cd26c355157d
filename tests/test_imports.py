"""No module of ours imports itself, by any route, and `import tigon` loads little.

Import-linter compares packages. This compares modules, and also follows the imports that are made
by name at run time: tables for `importlib`, lazy `__getattr__`, and look-ups in `sys.modules`.
"""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

PACKAGES = "tigon", "keras_tigon"
SOURCE = Path(importlib.util.find_spec("tigon").origin).parent.parent
BY_NAME = "import_module", "__import__", "sys.modules"


def named_modules(text, package, known):
    """The known modules that this source names in a string, if it can import by name at all."""
    if not any(way in text for way in BY_NAME):
        return set()
    tree = ast.parse(text)
    strings = {n.value for n in ast.walk(tree) if isinstance(n, ast.Constant)}
    strings = {each for each in strings if isinstance(each, str)}
    # A root package's name has other uses, so it counts only as the operand of such an import.
    names = strings - set(PACKAGES)
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "sys.modules":
            operand = node.slice
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(BY_NAME) and node.args:
            operand = node.args[0]
        else:
            continue
        if isinstance(operand, ast.Constant):
            names.add(importlib.util.resolve_name(operand.value, package))
        elif isinstance(operand, ast.JoinedStr) and isinstance(operand.values[0], ast.Constant):
            names.update(operand.values[0].value + each for each in strings)  # f"tigon.{name}"
    return names & known


def import_graph():
    """For each module, those that it imports: at the top, in a function, for types, or by name."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    edges = {}
    for module in graph.modules:
        path = SOURCE.joinpath(*module.split("."))
        is_package = path.is_dir()
        file = path / "__init__.py" if is_package else path.with_suffix(".py")
        text = file.read_text(encoding="utf-8") if file.exists() else ""
        package = module if is_package else module.rpartition(".")[0]
        named = named_modules(text, package, graph.modules)
        edges[module] = (graph.find_modules_directly_imported_by(module) | named) - {module}
    return edges


def cycles(edges):
    """Cycles, of which each is broken before the next is looked for."""
    edges, found = {module: sorted(edges[module]) for module in sorted(edges)}, []
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
            return found
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            found.append(" -> ".join(cycle))
            edges[cycle[0]].remove(cycle[1])


def test_there_is_no_import_cycle():
    edges = import_graph()
    assert "tigon.backends.interpreter" in edges["tigon.backends"]  # By a table of names.
    assert cycles(edges) == []


def test_a_cycle_is_found():
    assert cycles({"a": {"b"}, "b": {"c"}, "c": {"a"}, "d": {"a"}}) == ["a -> b -> c -> a"]


@pytest.mark.parametrize(
    "text",
    [
        'importlib.import_module("tigon.a")',
        'importlib.import_module(".a", __package__)',
        'TABLE = {"x": "tigon.a"}\nimport_module(TABLE[key])',
        'LAZY = ("a",)\ndef __getattr__(name): return import_module(f"tigon.{name}")',
        'sys.modules["tigon.a"].f()',
    ],
)
def test_an_import_by_name_is_seen(text):
    assert named_modules(text, "tigon", {"tigon", "tigon.a", "tigon.b"}) == {"tigon.a"}


def loaded_by(script):
    code = f"import sys, tigon as tg; {script}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_eager_work_loads_no_compiler():
    loaded = loaded_by("tg.grad(lambda x: tg.linalg.expm(x).sum())(tg.eye(2))")
    heavy = (
        *[
            f"tigon.staging.{name}"
            for name in ("dispatch", "libraries", "python", "syntax", "values")
        ],
        *[f"tigon.{name}" for name in ("debug", "export", "formats", "mcmc", "nn", "tf")],
        *("tigon.transforms.batching", "tigon.backends.native", "tigon.backends.passes"),
        *("llvmlite", "logging", "numpy.random", "scipy"),
    )
    assert [name for name in loaded if name.startswith(heavy)] == []


def test_staging_is_loaded_when_a_derivative_needs_it():
    script = "import math; assert tg.grad(lambda x: math.sin(x))(0.0) == 1"
    assert "tigon.staging.syntax" in loaded_by(script)
