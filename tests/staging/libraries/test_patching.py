"""Modules and functions that change after a trace."""

import functools
import math
import sys
import types
from unittest import mock

import numpy as np
from staging.series import series

import tigon as tg

ONE = tg.asarray(1.0)


@series()
def test_a_reader_of_numpys_is_patched(stage):
    np.savetxt("gain.txt", [2.0, 3.0])
    f = stage(lambda x: x * np.loadtxt("gain.txt"))
    yield f(ONE)
    with mock.patch("numpy.loadtxt", lambda path: np.ones(2)):
        yield f(ONE)
    yield f(ONE)


@series()
def test_a_module_that_appears_later(stage):
    @stage
    def f(x):
        try:
            import late_settings
        except ImportError:
            return x
        return x * late_settings.GAIN

    yield f(ONE)
    module = types.ModuleType("late_settings")
    module.GAIN = 3
    with mock.patch.dict(sys.modules, late_settings=module):
        yield f(ONE)


@series(eager_calls=2)
def test_an_outer_function_is_made_a_wrapper(stage):
    def wrapper():
        pass

    f = stage(lambda x: functools.update_wrapper(wrapper, abs) and x)
    for _ in range(2):
        wrapper.__name__ = "wrapper"
        yield f(ONE), wrapper.__name__


@series()
def test_pure_names_are_patched_between_calls(stage):
    f = stage(lambda x: x * math.sqrt(4) * np.pi + np.linalg.norm([3, 4]))
    x = tg.asarray(1.0)
    yield f(x), f(x)
    for name, new in [("math.sqrt", abs), ("numpy.pi", 3.0), ("numpy.linalg.norm", sum)]:
        with mock.patch(name, new):
            yield f(x)
        yield f(x)
