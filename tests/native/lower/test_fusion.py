"""Fused code against the NumPy back end, on random programs and on odd shapes."""

import functools
import os
import random
import subprocess
import sys

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check, generate_for_host, plan_for_vectors_of, spy
from tests.support import assert_close
from tigon.backends import compile_function
from tigon.backends.native.lower.fusion import lowering
from tigon.backends.native.pipeline import pipeline_for
from tigon.backends.native.toolchain.target import host_target
from tigon.core import tree
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build

EXHAUSTIVE = bool(os.environ.get("TIGON_EXHAUSTIVE"))
SIZES = [1, 2, 3, 7, 16, 33, 70]


def random_step(rng, values):
    """One more array. The choices depend on `rng` and on `shape`, which is known in full."""
    x, shape = rng.choice(values[-4:] if rng.random() < 0.8 else values)
    rank, kind = len(shape), rng.random()
    axis = rng.randrange(rank) if rank else None
    if kind < 0.35 or not rank:
        fits = [y for y, other in values if broadcasts(shape, other)]
        y = rng.choice(fits or [x])
        return rng.choice([x + y, x * y, tg.maximum(x, y / 3), tg.where(x > 0.1, y, 2.0 - x)])
    if kind < 0.45:
        return rng.choice([tg.tanh, tg.negative, tg.sin, tg.nn.relu])(x)
    if kind < 0.62:
        axes = rng.choice([axis, -1, 0, None, tuple({axis, rng.randrange(rank)})])
        return rng.choice([tg.mean, tg.mean, tg.max])(x, axes, keepdims=rng.random() < 0.6)
    if kind < 0.68:
        return tg.permute_dims(x, rng.sample(range(rank), rank))
    if kind < 0.76:
        start, step = rng.randrange(shape[axis]), rng.choice([1, 1, 2, -1])
        return x[(slice(None),) * axis + (slice(start, None, step),)]
    if kind < 0.8:
        return x.reshape(*x.shape[:axis], -1)
    if kind < 0.84 and rank < 4:
        return tg.broadcast_to(tg.expand_dims(x, axis), (*x.shape[:axis], 5, *x.shape[axis:]))
    if kind < 0.88:
        return tg.concat([x, 2 * x], axis)
    pairs = [(y, a) for y, other in values for a, n in enumerate(other) if n == shape[axis]]
    y, other_axis = rng.choice(
        [(y, a) for y, a in pairs if y.ndim <= 2] or [(tg.ones(shape[axis]), 0)]
    )
    return tg.tensordot(x, y, ([axis], [other_axis])) / shape[axis]


