"""Appends to the lists in a table from outside need no new trace as those grow."""

import contextlib
from collections import defaultdict, deque
from types import SimpleNamespace

import numpy as np
import pytest
from staging.series import series

import tigon as tg

SIGNS = [tg.asarray(value) for value in (1.0, 2.0, -1.0, 3.0, -2.0)]


@series(traces=2)
def test_tables_of_every_kind(stage):
    given, made, late = {"loss": []}, defaultdict(list), {}
    model = SimpleNamespace(folds=[{"loss": []}, {"loss": []}])

    @stage
    def f(x):
        given["loss"].append(x)
        for name in ("a", "b", "a"):
            made[name].append(x * 2)
        late.setdefault("loss", []).append(-x)
        model.folds[-1]["loss"].append(x + 1)

    for x in SIGNS:
        yield f(x), given, dict(made), late, model.folds


@series(traces=2, eager_calls=3)
def test_under_a_tensor_condition(stage):
    history = defaultdict(list)

    @stage
    def f(x):
        if x < 0:
            history["negative"].append(x)

    for x in SIGNS:
        yield f(x), dict(history)


@series(traces=3)
def test_a_list_that_is_replaced(stage):
    history = {"loss": []}
    f = stage(lambda x: history["loss"].append(x))
    for n, x in enumerate(SIGNS):
        if n % 2:
            history["loss"] = []
        yield f(x), history


@series(traces=1)
def test_append_as_a_callback(stage):
    log = []

    @stage
    def f(x):
        with contextlib.ExitStack() as stack:
            stack.callback(log.append, "end")
            log.append(x)

    for x in SIGNS:
        yield f(x), log


def test_a_table_that_is_read_too_is_refused():
    history = {"loss": []}

    def f(x):
        history["loss"].append(x)
        return len(history["loss"])

    with pytest.raises(tg.StagingError, match="both reads"):
        tg.function(f)(SIGNS[0])


@series(traces=1)
def test_a_deque_keeps_its_last_items(stage):
    recent, negative = deque(maxlen=2), {"loss": deque(maxlen=1)}

    @stage
    def f(x):
        if x < 0:
            negative["loss"].append(x)
        recent.append(x)

    for x in SIGNS:
        yield f(x), list(recent), list(negative["loss"])


@series(eager_calls=4)
def test_each_call_appends_its_own_object(stage):
    log = []
    f = stage(lambda x, make: log.append(make(2)) if x > 0 else None)
    for make in (lambda n: {n}, lambda n: np.zeros(n)):
        yield f(tg.asarray(1.0), make), f(tg.asarray(2.0), make), log[-1] is log[-2]
