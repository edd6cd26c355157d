"""Generators with tensor conditions."""

import itertools

import numpy as np
from staging.dynamic.plain import BOTH, like_plain

STARTS = [(np.int64(n),) for n in (7, 1, 27)]


def hailstones(n):
    while n != 1:
        yield n
        n = 3 * n + 1 if n % 2 else n // 2


def fibonacci():
    a, b = 0, 1
    while True:
        yield a
        a, b = b, a + b


@like_plain(STARTS, backends=BOTH)
def test_consumers(n):
    return (
        sum(hailstones(n)),
        max(hailstones(n), default=0),
        any(value > 100 for value in hailstones(n)),
        list(hailstones(n)),
        {value % 4 for value in hailstones(n)},
        sorted(map(float, filter(lambda value: value % 2, hailstones(n)))),
    )


@like_plain(STARTS)
def test_a_loop_with_jumps(n):
    total = 0
    for position, value in enumerate(hailstones(n)):
        if value % 4 == 0:
            continue
        if value > 1000:
            break
        total += position * value
    else:
        total = -total
    return total


@like_plain(STARTS)
def test_one_without_an_end(n):
    for value in fibonacci():
        if value > n:
            break
    return value, list(itertools.islice(hailstones(n), 3))


@like_plain(STARTS)
def test_effects_come_in_turn(n):
    log = []

    def logged(items):
        for item in items:
            log.append(item)
            if item < 5:
                return
            yield item
            log.append(0)

    for value in logged(hailstones(n)):
        log.append(-value)
        if value > 200:
            return log
    return log[::-1]


@like_plain()
def test_expressions_with_conditions(values):
    odd = (a * b for a in values if a % 2 for b in range(a) if b > 3)
    limit = sum(odd) % 9
    return next((value for value in values if value > limit), None)


@like_plain(STARTS, plain_calls=3)
def test_a_second_use_is_left_to_python(n):
    values = hailstones(n)
    return next(values, 0), sum(values)


@like_plain(STARTS)
def test_names_that_inner_statements_assign_again(n):
    total, waiting = 0, [1, 2]
    for value in hailstones(n):
        for value in hailstones(n % 3 + 1):
            total += value
    for value in hailstones(n):
        total += value
        if waiting:
            value = waiting.pop()
    value = total % 5
    return total, value
