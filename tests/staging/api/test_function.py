"""Signatures, the cache of traces, and where source code comes from."""

import functools
import importlib
import inspect
import subprocess
import sys
import traceback
import types
import warnings

import numpy as np
import pytest
from support import BACKENDS, assert_close

import tigon as tg
from tigon.staging.dispatch.cache import MAX_TRACES

ONE = tg.asarray(1.0)
on_numpy = functools.partial(tg.function, backend="numpy")


def clipped(x, limit=2.0):
    return x if tg.sum(x) < limit else x * 0 + limit


class Clipper:
    def __call__(self, x):
        return clipped(x, 3.0)


@pytest.mark.parametrize(
    "f", [clipped, lambda x: clipped(-x), functools.partial(clipped, limit=0.5), Clipper(), tg.sin]
)
def test_kinds_of_callable(f):
    for staged in (tg.function(f), tg.function()(f), tg.function(backend="numpy")(f)):
        assert_close([staged(ONE), staged(ONE * 9)], [f(ONE), f(ONE * 9)])


def test_two_lambdas_on_a_line():
    up, down = (lambda x: x + 1 if x > 0 else x), (lambda x: (lambda y: y - 1 if y > 0 else y)(x))
    assert (on_numpy(up)(ONE), on_numpy(down)(ONE)) == (2, 0)


def test_input_signature_converts_and_serves_all_sizes():
    specs = [{"x": tg.TensorSpec([None], tg.float32), "n": [tg.TensorSpec([], tg.int32)]}]

    @tg.function(input_signature=[*specs, tg.TensorSpec([], tg.float32)])
    def f(data, scale=2, *, flip=False):
        return (data["x"][::-1] if flip else data["x"]) * scale, data["n"][0] + 1

    x, n = f({"x": [1, 2, 3], "n": (4,)})
    assert (x.tolist(), x.dtype, n.dtype) == ([2, 4, 6], tg.float32, tg.int32)
    assert f(scale=0.5, data={"n": [0], "x": np.ones(70, np.float32)})[0].tolist() == [0.5] * 70
    assert f({"x": [], "n": [0]})[0].shape == (0,)
    assert f.trace_count == 1
    assert f({"x": [1, 2], "n": [0]}, flip=True)[0].tolist() == [4, 2]


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        (np.ones((2, 3), int), ValueError, r"`x` .* expected int64\[\?, 2\], got int64\[2, 3\]"),
        (np.ones(2, int), ValueError, r"got int64\[2\]"),
        (np.ones((1, 2)), TypeError, r"got float64\[1, 2\]"),
        ([[0.5, 1]], TypeError, r"got float64\[1, 2\]"),
        ("text", TypeError, "`x` does not match"),
    ],
)
def test_input_signature_mismatch(argument, error, message):
    with pytest.raises(error, match=message):
        tg.function(lambda x: x, [tg.TensorSpec([None, 2], tg.int64)])(argument)


def test_bad_options():
    with pytest.raises(ValueError, match="unknown back end 'gpu'"):
        tg.function(clipped, backend="gpu")
    with pytest.raises(TypeError, match="must hold TensorSpecs"):
        tg.function(clipped, [(3, 2)])
    with pytest.raises(TypeError, match="expected a function"):
        tg.function(3)


def test_concrete_function():
    staged = on_numpy(lambda x, mode: clipped(x) if mode == "clip" else x)
    concrete = staged.get_concrete_function(tg.TensorSpec([None]), mode="clip")
    assert staged.trace_count == 1 and "cond[else, then]" in concrete.explain()
    assert_close(
        [concrete([5.0], "clip"), concrete(np.zeros(2), "clip")], [np.full(1, 2), np.zeros(2)]
    )
    assert staged.trace_count == 1
    with pytest.raises(TypeError, match="`mode` was 'clip'"):
        concrete([5.0], "keep")
    with pytest.raises(ValueError, match="does not match"):
        concrete(np.ones((2, 2)), "clip")


def test_sizes_and_numbers_that_keep_changing_become_inputs():
    settings = types.SimpleNamespace(decay=0.0)

    def step(x, rate, count):
        return tg.sum(x * rate) / len(x) - settings.decay, rate * 2, count // 2

    staged = tg.function(step)
    for size in range(1, 51):
        settings.decay = size / 9
        args = np.ones((size, 3), np.float32), size / 7, size
        got = staged(*args)
        assert_close(got, step(tg.asarray(args[0]), *args[1:]), rtol=1e-5)
        assert (got[0].dtype, type(got[1]), type(got[2])) == (tg.float32, float, int)
    assert staged.trace_count <= 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_number_that_became_an_input_keeps_the_rules_of_python(backend):
    scaled = tg.function(lambda x, n: x * 2**n, backend=backend)
    for n in range(4):
        assert scaled(np.ones(1), n).tolist() == [2**n]
    assert [scaled(np.ones(1), n).tolist() for n in (70, -1)] == [[2**70], [0.5]]
    assert scaled(np.ones(1), 62).tolist() == [2**62]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sum_without_terms_whose_shape_is_known_only_at_run_time(backend):
    @tg.function(backend=backend)
    def repeated(x, n):
        total = 0
        for _ in range(n):
            total = total + x
        return total

    for n in range(1, 5):
        assert repeated(np.ones(n), n).tolist() == [n] * n
    assert repeated(np.ones(5), 0) == 0
    declared = tg.function(repeated.__wrapped__, [tg.TensorSpec([None])], backend=backend)
    with pytest.raises(tg.StagingError, match="`total` is still 0 after a loop that made no trip"):
        declared(np.ones(5), tg.asarray(0))


