"""Runs a function of random arrays on the native and the NumPy back end."""

import copy

import numpy as np

import tigon as tg
from tests.support import assert_close
from tigon.backends import compile_function
from tigon.backends.native import executable
from tigon.backends.native.entry import generate
from tigon.backends.native.pipeline import pipeline_for
from tigon.backends.native.toolchain.target import host_target
from tigon.backends.optimism import is_optimistic
from tigon.backends.passes import Pipeline
from tigon.core import tree
from tigon.core.types import TensorType
from tigon.graph.builder import build


def _built(f, args, open_axes):
    types = [TensorType(x.dtype, x.shape) for x in args]
    first = enumerate(args[0].shape)
    types[0] = types[0].with_shape(None if a in open_axes else n for a, n in first)
    return build("f", types, lambda *xs: tree.flatten(f(*xs))[0])


def check(f, *shapes, dtype="float64", open_axes=(), tolerance=1e-10):
    """Compare the two back ends. The `open_axes` of the first argument are run-time sizes."""
    rng = np.random.default_rng(0)
    args = [(3 * rng.standard_normal(shape)).astype(dtype) for shape in shapes]
    function = _built(f, args, open_axes)
    copies = [x.copy() for x in args]
    got, expected = (compile_function(function, name)(args) for name in ("native", "numpy"))
    assert_close(list(got), list(expected), rtol=tolerance, atol=tolerance)
    assert_close(args, copies, rtol=0, atol=0)


def _outcome(f, args):
    args = copy.deepcopy(args)
    try:
        result = f(*args)
    except (IndexError, ValueError) as error:
        return type(error), args
    return None, [0 if result is None else result, *args]


def check_calls(f, calls):
    """Compare NumPy code under `jit` with the plain function: results, errors and arguments."""
    compiled = tg.jit(f)
    for args in calls:
        plain_calls = compiled._cache._eager_calls
        (error, got), (expected_error, expected) = _outcome(compiled, args), _outcome(f, args)
        assert error is expected_error
        for x, y in zip(got, expected, strict=True):
            np.testing.assert_allclose(x, y, rtol=1e-9, atol=1e-9)
        assert error is not None or compiled._cache._eager_calls == plain_calls


def spy(monkeypatch, owner, name):
    """Gives a list of what a function of the compiler returns, with the cache switched off."""
    results, function = [], getattr(owner, name)
    monkeypatch.setenv("TIGON_CACHE_MB", "0")
    monkeypatch.setattr(owner, name, lambda *args: results.append(function(*args)) or results[-1])
    return results


def compiled_for(f, *args, open_axes=()):
    """The native executable of `f`, for arguments like these."""
    return compile_function(_built(f, args, open_axes), "native")


def generate_for_host(function):
    return generate(pipeline_for(host_target()).run(function), host_target())


def plan_for_vectors_of(monkeypatch, width):
    """Compile for this CPU, but as if it had the registers of one with vectors of so many bytes."""
    target = host_target()._replace(vector_bytes=width, vector_registers=32 if width == 64 else 16)
    monkeypatch.setattr(executable, "host_target", lambda: target)


def before_fusion(function):
    """The function after the other passes, with every op still in sight."""
    name, passes = pipeline_for(host_target(), is_optimistic(function))
    return Pipeline(name, [step for step in passes if step.name != "fuse"]).run(function)
