"""Library calls give fresh values, and have their effects once in each call."""

import configparser
import contextlib
import contextvars
import csv
import functools
import io
import json
import logging
import os
import pathlib
import queue
import random
import sys
import threading
import types
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse
import scipy.stats
from staging.series import outcome, series

import tigon as tg

X = tg.asarray(1.0)
SIGNS = [X, -X, X, -X, X]


@series(traces=3)
def test_the_environment(stage):
    f = stage(lambda x: x * float(os.environ["TIGON_TEST_SETTING"]) + len(os.getenv("NO_SUCH", "")))
    for os.environ["TIGON_TEST_SETTING"] in "12121":
        yield f(X)


@series(traces=2)
def test_an_error_of_a_library_is_caught_or_not(stage):
    @stage
    def f(x):
        try:
            return x * int(os.environ["TIGON_TEST_SETTING"])
        except KeyError:
            return -x

    for _ in range(2):
        yield f(X)
        del os.environ["TIGON_TEST_SETTING"]
        yield f(X)
        os.environ["TIGON_TEST_SETTING"] = "1"


@series(traces=3)
def test_arrays_from_a_file_become_inputs(stage):
    f = stage(lambda x: x * np.load("a.npy").sum() + np.load("a.npy"))
    for n in range(8):
        np.save("a.npy", np.arange(3.0) + n)
        yield f(X)


@series()
def test_the_text_of_a_file(stage):
    @stage
    def f(x):
        with open("a.json") as file:
            settings = json.load(file)
        with open("a.json") as file:
            lines = [line for line in file]  # noqa: C416
        return x * settings.pop("k") + len(lines[0]) + len(pathlib.Path("a.json").read_text())

    for k in (1, 20, 300, 1):
        pathlib.Path("a.json").write_text(json.dumps({"k": k}))
        yield f(X)


@series()
def test_what_a_library_gives_can_be_changed(stage):
    config = configparser.ConfigParser()

    @stage
    def f(x):
        names, a = config.sections(), np.load("a.npy")
        names.append("last")
        alias = a
        a *= 2
        while x < 3:
            inner = config.sections()
            inner.append("last")
            x = x + len(inner)
        return x * len(names) + alias, names

    for n in range(5):
        config.add_section(str(n))
        np.save("a.npy", np.arange(2.0) + n)
        yield f(X)


@series(traces=3)
def test_a_read_under_tensor_control(stage):
    config = configparser.ConfigParser()

    @stage
    def f(x):
        while x < 100:
            x = x * config.getfloat("train", "rate")
        return x, tg.batch(lambda y: y + float(config.getfloat("train", "rate")))(tg.ones(2))

    for rate in "234567":
        config["train"] = {"rate": rate}
        yield f(X)


@series()
def test_a_librarys_object_as_an_argument_and_an_operand(stage):
    a, masked = scipy.sparse.csr_matrix(np.eye(2)), np.ma.array([1.0, 9.0], mask=[0, 1])
    f = stage(
        lambda a, m, x: (a.toarray() @ x + (2 * a)[0, 0] + m.mean(), tg.sum(m) + (a * a).sum())
    )
    for _ in range(4):
        yield f(a, masked, tg.ones(2))
        a.data *= 10
        masked[0] += 1


@series()
def test_a_matrix_keeps_its_product(stage):
    yield stage(lambda a: a * a)(np.matrix([[1.0, 2.0], [3.0, 4.0]]))


@series(traces=3)
def test_draws_follow_their_generators(stage):
    np.random.seed(0), random.seed(0)
    rng = np.random.default_rng(0)

    @stage
    def f(x):
        noise = scipy.stats.norm.rvs() + np.random.sample() + random.random()
        return x + noise + rng.normal(size=2) + np.random.default_rng(1).random()

    for _ in range(8):
        yield f(X)
    yield np.random.rand(), random.random(), rng.random()


@series(traces=3)
def test_draws_in_special_methods(stage):
    class Loader:
        def __getitem__(self, i):
            return i + np.random.normal()

        def __iter__(self):
            yield from np.random.permutation(30).tolist()[:3]

    def epoch(x):
        for item in loader:
            x = x * 10 + item + loader[0]
        return x

    np.random.seed(0)
    loader, f = Loader(), stage(epoch)
    for _ in range(3):
        yield f(X)


@series(eager_calls=3)
def test_a_draw_that_staging_cannot_see(stage):
    class Noisy:
        def __array__(self, dtype=None, copy=None):
            return np.random.rand(2)

    np.random.seed(0)
    noisy = Noisy()
    f = stage(lambda x: x + np.random.rand() + np.array(noisy))
    for _ in range(3):
        yield f(X)


@series(eager_calls=2)
def test_a_draw_after_an_error_is_taken_back(stage):
    @stage
    def f(x):
        before = np.random.rand()
        assert x > 0
        return x + before + np.random.rand()

    np.random.seed(0)
    for x in SIGNS:
        yield outcome(f, x)
    yield np.random.rand()


