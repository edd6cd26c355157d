"""Gangs are refilled, or run one member at a time, and no result shows which."""

import textwrap

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tests.native.compared import before_fusion, plan_for_vectors_of
from tests.native.scripts import run_script
from tigon.backends.native import gangs, refilling
from tigon.graph.ir import all_nodes
from tigon.ops.base.checks import check_p

rng = np.random.default_rng(0)
SIZE = 700
X, RATES = rng.uniform(0.002, 1.2, SIZE), rng.uniform(0.3, 1, SIZE)
INTEGERS = rng.integers(1, 3000, SIZE)
TABLE = rng.uniform(0.5, 1, 50)


def blow_up(x, rate):
    scale, steps = tg.exp(rate), 0
    while x < 1:
        x += rate * x * x
        steps += 1
    return steps, tg.sin(x * scale + rate) - x * x


def is_prime(n):
    if n % 2 == 0:
        return n == 2
    d = 3
    while d * d <= n:
        if n % d == 0:
            return False
        d += 2
    return True


def in_two_branches(x, table):
    """Values from each level are read after the loop, and the other sides index out of bounds."""
    outer = x * 3
    if x > 1:
        return table[int(x * 40)], outer
    inner, point = table[int(x * 50)], tg.stack([x, x / 2, outer])
    if x < 0.8:
        start, flips = point * inner, False
        while tg.sum(point * point) < 40:
            point, flips = point * (1 + x) + inner * x, not flips
        outer += tg.sum(point - start) if flips else point[1] ** 0.3
    return inner, outer


def with_a_break(x):
    """`last` is read after the loop, so the trip that breaks must leave it as it was."""
    last, doubled = 0, x
    for i in range(200):
        if doubled > 1:
            break
        last, doubled = i, doubled * (1 + x)
    return last, doubled


def nested(x, rate):
    total = x
    while x < 1:
        y = x
        for _ in range(int(20 * rate)):
            y = y * rate + x * x
            total += y * rate
        x *= 1.5
    return total


def recursive(x, rate):
    return x * rate + 1 if x > 1 else recursive(x * 3 + rate * x, rate) * rate - tg.log(x)