def broadcasts(a, b):
    pairs = zip(a[::-1], b[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in pairs) and np.prod(np.broadcast_shapes(a, b)) < 1e5


def random_program(seed):
    """The function, and its arguments."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    whole = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 3]))]
    whole[rng.randrange(len(whole))] = rng.choice([[131, 4099], [41, 300], [9, 40]][len(whole) - 1])
    shapes = [whole, whole, whole[-1:], [rng.choice([1, n]) for n in whole], [whole[-1], 19]]
    args, known = [numbers.standard_normal(shape) for shape in shapes], []

    def program(*inputs):
        rng, values = random.Random(seed), list(zip(inputs, map(tuple, shapes), strict=True))
        for number in range(14):
            value = random_step(rng, values)
            known.extend([value.shape] * (number == len(known)))
            if np.prod(known[number]) < 2e5:
                values.append((value, known[number]))
        return [value for value, _ in [values[-1], *rng.sample(values[5:], 2)]]

    program(*map(tg.asarray, args))
    return program, args


@pytest.mark.parametrize("seed", range(600 if EXHAUSTIVE else 24))
def test_random_programs(seed):
    program, args = random_program(seed)
    rng = random.Random(seed)
    is_open, way = seed % 3 == 1, seed % 4
    specs = [[None if is_open and rng.random() < 0.6 else n for n in x.shape] for x in args]
    types = [TensorType(x.dtype, tuple(shape)) for x, shape in zip(args, specs, strict=True)]

    def with_gradient(*inputs):
        return tg.grad(lambda xs: sum(tg.sum(y * y) for y in program(*xs)))(list(inputs))

    def in_a_loop(first, second, *fixed):
        def trip(count, a, b):
            total = sum(tg.mean(tg.tanh(y)) for y in program(a, b, *fixed))
            return count < 2, count + 1, tg.sin(b + total), a - b / 2

        return control.while_loop(tg.asarray(True), trip, [tg.asarray(0), first, second])

    body = with_gradient if way == 2 else in_a_loop if way == 3 and not is_open else program
    function = build("program", types, body)
    got, expected = (compile_function(function, name)(args) for name in ("native", "numpy"))
    assert_close(list(got), list(expected), rtol=1e-8, atol=1e-8)


def planned(f, *shapes, dtype="float32"):
    """What each pass over memory computes."""
    types = [TensorType(np.dtype(dtype), shape) for shape in shapes]
    function = build("f", types, lambda *xs: tree.flatten(f(*xs))[0])
    nodes = pipeline_for(host_target()).run(function).nodes
    groups = [node.attrs["group"] for node in nodes if "group" in node.attrs]
    return [[member.primitive.name for member in group.members] for group in groups]


def normalised(x, gain):
    return tg.nn.gelu(tg.nn.layer_norm(x, gain), approximate=True)


def dense_layer(x, w, b):
    return tg.tanh(x.mT @ w[::2] + b)


def test_a_chain_is_one_pass():
    assert len(planned(normalised, (300, 77), (77,))) == 1
    assert len(planned(normalised, (None, 77), (77,))) == 1
    assert len(planned(tg.nn.softmax, (5, 60, 70))) == 1
    assert planned(dense_layer, (50, 70), (100, 33), (33,)) == [["dot", "add", "tanh"]]
    assert planned(lambda x: (x.T[1:] - x.T[:-1]).sum(1), (90, 70)) == [["subtract", "sum"]]


def test_a_convolution_copies_no_patches():
    def layer(x, kernel):
        return tg.nn.relu(tg.nn.conv(x, kernel, 2))

    assert [group[0] for group in planned(layer, (3, 17, 19, 5), (3, 2, 5, 9))] == ["dot"]
    backward = planned(tg.grad(lambda *xs: layer(*xs).sum()), (3, 17, 19, 5), (3, 2, 5, 9))
    # Between the two, the kernel and the cotangent are masked. Last, zeros lose their signs.
    masking = ["any", "where", "where"]
    assert [group[0] for group in backward] == ["dot", *masking, "overlap_add", "restore_live"]


@pytest.mark.parametrize("shape", [(3, 1031), (700, 13), (2, 5000), (0, 40)])
def test_rows_of_any_length(shape):
    check(normalised, shape, shape[1:], open_axes=[0])
    check(lambda x: tg.nn.log_softmax(x, 0) if shape[0] else x, shape)


@pytest.mark.parametrize("width", [16, 64])
def test_vectors_of_other_hosts(width, monkeypatch):
    def mixed(x, gain):
        return normalised(x, gain), x.T, tg.tanh(x[:, :3] * gain[:3]).sum(0), tg.exp(x.T @ x / 9e3)

    plan_for_vectors_of(monkeypatch, width)
    check(mixed, (203, 1100), (1100,), dtype="float32", tolerance=2e-4)


def test_the_end_of_a_product():
    check(dense_layer, (301, 70), (601, 45), (45,))
    check(dense_layer, (3001, 20), (6001, 21), (21,))  # Its depth is split.
    check(dense_layer, (31, 70), (61, 45), (45,), open_axes=[1])


def test_a_total_is_replaced_only_if_nobody_holds_it():
    def add_twice(x, g):
        first = x @ g.T
        second = first + (2 * x) @ g.T
        kept = tg.flip(second, 0)
        return second + x @ (g * g).T, kept, first @ first + first

    check(add_twice, (37, 19), (37, 19))


def windows_and_gradients(x, kernel, grouped):
    def loss(x, kernel, grouped):
        h = tg.nn.max_pool(tg.nn.conv(x, kernel, (2, 1), "same"), (2, 3), 2)
        h = tg.nn.avg_pool(tg.nn.conv(h, grouped, dilation=(1, 2), groups=3), (2, 2), 1, "same")
        return tg.sum(tg.sin(h / 100))

    return tg.value_and_grad(loss, (0, 1, 2))(x, kernel, grouped)


@pytest.mark.parametrize("open_axes", [(), (0,)])
def test_convolution_and_pooling(open_axes):
    shapes = (3, 21, 17, 5), (3, 4, 5, 18), (2, 2, 6, 21)
    check(windows_and_gradients, *shapes, open_axes=open_axes, tolerance=1e-8)


@pytest.mark.parametrize(
    ("x", "kernel", "options"),
    [
        ((2, 19, 23, 1), (3, 3, 1, 7), {"stride": 2}),
        ((2, 19, 23, 6), (2, 3, 1, 6), {"groups": 6}),
        ((2, 19, 23, 6), (1, 4, 6, 5), {"dilation": 2, "padding": 1}),
        ((61, 3), (5, 3, 2), {}),
        ((1, 7, 8, 9, 4), (2, 3, 2, 4, 11), {"stride": (1, 2, 1)}),
    ],
)
def test_the_gradients_of_any_convolution(x, kernel, options):
    check(tg.grad(lambda *xs: tg.sum(tg.nn.conv(*xs, **options) ** 2), (0, 1)), x, kernel)


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128", "bool"])
def test_copies(dtype):
    def moved(x):
        return tg.permute_dims(x, (2, 0, 1)), tg.concat([x[:, ::-2], x], 1), x[0].T

    check(moved, (3, 131, 70), dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [3_000_001, None])
def test_long_sums_keep_their_digits(dtype, size):
    x = np.full(3_000_001, 0.1, dtype)
    total = tg.function(tg.sum, [tg.TensorSpec([size], dtype)])(x)
    assert abs(float(total) / (float(x[0]) * len(x)) - 1) < 4 * np.finfo(dtype).eps


def test_a_maximum_is_one_of_the_elements():
    x = np.random.default_rng(0).standard_normal((9, 100), np.float32)
    got = tg.function(lambda x: tg.nn.softmax(x * 1.1e20))(x)
    np.testing.assert_array_equal(got, x == x.max(1, keepdims=True))


def test_a_long_chain_of_slices():
    check(lambda x: functools.reduce(lambda y, _: y[:, 1:], range(1100), x) + 1, (3, 1200))


def test_run_time_sizes_are_checked():
    staged = tg.function(lambda a, b: tg.sum(tg.exp(a) * b + a), [tg.TensorSpec([None, 50])] * 2)
    a = np.ones((4, 50))
    for rows in (1, 4):
        assert_close(staged(a[:rows], a), 200 * (np.e + 1))
    with pytest.raises(ValueError, match="broadcast"):
        staged(a[:3], a)


SUMS = """
import hashlib, numpy as np, tigon as tg
x = np.random.default_rng(0).standard_normal((9001, 70), np.float32)
results = tg.function(lambda x: (x.T @ x, tg.sin(x).sum(), x.sum(0), tg.nn.softmax(x)))(x)
print(hashlib.sha256(b"".join(y.numpy().tobytes() for y in results)).hexdigest())
"""


def test_results_do_not_depend_on_the_thread_count():
    def digest(threads):
        env = {**os.environ, "TIGON_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", SUMS], env=env)

    assert digest("1") == digest("3")


def test_equal_kernels_are_compiled_once():
    def kernels(layers):
        def stack(x, w):
            for _ in range(layers):
                x = tg.tanh(x @ w)
            return [x]

        types = [TensorType(np.dtype("float32"), (40, 40))] * 2
        return len(generate_for_host(build("f", types, stack)).kernels)

    assert kernels(12) == kernels(1)


def test_results_too_large_for_any_cache():
    def spread(x, w):
        y = x @ w
        return y + 1, y * 2, tg.where(y > 0, x[:, :1], 0)

    check(spread, (22_001, 3), (3, 48))


@pytest.mark.parametrize(("rows", "width"), [(1000, 8), (203, 3), (45, 16), (4099, 5)])
def test_short_rows_share_a_vector(rows, width):
    def chain(x, y, w):
        z = tg.nn.softplus(tg.sin(x * w) + y[:, None])
        return z.sum(0), tg.where(w > 0, z, x), tg.nn.softmax(x * w, 0), x + y[:, None] * w

    check(chain, (rows, width), (rows,), (width,), open_axes=[0] * (width == 5))


@pytest.mark.parametrize("size", [8, 300])
def test_a_backward_pass_finds_the_maximum_again(size):
    def peaks(x, offset, trips):
        total = tg.zeros(())
        for _ in range(trips):
            scaled = x * (1.1 + total / 100)
            total = total + tg.max(scaled + offset) + tg.sum(scaled) / 1000
        return total

    x, offset = np.random.default_rng(0).standard_normal((2, size))
    args = x, offset, tg.asarray(30)
    assert_close(tg.function(tg.grad(peaks))(*args), tg.grad(peaks)(*args))


@pytest.mark.parametrize("shape", [(5000,), (1000, 8)])
def test_a_loss_and_its_gradient_are_one_pass_with_one_exponential(shape, monkeypatch):
    def loss(x):
        return (tg.nn.softplus(x * x - 2).sum() - 1) * 3

    loops = spy(monkeypatch, lowering, "Formula")
    check(tg.value_and_grad(loss), shape)
    (ops,) = [[step.op for step in loop.steps] for loop in loops]
    assert ops.count("decay") == 1 and {"logaddexp_from_decay", "logistic_from_decay"} <= {*ops}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logaddexp_and_its_slopes_at_the_extremes(dtype):
    def f(a, b):
        sums = [tg.logaddexp(a, b), tg.logaddexp(0, a), tg.logaddexp(a, -np.inf)]
        pairs = [lambda a: (a, b), lambda a: (0, a), lambda a: (a, np.inf)]
        return sums, [
            tg.grad(lambda a, pair=pair: tg.logaddexp(*pair(a)).sum())(a) for pair in pairs
        ]

    sizes = np.array([0, 1e-30, 1, 20, 90, 800, 1e30, np.inf, np.nan], dtype)
    a, b = map(tg.asarray, np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2))
    assert_close(tg.function(f)(a, b), f(a, b), rtol=4 * np.finfo(dtype).eps, atol=1e-38)
