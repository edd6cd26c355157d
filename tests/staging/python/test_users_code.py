"""The user's special methods run converted, and staged values have their plain types."""

import abc
import collections
import contextlib
import dataclasses
import functools
import gc
import logging
import numbers
import sys
import traceback
import weakref

import numpy as np
from staging.series import outcome, series

import tigon as tg

X = tg.asarray(1.0)
SIGNS = [X, -X, X * 3]


@series(traces=3)
def test_operators_initialisers_and_class_attributes_read_fresh_state(stage):
    config = {"k": 1.0}

    @dataclasses.dataclass
    class Vector:
        x: object
        history: list = dataclasses.field(default_factory=lambda: [config["k"]])

        def __post_init__(self):
            self.history.append(config["k"])

        def __mul__(self, c):
            return Vector(self.x * c * config["k"] if self.x > 0 else -self.x)

        __rmul__ = __mul__

    class Kernel(abc.ABC):  # noqa: B024
        def __init__(self):
            self.n = config["k"]

    f = stage(lambda v: ((2 * (v * 2)).history, dataclasses.replace(v * Kernel().n).x))
    given = Vector(X, [])
    for config["k"] in (1.0, 2.0, 3.0, 4.0):
        yield f(given)


@series()
def test_a_class_attribute_of_a_dataclass_argument(stage):
    @dataclasses.dataclass
    class State:
        x: object
        dt = 1.0

    f = stage(lambda s: s.x * s.dt)
    for State.dt in (1.0, 2.0, 3.0):
        yield f(State(X))


@series(traces=3)
def test_special_methods_with_effects_under_a_tensor_condition(stage):
    class Tally:
        def __init__(self):
            self.total, self.depth = 0.0, 0

        def __iadd__(self, x):
            self.total = self.total + x
            return self

        def __enter__(self):
            self.depth += 1

        def __exit__(self, *error):
            pass

        def __setitem__(self, key, x):
            self.total = x * key

        def __bool__(self):
            return self.depth > 0

    tally = Tally()
    tally.total = X * 0

    @stage
    def f(x):
        mine = tally
        if x > 0:
            with mine:
                mine += x
        else:
            mine[2] = x
        return 1 if mine else 2

    for x in [-X, *SIGNS, *SIGNS]:
        yield f(x), dict(vars(tally))


@series(traces=1)
def test_the_protocol_of_binary_operators(stage):
    class Base:
        def __init__(self, x):
            self.x = x

        def __add__(self, other):
            return self.x + other.x if isinstance(other, Base) else NotImplemented

        def __eq__(self, other):
            return self.x == other

        def __gt__(self, other):
            return self.x > other

    class Derived(Base):
        def __radd__(self, other):
            return -self.x

        def __rmul__(self, other):
            return len(other) * self.x

    @stage
    def f(x):
        a, b = Base(x), Derived(x * 2)
        a_plus_one = outcome(lambda: a + 1)
        return a + a, a + b, 1 + b, [1, 2] * b, a != 1, 0 < a, sum([b]), a_plus_one  # noqa: SIM300

    yield from map(f, SIGNS)


@series(traces=1)
def test_iteration_unpacking_and_containers_of_the_user(stage):
    class Countdown:
        def __init__(self, n):
            self.n = n

        def __iter__(self):
            return self

        def __next__(self):
            if not self.n:
                raise StopIteration
            self.n -= 1
            return self.n

    class Pair:
        def __init__(self, x):
            self.x = x

        def __getitem__(self, i):
            return [self.x, self.x if self.x > 0 else -self.x][i]

        def __contains__(self, y):
            return y > self.x

    def options(**given):
        return given.pop("a"), len(given)

    @stage
    def f(x):
        n, (a, *rest) = 1, Pair(x)
        rest.append(n)
        return a, rest, [*Countdown(3)], max(Pair(x)), 2 in Pair(x), options(a=x, b=1)

    yield from map(f, SIGNS)


@series()
def test_a_dict_whose_items_are_attributes(stage):
    class Config(dict):
        __getattr__ = dict.__getitem__

    config = Config()
    f = stage(lambda x: x * config.rate)
    for config["rate"] in (1.0, 2.0):
        yield f(X)


@series()
def test_a_number_keeps_its_type_when_it_becomes_an_input(stage):
    @functools.singledispatch
    def dispatched(k):
        return -1.0

    dispatched.register(float, lambda k: k)

    def matched(k):
        match [k]:
            case [float()]:
                return k
        return -1.0

    for f in (
        lambda k: k if np.isscalar(k) and isinstance(k, numbers.Real) else -1.0,
        lambda k: -1.0 if hasattr(k, "__len__") or np.iterable(k) else k,
        lambda k: k if isinstance(np.ones(2) * k, np.ndarray) else -1.0,
        lambda k: dispatched(k),
        matched,
    ):
        yield [*map(stage(f), (1.0, 2.0, 3.0, 4.0))]


@series(traces=2)
def test_a_numpy_argument_is_an_ndarray_until_it_is_converted(stage):
    f = stage(lambda a: (isinstance(a, np.ndarray), isinstance(tg.asarray(a), tg.Tensor)))
    yield f(np.ones(2)), stage(lambda a: type(a) is np.float32)(np.float32(1))