@series()
def test_a_long_loop_with_draws_is_unrolled(stage):
    def walk(x):
        for _ in range(150):
            x = tg.sin(x) + np.random.rand() + scipy.stats.bernoulli.rvs(0.01)
        return x

    np.random.seed(0)
    f = stage(walk)
    yield f(X), np.random.rand()


@series(traces=1)
def test_effects_happen_once_and_only_on_their_path(stage):
    file = io.StringIO()
    writer = csv.writer(file)

    @stage
    def f(x):
        writer.writerow(["start"])
        print("between")
        steps = 0
        while x > 0.3:
            x, steps = x / 2, steps + 1
            writer.writerow(["step", steps])
        if x < 0:
            warnings.warn(f"negative: {x}", stacklevel=1)
        sys.stdout.write("done")

    for x in SIGNS:
        yield f(x), file.getvalue()


@series(eager_calls=5)
def test_a_read_after_an_effect_runs_as_plain_python_without_repeats(stage):
    file, rng = io.StringIO(), random.Random(0)

    @stage
    def f(x):
        file.write("a")
        noise = rng.random()
        if x > 0:
            file.write("b")
        return x * len(file.getvalue()) + noise

    for x in SIGNS:
        yield f(x), file.getvalue()


@series(eager_calls=3)
def test_a_library_that_changes_its_argument(stage):
    order = list(range(9))

    @stage
    def f(x):
        first, mine = order[0], list(range(9))
        random.shuffle(order)
        random.shuffle(mine)
        return x * first + order[0] + mine[0]

    random.seed(0)
    for _ in range(3):
        yield f(X), list(order)


@series(eager_calls=5)
def test_a_redirected_print(stage):
    @stage
    def f(x):
        with contextlib.redirect_stdout(io.StringIO()) as hidden:
            print(x)
        print("shown", len(hidden.getvalue()))

    yield from map(f, SIGNS)


@series(traces=1)
def test_a_logger_that_is_looked_up_inside(stage):
    seen = []
    handler = logging.Handler()
    handler.emit = lambda record: seen.append(record.getMessage())
    logging.getLogger("staged").handlers = [handler]
    f = stage(lambda x: logging.getLogger("staged").warning("at %s", x))
    yield [*map(f, SIGNS)], seen


@series(traces=4)
def test_callbacks_of_a_library(stage):
    config = {"k": 0.0}

    def density(t):
        return config["k"] * t

    @stage
    def f(x, scale):
        inner = scipy.integrate.quad(lambda t: scale * config["k"], 0, 1)[0]
        return x * scipy.integrate.quad(density, 0, 1)[0] + inner

    for config["k"] in (1.0, 2.0, 3.0, 4.0, 5.0):
        yield f(X, config["k"] + 1)


@series(traces=3)
def test_cached_helpers(stage):
    class Model:
        @functools.cached_property
        def weights(self):
            return tg.ones(2) * 3

    mask = functools.cache(lambda n: tg.tril(tg.ones((n, n))))
    settings, double, model = functools.cache(lambda: {}), functools.cache(lambda x: x * 2), Model()
    f = stage(lambda x: double(mask(2) @ x * settings()["rate"]) + model.weights)
    for settings()["rate"] in (1.0, 2.0, 3.0, 4.0):
        yield f(tg.ones(2)), mask(2) @ tg.ones(2), model.weights


def test_an_installed_library_that_uses_variables_is_traced_through():
    library = types.ModuleType("installed")
    source = "def penalty(model):\n    return model.weight * model.weight"
    exec(compile(source, os.path.join(os.path.dirname(np.__file__), "x.py"), "exec"), vars(library))
    model = types.SimpleNamespace(weight=tg.Variable(3.0))
    penalty = functools.partial(library.penalty, model)

    @tg.function(backend="numpy")
    def slope():
        with tg.GradientTape() as tape:
            loss = penalty()
        return tape.gradient(loss, model.weight)

    assert slope() == 6


def test_a_refusal_leaves_no_block_open():
    lock = threading.Lock()

    def f(x):
        with lock:
            return x.numpy()

    with pytest.raises(tg.StagingError):
        tg.function(f)(X)
    assert not lock.locked()


@pytest.mark.parametrize("draw", [scipy.stats.norm.rvs, scipy.stats.bernoulli(0.001).rvs])
def test_a_draw_in_a_batch_is_refused_and_leaves_the_generator_alone(draw):
    np.random.seed(0)
    with pytest.raises(tg.StagingError, match="draws random numbers"):
        tg.batch(lambda x: x + draw(), backend="numpy")(tg.ones(3))
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_a_function_with_a_prelude_and_a_warning_can_be_saved(tmp_path, capsys):
    def f(x):
        if x < 0:
            warnings.warn("negative", stacklevel=1)
        table = np.load(tmp_path / "a.npy")
        table *= 2
        return x * table

    np.save(tmp_path / "a.npy", [1.0, 2.0])
    tg.save(tg.function(f).get_concrete_function(X), tmp_path / "f.tigon")
    assert tg.load(tmp_path / "f.tigon", backend="numpy")(-X).tolist() == [-2, -4]
    assert capsys.readouterr().err == "UserWarning: negative\n"


