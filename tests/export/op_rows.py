"""A few rows of the table of ops that between them reach every primitive, or else all of them."""

import functools
import os
import sys

from ops.test_table import BASIC, ROWS, with_derivatives

import tigon as tg
import tigon.transforms.batching.removal  # It has primitives of its own.
from tigon.core.primitive import PRIMITIVES, Primitive

EXHAUSTIVE = os.environ.get("TIGON_EXHAUSTIVE") == "1"


def primitive_names():
    """Tigon's primitives, but for those that one back end makes for itself."""

    def held_by(is_backend):
        modules = [
            module
            for name, module in list(sys.modules.items())
            if name.startswith("tigon.") and name.startswith("tigon.backends.") == is_backend
        ]
        return {x.name for m in modules for x in vars(m).values() if isinstance(x, Primitive)}

    ours = {name for name, primitive in PRIMITIVES.items() if not primitive.foreign}
    return ours - (held_by(True) - held_by(False))


@functools.cache
def covering_rows():
    if EXHAUSTIVE:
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


def traced(row, args, dynamic, backend="numpy"):
    """The row as a Python function and as a concrete one, with run-time dimensions if it can.

    Derivatives with run-time dimensions are slow to trace, so only the basic rows get both.
    """
    is_slow = dynamic and row not in BASIC and not EXHAUSTIVE
    f = row.ours if is_slow else with_derivatives(row)
    staged = tg.function(f, backend=backend)
    try:
        specs = [tg.TensorSpec([None] * x.ndim, x.dtype) for x in args]
        return f, staged.get_concrete_function(*(specs if dynamic else args))
    except tg.StagingError:
        return f, staged.get_concrete_function(*args)


def seeded(f, args):
    tg.random.seed(1)
    return f(*map(tg.asarray, args))
