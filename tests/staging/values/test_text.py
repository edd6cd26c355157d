"""Text that mentions tensors, and the lines that logs and warnings come from."""

import collections
import logging
import pprint
import types
import warnings

import numpy as np
from staging.series import series

import tigon as tg

VALUES = [tg.asarray(n / 3) for n in range(1, 6)]


@series(traces=1)
def test_text_is_joined_padded_stored_and_returned(stage):
    last = {"line": ""}

    @stage
    def f(x):
        line = ", ".join(f"{name}={value:.3f}" for name, value in {"a": x, "b": -x}.items())
        print(line.rjust(30), "|".join(["plain", line]))
        last["line"] = str(x)
        return line

    for x in VALUES:
        last["line"] = ""
        yield f(x), dict(last)


@series(traces=1)
def test_the_users_own_descriptions(stage):
    class Point:
        def __init__(self, x):
            self.x = x

        def __repr__(self):
            return f"Point({self.x:.2f})"

    class Money(Point):
        def __format__(self, spec):
            return "$" + format(self.x, spec)

    @stage
    def f(x):
        print(Point(x), f"{Point(x)} {Point(x)!r:>20} {Money(x):.1f}", str(Money(x)))

    yield from map(f, VALUES)


@series(eager_calls=10)
def test_no_stand_in_shows_in_text(stage):
    state = types.SimpleNamespace(step=0)

    def counts(x):
        state.step += 1
        print(state, repr(ValueError("bad", state.step)))

    for f in (counts, lambda x: pprint.pprint({"x": x}), lambda x: print(collections.deque([x]))):
        yield from map(stage(f), VALUES)


@series(eager_calls=5)
def test_print_options(stage):
    @stage
    def f(x):
        with np.printoptions(precision=2):
            print(x[None])

    yield from map(f, VALUES)


@series(traces=1)
def test_logs_and_warnings_name_the_users_line(stage):
    records, logger = [], logging.getLogger("lines")
    logger.handlers = [logging.Handler()]
    logger.handlers[0].emit = records.append

    def check(x):
        if x > 0:
            for level in (1, 2, 3):
                warnings.warn("positive", stacklevel=level)

    @stage
    def f(x):
        logger.warning("at %s", x)
        check(x)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        f(VALUES[0])
    yield [(record.pathname, record.funcName, record.lineno) for record in records]
    yield [(warning.filename, warning.lineno) for warning in caught]


@series()
def test_a_text_does_not_show_later_writes(stage):
    log, total = [], tg.Variable(1.0)

    @stage
    def f(x):
        items = [x.sum()]
        for step in range(2):
            log.append(f"{step}: {x} {items} {total:.1f}")
            x *= 2
            items[0] = 0
            total.assign_add(1.0)

    yield f(np.ones(2)), f(np.arange(2.0)), log


@series(eager_calls=2)
def test_what_is_printed_beside_a_tensor_is_shown_as_it_was(stage):
    class Counter:
        n = 0

        def __repr__(self):
            return f"at {self.n}"

    @stage
    def containers(x):
        seen, table = {1}, np.zeros(2)
        print([seen, table, x])
        seen.add(2)
        table[0] = 1

    @stage
    def objects(x):
        counter = Counter()
        print([counter, x])
        counter.n = 3

    for x in (tg.ones(1), tg.zeros(1)):
        yield containers(x), objects(x)