@series()
def test_equal_elements_of_an_array_are_one_key(stage):
    def most_common(values):
        counts = {}
        for value in values:
            counts[value] = counts.get(value, 0) + 1
        return max(counts.values())

    for f in (most_common, lambda v: len(set(v)), lambda v: len(collections.Counter(v * 2))):
        yield stage(f)(np.array([1, 1, 1, 2]))


@series()
def test_the_values_of_an_outer_tensor(stage):
    state = {"w": tg.asarray([1, 2])}
    f = stage(lambda x: x * state["w"].numpy()[0] + np.sum(state["w"]) + len(state["w"].tolist()))
    for n in range(3):
        state["w"] = tg.asarray([n, 2])
        yield f(X)


@series()
def test_two_outer_containers_that_become_one(stage):
    holder = {"a": {"n": 0}, "b": {"n": 0}}

    @stage
    def f(x):
        holder["a"]["n"] = 5
        return x * holder["b"]["n"]

    yield f(X)
    holder["a"] = holder["b"]
    yield f(X)


def test_a_method_that_appends_does_not_keep_its_instance():
    class Model:
        def __init__(self):
            self.log = []

        @tg.function(backend="numpy")
        def step(self, x):
            self.log.append(x)
            assert x > 0, f"{x} is negative"

    model = Model()
    model.step(X)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


@series(eager_calls=6)
def test_the_order_of_a_dict_that_paths_fill_differently(stage):
    def filled(x):
        return {"a": x, "b": -x} if x > 0 else {"b": x, "a": -x}

    for f in (lambda x: filled(x)["a"], lambda x: next(iter(filled(x).values())), filled):
        yield from (str(stage(f)(x)) for x in SIGNS)


class Countdown:
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left = self.left - 1
        return self.left


@series()
def test_an_iterator_whose_end_depends_on_a_number_that_varies(stage):
    f = stage(lambda x, n: x * sum(Countdown(n)) + next(Countdown(n - 2), -1))
    yield from (f(X, n) for n in range(6, 0, -1))


@series(eager_calls=4)
def test_an_iterator_whose_end_depends_on_a_tensor(stage):
    for f in (lambda x: sum(Countdown(x), 0 * x), lambda x: next(Countdown(x), x)):
        yield from map(stage(f), [X * 3, -X])


@series()
def test_the_helpers_of_contextlib_run_the_users_code_converted(stage):
    state = {"scale": 1.0, "exits": 0}

    class Scaled(contextlib.ContextDecorator):
        def __enter__(self):
            state["scale"] *= 2

        def __exit__(self, *error):
            self.close()

        def close(self):
            state["scale"] /= 1.5
            state["exits"] += 1

    @contextlib.contextmanager
    def shifted(amount):
        state["scale"] += amount
        yield
        state["exits"] += 1

    @Scaled()
    def scaled(x):
        return x * state["scale"]

    @shifted(0.5)
    def moved(x):
        return x + state["scale"] if x > 0 else x

    @stage
    def f(x):
        with contextlib.ExitStack() as stack, contextlib.closing(Scaled()):
            stack.enter_context(Scaled())
            stack.callback(Scaled().close)
            stack.push(Scaled())
            return scaled(x) + moved(x)

    for x in SIGNS * 2:
        yield f(x), dict(state)


@series(traces=1)
def test_a_guard_on_a_tensor_after_a_pattern_that_takes_a_value_apart(stage):
    @stage
    def f(x):
        match x, {"limit": x * 2}:
            case (first, {"limit": limit}) if limit > 4:
                return first + limit
            case (first, _) if first > 0:
                return first
            case _:
                return x * 10

    yield from map(f, SIGNS)


@series(traces=4)
def test_items_of_the_standard_dicts_are_assigned(stage):
    counts, totals = collections.Counter(), collections.defaultdict(float)
    latest = collections.OrderedDict(x=X)

    @stage
    def f(x):
        counts["calls"] += 1
        totals["x"] += x
        if x > 0:
            latest["x"] = x

    for x in SIGNS * 3:
        f(x)
        yield dict(counts), dict(totals), dict(latest)


@series()
def test_python_reads_the_text_of_a_number_that_varies_under_a_condition(stage):
    for read in (float, lambda text: len("-".join([text, text])), lambda text: text.count("1")):
        f = stage(lambda x, n, read=read: x * read(str(n)) if x > 0 else x)
        yield from (f(X, n) for n in range(8, 13))


@series()
def test_defaults_and_keywords_that_are_replaced(stage):
    def scaled(x, a=1.0, *, b=1.0, c=0.0):
        return x * a + b + c

    bound = functools.partial(scaled, c=1.0)
    f = stage(lambda x: bound(x))
    yield f(X)
    scaled.__defaults__ = (2.0,)
    yield f(X)
    scaled.__kwdefaults__["b"] = 3.0
    yield f(X)
    bound.keywords["c"] = 4.0
    yield f(X)


