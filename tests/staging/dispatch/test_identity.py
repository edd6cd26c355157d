"""A trace sees copies of some containers. The program must not be able to tell."""

import collections
import dataclasses
import functools
import gc
import weakref
from types import SimpleNamespace

import numpy as np
from staging.series import series

import tigon as tg

X = tg.asarray(1.0)


@dataclasses.dataclass
class Config:
    n: int

    @functools.cached_property
    def doubled(self):
        print("computed")
        return self.n * 2


@series(eager_calls=3)
def test_an_argument_that_is_changed_under_another_name(stage):
    state = {"step": 0}

    @stage
    def f(x, given):
        state["step"] += 1
        return x * given["step"]

    yield [f(X, given) for given in ({"step": 0}, state, state, {"step": 7}, state)]


@series()
def test_is_on_arguments_and_on_outer_containers(stage):
    default, tables = Config(1), {"a": [1], "b": [1]}
    f = stage(lambda a, b: (a is default, a is b, tables["a"] is tables["b"]))
    other = Config(1)
    for pair in [(default, other), (other, other), (other, default), (default, default)]:
        yield f(*pair)
        tables["b"] = tables["a"]


@series(traces=1)
def test_what_is_stored_and_returned_stays_shared(stage):
    state = {"metrics": None, "config": None}

    @stage
    def f(x, config):
        state["metrics"] = metrics = {"loss": x}
        state["config"] = config
        return metrics, [metrics], config

    for _ in range(3):
        state.update(metrics=None, config=None)
        first, (second,), given = f(X, config := {"a": 1})
        yield first is second is state["metrics"], given is config is state["config"]


@series()
def test_a_view_of_an_outer_array_is_returned_as_one(stage):
    arrays = [np.zeros(3)]
    f = stage(lambda: arrays[0][:2])
    for _ in range(3):
        f()[0] = 7
        yield arrays[0]
        arrays[0] = np.zeros(3)


@series()
def test_a_cached_property_of_an_argument_is_kept(stage):
    f, config = stage(lambda x, config: x * config.doubled), Config(1)
    for config.n in (1, 2, 3):
        yield f(X, config)


@series()
def test_one_trace_does_not_serve_arrays_and_tensors_that_it_tells_apart(stage):
    f = stage(lambda a: isinstance(a, np.ndarray))
    yield [f(a) for a in (tg.ones(2), np.ones(2), tg.ones(2), np.ones(2))]


class Event:
    def __init__(self, x):
        self.x, self.tags = x, []


@series(traces=1)
def test_what_is_appended_is_the_object_itself(stage):
    log, settings = [], {"rate": 1}

    @stage
    def f(x, given):
        row = {}
        log.append(row)
        row["event"] = event = Event(x * 2)
        log.append((given, settings))
        return row, event

    for _ in range(3):
        row, event = f(X, given := {"a": 1})
        event.tags.append("seen")
        yield row is log[-2], event is row["event"], log[-1][0] is given, log[-1][1] is settings
        yield event.x, [row["event"].tags for row in log[::2]]


@series(eager_calls=2)
def test_appends_under_tensor_control_keep_their_order(stage):
    log = []

    def in_order(x):
        log.append("start")
        while x < 3:
            log.append({"x": (x := x + 1)})
        log.append("end")

    def completed_later(x):
        if x > 0:
            log.append(row := {})
            row["x"] = x

    for f in map(stage, (in_order, completed_later)):
        yield f(X), f(X * 2), list(log)


@series(traces=1)
def test_an_attribute_that_is_only_assigned_needs_no_guard(stage):
    holder = Event(None)

    @stage
    def f(x):
        holder.x = Event(x)

    for n in range(4):
        f(X * n)
        yield holder.x.x


