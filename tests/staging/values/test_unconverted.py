"""The user's code that Python or a library calls by itself has its effects on every call."""

import copy
import dataclasses
import enum
import functools
import gc
import heapq
import json
import operator
import os
import pathlib
import random
import re
import statistics
import sys
from collections import defaultdict, deque
from collections.abc import Mapping
from unittest import mock

import numpy as np
import pytest
from staging.series import outcome, series

import tigon as tg
from tigon.staging.values import unconverted

SIGNS = [tg.asarray(value) for value in (1.0, -1.0, -2.0, 3.0)]
SEEN = []


def printing(*_):
    print("called")
    return 1


def asking(*_):
    return int(os.environ["TIGON_TEST_SETTING"])


def drawing(*_):
    return random.randint(1, 9)


def appending(*_):
    SEEN.append(1)
    return 1


def class_body(effect):
    class Settings:
        scale = effect()

    return Settings.scale


def without_source(effect):
    exec("def helper(): return effect()", namespace := {"effect": effect})
    return namespace["helper"]


def with_method(name, effect, *bases):
    return type("Thing", bases, {name: lambda *args, **_: effect()})()


def as_mapping(effect):
    class Table(Mapping):
        __iter__ = __len__ = None

        def __getitem__(self, key):
            return effect()

    return Table()


def as_enum(effect):
    class Mode(enum.Enum):
        ONLY = 0

        @classmethod
        def _missing_(cls, value):
            return effect() and cls.ONLY

    return Mode


def as_field(effect):
    @dataclasses.dataclass
    class Made:
        n: int = dataclasses.field(default_factory=effect, init=False)

    return Made


# Each prepares something from the effect, and then uses it inside the staged function.
CALLERS = {
    "re.sub": (lambda e: lambda m: str(e()), lambda f: int(re.sub("a", f, "a"))),
    "default=": (lambda e: e, lambda f: int(json.dumps({1}, default=f))),
    "key=": (lambda e: e, lambda f: heapq.nsmallest(1, [1, 2], key=f)[0]),
    "cmp_to_key": (functools.cmp_to_key, lambda key: sorted([1, 2], key=key)[0]),
    "hash": (lambda e: with_method("__hash__", e), lambda x: len({x})),
    "eq": (lambda e: with_method("__eq__", e), lambda x: float(1 in [x])),
    "getattr": (lambda e: with_method("__getattr__", e), lambda x: x.scale),
    "index": (lambda e: with_method("__index__", e), lambda x: list(range(10))[x]),
    "deepcopy": (lambda e: with_method("__deepcopy__", e), copy.deepcopy),
    "methodcaller": (lambda e: with_method("get", e), operator.methodcaller("get")),
    "mapping": (as_mapping, lambda table: table.get("a")),
    "enum": (as_enum, lambda mode: mode(7).value),
    "field": (as_field, lambda made: made().n),
    "class body": (lambda e: e, class_body),
    "no source": (without_source, lambda helper: helper()),
}


@pytest.mark.parametrize("effect", [printing, asking, drawing, appending])
@pytest.mark.parametrize("caller", CALLERS)
def test_effects_happen_where_the_program_gets_to(caller, effect, tmp_path, monkeypatch, capsys):
    prepare, use = CALLERS[caller]

    @series(eager_calls=len(SIGNS))
    def program(stage):
        random.seed(0)
        SEEN.clear()
        prepared = prepare(effect)
        f = stage(lambda x: x * use(prepared) if x < 0 else x)
        for n, x in enumerate(SIGNS):
            os.environ["TIGON_TEST_SETTING"] = str(n + 1)
            yield f(x), len(SEEN)

    program(tmp_path, monkeypatch, capsys)


@series(traces=1)
def test_code_that_only_computes_is_compiled(stage):
    @dataclasses.dataclass
    class Job:
        cost: float

        def __lt__(self, other):
            return np.sqrt(self.cost) < np.sqrt(other.cost)

    jobs = [Job(4.0), Job(1.0)]
    yield from map(stage(lambda x: x * sorted(jobs)[0].cost), SIGNS)


def test_the_hooks_of_a_debugger_are_left_as_they_were():
    before = sys.gettrace(), sys.getprofile()
    for effect in (printing, lambda *_: 1):
        tg.function(lambda x, key: x * heapq.nsmallest(1, [1, 2], key=key)[0])(SIGNS[0], effect)
        assert (sys.gettrace(), sys.getprofile()) == before


@series()
def test_missing_is_converted(stage):
    table = type("Table", (dict,), {"__missing__": lambda _, key: printing() * asking()})()
    yield from map(stage(lambda x: x * table["a"] if x < 0 else x), SIGNS)


@series()
def test_a_library_call_on_a_value_that_the_function_made_happens_once(stage):
    class Shape:
        @functools.singledispatchmethod
        def scale(self, by):
            return printing() * asking()

    shape = Shape()
    random.seed(0)
    f = stage(lambda x: x * shape.scale(1) + statistics.NormalDist().samples(1)[0])
    yield from map(f, SIGNS)