@series()
def test_an_effect_that_one_trace_makes_beforehand_and_another_in_compiled_code(stage):
    sheet, settings = io.StringIO(), {"scale": 0.0}
    writer = csv.writer(sheet)

    @stage
    def f(x, n):
        writer.writerow([n + 1])
        return x * settings["scale"]

    for settings["scale"], n in enumerate([2, 0, 0, 3, 2, 0]):
        yield f(X, n), sheet.getvalue()


@series(traces=3)
def test_text_that_mentions_tensors_or_inputs_is_given_to_a_library(stage):
    with open("log.txt", "w") as log:

        @stage
        def f(x, n):
            is_set = os.path.exists(f"flag{n}")
            log.write(f"{n}: {x:.1f} {is_set}\n")

        yield from (f(x, n) for n, x in enumerate(SIGNS))
    yield pathlib.Path("log.txt").read_text()


@series(eager_calls=2)
def test_plain_python_passes_over_the_calls_of_other_cached_helpers(stage):
    first, second = functools.cache(lambda: 1.0), functools.cache(lambda: 2.0)

    @stage
    def f(x):
        try:
            assert x > 0
        except AssertionError:
            return x * second()
        return x * first()

    yield from map(f, SIGNS)


@series(traces=1)
def test_csv_rows_of_tensors(stage):
    sheet = io.StringIO()
    writer, table = csv.writer(sheet), csv.DictWriter(sheet, ["loss"])

    @stage
    def f(x):
        writer.writerow(["step", x * 2])
        if x > 0:
            table.writerow({"loss": x})

    for x in SIGNS:
        yield f(x), sheet.getvalue()


@series(eager_calls=11)
def test_a_library_that_changes_what_the_function_reads_for_a_while(stage):
    class Settings:
        scale = 1.0

    table = {"scale": 1.0}

    def by_attribute(x, scale):
        with mock.patch.object(Settings, "scale", scale):
            return x * Settings.scale

    def by_item(x, scale):
        with mock.patch.dict(table, scale=scale):
            return x * table["scale"]

    for f in map(stage, (by_attribute, by_item)):
        yield [f(X, n + 2.0) for n in range(6)], Settings.scale, table


@series()
def test_a_staged_number_is_not_left_in_a_librarys_object(stage):
    variable = contextvars.ContextVar("scale")

    @stage
    def f(x):
        token = variable.set(variable.get() * 2)
        inside = variable.get()
        variable.reset(token)
        return x * inside

    for n in range(1, 7):
        variable.set(float(n))
        yield f(X), variable.get()


@series(eager_calls=5)
def test_a_cached_helper_that_reads_what_the_function_assigns(stage):
    config, state = {"k": 1}, {"calls": 0}
    doubled = functools.cache(lambda: config["k"] * 2)

    @stage
    def changes_it(x):
        config["k"] += 1
        doubled.cache_clear()
        return x * doubled()

    @stage
    def changes_something_else(x):
        state["calls"] += 1
        return x * doubled()

    for _ in range(5):
        yield changes_it(X), changes_something_else(X)


@series()
def test_a_queue_can_be_asked(stage):
    waiting = queue.Queue()
    f = stage(lambda x: x if waiting.empty() else -x)
    yield f(X), waiting.put(1), f(X)


@series(eager_calls=2)
def test_plain_python_tells_compiled_functions_with_like_arguments_apart(stage):
    @stage
    def f(x):
        first, order = np.random.default_rng(1).random(), [0, 1, 2]
        np.random.seed(1)
        np.random.shuffle(order)
        return x * first + order[0]

    yield from map(f, SIGNS[:2])


@series(eager_calls=2)
def test_plain_python_does_not_repeat_the_draws_of_code_that_built_ins_call(stage):
    rng = np.random.default_rng(0)

    class Noisy:
        def __getitem__(self, index):
            return (rng.random(), rng.random())[index]

        def __float__(self):
            return rng.random()

        @property
        def level(self):
            return rng.random()

    def jitter(value):
        return value + rng.random()

    @stage
    def f(x):
        drawn = max(Noisy()) + float(Noisy()) + sum(map(jitter, Noisy())) + min(0, 1, key=jitter)
        drawn += getattr(Noisy(), "level", 0)
        try:
            assert x > 0
        except AssertionError:
            return -drawn
        return drawn

    for x in SIGNS:
        yield f(x), rng.random()


@series()
def test_a_refitted_scaler(stage):
    scaler = pytest.importorskip("sklearn.preprocessing").StandardScaler()
    f = stage(lambda x: x * scaler.transform([[1.0]])[0, 0])
    for top in (2.0, 4.0):
        scaler.fit([[0.0], [top]])
        yield f(tg.ones(2))