@series()
def test_comparisons_that_total_ordering_derives_read_fresh_state(stage):
    config = {"order": 1}

    @functools.total_ordering
    class Job:
        def __init__(self, cost):
            self.cost = cost

        def __lt__(self, other):
            return self.cost * config["order"] < other.cost * config["order"]

    jobs = [Job(1.0), Job(2.0)]
    f = stage(lambda x: x * max(jobs).cost + (jobs[0] >= jobs[1]))
    for config["order"] in (1, -1, 1, -1):
        yield f(X)


@series(eager_calls=3)
def test_a_comparison_that_counts_and_that_a_library_calls(stage):
    class Job:
        compared = 0

        def __lt__(self, other):
            Job.compared += 1
            return False

    jobs = [Job(), Job()]
    f = stage(lambda x: x * len(sorted(jobs)) if x > 0 else x + (jobs[0] < jobs[1]))
    for x in SIGNS:
        yield f(x), Job.compared


@series()
def test_each_call_makes_its_own_class(stage):
    class Base:
        step = 1

    @stage
    def count(values):
        class Stats(Base):
            n = 0
            seen = []  # noqa: RUF012

        for value in values:
            if value > 0:
                Stats.n += Stats.step
        Stats.seen.append(values.sum())
        return Stats.n, Stats.seen

    for Base.step, size in [(1, 3), (1, 3), (1, 4), (2, 4), (2, 2), (1, 3)]:
        yield count(tg.ones(size))


@series(eager_calls=2)
def test_a_class_that_is_returned_is_new_each_time(stage):
    @stage
    def make(x):
        class Holder:
            value = x * 2

        return Holder

    first, second = make(X), make(-X)
    yield first.value, second.value, first is second


@series()
def test_what_is_registered_later_is_seen(stage):
    class Interface(abc.ABC):  # noqa: B024
        pass

    class Plugin:
        pass

    plugin, weight = Plugin(), functools.singledispatch(lambda _: 1.0)

    @stage
    def f(x):
        tests = isinstance(plugin, Interface | int), issubclass(Plugin, (str, Interface))
        return x * weight(3), tests, len(Plugin.__subclasses__())

    yield f(X), f(X)
    weight.register(int, lambda _: 5.0)
    yield f(X)
    Interface.register(Plugin)
    yield f(X)
    child = type("Child", (Plugin,), {})
    yield f(X), child.__name__


@series(traces=1)
def test_attributes_keep_their_order(stage):
    class Row:
        def __init__(self, loss):
            self.loss, self.tag, self.count, self.z, self.a = loss, "a", 3, 0, 1

    @dataclasses.dataclass
    class Record:
        z: object
        m: object
        a: object

    f = stage(lambda x: (Row(x * 2), Record(x, 1, 2)))
    for x in SIGNS:
        yield [list(vars(made)) for made in f(x)]


@series(eager_calls=3)
def test_a_finaliser_runs_in_each_call(stage):
    class Resource:
        def __del__(self):
            print("closed")

    f = stage(lambda x: (Resource(), x * 2)[1])
    yield from map(f, SIGNS)


@series(eager_calls=9)
def test_the_error_that_is_being_handled_can_be_read(stage):
    logger = logging.Logger("handled")
    logger.addHandler(logging.StreamHandler(sys.stdout))
    readers = [
        lambda: logger.exception("failed"),
        lambda: logger.warning("failed", exc_info=True),
        lambda: print(sys.exc_info()[0], traceback.format_exc()),
    ]

    def guarded(x, read):
        try:
            int("a")
        except ValueError:
            read()
        return x

    for read in readers:
        f = stage(guarded)
        for x in SIGNS:
            yield f(x, read)


@series()
def test_appends_under_new_keys_of_an_outer_dict_are_all_kept(stage):
    history = collections.defaultdict(list)
    alias = history

    @stage
    def f(x):
        history["loss"].append(x * 2)
        history["accuracy"].append(x * 3)
        alias["loss"].append(x)

    f(X)
    yield dict(history)


@series()
def test_an_attribute_of_the_class_is_shadowed_only_on_the_path_that_assigns_it(stage):
    class Tracker:
        best = 1.0

    tracker = Tracker()

    @stage
    def f(xs):
        for x in xs:
            if x < 0:
                tracker.best = 1.0
        return tracker.best

    for Tracker.best, x in [(1.0, X), (2.0, X), (3.0, X), (1.0, -X), (1.0, X), (4.0, X)]:
        yield f(tg.stack([X, x])), dict(vars(tracker))


@series()
def test_a_subclass_may_come_to_hide_an_attribute(stage):
    class Base:
        scale = 1.0

    class Middle(Base):
        def __init__(self):
            self.own = 0.0

    class Leaf(Middle):
        def inherited(self):
            return super().scale

    f = stage(lambda x: (x * Leaf().scale, Leaf().inherited(), getattr(Leaf(), "shift", 0.0)))
    yield f(X)
    for kind, name, value in [(Middle, "scale", 2.0), (Leaf, "scale", 3.0), (Base, "shift", 4.0)]:
        setattr(kind, name, value)
        yield f(X)
