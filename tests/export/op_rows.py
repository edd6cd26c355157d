"""A few rows of the table of ops that between them reach every primitive, or else all of them."""

import functools
import os

from ops.test_table import ROWS, with_derivatives

import tigon as tg


@functools.cache
def covering_rows():
    if os.environ.get("TIGON_EXHAUSTIVE") == "1":
        return ROWS
    rows, reached = [], set()
    with tg.op_callback(lambda name, inputs, *_: reached.add((name, *_kinds(inputs)))):
        for row in ROWS:
            before = len(reached)
            with_derivatives(row)(*map(tg.asarray, row.arguments("small")))
            rows += [row] * (len(reached) > before)
    return rows


def _kinds(inputs):
    return [x.dtype.kind for x in inputs[:1]]


def traced(row, dynamic):
    """The row with its derivatives, as a concrete function with run-time dimensions if it can."""
    args, staged = row.arguments("small"), tg.function(with_derivatives(row), backend="numpy")
    try:
        specs = [tg.TensorSpec([None] * x.ndim, x.dtype) for x in args]
        return staged.get_concrete_function(*(specs if dynamic else args))
    except tg.StagingError:
        return staged.get_concrete_function(*args)


def seeded(f, args):
    tg.random.seed(1)
    return f(*map(tg.asarray, args))
