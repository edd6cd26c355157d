"""The native passes can be watched, and `explain()` shows what they made."""

import numpy as np
import pytest

import tigon as tg
from tigon.backends.native.pipeline import pipeline_for
from tigon.backends.native.toolchain.target import host_target
from tigon.graph.ir import Library
from tigon.graph.printer import format_library

X = np.linspace(0, 1, 6000).reshape(20, 300)


def softmax(x):
    e = tg.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def swaps_and_compares(x, n):
    row = x[0]
    for i in range(n):
        row = row.at[i].set(row[i + 1]).at[i + 1].set(row[i])
    return tg.batch(tg.grad(lambda y: tg.max(y[:3] * y[3:6] + 1)))(x), softmax(x * row)


def test_explain_shows_the_passes_and_the_fused_groups():
    staged = tg.function(softmax)
    staged(X)
    text = staged.explain()
    assert "plan_gangs" in text and "verify, plan_loops, fuse\n" in text
    assert "compiled ops: 1 fused(max subtract exp sum divide)" in text


def test_the_outcome_of_every_pass_verifies(monkeypatch, capsys):
    monkeypatch.setenv("TIGON_PASSES", "verify,dump")
    got = tg.function(swaps_and_compares)(X, np.array(5))
    for ours, expected in zip(got, swaps_and_compares(tg.asarray(X), 5), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-12)
    fused = capsys.readouterr().err.partition("after fuse")[2]
    assert all(op in fused for op in ("fused[", "check_indices[", "rounded_product(", "gangs["))


def test_the_cache_does_not_skip_passes_that_are_watched(monkeypatch, capsys):
    monkeypatch.delenv("TIGON_CACHE_MB")
    monkeypatch.setenv("TIGON_PASSES", "time")
    for _ in range(2):
        tg.function(softmax)(X)
        assert "after fuse" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["plan_chunks", "plan_loops", "fuse"])
def test_a_pass_leaves_its_input_as_it_is(name):
    concrete = tg.function(swaps_and_compares).get_concrete_function(X, np.array(5))
    function = concrete._traced.callee.function
    for step in pipeline_for(host_target()).passes:
        before, result = format_library(Library(function)), step.run(function)
        if step.name == name:
            assert format_library(Library(function)) == before != format_library(Library(result))
        function = result
