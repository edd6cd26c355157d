"""Python state, variables and effects: staging gives the eager answer, or says why not."""

import collections
import contextlib
import copy
import dataclasses
import functools
import gc
import heapq
import math
import random
import time
import types
import weakref

import numpy as np
import pytest
from staging.series import outcome, plain
from support import BACKENDS, assert_close

import tigon as tg

GAIN = 1.0
ONE = tg.asarray(1.0)


def gain():
    return GAIN


def test_globals_cells_attributes_and_containers_are_guarded(monkeypatch):
    class Settings:
        offset = 0.0

        @property
        def doubled(self):
            return self.offset * 2

    shift, settings, table = tg.asarray(0.0), Settings(), np.zeros(2)
    options = {"negate": False, "layers": [tg.sin], "seen": {1}}

    def f(x, extra=[0.0]):  # noqa: B006
        for layer in options["layers"]:
            x = layer(x)
        y = x * gain() + shift + settings.doubled + table.sum() + getattr(settings, "bias", 0)
        return (-y if options["negate"] else y) + len(options["seen"]) + extra[0]

    def change_shift():
        nonlocal shift
        shift = tg.asarray(10.0)

    staged = tg.function(f, backend="numpy")
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "GAIN", 3.0),
        change_shift,
        lambda: options.update(negate=True),
        lambda: options["layers"].append(tg.exp),
        lambda: options["layers"].__setitem__(0, tg.cos),
        lambda: options["seen"].add(2),
        lambda: setattr(Settings, "offset", 0.5),
        lambda: setattr(settings, "bias", 4),
        lambda: table.fill(2),
        lambda: f.__defaults__[0].__setitem__(0, 7.0),
        lambda: monkeypatch.setitem(globals(), "gain", lambda: -1.0),
    ]
    with pytest.warns(tg.RetracingWarning):
        for change in changes:
            change()
            assert_close(staged(ONE), f(ONE))


@dataclasses.dataclass
class Record:
    weight: object


class Base:
    offset = 1


class Operand(Base):
    __slots__ = ("inner",)

    def __mul__(self, x):
        return x * GAIN * self.inner.weight

    def inherited(self):
        return super().offset


@contextlib.contextmanager
def current_gain():
    yield GAIN


def in_a_block(x, record, operand):
    with current_gain() as factor:
        return x * factor


@pytest.mark.parametrize(
    "f",
    [
        lambda x, record, operand: tg.jvp(lambda r: r.weight * x, (record,), (record,))[1],
        lambda x, record, operand: x * dataclasses.replace(record).weight,
        lambda x, record, operand: x * copy.copy(record).weight,
        lambda x, record, operand: x * sorted([1, 2], key=lambda n: n * gain())[0],
        lambda x, record, operand: x * Base().offset,
        lambda x, record, operand: x * operand.inherited(),
        lambda x, record, operand: operand * x,
        in_a_block,
    ],
)
def test_reads_that_converted_code_does_not_make_are_guarded(f, monkeypatch):
    record, operand = Record(ONE * 2), Operand()
    operand.inner = record
    staged = tg.function(lambda x: f(x, record, operand), backend="numpy")
    changes = [
        lambda: None,
        lambda: setattr(record, "weight", ONE * 3),
        lambda: monkeypatch.setitem(globals(), "GAIN", -2.0),
        lambda: monkeypatch.setattr(Base, "offset", 5),
    ]
    for change in changes:
        change()
        assert_close(staged(ONE), f(ONE, record, operand))


def test_a_walrus_in_a_condition_assigns_a_global_on_every_call(monkeypatch):
    @tg.function(backend="numpy")
    def f(x):
        global GAIN
        if (GAIN := GAIN + x) > 2:
            return -x
        return x

    monkeypatch.setitem(globals(), "GAIN", ONE)
    assert [float(f(ONE)) for _ in range(3)] == [1, -1, -1] and GAIN == 4