@series()
def test_weak_references_die_without_the_collector(stage):
    class Hook:
        gain = 2.0

    hooks = [Hook(), Hook(), Hook()]
    by_number, members = weakref.WeakValueDictionary(enumerate(hooks)), weakref.WeakSet(hooks)
    last = weakref.ref(hooks[-1])

    @stage
    def f(x):
        gains = sum(h.gain for h in by_number.values()), sum(h.gain for h in members)
        return x * gains[0], gains[1], last() is None

    gc.disable()
    try:
        for _ in range(3):
            yield f(X), f(X)
            hooks.pop()
    finally:
        gc.enable()


@series()
def test_one_of_two_outer_lists_is_returned_itself(stage):
    first, second = [1.0], [2.0]
    f = stage(lambda x: first if x > 0 else second)
    for x in (X, -X):
        f(x)[0] += 1
        yield first, second


@series()
def test_keys_that_are_equal_and_yet_differ(stage):
    @dataclasses.dataclass(frozen=True)
    class Species:
        name: str
        mass: float = dataclasses.field(compare=False)

    mass = stage(lambda x, counts: x * sum(key.mass * n for key, n in counts.items()))
    kinds = stage(lambda x, keys: [type(key).__name__ for key in keys])
    for value in (1, 1.0, True, 2.0):
        yield mass(X, {Species("a", value): 1}), kinds(X, {value: 0}), kinds(X, frozenset([value]))


@series(eager_calls=6)
def test_attributes_of_numbers_strings_and_tuples(stage):
    f = stage(lambda x, quantity: x * quantity.scale)
    for base, value in [(float, 1), (str, "a"), (collections.namedtuple("Pair", "a"), X)]:
        kind = type("Quantity", (base,), {})
        for scale in (1, 1000):
            quantity = kind(value)
            quantity.scale = scale
            yield f(X, quantity)


@series()
def test_a_row_of_a_structured_array_is_a_view(stage):
    table = np.zeros(2, [("mass", "f8")])
    row = table[0]
    f = stage(lambda x: (x * row["mass"], type(row["mass"] * 2).__name__))
    for table["mass"] in range(5):
        yield f(X)


@series(traces=1)
def test_a_container_that_is_not_replaced_stays_itself(stage):
    first = {"w": [tg.asarray(0.0)]}
    state = SimpleNamespace(best=first)

    @stage
    def f(x):
        if x < 0:
            state.best = {"w": [x]}

    for value in (1.0, -1.0, 2.0):
        before = state.best
        f(tg.asarray(value))
        yield state.best is before, state.best["w"] is before["w"], state.best


@series(traces=1)
def test_results_are_one_container_where_they_were(stage):
    @stage
    def f(x, given):
        latest, best = [x * 2], given
        if x < 0:
            best = latest
        left, right = [x], [x]
        if x > 1:
            left = right = [-x]
        return latest, best, left, right

    for value in (1.0, -1.0, 2.0):
        given = [tg.asarray(0.0)]
        latest, best, left, right = f(tg.asarray(value), given)
        yield best is latest, best is given, left is right, latest, best, left, right


@series(traces=1)
def test_a_loop_keeps_the_container_that_it_does_not_replace(stage):
    @stage
    def f(n, state):
        before = state
        for _ in range(n):
            before, state = state, {"x": state["x"] + 1}
        return before, state

    for n in range(4):
        given = {"x": tg.asarray(0.0)}
        before, after = f(tg.asarray(n), given)
        yield before is given, after is given, before is after, before, after


@series(eager_calls=2)
def test_is_on_a_container_that_tensors_choose(stage):
    default = [1.0]
    f = stage(lambda x: (default if x > 0 else [2.0]) is default)
    yield from (f(tg.asarray(value)) for value in (1.0, -1.0))


@series(eager_calls=2)
def test_a_filtered_list_holds_the_containers_themselves(stage):
    jobs = [{"cost": 1.0}, {"cost": 2.0}]
    f = stage(lambda x: [job for job in jobs if job["cost"] < x])
    for value in (1.5, 9.0):
        yield [job is jobs[0] for job in f(tg.asarray(value))]
