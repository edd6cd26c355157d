"""In a loop that counts down to zero, the members of a batch end together."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg
from tests.native.compared import before_fusion
from tigon.graph.ir import all_nodes
from tigon.ops.array.gather_scatter import gather_p

TABLE = np.linspace(0.5, 1.5, 8)
TRIPS = np.array([3, 0, 7, -2, 1, 7, 4, 2, 5])
XS = np.linspace(0.2, 3.1, len(TRIPS))


def horner(n, x):
    total = x
    while n > 0:
        total = total * x + tg.asarray(TABLE)[n]
        n -= 1
    return total, n


def in_a_branch(n, x):
    return horner(n, x) if x > 1 else (x, n + 100)


def with_a_shared_count(n, x):
    count = tg.asarray(0)
    while n > 0:
        x, count, n = x * 0.5 + count, count + 1, n - 1
    return x, count


def by_twos(n, x):
    while n > 0:
        x, n = x + n, n - 2
    return x, n


def nested(n, x):
    while n > 0:
        x, n = tg.sin(horner(n, x)[0]), n - 1
    return x, n


def pointers(f, *args):
    """How many indices each gather of the native code has."""
    traced = f.get_concrete_function(*args)._traced.callee.function
    gathers = [node for node in all_nodes(before_fusion(traced)) if node.primitive is gather_p]
    return {node.inputs[-1].type.size for node in gathers}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [horner, in_a_branch, with_a_shared_count, by_twos, nested])
def test_each_member_gets_its_own_answer(f, backend):
    assert_close(tg.batch(f, backend=backend)(TRIPS, XS), one_by_one(f, TRIPS, XS))


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_idle_member_does_not_lengthen_the_loop(backend):
    trips = np.where(XS > 1, TRIPS, 10**12)
    assert_close(
        tg.batch(in_a_branch, backend=backend)(trips, XS), one_by_one(in_a_branch, trips, XS)
    )


def shrink(x):
    while x > 0.3:
        x = x * 0.6 if x > 1 else tg.sin(x) * 0.8
    return x


def in_reverse_mode(f):
    """`grad` would take forward mode for a scalar."""
    return lambda x: tg.grad(lambda v: f(v.sum()))(x[None]).sum()


def shrink_twice(x):
    return shrink(shrink(x) * 20 * x)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [shrink, shrink_twice])
def test_gradients(f, backend):
    expected = np.array([finite_difference(f, x) for x in XS])
    assert_close(tg.batch(in_reverse_mode(f), backend=backend)(XS), expected, rtol=1e-6)


def test_members_share_the_counter_and_the_stack_pointer():
    assert pointers(tg.batch(horner), TRIPS, XS) == {1}
    assert pointers(tg.batch(in_reverse_mode(shrink)), XS) == {1}