def test_a_method_that_is_replaced(monkeypatch):
    class Model:
        def scale(self):
            return 2

    model = Model()
    staged = tg.function(lambda x: x * model.scale(), backend="numpy")
    assert staged(ONE) == 2
    monkeypatch.setattr(Model, "scale", lambda self: 3)
    assert staged(ONE) == 3
    model.scale = lambda: 4
    assert staged(ONE) == 4


def test_a_captured_tensor_is_an_input_and_has_a_gradient():
    model = types.SimpleNamespace(weight=tg.asarray(2.0), other=None)
    model.other = model.weight
    staged = tg.function(lambda x: x * model.weight + model.other)
    assert staged(ONE) == 4
    for value in (3.0, 5.0):
        model.weight = tg.asarray(value)
        with tg.GradientTape() as tape:
            tape.watch(model.weight)
            y = staged(ONE * 7)
        assert (y, tape.gradient(y, model.weight)) == (7 * value + 2, 7)
    assert staged.trace_count == 2  # The two attributes were one tensor at first.


@pytest.mark.parametrize("backend", BACKENDS)
def test_variables_keep_program_order_through_aliases(backend):
    def churn(a, b, steps):
        before = a * 1
        for i in range(steps):
            a.assign_add(1.0)
            if i % 2 == 0:
                b.assign(b * 2)
        return before, a * 1, b * 1

    def run(f):
        u, v = tg.Variable(1.0), tg.Variable(1.0)
        return [f(p, q, tg.asarray(3)) for p, q in [(u, v), (u, u), (v, u)]], u.value(), v.value()

    assert_close(run(tg.function(churn, backend=backend)), run(churn))


@pytest.mark.parametrize("backend", BACKENDS)
def test_gradient_of_a_variable_that_the_function_assigns(backend):
    def descend(v, n):
        if n == 0:
            return v * v
        v.assign(v * 1.5)
        return v * descend(v, n - 1) + tg.sin(v)

    def gradient(f, v):
        with tg.GradientTape() as tape:
            y = f(v, tg.asarray(3))
        return y, tape.gradient(y, v), v.value()

    expected = gradient(descend, tg.Variable(0.5))
    assert_close(gradient(tg.function(descend, backend=backend), tg.Variable(0.5)), expected)
    inside = tg.function(functools.partial(gradient, descend), backend=backend)
    assert_close(inside(tg.Variable(0.5)), expected)


def test_variables_made_on_first_need_or_for_one_call():
    class Counter:
        total = None

        @tg.function
        def add(self, x):
            scratch = tg.Variable(x)
            scratch.assign_add(x)
            if self.total is None:
                self.total = tg.Variable(0.0)
            return self.total.assign_add(scratch) * 1

    a, b = Counter(), Counter()
    assert [float(c.add(ONE * x)) for c, x in [(a, 1), (a, 2), (b, 5), (a, 4)]] == [2, 6, 10, 14]
    assert a.add.trace_count == 1


def test_a_method_does_not_keep_its_instance_alive():
    class Model:
        def __init__(self):
            self.weight = tg.Variable(2.0)
            self.parts = [types.SimpleNamespace(owner=None)]

        @tg.function(backend="numpy")
        def __call__(self, x):
            return x * self.weight if x > 0 else self.helper(x)

        def helper(self, x):
            assert x > -5, "too low"
            return x

    model = Model()
    assert model(ONE) == 2
    alive = weakref.ref(model), weakref.ref(model.weight)
    del model
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_draws_follow_the_seed(backend):
    def draw(n):
        total = tg.random.normal(2)
        for _ in range(n):
            total = total + tg.random.uniform(2)
        return total

    def run(f):
        results = []
        for seed in (11, 22, 11):
            tg.random.seed(seed)
            results += [f(tg.asarray(3)), f(tg.asarray(1))]
        return results

    assert_close(run(tg.function(draw, backend=backend)), run(draw))


