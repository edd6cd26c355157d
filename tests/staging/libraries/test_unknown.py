"""A library that staging does not know is not trusted to do nothing but compute."""

import array
import contextvars
import fractions
import gc
import heapq
import importlib.util
import itertools
import json
import os
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from staging.series import series

import tigon as tg

SIGNS = [tg.asarray(x) for x in (1.0, -2.0, 3.0, -4.0)]


def load_library():
    path = Path(__file__).parent / "site-packages" / "unknown_library.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    library = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    return library


@series()
def test_its_settings_counters_and_prints(stage):
    library = load_library()
    f = stage(lambda x: library.counted(x) if x > 0 else library.scaled(x))
    for n, x in enumerate(SIGNS):
        library.SCALE, os.environ["TIGON_TEST_SETTING"] = n + 1.0, str(n + 5)
        yield f(x), library.CALLS


@series()
def test_its_objects(stage):
    library = load_library()
    layer = library.Layer(1.0)
    f = stage(lambda x: layer(x) + library.Layer(x).norm())
    for n, x in enumerate(SIGNS):
        library.SCALE = library.Layer.bias = layer.weight = n + 1.0
        yield f(x)


@series(eager_calls=2)
def test_its_handlers_see_errors_and_nothing_happens_twice(stage):
    library, items = load_library(), tg.asarray([1.0, 2.0])
    f = stage(lambda index: library.item_or_zero(items, index))
    for index in (0, 5, 1, 7):
        yield f(tg.asarray(index)), Path("uses").read_text()


@series(eager_calls=len(SIGNS))
def test_what_would_be_refused_in_it_runs_as_plain_python(stage):
    library, stack = load_library(), [1.0, 2.0, 3.0, 4.0]
    yield from map(stage(lambda x: library.consume(x, stack)), SIGNS)


def test_a_value_that_it_needs_names_the_users_line():
    library = load_library()
    with pytest.raises(tg.StagingError, match=r"(?s)needs the value.*library.value_of\(x\)"):
        tg.function(lambda x: library.value_of(x))(SIGNS[0])


@series(eager_calls=2 * len(SIGNS))
def test_its_counters_under_a_condition(stage):
    library = load_library()
    layer = library.Layer(1.0)
    f = stage(lambda x, count: x + count() if x > 0 else x)
    for x in SIGNS:
        yield f(x, library.tick), f(x, layer.use), library.CALLS, layer.uses


@series(eager_calls=2 * len(SIGNS))
def test_an_object_in_c_that_keeps_a_tensor(stage):
    latest, kept = contextvars.ContextVar("latest"), array.array("d")
    functions = stage(lambda x: latest.set(x + 1) and None), stage(lambda x: kept.append(x))
    for x in SIGNS:
        yield [f(x) for f in functions], latest.get(), kept.tolist()


@series()
def test_a_librarys_function_as_a_callback(stage):
    @stage
    def f(x):
        heapq.nsmallest(1, ["shown"], key=print)
        return list(itertools.filterfalse(os.path.exists, ["0", "1", "2"]))

    for n, x in enumerate(SIGNS):
        Path(str(n)).touch()
        yield f(x)


@series()
def test_a_finalizer_is_added_by_each_call(stage):
    owner = [type("Owner", (), {})()]
    f = stage(lambda thing: weakref.finalize(thing, print, "ended").alive)
    yield [f(owner[0]) for _ in SIGNS]
    owner.clear()
    yield gc.collect() >= 0


@series(eager_calls=4)
def test_a_library_that_rejects_a_staged_number(stage):
    @stage
    def f(x, convert):
        try:
            return str(convert(float(x.mean())))
        except TypeError:
            return "bad"

    for x in (np.ones(2), np.arange(2.0)):
        yield f(x, json.dumps), f(x, fractions.Fraction)


@series(eager_calls=4)
def test_an_array_with_rules_of_its_own(stage):
    masked, square = np.ma.array([1.0, 2.0], mask=[0, 1]), np.ones((2, 2)).view(np.matrix)
    functions = stage(lambda x: (x * masked).sum()), stage(lambda x: np.asarray(x * square))
    for x in (np.ones(2), np.arange(2.0)):
        yield [f(x) for f in functions]
