"""Everyday programs over containers from outside, mixed types, patterns and iterators."""

import contextlib
import dataclasses
import itertools
from collections import Counter

import numpy as np
from staging.dynamic.plain import SOME, integers, like_plain, reals
from staging.series import series

import tigon as tg

REALS = [(reals(4, seed=seed),) for seed in range(4)]


class UnionFind:
    def __init__(self, size):
        self.parent, self.count = list(range(size)), size

    def find(self, a):
        while self.parent[a] != a:
            self.parent[a] = self.parent[self.parent[a]]
            a = self.parent[a]
        return a

    def union(self, a, b):
        a, b = self.find(a), self.find(b)
        if a != b:
            self.parent[a] = b
            self.count -= 1


@series(backend="native")
def test_union_find_on_a_list_attribute(stage):
    @stage
    def connect(sets, edges):
        for a, b in edges:
            sets.union(a, b)
        return sets.parent

    sets = UnionFind(9)
    parent = sets.parent
    for seed in range(4):
        yield connect(sets, integers(4, seed=seed).reshape(2, 2)) is parent, parent, sets.count


@series()
def test_a_counter_gets_its_keys_in_pythons_order(stage):
    seen = Counter()

    @stage
    def count(x):
        for v in x:
            if v > 0:
                seen["up"] += 1
            else:
                seen["down"] += 1

    for (x,) in REALS:
        count(x)
        yield list(seen.items())
        if x[0] > 0:
            seen.clear()