@pytest.mark.parametrize("backend", BACKENDS)
def test_print(backend, capsys):
    def countdown(x):
        print("start", end="!\n")
        step = 0
        while x > 1:
            x, step = x / 2, step + 1
            print(f"step {step:02d}: {x:.2f} {{x}}", x, [step, None], sep="|")
            print("x=" + str(x), "{} {y:.1f}".format(step, y=x), "%d%%" % step)  # noqa: UP031, UP032
        return x

    outputs = []
    for f in (countdown, tg.function(countdown, backend=backend)):
        f(ONE * 5), tg.grad(f)(3.0), tg.jvp(f, (3.0,), (1.0,))
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] and outputs[0].count("start") == 3
    tg.batch(countdown, backend=backend)([0.5, 3.0, 9.0, 1.5, 0.1])
    for x in (0.5, 3.0, 9.0, 1.5, 0.1):
        countdown(ONE * x)
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines[: len(lines) // 2]) == sorted(lines[len(lines) // 2 :])


class OverdrawnError(Exception):
    def __init__(self, amount, *, account):
        super().__init__(f"{amount} from {account}")
        self.account = account


@pytest.mark.parametrize("backend", BACKENDS)
def test_raise_and_assert_keep_the_writes_made_so_far(backend):
    balance = tg.Variable(10.0)

    def withdraw(amount, times):
        assert amount > 0, f"bad amount {amount}"
        for _ in range(times):
            if balance < amount:
                raise OverdrawnError(amount, account="main")
            balance.assign_sub(amount)
        return balance * 1

    staged = tg.function(withdraw, backend=backend)
    assert staged(ONE, tg.asarray(2)) == 8
    with pytest.raises(AssertionError, match=r"bad amount -1\.0"):
        staged(-ONE, tg.asarray(2))
    with pytest.raises(OverdrawnError, match=r"3\.0 from main") as caught:
        staged(ONE * 3, tg.asarray(5))
    assert (balance.numpy(), caught.value.account) == (2, "main")


LOG, COUNTS, STATE, NUMBERS = [], {}, types.SimpleNamespace(calls=0, log=[]), iter(range(9))


def reads_what_it_appends(x):
    LOG.append(x)
    return len(LOG)


def stores_an_object(x):
    STATE.helper = helper = types.SimpleNamespace(x=x)
    helper.itself = helper


def extends_an_attribute(x):
    STATE.log += [x]


def extends_in_a_branch(x):
    seen = set()
    if x > 0:
        seen.add(1)
    return len(seen)


def grows_the_list_that_it_loops_over(x):
    queue = [x]
    for item in queue:
        if item < 3:
            queue.append(item + 1)
    return len(queue)


def resumes_after_a_break(x):
    items = enumerate(tg.arange(3.0))
    for _, item in items:
        if item >= x:
            break
    return sum(item for _, item in items)


def resumes_after_a_zip(x):
    items = enumerate(tg.arange(3.0) * x)
    first = list(zip(range(1), items, strict=False))
    return first, list(items)


def pushes_on_a_heap_in_a_branch(x):
    heap = []
    if x > 0:
        heapq.heappush(heap, 1)
    return len(heap)


def hides_a_refusal(x):
    try:
        return x.numpy()
    except Exception:
        return 0.0


def returns_two_structures(x):
    if x > 0:
        return x
    return x, x


def changes_rank(x):
    total = tg.zeros(())
    while tg.sum(total) < x:
        total = total + tg.ones(3)
    return total


def changes_dtype(x):
    y = x if x > 0 else tg.astype(x, tg.float32)
    return y + 1


def mutates_one_of_two_lists(x):
    a, b = [1.0], [2.0]
    chosen = a if x > 0 else b
    chosen[0] = x
    return a[0]


def mutates_a_list_that_was_merged(x):
    a, b = [1.0], [2.0]
    chosen = a if x > 0 else b
    a[0] = 5.0
    return chosen[0]


def suppresses_a_refusal(x):
    with contextlib.suppress(Exception):
        x = x + x.numpy()
    return x


def compares_a_staged_list(x):
    kept = []
    if x > 0:
        kept.append(1)
    return kept == [1]


def makes_an_item_in_a_loop(x):
    seen = {}
    for i in range(int(x)):
        seen["last"] = i
    return "last" in seen


def leaves_a_loop_over_draws(x):
    return any(tg.random.uniform() < x for _ in [1, 2, 3])


def resumes_a_python_iterator(x):
    items = iter([1, 2, 3])
    for item in items:
        if x > item:
            break
    return list(items)


def changes_what_it_has_appended(x):
    rows, row = [], [x]
    if x > 0:
        rows.append(row)
    row[0] = x * 4
    return rows[0][0]


def changes_an_item_of_a_staged_list(x):
    rows = [[x] for _ in range(int(x))]
    rows[0][0] = x * 4
    return rows[0][0]


def hands_a_staged_list_to_a_library(x):
    box = {"kept": [x]}
    if x > 0:
        box["kept"].append(x)
    return tg.stack(*box.values())


def reads_a_defaultdict_in_a_branch(x):
    counts = collections.defaultdict(int)
    return counts["new"] if x > 0 else 0, len(counts)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (leaves_a_loop_over_draws, "an iterator has effects"),
        (resumes_a_python_iterator, "iterator is used again"),
        (hands_a_staged_list_to_a_library, "reaches a library"),
        (suppresses_a_refusal, "Python needs the value"),
        (lambda x: (x if x > 0 else -x) is x, "`is` compares tensors"),
        (reads_what_it_appends, "both reads `LOG` and appends"),
        (stores_an_object, "stores a SimpleNamespace that it made"),
        (lambda x: tg.batch(lambda y: LOG.append(y))(x[None]), "`append` changes a list"),
        (extends_an_attribute, "assigned|in place"),
        (lambda x: LOG.extend([x]), "`extend` changes a list"),
        (lambda x: x > 0 and np.random.bytes(1), "`bytes` .* draws random numbers under a tensor"),
        (lambda x: x > 0 and np.random.default_rng().random(), "`random` draws random"),
        (lambda x: x > 0 and random.getrandbits(3), "`getrandbits` .* draws random numbers under"),
        (lambda x: x + time.time(), "`time` is called"),
        (lambda x: x + next(NUMBERS), "iterator is advanced"),
        (lambda x: [x + n for n in NUMBERS], "iterator is advanced"),
        (resumes_after_a_break, "iterator is used again"),
        (resumes_after_a_zip, "iterator is used again"),
        (lambda x: heapq.heappush(LOG, 1), "library function changes a list inside"),
        (hides_a_refusal, "Python needs the value"),
        (lambda x: math.ulp(x), "Python needs the value"),
        (lambda x: len(str(x)), "string that mentions a tensor"),
        (lambda x: len(f"{x}"), "string that mentions a tensor"),
        (returns_two_structures, r"returned value is float64\[\] .* but a tuple of 2"),
        (changes_rank, r"`total` changes type .* float64\[\] before .* float64\[3\] after"),
        (changes_dtype, r"float64\[\] if this condition holds, but float32\[\]"),
    ],
)
def test_refusals(f, message):
    staged = tg.function(f, backend="numpy")
    with pytest.raises(tg.StagingError, match=message) as caught:
        staged(ONE)
    assert all(part in str(caught.value) for part in (f"--> {__file__}:", "cause:", "fix:"))
    assert (GAIN, LOG, COUNTS, vars(STATE)) == (1, [], {}, {"calls": 0, "log": []})
    assert staged.trace_count == 0