@series()
def test_code_that_is_replaced(stage):
    def helper(x):
        return x

    class Layer:
        scale = property(lambda self: 1)

        def __init__(self):
            self.shift = 0

        def __call__(self, x):
            return x

        def __mul__(self, x):
            return x

    class Other(Layer):
        def __mul__(self, x):
            return 7 * x

    layer = Layer()
    f = stage(lambda x: layer * layer(helper(x)) * layer.scale + Layer().shift)
    changes = [
        (helper, "__code__", (lambda x: 2 * x).__code__),
        (Layer, "scale", property(lambda self: 3)),
        (Layer, "__init__", lambda self: setattr(self, "shift", 1)),
        (Layer, "__call__", lambda self, x: 5 * x),
        (Layer, "__mul__", lambda self, x: -x),
        (layer, "__class__", Other),
    ]
    yield f(SIGNS[0])
    for change in changes:
        setattr(*change)
        yield f(SIGNS[0])


@series()
def test_a_library_function_that_is_patched(stage):
    f = stage(lambda x: x * random.random())
    random.seed(0)
    yield f(SIGNS[0])
    with mock.patch("random.random", return_value=0.5):
        yield f(SIGNS[0])
    yield f(SIGNS[0])


@series()
def test_what_is_not_among_the_items_is_guarded_too(stage):
    table, holder = defaultdict(float), type("Holder", (), {})()
    f = stage(lambda x: (x * table["a"] * holder.recent.maxlen, len(dir(holder))))
    for n in range(1, 4):
        table.clear()
        table.default_factory, holder.recent = functools.partial(float, n), deque(maxlen=n)
        setattr(holder, f"field{n}", n)
        yield f(SIGNS[0])


@series()
def test_a_name_that_is_defined_later(stage):
    f = stage(lambda x: x * late if x < 0 else x)
    yield outcome(f, SIGNS[1])
    late = 2.0
    yield f(SIGNS[1])


@series(eager_calls=2)
def test_an_error_from_outside_is_raised_itself(stage):
    stop = ValueError("stop")

    @stage
    def f(x):
        if x < 0:
            raise stop

    for x in SIGNS:
        try:
            yield f(x)
        except ValueError as error:
            yield error is stop


@series()
def test_a_class_that_is_raised_bare(stage):
    class Failure(Exception):
        def __init__(self):
            print("made")

    @stage
    def f(x):
        if x < 0:
            raise Failure

    yield from (outcome(f, x) for x in SIGNS)


@series()
def test_an_error_keeps_its_slots(stage):
    @stage
    def f(x):
        if x < 0:
            raise np.exceptions.AxisError(3, 2)

    for x in SIGNS:
        try:
            yield f(x)
        except np.exceptions.AxisError as error:
            yield error.axis, str(error)


@series(eager_calls=2)
def test_an_error_gets_its_fields(stage):
    @stage
    def f(x):
        if x < 0:
            raise OSError(2, f"no file for {x}", "name")

    for x in SIGNS:
        try:
            yield f(x)
        except OSError as error:
            yield error.errno, error.strerror, error.filename


@series(eager_calls=len(SIGNS))
def test_an_exit_waits_for_its_branch(stage):
    @stage
    def f(x):
        print("start")
        if x < 0:
            raise SystemExit(3)

    for x in SIGNS:
        try:
            yield f(x)
        except SystemExit as error:
            yield error.code


@series()
def test_defaults_that_are_equal_and_yet_differ(stage):
    def describe(a=1, *, b=1):
        return repr((a, b))

    f = stage(lambda x: describe())
    for a, b in ((1, 1), (1.0, 1), (1.0, True)):
        describe.__defaults__, describe.__kwdefaults__["b"] = (a,), b
        yield f(SIGNS[0])


class Keyed:
    def __init__(self, key):
        self.key = key

    def __eq__(self, other):
        return self.key == other.key

    def __hash__(self):
        return hash(self.key)


@series()
def test_a_set_display_follows_the_keys_that_it_unpacks(stage):
    items = [Keyed(1), Keyed(2), Keyed(3)]
    f = stage(lambda x: (len({*items}), len({0, *iter(items[1:]), *items[:1]})))
    for key in (1, 1, 3, 2, 5):
        items[0].key = key
        yield f(SIGNS[0])


@series(eager_calls=len(SIGNS))
def test_a_fallback_does_not_read_again_in_a_replaced_dataclass(stage):
    path = pathlib.Path("count")
    path.write_text("0")

    @dataclasses.dataclass
    class Count:
        step: int

        def __post_init__(self):
            self.next = int(path.read_text()) + self.step

    count = Count(0)

    @stage
    def f(x):
        path.write_text(str(dataclasses.replace(count, step=1).next))
        return sorted([1], key=printing) if x > 0 else heapq.nsmallest(1, [1], key=printing)

    for x in SIGNS:
        yield f(x), path.read_text()


def test_garbage_that_ends_during_a_trace_is_no_part_of_it(monkeypatch):
    def pending():
        try:
            yield
        finally:
            SEEN.append("closed")

    def watch_and_collect():
        monkeypatch.undo()
        next(generator := pending())
        cycle = [generator]
        cycle.append(cycle)
        del generator, cycle
        unconverted.watch_unconverted()
        gc.collect()

    SEEN.clear()
    monkeypatch.setattr(unconverted, "watch_unconverted", watch_and_collect)
    items = [Keyed(1), Keyed(1)]
    f = tg.function(lambda x: x * len(set(items)))
    assert f(SIGNS[0]) == 1 and SEEN == ["closed"] and f.trace_count == 1
