"""A library's object may show the user's state, which the function has just assigned to."""

import collections
import contextlib
import logging
import sqlite3
import sys
import types
import weakref

import numpy as np
from staging.series import outcome, series

import tigon as tg

X = tg.asarray(1.0)


@series(eager_calls=20)
def test_views_of_a_dict(stage):
    state = {"k": 0}
    proxy, values = types.MappingProxyType(state), state.values()
    items, chained = state.items(), collections.ChainMap({}, state)

    def step(x, read):
        state["k"] += x
        return read()

    for read in (
        lambda: proxy["k"],
        lambda: sum(values),
        lambda: dict(items),
        lambda: chained["k"],
    ):
        f = stage(step)
        for _ in range(5):
            yield f(X, read)


@series(eager_calls=10)
def test_weak_references_to_an_object(stage):
    class Trainer:
        steps = 0

    trainer = Trainer()
    proxy, reference = weakref.proxy(trainer), weakref.ref(trainer)

    def step(x, read):
        trainer.steps += 1
        return x * read()

    for read in (lambda: proxy.steps, lambda: reference().steps):
        f = stage(step)
        for _ in range(5):
            yield f(X, read)


@series(eager_calls=4)
def test_the_extra_of_a_log_adapter(stage):
    logger, handler, extra = logging.Logger("views"), logging.StreamHandler(sys.stdout), {"step": 0}
    handler.setFormatter(logging.Formatter("%(step)s %(message)s"))
    logger.addHandler(handler)
    adapter = logging.LoggerAdapter(logger, extra)

    @stage
    def f(x):
        extra["step"] += 1
        if x > 0:
            adapter.warning("positive")

    yield from map(f, [X] * 4)


@series()
def test_what_an_array_of_objects_holds(stage):
    cell = {"k": 0, "seen": 0}
    grid = np.array([[None, cell]])

    @stage
    def f(x):
        grid[0, 1]["seen"] += 1
        return x * grid[0][1]["k"]

    for cell["k"] in range(5):
        yield f(X), dict(cell)


@series(eager_calls=4)
def test_a_transaction_is_rolled_back_by_an_error_that_depends_on_tensors(stage):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table runs(loss)")

        @stage
        def f(x):
            with database:
                database.execute("insert into runs values(1)")
                if x < 0:
                    raise ValueError("diverged")

        for x in (X, -X, X, -X):
            yield outcome(f, x), database.execute("select count(*) from runs").fetchone()