@pytest.mark.parametrize(
    "f",
    [
        changes_what_it_has_appended,
        changes_an_item_of_a_staged_list,
        reads_a_defaultdict_in_a_branch,
        compares_a_staged_list,
        makes_an_item_in_a_loop,
        extends_in_a_branch,
        grows_the_list_that_it_loops_over,
        pushes_on_a_heap_in_a_branch,
        lambda x: [tg.sin, tg.cos][int(x)](x),
        lambda x: {1: 2}.get(int(x)),
        mutates_one_of_two_lists,
        mutates_a_list_that_was_merged,
    ],
)
def test_containers_that_tensors_change(f):
    staged = tg.function(f, backend="numpy")
    for x in (ONE, -ONE):
        assert plain(outcome(staged, x)) == plain(outcome(f, x))
    assert staged.trace_count == 1


def test_an_argument_is_not_changed_in_silence():
    def store(state):
        state["x"] = state["x"] + 1

    with pytest.raises(tg.StagingError, match="changes a list"):
        tg.function(lambda xs: xs.append(1))([ONE])
    with pytest.raises(tg.StagingError, match="an item of a dict is assigned"):
        tg.function(store)({"x": ONE})


@pytest.mark.parametrize("backend", BACKENDS)
def test_writes_to_outer_state_happen_on_every_call(backend, monkeypatch):
    def run(stage):
        monkeypatch.setitem(globals(), "GAIN", 1.0)
        total, log, stats = tg.asarray(0.0), [], {"calls": 0, "name": "run"}

        class Meter:
            steps = 0

            def __init__(self):
                self.history, self.best = [], tg.asarray(0.0)

            @stage
            def update(self, x):
                global GAIN
                nonlocal total
                GAIN, self.steps, self.last = GAIN / 2, self.steps + 1, (x, [x * GAIN])
                stats["calls"] += 1
                while x > 1:
                    x, total = x / 2, total + x
                    self.history.append({"x": x})
                if x > self.best:
                    self.best = x
                log.append(f"{x:.2f} at {self.steps}")
                return self.steps + stats["calls"]

        meter = Meter()
        results = [meter.update(tg.asarray(x)) for x in np.linspace(0.5, 9, 12)]
        assert getattr(meter.update, "trace_count", 0) <= 3
        return results, vars(meter), Meter.steps, total, log, stats, GAIN

    assert_close(run(tg.function(backend=backend)), run(lambda f: f))


