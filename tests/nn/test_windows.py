"""Eager code has ops of its own for windows, so they are compared with loops and staged code."""

import itertools
import tracemalloc

import numpy as np
import pytest

import tigon as tg
import tigon.tf
from tigon.nn import compiling, im2col

rng = np.random.default_rng(0)


def spread(x, kernel, stride, before, length):
    """Each element adds its multiple of the kernel to the result."""
    result = np.zeros((len(x), 40, kernel.shape[1]))
    for place, tap in itertools.product(range(x.shape[1]), range(len(kernel))):
        result[:, place * stride + tap] += x[:, place] @ kernel[tap].T
    return result[:, before : before + length]


@pytest.mark.parametrize("taps", range(1, 6))
def test_conv_transpose_for_each_stride_and_padding(taps):
    x, kernel = rng.normal(size=(2, 6, 3)), rng.normal(size=(taps, 2, 3))
    for stride in range(1, 5):
        expected = spread(x, kernel, stride, max(taps - stride, 0) // 2, 6 * stride)
        np.testing.assert_allclose(tg.nn.conv_transpose(x, kernel, stride, "same"), expected)
        for before, after in itertools.product(range(0, 9, 2), range(7)):
            if (length := 5 * stride + taps - before - after) > 0:
                found = tg.nn.conv_transpose(x, kernel, stride, [(before, after)])
                np.testing.assert_allclose(found, spread(x, kernel, stride, before, length))


def test_eager_derivatives_match_those_of_slices():
    x, kernel = tg.asarray(rng.normal(size=(1, 6, 5, 2))), rng.normal(size=(3, 2, 2, 2))

    def f(x):
        return tg.sum(tg.sin(tg.nn.conv(x, kernel, (2, 1), "same", dilation=(1, 2))))

    expected = tg.function(tg.hessian(f), backend="numpy")(x)
    np.testing.assert_allclose(tg.hessian(f)(x), expected, atol=1e-12)
    with tg.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = f(x)
    with tg.device("CPU:0"):
        placed = tape.gradient(y, x)
    np.testing.assert_allclose(placed, tape.gradient(y, x))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float32", "float64", "complex64"])
def test_a_large_choice_keeps_every_bit(dtype):
    mask, values = rng.random((64, 64)) < 0.5, (rng.normal(size=(2, 64, 64)) > 0).astype(dtype)
    if dtype.startswith("float"):
        values[0, 0, :3] = np.nan, -np.inf, -0.0
    for a, b in [(values.swapaxes(1, 2), values[1, 0]), (values[0, 0, 0], values[0])]:
        assert tg.where(mask, a, b).numpy().tobytes() == np.where(mask, a, b).tobytes()


@pytest.mark.parametrize(
    ("op", "kernel_shape"),
    [
        (lambda x, k: tg.nn.conv(x, k, (2, 1), "same", dilation=(1, 2)), (3, 2, 4, 3)),
        (lambda x, k: tg.nn.conv(x, k, 1, "same", groups=4), (3, 3, 1, 8)),
        (lambda x, k: tg.nn.conv(x, k, groups=2), (1, 1, 2, 6)),
        (lambda x, k: tg.nn.conv_transpose(x, k, 2), (3, 3, 2, 4)),
        (lambda x, k: tg.nn.max_pool(x * k, (2, 3), 2, "same"), (4,)),
        (lambda x, k: tg.nn.avg_pool(x * k, (2, 3), 2, "same"), (4,)),
        (lambda x, k: tigon.tf.nn.max_pool2d(x * k, 2, 2, "SAME"), (4,)),
        (lambda x, k: tigon.tf.nn.dropout(x * k, 0.5, [1, None, 1]), (4,)),
    ],
)
def test_an_eager_op_gives_the_same_once_it_is_compiled(op, kernel_shape, monkeypatch):
    x, kernel = tg.asarray(rng.normal(size=(2, 6, 5, 4))), tg.asarray(rng.normal(size=kernel_shape))

    def results():
        tg.random.seed(0)
        value, gradients = tg.value_and_grad(lambda *x: tg.sin(op(*x)).sum(), (0, 1))(x, kernel)
        return [value, *gradients, tg.jvp(op, (x, kernel), (x, kernel))[1]]

    expected = results()
    monkeypatch.setattr(compiling, "_MIN_WORK", 0)
    monkeypatch.setattr(compiling, "_WORK_BEFORE_COMPILING", 0)
    monkeypatch.setattr(im2col._unfold_p, "numpy", None)
    for pair in zip(results(), expected, strict=True):
        np.testing.assert_allclose(*pair, 1e-10, 1e-12)


def test_a_large_eager_convolution_does_not_copy_its_windows():
    x, kernel = tg.ones([8, 32, 32, 128], tg.float32), tg.ones([7, 7, 128, 1], tg.float32)
    gradient = tg.grad(lambda x: tg.nn.conv(x, kernel).sum())
    gradient(x)
    tracemalloc.start()
    try:
        found = gradient(x)
        assert tracemalloc.get_traced_memory()[1] < 3 * found.numpy().nbytes
    finally:
        tracemalloc.stop()
    assert found[0, [0, 1, 16], [0, 1, 16], 0].tolist() == [1, 4, 49]
