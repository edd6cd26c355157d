"""Runs a program's text on a back end, or as plain eager code, and notes all that it does."""

import contextlib
import functools
import io
import itertools
import linecache
import math
from typing import Any, NamedTuple

import numpy as np

import tigon as tg

CALLS = 3  # The last one's arguments may hold NaN, infinities and extreme integers.
_numbers = itertools.count()


class Outcome(NamedTuple):
    error: Exception | None
    values: list[Any]  # The results, the variables, and the next random draw.
    printed: list[str]


def _data(call, seed, dtype, shape, weak=False):
    call = 0 if weak and seed % 8 else call  # Each new Python number costs a compilation.
    rng, dtype = np.random.default_rng([seed, call]), np.dtype(dtype)
    if dtype.kind == "f":
        values, odd = rng.uniform(-1.5, 1.5, shape), [np.nan, np.inf, -np.inf, 0, 0, 1, -1, 40]
    elif dtype.kind == "b":
        values, odd = rng.random(shape) < 0.5, [False]
    else:
        values = rng.integers(0 if dtype.kind == "u" else -2, 8, shape).astype(dtype)
        odd = np.array([0] if weak else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    if call == CALLS - 1:
        share = min(0.3, 2 / max(1, np.size(values)))
        values = np.where(rng.random(shape) < share, rng.choice(odd, shape), values)
    values = np.asarray(values, dtype)
    return values.item() if weak else tg.asarray(values)


def _loop_over_members(f, in_axes):
    def looped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(args)
        pairs = list(zip(args, axes, strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        results = [
            f(*[x if axis is None else x[(slice(None),) * axis + (n,)] for x, axis in pairs])
            for n in range(size)
        ]
        if not isinstance(results[0], tuple):
            return tg.stack(results)
        return tuple(tg.stack(list(map(tg.asarray, c))) for c in zip(*results, strict=True))

    return looped


def _transforms(source, backend):
    def eager_batch(f, in_axes=0, stackless=None, gives=None):
        if gives is not None:
            return lambda *args: gives
        if "tg.random" in source:  # How members get their keys is Tigon's to say.
            return tg.batch(f, in_axes, dry_run=True)
        return _loop_over_members(f, in_axes)

    def batch(f, in_axes=0, stackless=None, gives=None):
        if stackless and backend not in ("native", "numpy"):
            stackless = None  # The others have no recursion.
        return tg.batch(f, in_axes, backend=backend, stackless=stackless)

    if backend is None:
        return {"function": lambda f, signature=None: f, "batch": eager_batch}
    return {"function": functools.partial(tg.function, backend=backend), "batch": batch}


class Run:
    """One import of a program. Without a back end, nothing is traced or compiled."""

    def __init__(self, source, backend=None):
        self._is_batched = "batch(" in source
        self._path = f"<random program {next(_numbers)}>"
        self._source = source
        self._globals = {"__name__": "program", "data": functools.partial(_data, 0)}
        self._globals |= _transforms(source, backend)
        exec(compile(source, self._path, "exec"), self._globals)
        variables = [x for x in self._globals.values() if isinstance(x, tg.Variable)]
        self._variables = {variable: variable.value() for variable in variables}

    def __call__(self, call, math=math):
        for variable, value in self._variables.items():
            variable.assign(value)
        tg.random.seed(call)
        self._globals.update(data=functools.partial(_data, call), math=math)
        args, error, results = self._globals["arguments"](), None, ()
        linecache.cache[self._path] = (0, None, self._source.splitlines(True), self._path)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                results = self._globals["entry"](*args)
            except Exception as caught:
                error = caught
        del linecache.cache[self._path]
        state = [*(x.value() for x in self._variables), tg.random.integers((), 0, 2**62)]
        printed = output.getvalue().splitlines()
        if self._is_batched:  # Members print in no order, and run on after one has failed.
            printed = [] if error else sorted(printed)
        if error and (self._is_batched or not isinstance(error, KeyError | AssertionError)):
            state = []  # Only the program's own `raise` keeps its assignments.
        return Outcome(error, [*results, *state], printed)
