"""What the campaign and the shrinker need to know of each generator."""

from collections.abc import Callable
from typing import NamedTuple

from .python import addition_programs, array_programs, object_programs
from .python import judging as python_judging
from .python import programs as python_programs
from .tensors import judging as tensor_judging
from .tensors import programs as tensor_programs

_NATIVE_EVERY = 20  # Staging is the same on every back end, and compiling takes most of the time.


class Generator(NamedTuple):
    program: Callable  # The source for a seed and some back ends.
    judge: Callable  # The verdict on a source, for each of some back ends.
    backends: Callable  # The back ends for a seed, unless the caller names them.
    symptom: Callable  # The part of a verdict's detail that shrinking must keep.
    cpu_seconds: int  # A program that takes longer to judge is taken to hang.
    simplifications: Callable = lambda tree: ()  # Sources to try before cutting a syntax tree.


GENERATORS = {
    "tensors": Generator(
        tensor_programs.program_for,
        tensor_judging.judge,
        lambda seed: ["native", "numpy"],
        tensor_judging.symptom,
        120,
        tensor_programs.bypasses,
    ),
    "python": Generator(
        lambda seed, backends: python_programs.random_program(seed),
        python_judging.judge,
        lambda seed: ["numpy"] if seed % _NATIVE_EVERY else ["numpy", "native"],
        python_judging.symptom,
        15,
    ),
    "arrays": Generator(
        lambda seed, backends: array_programs.random_program(seed),
        python_judging.judge,
        lambda seed: ["numpy"] if seed % _NATIVE_EVERY else ["numpy", "native"],
        python_judging.symptom,
        120,
    ),
    "additions": Generator(
        lambda seed, backends: addition_programs.random_program(seed),
        python_judging.judge,
        lambda seed: ["native", "numpy"],
        python_judging.symptom,
        120,
    ),
    "objects": Generator(
        lambda seed, backends: object_programs.random_program(seed),
        python_judging.judge,
        lambda seed: ["numpy"] if seed % _NATIVE_EVERY else ["numpy", "native"],
        python_judging.symptom,
        120,
    ),
}