def test_a_tape_follows_tensors_that_a_function_stores():
    layer = types.SimpleNamespace(losses=[])

    @tg.function
    def forward(x):
        layer.last = x * 3
        layer.losses.append(x * x)

    forward(ONE)
    with tg.GradientTape() as tape:
        tape.watch(ONE)
        forward(ONE)
        total = layer.last + layer.losses[-1]
    assert tape.gradient(total, ONE) == 5


def test_a_seeded_numpy_generator_of_its_own_is_fine():
    def f(x):
        return x + np.random.default_rng(0).normal(size=2)

    assert_close(tg.function(f)(ONE), f(ONE))


def test_a_tensor_that_escapes_says_where_it_was_made():
    def f(x):
        y = x + 1
        y.numpy()

    with pytest.raises(tg.StagingError) as refusal:
        tg.function(f)(ONE)
    # As a debugger finds it after the error.
    leaked = next(entry.locals["y"] for entry in refusal.traceback if entry.name == "f")
    line = f.__code__.co_firstlineno + 1
    for use in (lambda: leaked * 2, tg.function(lambda: leaked * 2)):
        with pytest.raises(tg.StagingError, match=rf"made at test_state.py:{line}"):
            use()


def test_a_failed_trace_leaves_variables_alone():
    v = tg.Variable(1.0)

    def f(x):
        v.assign(x * 5)
        return x.numpy()

    with pytest.raises(tg.StagingError):
        tg.function(f)(ONE)
    assert (v.numpy(), v + 1) == (1, 2)
