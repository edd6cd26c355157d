"""Runs a function of random arrays on the native and the NumPy back end."""

import numpy as np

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
