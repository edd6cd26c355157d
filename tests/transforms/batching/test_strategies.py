"""Every program, on every back end and with both strategies, gives what a dry run gives."""

import functools

import numpy as np
import pytest
from support import EXHAUSTIVE, assert_close, finite_difference

import tigon as tg

BACKENDS = ["native", "numpy", "xla", "tensorflow"]
HAS_RECURSION = {"native", "numpy"}

rng = np.random.default_rng(0)
COUNTS, REALS = rng.integers(0, 7, 11), rng.uniform(0.2, 1.5, 11)
MATRIX = rng.normal(size=(12, 12)) / 4


def constant(n, x, w):
    return 2.5


def single_branch(n, x, w):
    if n > 3:
        x = tg.sin(x) * w[0, 0]
    return x


def fibonacci(n, x, w):
    if n <= 1:
        return x * w[0, 1] + n
    return fibonacci(n - 1, x, w) + fibonacci(n - 2, x * x, w)


def even(n, x, w):
    return x if n == 0 else tg.cos(odd(n - 1, x * w[1, 1], w))


def odd(n, x, w):
    return -x if n == 0 else even(n - 1, x + 1, w) * x


def ackermann(m, n):
    if m == 0:
        return n + 1
    if n == 0:
        return ackermann(m - 1, n + 1)
    return ackermann(m - 1, ackermann(m, n - 1))


def small_ackermann(n, x, w):
    return ackermann(n % 3, n // 2)


def nested_tuples(n, x, w):
    if n == 0:
        return (x, {"count": n, "row": w[0] * x})
    y, rest = nested_tuples(n - 1, x / 2, w)
    return (y * x, {"count": rest["count"] + 1, "row": tg.tanh(w @ rest["row"]) + y})


def grow(depth, state, w):
    """Doubles a trajectory as NUTS does, and gives up on the second half at times."""
    if depth == 0:
        state = tg.tanh(w @ state + 0.1)
        return state, state[0] < 0.25
    state, go_on = grow(depth - 1, state, w)
    if go_on:
        other, go_on = grow(depth - 1, state, w)
        state = (state + other) / 2
    return state, go_on


def tree_doubling(n, x, w):
    state, depth, go_on = w[2] * x, n * 0, n > 0
    while go_on and depth < n - 2:
        state, go_on = grow(depth, state, w)
        depth += 1
    return state


RECURSIVE = [fibonacci, even, small_ackermann, nested_tuples, tree_doubling]
PROGRAMS = [constant, single_branch, *RECURSIVE]


def real_total(result):
    leaves = [tg.asarray(leaf) for leaf in tg.core.tree.flatten(result)[0]]
    return sum(tg.sin(leaf).sum() for leaf in leaves if leaf.dtype.kind == "f")


def loss_of(batched):
    return lambda x, w: real_total(batched(COUNTS, x, w))


def outcome(program, **options):
    """The results and, where they are real, the gradients for a member's and a shared argument."""
    batched = tg.batch(program, (0, 0, None), **options)
    if program is small_ackermann:
        return batched(COUNTS, REALS, MATRIX)
    return batched(COUNTS, REALS, MATRIX), tg.grad(loss_of(batched), (0, 1))(REALS, MATRIX)


@functools.cache
def dry_run(program):
    return outcome(program, dry_run=True)


@pytest.mark.parametrize("stackless", [True, False], ids=["stackless", "program counter"])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_it_matches_a_dry_run(program, backend, stackless):
    if (
        program in (nested_tuples, tree_doubling)
        and backend == "xla"
        and not (stackless or EXHAUSTIVE)
    ):
        pytest.skip("slow")
    if stackless and program in RECURSIVE and backend not in HAS_RECURSION:
        with pytest.raises(tg.StagingError, match="leave `stackless` out"):
            outcome(program, backend=backend, stackless=True)
    else:
        assert_close(outcome(program, backend=backend, stackless=stackless), dry_run(program))


@pytest.mark.parametrize("program", [fibonacci, tree_doubling])
def test_the_dry_run_matches_finite_differences(program):
    loss = loss_of(tg.batch(program, (0, 0, None), dry_run=True))
    of_members, of_shared = dry_run(program)[1]
    assert_close(of_members, finite_difference(lambda x: loss(x, MATRIX), REALS), 1e-5, 1e-6)
    direction = rng.normal(size=MATRIX.shape)
    along = finite_difference(lambda t: loss(REALS, MATRIX + t * direction), 0.0)
    assert_close((of_shared * direction).sum(), along, 1e-5, 1e-6)
