"""A library call that the prelude makes ahead of its turn does not show."""

import array
import atexit
import collections
import functools
import io
import json
import logging
import sqlite3
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from scipy import optimize, stats
from staging.series import outcome, series

import tigon as tg

SIGNS = [tg.asarray(value) for value in (1.0, -1.0, 2.0, -2.0)]


def in_a_branch(x, use):
    return x * bool(use()) if x < 0 else x


def after_a_check(x, use):
    assert x < 0
    return x * bool(use())


def after_a_print(x, use):
    print("first")
    return x * bool(use())


def root_with(effect):
    return lambda: optimize.brentq(lambda v: effect() or v - 1, 0, 2)


VISIBLE = {
    "prints": lambda: pd.DataFrame({"a": [1]}).info(),
    "warns": lambda: stats.pearsonr([1, 1, 1], [1, 2, 3]),
    "calls back": root_with(lambda: print("step")),
    "writes": lambda: Path("out.txt").write_text("done"),
}


@pytest.mark.parametrize("where", [in_a_branch, after_a_check, after_a_print])
@pytest.mark.parametrize("use", VISIBLE.values(), ids=VISIBLE)
def test_output_keeps_its_place(use, where, tmp_path, monkeypatch, capsys):
    @series(eager_calls=len(SIGNS))
    def program(stage):
        f = stage(where)
        for x in SIGNS:
            yield outcome(f, x, use), Path("out.txt").exists()

    program(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(("where", "eager_calls"), [(in_a_branch, 4), (after_a_check, 2)])
@pytest.mark.parametrize("kind", ["object", "callback"])
def test_changes_are_taken_back(kind, where, eager_calls, tmp_path, monkeypatch, capsys):
    @series(eager_calls=eager_calls)
    def program(stage):
        counted, steps = mock.Mock(return_value=1), 0

        def step(v):
            nonlocal steps
            steps += 1
            return v - 1

        uses = {"object": lambda: counted(), "callback": lambda: optimize.brentq(step, 0, 2)}
        f = stage(where)
        for x in SIGNS:
            yield outcome(f, x, uses[kind]), counted.call_count, steps

    program(tmp_path, monkeypatch, capsys)


@pytest.mark.parametrize(("where", "eager_calls"), [(after_a_check, 0), (after_a_print, 1)])
def test_a_cache_is_filled_in_its_turn(where, eager_calls, tmp_path, monkeypatch, capsys):
    @series(eager_calls=eager_calls)
    def program(stage):
        load = functools.cache(lambda: print("load"))
        f = stage(where)
        yield from (outcome(f, x, load) for x in SIGNS)

    program(tmp_path, monkeypatch, capsys)


@series(eager_calls=4)
def test_a_file_that_is_dropped_is_closed(stage):
    history = {"loss": []}

    @stage
    def f(x):
        history["loss"].append(1)
        json.dump(history, open("history.json", "w"))  # noqa: SIM115

    for x in SIGNS:
        f(x)
        yield Path("history.json").read_text()


@series()
def test_a_logger_shows_an_object_as_it_was(stage):
    logger = logging.Logger("shown")
    logger.addHandler(logging.StreamHandler(sys.stdout))

    @stage
    def f(x):
        seen = {1}
        logger.warning("%s", seen)
        seen.add(2)

    yield from map(f, SIGNS)


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table runs (loss)")
    insert = lambda: connection.execute("insert into runs values (1)")  # noqa: E731
    atexit.register(connection.close)  # From Python 3.13 on, one that is only dropped warns.
    return insert, lambda: connection.total_changes


def event():
    flag = threading.Event()
    return lambda: flag.set(), flag.is_set


def numbers():
    kept = array.array("d")
    return lambda: kept.append(1.0), kept.tolist


@pytest.mark.parametrize("make", [database, event, numbers])
def test_state_that_no_copy_holds_is_not_tried(make, tmp_path, monkeypatch, capsys):
    @series(eager_calls=len(SIGNS) if make is not event else 2)
    def program(stage):
        f, (change, read) = stage(in_a_branch), make()
        for x in SIGNS:
            yield f(x, change), read()

    program(tmp_path, monkeypatch, capsys)


@series(eager_calls=2 * len(SIGNS))
def test_an_object_that_keeps_a_tensor(stage):
    counted, kept = mock.Mock(return_value=None), collections.UserList()
    functions = stage(lambda x: counted(x)), stage(lambda x: kept.append(x))
    for x in SIGNS:
        yield [f(x) for f in functions], counted.call_count, kept.data


@series(eager_calls=1)
def test_a_future_gets_the_real_tensor(stage):
    future = Future()
    stage(lambda x: future.set_result(x + 1))(SIGNS[0])
    yield future.result()


@series(eager_calls=len(SIGNS))
def test_an_assignment_to_stdout(stage):
    @stage
    def f(x):
        kept, sys.stdout = sys.stdout, io.StringIO()
        print("hidden")
        sys.stdout = kept

    yield from map(f, SIGNS)