@series()
def test_a_memo_from_outside_is_filled(stage):
    memo = {}

    def steps(n):
        if n == 1:
            return 0
        if n not in memo:
            memo[n] = 1 + steps(n // 2 if n % 2 == 0 else 3 * n + 1)
        return memo[n]

    f = stage(lambda x: steps(int(x[0])))
    for n in (6, 7, 3):
        yield f(np.array([n])), list(memo.items())


@series(eager_calls=2)
def test_a_list_that_is_also_read_by_another_name(stage):
    table = [0, 0, 0]
    nested = {"table": table}

    @stage
    def f(x):
        table[x[0]] = 5
        return nested["table"][1]

    yield f(np.array([0])), f(np.array([1])), table


@series()
def test_the_data_choose_which_outer_dict_changes(stage):
    accounts = {"a": {"balance": 5.0}, "b": {"balance": 1.0}}

    @stage
    def pay(x):
        for v in x:
            payer, payee = (
                (accounts["a"], accounts["b"]) if v > 0 else (accounts["b"], accounts["a"])
            )
            payer["balance"] -= abs(v)
            payee["balance"] += abs(v)

    for (x,) in REALS:
        yield pay(x), accounts


@like_plain(REALS)
def test_numbers_of_several_dtypes_in_one_dict(x):
    report = {"mean": x.mean(), "worst": None}
    if x.min() < -3:
        report["worst"] = x.argmin()
    found = {key: value for key, value in report.items() if value is not None}
    return found, x[found["worst"]] if "worst" in found else 0.0


class Term:
    def __init__(self, value, parts=()):
        self.value, self.slope, self.parts = value, 0.0, parts

    def __mul__(self, other):
        return Term(self.value * other.value, ((self, other.value), (other, self.value)))

    def back(self, slope):
        self.slope += slope
        for part, factor in self.parts:
            part.back(slope * factor)


@like_plain(REALS)
def test_tuples_of_several_lengths_in_one_field(x):
    a, b = Term(x[0]), Term(x[1])
    ((a if x[0] > x[1] else b) * a).back(1.0)
    return a.slope, b.slope


class Circle:
    def __init__(self, size):
        self.size = size


class Square(Circle):
    pass


@like_plain(REALS)
def test_objects_that_a_branch_makes_of_older_values(x):
    shapes = [Circle(v) if v > 0 else Square(v) for v in x]
    return [(type(shape).__name__, shape.size) for shape in shapes]


@like_plain(REALS)
def test_patterns_compare_parts_and_bind_only_on_a_match(x):
    k = -1.0
    match (int(x[0] > 0), [x[1], bool(x[2] > 0)]):
        case (0, [k, True]):
            return k, 0
        case (1 | 2, [_, False]):
            return k, 1
    return k, 2


def newton(a):
    x = a
    while True:
        yield x
        x = (x + a / x) / 2


@like_plain(REALS)
def test_an_endless_generator_inside_enumerate(x):
    for n, root in enumerate(newton(abs(x[0]) + 1)):
        if abs(root * root - abs(x[0]) - 1) < 1e-3:
            return n, root
    return None


@like_plain(REALS)
def test_iterators_that_test_their_items(x):
    positive = filter(lambda v: v > 0, x)
    return (
        (sum(positive), sum(positive)),
        list(itertools.takewhile(lambda v: v > -2, x)),
        list(itertools.dropwhile(lambda v: v > -2, x)),
        list(itertools.filterfalse(lambda v: v > 0, x)),
        list(itertools.compress(range(9), x > 0)),
        list(itertools.accumulate(x, max)),
    )


@like_plain(SOME)
def test_running_sums_of_any_length(x):
    return list(itertools.accumulate(x, initial=1)), [
        (k, list(g)) for k, g in itertools.groupby("aab")
    ]


@like_plain(REALS[:1], plain_calls=1)
def test_groups_that_the_data_decide(x):
    return [len(list(group)) for _, group in itertools.groupby(x, lambda v: v > 0)]


def running_mean():
    total, count, mean = 0.0, 0, 0.0
    while True:
        value = yield mean
        if value > 0:
            total, count = total + value, count + 1
            mean = total / count


@like_plain(REALS)
def test_a_coroutine_has_a_condition(x):
    mean = running_mean()
    next(mean)
    return [mean.send(v) for v in x]


def test_a_coroutine_is_never_advanced_on_every_path():
    def f(x):
        mean = running_mean()
        next(mean)
        if x[0] > 0:
            mean.send(x[1])
        return mean.send(x[2])

    x = np.array([-1.0, 2.0, 4.0])
    with contextlib.suppress(tg.StagingError):
        assert tg.jit(f, backend="numpy")(x) == 4


@series()
def test_a_field_of_a_slice_of_records_is_updated(stage):
    @stage
    def scale(records):
        records["mass"][records["count"] > 1] *= 2

    records = np.array([(1, 1), (2, 2), (3, 3)], [("mass", "f8"), ("count", "i4")])
    yield scale(records[1:]), records["mass"]


@like_plain([(np.array([300.5, 7.5]),)])
def test_floats_wrap_in_narrow_integers(x):
    pixels = np.zeros(2, np.uint8)
    pixels[:] = x
    return pixels, x.astype(np.uint8)


@dataclasses.dataclass
class Reading:
    value: float


def test_numpys_scalars_stay_numpys():
    def f(x):
        last = 0.0
        for v in x:
            if v % 2:
                last = v
        return last, dataclasses.asdict(Reading(x[0]))["value"]

    assert [*map(type, tg.jit(f, backend="numpy")(np.arange(3)))] == [np.int64] * 2


class Step:
    def __init__(self, value, before=None):
        self.value, self.before, self.undo = value, before, lambda: None


@like_plain([(2.0, 1), (3.0, 2)])
def test_objects_that_hold_new_functions_keep_a_count_static(x, count):
    tape = [Step(x)]
    for _ in range(count):
        tape.append(Step(tape[-1].value * x, tape[-1]))
    return [(step.undo(), step.value) for step in tape[::-1]]


@like_plain(SOME)
def test_what_is_returned_twice_is_one_object(x):
    kept, shape, pair = [], Circle(0), ([x.sum()], 1)
    for v in x:
        if v > 3:
            kept.append(v)
            shape = Square(v)
    return kept, kept, shape, [shape], pair, pair