def test_a_number_that_the_trace_needs_is_pinned():
    def f(x, axis, scale):
        return tg.sum(x, axis) * scale

    staged, x = on_numpy(f), np.arange(24.0).reshape(2, 3, 4)
    for call in range(30):
        assert_close(staged(x, call % 3, call / 2), f(x, call % 3, call / 2))
    assert staged.trace_count <= 5


def test_arguments_that_are_equal_but_not_the_same():
    staged = on_numpy(lambda x, c: (tg.atan2(c, -x), tg.asarray(c)))
    for c in (0.0, -0.0, 1, True, 1.0):
        angle, same = staged(ONE, c)
        assert (float(angle), same.dtype) == (np.arctan2(c, -1.0), np.asarray(c).dtype)


def test_the_cache_is_bounded_and_warns_once():
    staged = on_numpy(lambda x, label: x * len(label))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in range(MAX_TRACES + 10):
            assert staged(ONE, "a" * length) == length
    assert ["`label` changed" in str(w.message) and w.filename for w in caught] == [__file__]
    assert staged.explain().count("trace of") == MAX_TRACES


def test_explain():
    settings = types.SimpleNamespace(mode="a")
    staged = on_numpy(lambda x: tg.sin(x) if settings.mode == "a" else x)
    staged(ONE), staged(np.ones(2))
    settings.mode = "b"
    staged(ONE)
    text = staged.explain()
    for part in ("the first call", "`x` changed", "`settings.mode` changed", "settings.mode: 'a'"):
        assert part in text
    assert "float64[2] = sin(%0)" in text


def test_explain_lists_the_ops_that_native_code_leaves_to_numpy():
    doubled = tg.define_op("test_doubled", lambda x: 2 * x, lambda x: x)
    staged = tg.function(lambda x: tg.argsort(doubled(tg.sin(x))))
    staged(np.ones(3))
    assert staged.explain().count("calls into Python") == 1
    assert "calls into Python: test_doubled at test_function.py" in staged.explain()


def test_running_everything_eagerly():
    seen = []

    @tg.function
    def f(x):
        seen.append(float(x))
        return x

    tg.run_functions_eagerly(True)
    try:
        f(ONE), f(ONE * 2), tg.batch(f)([3.0, 4.0])
    finally:
        tg.run_functions_eagerly(False)
    assert (seen, f.trace_count) == ([1, 2, 3, 4], 0)


def test_errors_point_at_the_users_line():
    def f(a, b):
        return a + b

    with pytest.raises(ValueError, match=r"float64\[3\] and float64\[4\]") as caught:
        tg.function(f)(np.ones(3), np.ones(4))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert (frames[-1].name, frames[-1].line) == ("f", "return a + b")
    assert sum(frame.filename != __file__ for frame in frames) <= 1


SCRIPT = """
import tigon as tg
def halve(x):
    while x > 1:
        x = x / 2
    return x
print(tg.function(halve, backend="numpy")(tg.asarray(6.0)))
"""


def test_python_dash_c():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, "argument"], capture_output=True, text=True
    )
    assert done.stdout == "0.75\n", done.stderr


def test_notebook_cells():
    code = "import sys, IPython; IPython.InteractiveShell.instance().run_cell(sys.stdin.read())"
    done = subprocess.run(
        [sys.executable, "-c", code], input=SCRIPT, capture_output=True, text=True
    )
    assert done.stdout == "0.75\n", done.stdout + done.stderr


def test_without_source():
    with pytest.raises(
        tg.StagingError, match="`halve` was not converted: its source is not available"
    ):
        exec(SCRIPT, {})
    namespace = {"scale": 2.0}
    staged = on_numpy(eval("lambda x: x * scale", namespace))
    assert staged(ONE) == 2
    namespace["scale"] = 3.0
    assert staged(ONE) == 3


def test_source_that_changed_after_import_is_not_used(tmp_path, monkeypatch):
    path = tmp_path / "edited_module.py"
    path.write_text("def f(x):\n    return x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited_module")
    path.write_text("def f(x):\n    return x + 2\n")
    assert on_numpy(module.f)(ONE) == 2


def test_a_bound_method_has_the_signature_of_one():
    class Layer:
        @tg.function
        def call(self, x, training=False):
            return x

    assert list(inspect.signature(Layer().call).parameters) == ["x", "training"]
