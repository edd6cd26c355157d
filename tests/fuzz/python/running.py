"""Runs a program's text, staged or plain, and notes what each of its calls does."""

import contextlib
import dis
import functools
import io
import itertools
import linecache
import os
import pathlib
import random
import sys
import tempfile
import types
import warnings
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import tigon as tg
from tigon.staging.dispatch import cache

from .state import PROGRAM, Text, describe

_ENVIRONMENT = "FUZZ_"  # The prefix of the environment variables that programs use.
_numbers = itertools.count()


class Outcome(NamedTuple):
    error: Exception | None
    is_from_op: bool  # Whether that error is not from a `raise` or an `assert` of the program's.
    is_from_tracing: bool
    state: dict[str, Any]  # The result, the output and all outer state, as `describe` gives them.
    variables_before: dict[str, Any]
    fallback: Exception | None  # Why the call ran as plain Python.


class _Refused(BaseException):
    """Ends the series, since the two runs have parted."""


class Run:
    """One import of a program. Without a back end, nothing is traced or compiled.

    A staged run is given the plain one's outcomes, since only those say where an error came from.
    """

    def __init__(self, source, backend=None, expected=()):
        self.outcomes, self.error = [], None
        self._expected, self._fallbacks, self._tracing_error = expected, [], None
        self._path = f"<random Python program {next(_numbers)}>"
        module = types.ModuleType(PROGRAM)
        self._globals = vars(module)
        function = functools.partial(tg.function, backend=backend) if backend else lambda f: f
        jit = functools.partial(tg.jit, backend=backend) if backend else lambda f: f
        with self._sandbox(module, source) as self._folder:
            self._globals.update(function=function, jit=jit, call=self._call, FOLDER=self._folder)
            self._supplied = {*self._globals, "__builtins__", "__warningregistry__"}
            try:
                exec(compile(source, self._path, "exec"), self._globals)
            except _Refused:
                pass
            except Exception as error:
                self.error = error

    @contextlib.contextmanager
    def _sandbox(self, module, source):
        """Gives every run the same world, and an empty folder."""
        random.seed(0)
        np.random.seed(0)
        tg.random.seed(0)
        sys.modules[PROGRAM] = module
        linecache.cache[self._path] = (0, None, source.splitlines(True), self._path)
        try:
            with (
                tempfile.TemporaryDirectory() as folder,
                self._watching_staging(),
                np.errstate(all="ignore"),
            ):
                yield pathlib.Path(folder)
        finally:
            del sys.modules[PROGRAM], linecache.cache[self._path]
            for name in _environment():
                del os.environ[name]

    @contextlib.contextmanager
    def _watching_staging(self):
        """Notes what a program cannot see: fallbacks, and errors that come from tracing."""
        note_eager_call, record = cache.TraceCache.note_eager_call, cache.record

        def note_fallback(traces, reason):
            self._fallbacks.append(reason)
            note_eager_call(traces, reason)

        def note_error(*args):
            try:
                return record(*args)
            except Exception as error:
                self._tracing_error = error
                raise

        with (
            mock.patch.object(cache.TraceCache, "note_eager_call", note_fallback),
            mock.patch.object(cache, "record", note_error),
        ):
            yield

    def _call(self, f, /, *args, **kwargs):
        variables = {n: x for n, x in self._globals.items() if isinstance(x, tg.Variable)}
        values, before = [x.value() for x in variables.values()], describe(variables)
        result = error = None
        self._fallbacks.clear()
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True) as warned,
        ):
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", tg.RetracingWarning)
            try:
                result = f(*args, **kwargs)
            except Exception as raised:
                error = raised
        is_from_op = self._is_from_op(error)
        seen = {
            "error_arguments": None if error is None or is_from_op else error.args,
            "result": result,
            "printed": printed,
            "warnings": [Text(f"{w.category.__name__}: {w.message}") for w in warned],
            "arguments": (args, kwargs),
        }
        state = describe(seen | self._outer_state())
        fallback = next(iter(self._fallbacks), None)
        is_from_tracing = error is not None and error is self._tracing_error
        self.outcomes.append(Outcome(error, is_from_op, is_from_tracing, state, before, fallback))
        if isinstance(error, tg.StagingError):
            raise _Refused
        if is_from_op:  # The runs may differ here, and must go on alike.
            for variable, value in zip(variables.values(), values, strict=True):
                variable.assign(value)
        return result

    def _is_from_op(self, error):
        if len(self.outcomes) < len(self._expected):
            return self._expected[len(self.outcomes)].is_from_op
        if error is None:
            return False
        last = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        code = last.tb_frame.f_code
        instruction = dis.opname[code.co_code[last.tb_lasti]]
        return code.co_filename != self._path or instruction != "RAISE_VARARGS"

    def _outer_state(self):
        own = {name: x for name, x in self._globals.items() if name not in self._supplied}
        files = sorted(self._folder.iterdir())
        return {
            **{name: x for name, x in sorted(own.items()) if not isinstance(x, types.ModuleType)},
            "files": {f.name: np.load(f) if f.suffix == ".npy" else f.read_text() for f in files},
            "environment": _environment(),
            "generators": [random._inst, np.random.mtrand._rand],
        }


def _environment():
    return {name: os.environ[name] for name in sorted(os.environ) if name.startswith(_ENVIRONMENT)}
