"""Pipelines can be dumped, timed and verified, and `explain()` shows what they really made."""

import re

import numpy as np
import pytest

import tigon as tg
from tigon.backends.passes import SIMPLIFY, Pass, Pipeline
from tigon.core.types import TensorType
from tigon.graph.builder import build
from tigon.graph.ir import Function
from tigon.graph.verifier import VerificationError

NUMPY_PASSES = [
    "shape_empty_batches",
    "expand_gradients",
    "simplify",
    "remove_batches",
    "simplify",
    "verify",
]
NEEDS = {"xla": "jax", "tensorflow": "tensorflow"}


def power(x, n):
    return x if n <= 1 else x * power(x, n - 1)


def slopes(backend):
    f = tg.batch(tg.grad(power), backend=backend)
    assert f(np.array([2.0, 3.0]), np.array([3, 2])).numpy().tolist() == [12, 6]
    return f


def test_passes_are_silent_by_default(capsys):
    slopes("numpy")
    assert capsys.readouterr() == ("", "")


def test_each_pass_is_timed(monkeypatch, capsys):
    monkeypatch.setenv("TIGON_PASSES", "time")
    slopes("numpy")
    line = r" *\d+\.\d\d ms +\d+ nodes  numpy: \S+ after (\w+)"
    lines = capsys.readouterr().err.splitlines()
    assert [re.fullmatch(line, each)[1] for each in lines] == NUMPY_PASSES


def test_the_dump_shows_what_each_pass_removes(monkeypatch, capsys):
    monkeypatch.setenv("TIGON_PASSES", "dump, verify")
    slopes("numpy")
    _, traced, _, expanded, _, unbatched, _ = capsys.readouterr().err.split("# numpy: ")
    assert "gradient[" in traced and "gradient[" not in expanded.replace(".gradient[", "")
    assert "= batch[" in expanded and "= batch[" not in unbatched


def test_verifying_names_the_pass_at_fault(monkeypatch):
    def drop_nodes(function):
        broken = Function(function.name, (), ())
        broken.define(function.params, [], function.results)
        return broken

    monkeypatch.setenv("TIGON_PASSES", "verify")
    pipeline = Pipeline("mine", [SIMPLIFY, Pass("drop_nodes", drop_nodes), SIMPLIFY])
    with pytest.raises(VerificationError, match=r"mine: f after drop_nodes.*result is not defined"):
        pipeline.run(build("f", [TensorType(tg.float64)], lambda x: [tg.sin(x)]))


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("TIGON_PASSES", "dump,print")
    with pytest.raises(ValueError, match="TIGON_PASSES must list some of dump, time, verify"):
        slopes("numpy")


@pytest.mark.parametrize("backend", ["numpy", "native", "xla", "tensorflow"])
def test_explain_counts_the_ops_that_run(backend):
    pytest.importorskip(NEEDS.get(backend, "numpy"))
    f = tg.function(tg.grad(lambda x: tg.sin(x).sum()), backend=backend)
    concrete = f.get_concrete_function(np.ones(3))
    before_any_call = concrete.explain()
    f(np.ones(3))
    compiled = concrete.explain().partition(f"passes of {backend}")[2]
    library = concrete._traced.callee.executable.library
    names = {node.primitive.name for f in library.values() for node in f.nodes} - {"const"}
    assert set(re.findall(r"\d+ (\w+)", compiled.partition("compiled ops:")[2])) == names
    assert "sin" not in names  # It was traced, but only its slope is needed.
    assert concrete.explain() == before_any_call


def test_explain_shows_each_set_of_shapes_that_xla_compiled():
    pytest.importorskip("jax")
    f = tg.function(tg.sin, [tg.TensorSpec([None])], backend="xla")
    assert "not compiled yet" in f.get_concrete_function().explain()
    f(np.ones(2)), f(np.ones(5))
    assert re.findall(r"passes of xla for shapes \[\((\d),\)\]", f.explain()) == ["2", "5"]


def test_explain_says_why_a_function_cannot_be_compiled():
    f = tg.function(lambda x: x[x > 0], backend="xla")
    text = f.get_concrete_function(np.ones(3)).explain()
    assert "cannot be compiled for xla: StagingError" in text


@pytest.mark.parametrize("backend", ["xla", "tensorflow"])
def test_utilisation_follows_the_passes_of_a_back_end_without_recursion(backend):
    args = np.array([2.0, 3.0, 4.0]), np.array([3, 1, 2])
    machine = tg.batch(power, backend="numpy", stackless=False).utilisation(*args)
    assert machine and tg.batch(power, backend=backend).utilisation(*args) == machine
