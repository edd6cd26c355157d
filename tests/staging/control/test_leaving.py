"""A container that leaves a staged branch has that branch's writes, and keeps its aliases."""

import collections
import dataclasses
import json

import pytest
from staging.series import series

import tigon as tg

SIGNS = [tg.asarray(x) for x in (1.0, -2.0, 3.0)]


@dataclasses.dataclass
class Point:
    x: object


def renamed(x):
    p, q = Point(x), Point(x * 10)
    if x > 0:
        p.x += 1
        q = p
    return q.x, p.x


def returned_early(x):
    table = {"n": [1]}
    if x > 0:
        table["n"][0] = 2
        return table
    return {"n": [7]}


def chosen_by_an_expression(x):
    items = [x]

    def bumped():
        items[0] += 1
        return items

    return (bumped() if x > 0 else [0.0])[0], items[0]


def changed_after_another_path_has_returned(x):
    def make():
        if x > -5:
            items = [x]
            if x > 2:
                return items
        else:
            items = [-x]
        items[0] += 1
        return [items[0]]

    made = make()
    made[0] += 1
    return made


@pytest.mark.parametrize(
    "f", [renamed, returned_early, chosen_by_an_expression, changed_after_another_path_has_returned]
)
def test_a_copy_has_the_writes(f, tmp_path, monkeypatch, capsys):
    series(traces=1)(lambda stage: map(stage(f), SIGNS))(tmp_path, monkeypatch, capsys)


@series()
def test_a_copy_of_an_outer_object_has_the_writes(stage):
    kept = Point(0)

    @stage
    def f(x):
        point = Point(9)
        if x > 0:
            kept.x += 1
            point = kept
        return point.x

    yield from map(f, SIGNS)


def two_names(x):
    if x > 0:
        a = b = Point(x)
    else:
        a, b = Point(x), Point(x)
    return a, b


def two_names_in_a_branch(x):
    return two_names(x) if x < 9 else (Point(x), Point(x))


def chosen_in_a_branch(x):
    older = Point(x)
    return (older if x > 0 else Point(x)) if x < 9 else Point(x), older


def two_names_in_a_recursion(x):
    return (Point(x),) * 2 if x < 0 else two_names_in_a_recursion(x - 1)


@pytest.mark.parametrize(
    "make", [two_names, two_names_in_a_branch, chosen_in_a_branch, two_names_in_a_recursion]
)
def test_a_write_to_one_of_two_names_is_not_lost(make):
    def f(x):
        a, b = make(x)
        a.x = 5.0
        return b.x

    staged = tg.function(f, backend="numpy")
    assert [staged(x) for x in SIGNS] == [f(x) for x in SIGNS] and staged.trace_count == 1


@series(eager_calls=2)
def test_an_error_has_the_writes(stage):
    @stage
    def f(x):
        table = {"n": 0}
        if x > 0:
            table["n"] = 1
            raise ValueError(table)

    for x in SIGNS:
        try:
            yield f(x)
        except ValueError as error:
            yield error.args


@series(eager_calls=3 * len(SIGNS))
def test_python_does_not_see_what_stands_for_an_item(stage):
    @stage
    def f(x, look):
        grown = [1.0]
        table = {"grown": grown, "optional": None}
        if x > 0:
            grown.append(2.0)
            table["optional"] = 1
        return look(table)

    for look in (str, json.dumps, lambda table: None in table.values()):
        yield [f(x, look) for x in SIGNS]


@series(eager_calls=len(SIGNS))
def test_a_librarys_object_that_a_branch_changes(stage):
    @stage
    def f(x):
        items = collections.UserList([1])
        if x > 0:
            items.append(2)
        return len(items)

    yield from map(f, SIGNS)
