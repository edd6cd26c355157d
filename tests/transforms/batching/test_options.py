"""The options of `batch`, its reports, and what it says when a member fails."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg

STRATEGIES = [
    {"backend": "native", "stackless": True},
    {"backend": "native", "stackless": False},
    {"backend": "numpy", "stackless": True},
    {"backend": "numpy", "stackless": False},
    {"backend": "xla"},
]
each_strategy = pytest.mark.parametrize("options", STRATEGIES, ids=str)
each_way = pytest.mark.parametrize("options", [*STRATEGIES, {"dry_run": True}], ids=str)


def fib(n):
    return n if n <= 1 else fib(n - 1) + fib(n - 2)


def descend(n):
    return n if n == 0 else descend(n - 1) + 1


def test_with_options_keeps_what_it_compiled():
    f = tg.batch(fib, backend="numpy")
    for _ in range(2):
        assert f.with_options(stackless=False)([5, 6]).numpy().tolist() == [5, 8]
    assert (f.trace_count, f.with_options(stackless=False).trace_count) == (0, 1)
    assert f.with_options(stackless=False).with_options(stackless=None) is f


def test_with_options_on_a_method():
    class Scaler:
        factor = 3

        @tg.batch(backend="numpy")
        def scale(self, x):
            return self.factor * x

    assert_close(Scaler().scale.with_options(dry_run=True)([1, 2]), np.array([3, 6]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stack": 3}, TypeError, "no option 'stack'; it has backend"),
        ({"backend": "gpu"}, ValueError, "unknown back end"),
        ({"stackless": 0}, TypeError, "stackless is True, False or None"),
        ({"dry_run": None}, TypeError, "dry_run is True or False"),
        ({"max_stack_depth": 2.0}, TypeError, "max_stack_depth is an integer"),
        ({"max_stack_depth": 0}, ValueError, "max_stack_depth must be from 1"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        tg.batch(fib).with_options(**options)


def test_a_dry_run_is_plain_python_all_the_way_down():
    seen = []

    def note(x):
        seen.append(float(x))
        return x + 1

    inner, rows = tg.batch(note), np.arange(4.0).reshape(2, 2)
    assert_close(tg.batch(tg.function(lambda row: inner(row)), dry_run=True)(rows), rows + 1)
    assert seen == [0, 1, 2, 3]
    assert_close(
        tg.function(lambda x: inner.with_options(dry_run=True)(x) * 2)(rows[0]), np.array([2, 4])
    )
    assert seen[4:] == [0, 1]


@each_strategy
def test_max_stack_depth_names_the_function_and_the_member(options):
    f = tg.batch(descend, max_stack_depth=5, **options)
    assert f([4, 0, 2, 1, 3]).numpy().tolist() == [4, 0, 2, 1, 3]
    with pytest.raises(RecursionError) as caught:
        f([4, 0, 5, 1, 9])
    expected = "recursion in descend went past max_stack_depth=5, in member 2 of the batch"
    assert str(caught.value) == expected


@each_strategy
def test_max_stack_depth_counts_each_function_of_a_cycle(options):
    def first(n, way):
        if n == 0:
            return n
        return first(n * 0, way) + 1 if way else second(n - 1, way) + 1

    def second(n, way):
        return n if n == 0 else third(n - 1, way) + 1

    def third(n, way):
        return n if n == 0 else first(n - 1, way) + 1

    for limit in (4, 5, 6):  # `first(n, False)` has n + 1 calls open at its deepest.
        f = tg.batch(first, max_stack_depth=limit, **options)
        assert f([limit - 1, 9], [False, True]).tolist() == [limit - 1, 1]
        with pytest.raises(RecursionError, match=f"max_stack_depth={limit}, in member 0"):
            f([limit, 9], [False, True])


def test_max_stack_depth_holds_under_derivatives():
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    f = tg.batch(tg.grad(power), max_stack_depth=3, backend="numpy")
    assert_close(f([2.0, 2.0], [3, 1]), np.array([12.0, 1.0]))
    with pytest.raises(RecursionError, match="member 1"):
        f([2.0, 2.0], [3, 4])


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_stacks_grow_until_the_limit_that_the_user_may_lift(backend):
    f = tg.batch(descend, backend=backend, stackless=False)
    assert f([3, 20_000]).numpy().tolist() == [3, 20_000]
    with pytest.raises(RecursionError, match=r"descend is over 50000 calls deep.*member 1"):
        f([3, -1])
    assert int(f.with_options(max_stack_depth=70_000)([3, 60_000])[1]) == 60_000


@each_way
def test_an_error_names_the_first_member_that_fails(options):
    table = tg.arange(5.0)

    def look_up(i):
        if i == 7:
            raise KeyError(f"no entry {i}")
        return table[i]

    f = tg.batch(look_up, **options)
    with pytest.raises(KeyError) as caught:
        f([0, 1, 2, 7, 9, 1])
    assert caught.value.args == ("no entry 7",)
    assert "in member 3 of the batch" in caught.value.__notes__
    with pytest.raises(IndexError, match=r"(?s)index 9 is out of bounds.*in member 4 of"):
        f([0, 1, 2, 3, 9, 7])


def test_an_error_in_a_nested_batch_names_both_members_and_prints_once(capsys):
    def check(x):
        assert x < 7, "too large"
        return x

    @tg.function
    def f(x):
        print("start")
        return tg.batch(tg.batch(check))(x + 1)

    with pytest.raises(AssertionError, match="too large") as caught:
        f(np.arange(12).reshape(3, 4))
    assert caught.value.__notes__[-2:] == [f"in member {n} of the batch" for n in (2, 1)]
    assert capsys.readouterr().out == "start\n"


def test_an_error_outside_the_batch_names_no_member():
    f = tg.function(lambda x: tg.batch(tg.sin)(x)[x.astype(int)[0]], backend="numpy")
    with pytest.raises(IndexError) as caught:
        f(np.array([5.0, 1.0]))
    assert not any("member" in note for note in caught.value.__notes__)


@each_way
def test_bad_batches(options):
    total = tg.Variable(0.0)
    with pytest.raises(ValueError, match="differ in their number of members"):
        tg.batch(tg.add, **options)([1, 2], [1, 2, 3])
    with pytest.raises(tg.StagingError, match="the members of a batch all assign to"):
        tg.batch(lambda x: total.assign(x), **options)([1.0, 2.0])
    assert float(total) == 0
    error = tg.StagingError if options.get("backend") == "xla" else ValueError
    with pytest.raises(error, match=r"shape of a result differs between members|depends on"):
        tg.batch(lambda n: tg.arange(n), **options)([1, 2])


def walk(depth):
    if depth == 0 or tg.random.uniform() < 0.3:
        return tg.random.normal()
    return walk(depth - 1) + walk(depth - 1)


@each_strategy
def test_random_draws_depend_on_neither_the_strategy_nor_the_gang(options):
    def draw(size, **options):
        tg.random.seed(3)
        return tg.batch(walk, **options)(np.arange(size) % 4)[:9], tg.random.uniform()

    assert_close(draw(300, **options), draw(9, dry_run=True))


def test_explain_shows_blocks_and_storage():
    f = tg.batch(fib, stackless=False, backend="numpy")
    f([3, 4])
    listing = f.explain().partition("program member")[2]
    assert "call fib at block" in listing
    # The argument, the first call's result and the return address; the last is pushed only once.
    assert listing.partition("  stack: ")[2].splitlines()[0].count("%") == 3
    pushes = [line.count("%") for line in listing.splitlines() if line.strip().startswith("push")]
    assert sorted(pushes) == [1, 2]
    assert "program member" not in f.with_options(stackless=True).explain()


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_utilisation_shows_where_members_diverge(backend):
    def count_down(n):
        total = n * 0.0
        while n > 0:
            total = tg.sin(total + n)
            n = n - 1
        return total

    report = tg.batch(count_down, backend=backend).utilisation([1, 1, 1, 1, 1, 1, 1, 9])
    (loop,) = [block for block in report if block.busy == 16]
    line = count_down.__code__.co_firstlineno + 3
    assert loop.first_line <= line <= loop.last_line
    assert loop.utilisation == loop.busy / loop.lanes <= 16 / 40
    assert f"test_options.py:{loop.first_line}-" in str(report)


def test_notes_do_not_pile_up_from_call_to_call():
    import distributed  # noqa: F401  (it changes how exceptions are copied)

    def check(x):
        assert x < 7
        return x

    f = tg.batch(check, backend="numpy")
    for values, member in [([1, 9], 1), ([9, 1], 0)]:
        with pytest.raises(AssertionError) as caught:
            f(values)
        assert caught.value.__notes__[1:] == [f"in member {member} of the batch"]