def with_a_stack(n):
    stack, top = tg.zeros(16, tg.int64), 0
    while n > 0:
        stack, top, n = stack.at[top].set(n % 3), top + n % 2, n // 3
    return stack[top // 2]


def reading_in_step(x, table):
    """Members share the counter, and so each element that they read."""
    for i in range(int(x * 40)):
        x += table[i]
    return x


def hopping(n, table):
    rows, total = table[:48].reshape(16, 3), 0.0
    while n > 0:
        row = rows[n % 16 - 8]
        total, n = total + row[0] * row[1] - row[2], n // 3
    return total


PROGRAMS = {  # The function, its arguments, and how it runs.
    "blow_up": (blow_up, (X, RATES), "refilled"),
    "float32": (blow_up, (X.astype("f4"), RATES.astype("f4")), "refilled"),
    "primes": (is_prime, (INTEGERS.astype("i4"),), "refilled"),
    "branches": (in_two_branches, (X, TABLE), "refilled"),
    "break": (with_a_break, (X,), "refilled"),
    "nested": (nested, (X, RATES), "trial"),
    "recursive": (recursive, (X, RATES), "trial"),
    "in_step": (reading_in_step, (X, TABLE), "trial"),
    "gathers": (hopping, (INTEGERS, TABLE), "trial"),
    "stack": (with_a_stack, (INTEGERS,), "scalar"),
}


def batched(f, args):
    return tg.batch(f, tuple(None if x is TABLE else 0 for x in args))


def planned(f, *args):
    return list(all_nodes(before_fusion(f.get_concrete_function(*args)._traced.callee.function)))


def schedule_of(f, *args):
    (attrs,) = [node.attrs for node in planned(f, *args) if node.primitive is gangs.gangs_p]
    return "scalar" if attrs["width"] == 1 else attrs.get("schedule", "lockstep")


def assert_same_bits(got, expected):
    assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_schedule_agrees_with_a_python_loop_and_with_scalar_code(name, monkeypatch):
    f, args, schedule = PROGRAMS[name]
    staged = batched(f, args)
    assert schedule_of(staged, *args) == schedule
    got = staged(*args)
    few = [x if x is TABLE else x[:40] for x in args]
    expected = staged.with_options(dry_run=True)(*few)
    first = tuple(y[:40] for y in got) if isinstance(got, tuple) else got[:40]
    tolerance = 1e-3 if name == "float32" else 1e-10
    assert_close(first, expected, rtol=tolerance, atol=tolerance)
    monkeypatch.setattr(gangs, "_MIN_MEMBERS", SIZE + 1)
    assert_same_bits(batched(f, args)(*args), got)
    assert_same_bits(staged(*args), got)


@pytest.mark.parametrize("vector_bytes", [16, 64])
def test_no_bit_depends_on_the_width_or_on_parking(vector_bytes, monkeypatch):
    expected = batched(in_two_branches, (X, TABLE))(X, TABLE)
    plan_for_vectors_of(monkeypatch, vector_bytes)
    monkeypatch.setattr(refilling._Parts, "patience", lambda *_: 1)
    assert_same_bits(batched(in_two_branches, (X, TABLE))(X, TABLE), expected)


@pytest.mark.parametrize("f", [blow_up, nested])
def test_any_number_of_members(f):
    staged = tg.function(lambda x, rate: [tg.batch(f)(x, rate)], [tg.TensorSpec([None])] * 2)
    assert schedule_of(staged) != "lockstep"
    (whole,) = staged(X, RATES)
    for size in (0, 1, 15, 16, 17, 33, 300):
        part = tuple(y[:size] for y in whole) if f is blow_up else whole[:size]
        assert_same_bits(staged(X[:size], RATES[:size]), [part])


def test_no_bit_depends_on_the_threads(tmp_path):
    source = """
        def f(x):
            while x < 1:
                x += 0.3 * x * x + 1e-6 * tg.sin(x)
            return x

        x = np.random.default_rng(0).uniform(1e-3, 1, 20_000)
        print(zlib.crc32(tg.batch(f)(x).numpy().tobytes()))
    """
    source = "import zlib\n" + textwrap.dedent(source)
    assert len({run_script(tmp_path, source, TIGON_NUM_THREADS=n) for n in "13"}) == 1


@pytest.mark.parametrize(("shape", "dtype"), [((9, 3), "f4"), ((9, 2, 2), "i8")])
def test_only_active_members_read_their_rows(shape, dtype):
    table = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    staged = tg.batch(lambda i, table: table[i] if i < 10 else -table[0], (0, None))
    indices = rng.choice([-9, -1, 0, 4, 8, 10, 10**9], 150)
    assert_close(
        staged(indices, table), np.array([table[i] if i < 10 else -table[0] for i in indices])
    )
    indices[77] = 9
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        staged(indices, table)


def test_each_member_draws_its_own_numbers():
    def walk(x):
        steps = 0
        while abs(x) < 2:
            x += tg.random.uniform(()) - 0.5
            steps += 1
        return steps, x

    assert schedule_of(tg.batch(walk), X) == "refilled"
    results = []
    for backend in ("native", "numpy"):
        tg.random.seed(3)
        results.append(tg.batch(walk, backend=backend)(X))
    assert_close(*results)


@pytest.mark.parametrize("stage", ["before", "inside", "after"])
def test_the_error_is_that_of_the_first_member_to_fail(stage):
    def f(x, is_bad):
        if stage == "before" and is_bad:
            raise ValueError(stage)
        while x < 1:
            x += x * x
            if stage == "inside" and is_bad and x > 0.5:
                raise ValueError(stage)
        if stage == "after" and is_bad:
            raise ValueError(stage)
        return x

    x, is_bad, staged = X.copy(), np.zeros(SIZE, bool), tg.batch(f)
    assert schedule_of(staged, x, is_bad) == "refilled"
    assert staged(x, is_bad).numpy().min() >= 1
    x[[37, 600]], is_bad[[37, 600]] = (1e-4, 0.4), True
    with pytest.raises(ValueError, match=stage) as raised:
        staged(x, is_bad)
    assert "in member 37 of the batch" in "".join(raised.value.__notes__)


@pytest.mark.parametrize("is_nested", [False, True])
def test_each_member_prints_once(is_nested, capsys):
    def f(n, x):
        print("a", n)
        x = nested(x, x) if is_nested else blow_up(x, x + 1)[1]
        print("b", n)
        return x

    staged, numbers = tg.batch(f), np.arange(SIZE)
    assert schedule_of(staged, numbers, X) == ("lockstep" if is_nested else "refilled")
    staged(numbers, X)
    expected = [f"{word} {n}" for word in "ab" for n in numbers]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(expected)


def test_gradients_for_members_and_for_a_shared_argument():
    def f(x, rate):
        return blow_up(x, rate)[1]

    def gradients(backend):
        own = tg.batch(tg.grad(f), (0, None), backend=backend)
        total = tg.grad(lambda rate: tg.batch(f, (0, None))(x, rate).sum())
        return own(x, rate), tg.function(total, backend=backend)(rate)

    x, rate = X + 0.05, np.array(0.7)
    assert schedule_of(tg.batch(tg.grad(f), (0, None)), x, rate) == "refilled"
    assert_close(gradients("native"), gradients("numpy"), rtol=1e-9, atol=1e-9)


def test_members_whose_sizes_differ_run_one_at_a_time():
    def f(x, table):
        steps = 0
        while x < 1:
            steps += 1
            x += table[:steps].sum() * x
        return x

    staged = batched(f, (X, TABLE))
    assert_close(staged(X, TABLE)[:30], staged.with_options(dry_run=True)(X[:30], TABLE))


@pytest.mark.parametrize(("start", "is_checked"), [(0, False), (2**63 - 9, True)])
def test_only_a_counter_that_can_overflow_is_checked(start, is_checked):
    def f(x):
        steps = start
        while x < 1:
            x, steps = x + x * x, steps + 1
        return steps

    assert any(node.primitive is check_p for node in planned(tg.batch(f), X)) == is_checked
