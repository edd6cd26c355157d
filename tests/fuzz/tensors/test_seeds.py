"""Some fixed random programs, and the judge's own tests."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from support import EXHAUSTIVE

from ..campaign import try_seed
from ..shrinking import shrink
from ..verdicts import Grade
from .judging import judge

GROUPS = [
    *[
        (["native", "numpy"], range(start, start + 20))
        for start in range(1, 101 if EXHAUSTIVE else 61, 20)
    ],
    (["xla"], range(141, 151)),
    (["tensorflow"], range(151, 166)),
]


@pytest.mark.parametrize(("backends", "seeds"), GROUPS, ids=str)
def test_random_programs(backends, seeds):
    grades = []
    for seed in seeds:
        for backend, (grade, detail) in try_seed("tensors", seed, backends).items():
            assert not grade.is_failure, f"seed {seed} on {backend}: {grade.name}, {detail}"
            grades.append(grade)
    assert sum(grade > Grade.ROUNDED for grade in grades) <= len(grades) // 10


def program(result, x="data(0, 'float64', (6,))"):
    """`STAGED` is 1 on a back end and 0 in the reference, so it can stand for a fault."""
    return f"""
import tigon as tg
STAGED = int(function(abs) is not abs)
def entry(x):
    y = tg.sin(x) * 3
    return ({result},)
def arguments():
    return ({x},)
"""


@pytest.mark.parametrize(
    ("result", "grade"),
    [
        ("y", Grade.EQUAL),
        ("y * (1 + STAGED * 1e-13)", Grade.MISMATCH),
        ("y * (1 + STAGED * 2e-16) + 1e3 * y - 1e3 * y * (1 + STAGED * 2e-16)", Grade.ROUNDED),
        ("tg.sin(y * (1 + STAGED * 2e-16) * 1e16)", Grade.UNSTABLE),
        ("tg.astype(y, tg.float32) if STAGED else y", Grade.MISMATCH),
        ("tg.where(tg.isnan(y), 0, y) if STAGED else y / 0 * 0", Grade.MISMATCH),
        ("y @ tg.ones(6 + STAGED)", Grade.CRASH),
        ("y @ tg.ones(7)", Grade.INVALID),
    ],
)
def test_the_judge(result, grade):
    assert judge(program(result), ["numpy"])["numpy"].grade == grade


def test_a_failing_program_shrinks():
    source = program("tg.cos(y) * tg.tanh(x) + (tg.exp(x) - STAGED)")
    # It forks, which the threads that other tests have started here would not survive.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        small = fresh.submit(shrink, "tensors", source, "numpy").result()
    assert "STAGED" in small and not any(name in small for name in ("cos", "tanh", "exp"))
