"""A cache of the user's is filled only by a call that asks for it."""

import functools

import numpy as np
import pytest
from staging.series import series

import tigon as tg

SIGNS = [tg.asarray(value) for value in (1.0, 2.0, -1.0, -2.0, 3.0)]


class Scale:
    def __init__(self):
        self.base = 1.0

    @functools.cached_property
    def doubled(self):
        print("computed")
        return self.base * 2


@series(traces=2, backend="native")
def test_a_cached_property_waits_for_its_branch(stage):
    scale = Scale()
    f = stage(lambda x: x * scale.doubled if x < 0 else x)
    for n, x in enumerate(SIGNS):
        scale.base = float(n)
        yield f(x), dict(vars(scale))


@series(eager_calls=1)
def test_a_miss_after_output_repeats_none_of_it(stage):
    scale = Scale()

    @stage
    def f(x):
        print("start")
        while x < 0:
            x = x + scale.doubled
        return x

    yield from map(f, SIGNS)


@pytest.mark.parametrize("options", [{"maxsize": None}, {"maxsize": 8}, {"typed": True}])
def test_a_cached_helper_waits_for_its_branch(options, tmp_path, monkeypatch, capsys):
    @series()
    def program(stage):
        @functools.lru_cache(**options)
        def load(key, scale=1.0):
            print("load", key)
            return key * scale

        f = stage(lambda x: x * load(1) if x < 0 else x * load(2.0, scale=3.0))
        for _ in range(2):
            yield from map(f, SIGNS)
            load.cache_clear()

    program(tmp_path, monkeypatch, capsys)


@series(eager_calls=2)
def test_a_cached_helper_that_raises_runs_once_a_call(stage):
    @functools.cache
    def load():
        print("load")
        raise KeyError("none")

    @stage
    def f(x):
        try:
            return x * load() if x < 0 else x
        except KeyError:
            return -x

    yield from map(f, SIGNS)


def test_a_batch_that_misses_is_still_compiled():
    scale = Scale()
    f = tg.batch(lambda x: x * scale.doubled if x < 0 else x, backend="numpy")
    assert f(tg.asarray([1.0, -1.0])).tolist() == [1, -2]
    assert (f.trace_count, f._cache._eager_calls) == (2, 0)


def test_a_saved_function_has_every_path(tmp_path):
    scale = Scale()
    f = tg.function(lambda x: x * scale.doubled if x < 0 else x)
    assert f(SIGNS[0]) == 1
    tg.save(f.get_concrete_function(SIGNS[0]), tmp_path / "f.tigon")
    assert tg.load(tmp_path / "f.tigon")(tg.asarray(-3.0)) == -6


@series(eager_calls=len(SIGNS))
def test_a_cache_that_the_function_empties(stage):
    scale = Scale()

    @stage
    def f(x):
        y = x * scale.doubled
        scale.base += 1
        del scale.doubled
        return y

    for x in SIGNS:
        yield f(x), dict(vars(scale))


@series()
def test_a_cache_that_the_caller_empties(stage):
    scale = Scale()
    f = stage(lambda x: x * scale.doubled if x < 0 else x)
    for x in SIGNS:
        yield f(x), vars(scale).pop("doubled", None)


@series(eager_calls=2 * len(SIGNS))
def test_a_cache_that_cannot_be_staged_still_runs_its_function_once(stage):
    @functools.cache
    def load(key):
        print("load", key)
        return key

    own = stage(lambda x: (scale := Scale()) and (scale.doubled + scale.doubled if x < 0 else 0.0))
    by_number = stage(lambda x: load(int(x > 0)))
    for x in SIGNS:
        yield own(x), by_number(x)


@series(eager_calls=2)
def test_a_cleared_property_is_not_filled_ahead_of_a_write(stage):
    class Grid:
        @functools.cached_property
        def total(self):
            return self.cells.sum()

    grid = Grid()
    grid.cells = np.zeros(1)

    @stage
    def f(step):
        grid.cells[:] += step
        return grid.total

    for _ in range(2):
        yield f(np.ones(1)), f(np.ones(1))
        del grid.total


@series(eager_calls=2)
def test_a_new_objects_property_that_a_branch_has_cached(stage):
    class Box:
        n = 0

        @functools.cached_property
        def first(self):
            return self.n

    @stage
    def f(x):
        box = Box()
        y = box.first if x > 0 else 0
        box.n = 5
        return y + box.first

    yield f(tg.asarray(1.0)), f(tg.asarray(-1.0))


@series(eager_calls=2)
def test_a_cache_that_the_function_makes(stage):
    @stage
    def f(x, is_conditional):
        @functools.cache
        def power(n):
            print(n)
            return x * power(n - 1) if n else 1

        return (power(1) if is_conditional and x > 0 else 0) + power(2) + power(3)

    for x in (tg.asarray(2.0), tg.asarray(-1.0)):
        yield f(x, False), f(x, True)


@series(eager_calls=3)
def test_an_old_entry_has_not_seen_a_change(stage):
    rate = 1

    @functools.cache
    def cost(n):
        return n * rate

    f = stage(lambda x: cost(int(x)))
    yield f(tg.asarray(2))
    rate = 10
    yield f(tg.asarray(2)), f(tg.asarray(3))
