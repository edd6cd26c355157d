"""Some fixed random Python programs, and the judge's own tests."""

import ast
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor

import pytest
from support import EXHAUSTIVE

from ..campaign import try_seed
from ..shrinking import shrink
from ..verdicts import Grade
from .grammar import topics
from .judging import judge
from .programs import random_program
from .writing import Scope, Writer


@pytest.mark.parametrize("start", range(0, 200 if EXHAUSTIVE else 100, 100))
def test_random_programs(start):
    grades = []
    for seed in range(start, start + 100):
        for backend, (grade, detail) in try_seed("python", seed).items():
            assert not grade.is_failure, f"seed {seed} on {backend}: {grade.name}, {detail}"
            grades.append(grade)
    assert grades.count(Grade.REFUSED) < 0.05 * len(grades)
    assert grades.count(Grade.FELL_BACK) < 0.25 * len(grades)


@pytest.mark.parametrize(
    ("name", "seeds"), [("arrays", range(40)), ("objects", range(1, 13)), ("additions", range(3))]
)
def test_random_programs_that_are_never_refused(name, seeds):
    grades = []
    for seed in seeds:
        for backend, (grade, detail) in try_seed(name, seed).items():
            assert grade < Grade.REFUSED, f"seed {seed} on {backend}: {grade.name}, {detail}"
            grades.append(grade)
    assert grades.count(Grade.FELL_BACK) < 0.25 * len(grades)


def test_a_seed_gives_one_program():
    assert random_program(1) == random_program(1) != random_program(2)


@pytest.mark.parametrize("name", topics())
def test_every_template_is_python(name):
    kinds = ("vector", "scalar", "float", "int")
    for templates in topics()[name].templates.values():
        for template in templates:
            scope = Scope({kind[0]: kind for kind in kinds}, tuple("vsfi"), result="v")
            text = Writer(random.Random(0), []).lines(template.text, scope)
            assert "$" not in text and ast.parse(text).body


def program(body, result="y"):
    """`STAGED` is 1 on a back end and 0 in the reference, so it can stand for a fault."""
    return f"""
import os, random, warnings
import numpy as np
import tigon as tg
class Box:
    _staged = int(function(abs) is not abs)
box, items, weight = Box(), [], tg.Variable(0.0)
def entry(x, STAGED=Box._staged):
    y = tg.sin(x) * 3
    {body}
    return {result}
call(entry, tg.asarray(1.0))
"""


@pytest.mark.parametrize(
    ("body", "result", "grade"),
    [
        ("box.y = y; print(y)", "y", Grade.EQUAL),
        ("print(y * (1 + STAGED * 1e-15))", "y * (1 + STAGED * 1e-15)", Grade.EQUAL),
        ("pass", "y if STAGED else y.numpy()", Grade.EQUAL),
        ("box.y = y if STAGED else y.numpy()", "y", Grade.MISMATCH),
        ("pass", "{'mixed': tg.asarray(1.0) if STAGED else 1}", Grade.EQUAL),
        ("weight.assign(1.0 - STAGED)", "tg.ones(1)[2]", Grade.EQUAL),
        ("pass", "function(lambda x: sum(map(hash, [x.numpy()[()]])))(x)", Grade.REFUSED),
        ("pass", "y * (1 + STAGED * 1e-6)", Grade.MISMATCH),
        ("pass", "y.numpy() if STAGED else y", Grade.MISMATCH),
        ("pass", "tg.asarray(1.0) if STAGED else 1.0", Grade.MISMATCH),
        ("pass", "1.0 if STAGED else 1", Grade.MISMATCH),
        ("pass", "items if STAGED else []", Grade.MISMATCH),
        ("weight.assign(1.0 - STAGED); raise ValueError", "y", Grade.MISMATCH),
        ("box.n = STAGED", "tg.ones(1)[2]", Grade.MISMATCH),
        ("raise ValueError(STAGED)", "y", Grade.MISMATCH),
        ("Box.n = STAGED", "y", Grade.MISMATCH),
        ("items.extend([0] * STAGED)", "y", Grade.MISMATCH),
        ("print(STAGED)", "y", Grade.MISMATCH),
        ("STAGED and warnings.warn('odd')", "y", Grade.MISMATCH),
        ("STAGED and random.random()", "y", Grade.MISMATCH),
        ("STAGED and np.random.rand()", "y", Grade.MISMATCH),
        ("os.environ['FUZZ_N'] = str(STAGED)", "y", Grade.MISMATCH),
        ("(FOLDER / 'n').write_text(str(STAGED))", "y", Grade.MISMATCH),
        ("STAGED and box.absent", "y", Grade.CRASH),
        ("box.absent", "y", Grade.INVALID),
    ],
)
def test_the_judge(body, result, grade):
    assert judge(program(body, result), ["numpy"])["numpy"].grade == grade


def test_the_judge_counts_calls_that_fall_back():
    body = "def f(x):\n        try: assert x < 0\n        except AssertionError: return x"
    verdict = judge(program(body, "function(f)(x)"), ["numpy"])["numpy"]
    assert verdict.grade == Grade.FELL_BACK and verdict.detail.startswith("1 of 1 calls")


def test_a_failing_program_shrinks():
    source = program("print(tg.cos(y)); box.n = STAGED; items.append(tg.exp(x))")
    # It forks, which the threads that other tests have started here would not survive.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        small = fresh.submit(shrink, "python", source, "numpy").result()
    assert "box.n = STAGED" in small and not any(name in small for name in ("cos", "exp"))
