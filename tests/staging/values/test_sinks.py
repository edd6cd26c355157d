"""Streams, log handlers and `__repr__`s of the user's see the same state as in plain Python."""

import logging
import sys
import types
import warnings

import numpy as np
from staging.series import series

import tigon as tg

CALLS = [tg.asarray(value) for value in (1.0, -1.0, 2.0)]


def logger_with(formatter):
    logger, handler = logging.Logger("sinks"), logging.StreamHandler(sys.stdout)
    handler.setFormatter(formatter)
    logger.addHandler(handler)
    return logger


@series(eager_calls=3)
def test_an_object_is_logged_as_it_is_by_then(stage):
    class Counter:
        count = 0

        def __repr__(self):
            return f"Counter({self.count})"

    counter, logger = Counter(), logger_with(logging.Formatter())

    @stage
    def f(x):
        counter.count += 1
        logger.warning("%r %s", counter, x)

    yield from map(f, CALLS)


@series(eager_calls=3)
def test_a_formatter_sees_what_the_function_has_assigned(stage):
    state = types.SimpleNamespace(phase="idle")

    class WithPhase(logging.Formatter):
        def format(self, record):
            return f"{state.phase}: {record.getMessage()}"

    logger = logger_with(WithPhase())

    @stage
    def f(x):
        state.phase = "train"
        logger.warning("step")
        state.phase = "idle"

    yield from map(f, CALLS)


@series(eager_calls=3)
def test_the_function_sees_what_a_stream_has_counted(stage):
    class Counting:
        length = 0

        def write(self, text):
            self.length += len(text)

    stream = Counting()
    reading = stage(lambda x: (print("abc", file=stream), x * stream.length))
    writing = stage(lambda x: print(x, file=stream))  # This one is compiled.
    for x in CALLS:
        yield reading(x), writing(x), stream.length


@series(traces=1)
def test_a_log_record_names_the_caller_that_it_asks_for(stage):
    logger = logger_with(logging.Formatter("%(funcName)s %(lineno)d"))

    def note(level):
        logger.warning("", stacklevel=level)

    @stage
    def f(x):
        note(1)
        if x > 0:
            note(2)

    for x in CALLS:
        yield f(x)


@series()
def test_arrays_are_shown_with_the_print_options_in_force(stage):
    weights = np.array([1 / 3])
    f = stage(lambda x: print(f"{weights}", weights, x))
    for precision in (2, 5, 2):
        with np.printoptions(precision=precision):
            yield f(CALLS[0])


@series(eager_calls=9)
def test_a_function_catches_only_its_own_warnings(stage):
    @stage
    def f(x):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if x < 0:
                warnings.warn("negative", stacklevel=1)
        return [warning.category.__name__ for warning in caught]

    yield from map(f, CALLS * 3)
