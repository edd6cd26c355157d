"""Derivatives and batches of code that updates arrays, against finite differences and loops."""

import numpy as np
import pytest

import tigon as tg

SOURCE, START = np.sin(np.arange(12.0)), np.linspace(0.2, 0.5, 6)
ON_NUMPY = {"backend": "numpy"}


def wave(c):
    u, old, trace = np.zeros(len(c)), np.zeros(len(c)), np.zeros(len(SOURCE))
    for t in range(len(SOURCE)):
        old[1:-1] = 2 * u[1:-1] - old[1:-1] + c[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        old[2] += SOURCE[t]
        u, old = old, u
        trace[t] = u[-3]
    return trace


def misfit(c):
    return (wave(c) ** 2).sum()


def updates_its_argument(x):
    for i in range(1, len(x)):
        x[i] = x[i] * 0.5 + np.sin(x[i - 1])
    y, z = x[0] * np.ones(3), np.array([x[0], x[1], 2.0])
    y[0] = x[-1]
    z[1:] *= y[1:]
    np.add.at(y, [0, 0], z[1:])
    return x.sum() + y @ z


def advance(position, velocity):
    position += velocity * velocity


staged_wave, staged_advance = tg.jit(wave, **ON_NUMPY), tg.jit(advance, **ON_NUMPY)


def calls_staged_functions(x):
    position, speeds = np.ones(6), x * 1.0
    speeds[0] = 0.3
    staged_advance(position, x)
    advance(x, position)
    staged_advance(x, position)
    trace = staged_wave(speeds)
    trace[0] = 1
    return position @ x + trace @ trace


def differences(f, x):
    return np.array([(f(x + 1e-6 * e) - f(x - 1e-6 * e)) / 2e-6 for e in np.eye(len(x))])


def pair(x):
    return np.stack([x, x])


WAYS = {
    "eager": lambda f, x: tg.grad(f)(x),
    "staged outside": lambda f, x: tg.jit(tg.grad(f), **ON_NUMPY)(x),
    "staged inside": lambda f, x: tg.grad(tg.jit(f, **ON_NUMPY))(x),
    "forward": lambda f, x: [tg.jvp(f, (x,), (e,))[1] for e in np.eye(len(x))],
    "batch of gradients": lambda f, x: tg.batch(tg.grad(f), **ON_NUMPY)(pair(x))[1],
    "eager batch": lambda f, x: tg.batch(tg.grad(f), dry_run=True)(pair(x))[1],
    "gradient of a batch": lambda f, x: tg.grad(lambda y: tg.batch(f, **ON_NUMPY)(y)[1])(pair(x))[
        1
    ],
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("f", [misfit, updates_its_argument, calls_staged_functions])
def test_gradients(f, way):
    x = START.copy()
    assert np.allclose(np.asarray(WAYS[way](f, x)), differences(f, START), 1e-5, 1e-7)
    assert np.array_equal(x, START)


def test_one_gradient_that_updates_no_array_does_not_speak_for_all():
    tg.batch(tg.grad(tg.sum), dry_run=True)(pair(START))
    got = WAYS["eager batch"](updates_its_argument, START)
    assert np.allclose(got, WAYS["eager"](updates_its_argument, START))


def by_slices(x):
    for i in range(1, len(x) // 4):
        x[4 * i : 4 * i + 4] *= np.sin(x[4 * i - 4 : 4 * i]) + 1
    return x.sum()


def by_rows(x):
    a = x.reshape(-1, 4)
    for i in range(1, len(a)):
        a[i] += np.sin(a[i - 1]) / 2
        a[i, 1:-1] *= np.cos(a[i - 1, :1:-1])
        a[[i, i], 0] = a[0, :2]
    return a.sum()


@pytest.mark.parametrize("f", [by_slices, by_rows])
def test_gradients_of_loops_over_slices(f):
    gradient, rng = tg.jit(tg.grad(f)), np.random.default_rng(0)
    for size in (80, 120, 160):  # The last is a size that is known only at run time.
        x, direction = rng.random((2, size))
        slope = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6
        assert np.isclose(np.asarray(gradient(x)) @ direction, slope, 1e-6)


def test_each_member_has_its_own_copy_of_a_shared_argument():
    def member(i, scratch):
        scratch[i] += 1
        return scratch.cumsum()

    scratch = np.zeros(3)
    for options in (ON_NUMPY, {"dry_run": True}):
        results = tg.batch(member, (0, None), **options)(np.arange(3), scratch)
        assert results.tolist() == np.triu(np.ones((3, 3))).tolist() and not scratch.any()


@pytest.mark.parametrize("transform", [tg.grad, tg.batch, lambda f: tg.jit(tg.grad(f))])
def test_a_write_that_was_meant_for_the_caller_raises(transform):
    def f(x):
        total = x.sum()
        x[0] = total
        return total

    with pytest.raises(tg.StagingError, match="updates an argument that nothing then reads"):
        transform(f)(np.ones((2, 2)))


def test_members_may_not_overwrite_an_outer_array():
    counts = np.zeros(3)

    def member(i):
        counts[i] = 1
        return i

    with pytest.raises(tg.StagingError, match="members of a batch all assign to an array"):
        tg.batch(member, **ON_NUMPY)(np.arange(3))


def test_an_outer_array_keeps_what_an_eager_gradient_has_stored():
    buffer = np.ones((2, 2))

    def f(x):
        buffer.T[0] = x * x
        return buffer.sum()

    assert tg.grad(f)(np.array([2.0, 3.0])).tolist() == [4, 6]
    assert buffer.tolist() == [[4, 1], [9, 1]]
