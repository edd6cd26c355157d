"""Helpers that the runtime's tests share."""

import itertools
import os
import re
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import tigon as tg
from tigon.core import tree

EXHAUSTIVE = os.environ.get("TIGON_EXHAUSTIVE") == "1"
BACKENDS = ["numpy", "native"]
_OPTIONAL = {"xla": "jax", "tensorflow": "tensorflow"}
ALL_BACKENDS = BACKENDS + [name for name, module in _OPTIONAL.items() if find_spec(module)]


def assert_close(got, expected, rtol=1e-10, atol=1e-12):
    """Both have one structure, and each pair of leaves has one shape and the same values."""
    expected_leaves, structure = tree.flatten(expected)
    for a, b in zip(structure.leaves_of(got), expected_leaves, strict=True):
        if b is None or isinstance(b, str):
            assert a == b
            continue
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=rtol, atol=atol)


def domain_error(function, *args):
    """Expects the error of this call to `math`, in Python's words up to the number that it got."""
    with pytest.raises(ValueError) as plain:
        function(*args)
    return pytest.raises(ValueError, match=re.escape(str(plain.value).partition(", got")[0]))


def one_by_one(f, *columns):
    """What `batch(f)` must give: `f`, run eagerly on each member, with the results stacked."""
    results = [f(*map(tg.asarray, row)) for row in zip(*map(np.asarray, columns), strict=True)]
    structure = tree.flatten(results[0])[1]
    leaves = zip(*map(structure.leaves_of, results), strict=True)
    return structure.build(np.stack([np.asarray(leaf) for leaf in column]) for column in leaves)


def finite_difference(f, x, step=1e-6):
    """The gradient of a scalar function of an array, by central differences."""
    x = np.asarray(x, float)
    gradient = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros(x.shape)
        nudge[index] = step
        above, below = (float(f(tg.asarray(x + sign * nudge))) for sign in (1, -1))
        gradient[index] = (above - below) / (2 * step)
    return gradient


def is_interrupted(call, moment):
    """Raise KeyboardInterrupt at that step of Python's within the call, if it has so many."""
    clock = itertools.count()

    def trace(frame, event, arg):
        if next(clock) == moment:
            raise KeyboardInterrupt
        return trace

    # An interrupt at the very end of a handler leaves its error current. A generator has its own.
    def attempt():
        sys.settrace(trace)
        try:
            call()
        except KeyboardInterrupt:
            yield True
        finally:
            sys.settrace(None)

    return any(list(attempt()))
