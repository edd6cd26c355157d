"""A container that leaves a staged branch has that branch's writes, and keeps its aliases."""

import dataclasses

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


def test_a_write_to_one_of_two_names_is_not_lost():
    @tg.function
    def f(x):
        if x > 0:
            a = Point(x)
            b = [a]
        else:
            a, b = Point(x), [Point(x)]
        a.x = 5.0
        return b[0].x

    with pytest.raises(tg.StagingError, match=r"(?s)one of several.*a\.x = 5"):
        f(SIGNS[0])
