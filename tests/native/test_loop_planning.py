"""Loops without checks, updates of windows, and trips that threads share, against plain NumPy."""

import copy
import math
import os
import re
import runpy

import numpy as np
import pytest

import tigon as tg
from tests.native import loop_programs
from tests.native.compared import generate_for_host
from tigon.backends.native.emit import outlining
from tigon.backends.native.loop_planning import strips, vectorising
from tigon.backends.native.while_loops import threads
from tigon.staging.dispatch import loans
from tigon.staging.dispatch.cache import TraceCache

SEEDS = range(2000 if os.environ.get("TIGON_EXHAUSTIVE") else 24)


def _backwards(frame, index, count, body, *args):
    body(frame, frame.code.word(count) - 1 - index, *args)


@pytest.fixture
def reversed_chunks(monkeypatch):
    """Every parallel loop is cut up, and its chunks run last to first, so a dependence shows."""
    forwards = outlining.parallel_for

    def parallel_for(frame, count, cycles, body, *args):
        if body is threads._run_chunk:
            return forwards(frame, count, 0, _backwards, count, body, *args)
        return forwards(frame, count, cycles, body, *args)

    monkeypatch.setattr(outlining, "parallel_for", parallel_for)
    monkeypatch.setattr(outlining, "CHUNK_CYCLES", 1)
    monkeypatch.setattr(outlining, "PARALLEL_CYCLES", 1)


@pytest.fixture
def own_tallies(monkeypatch):
    """Those that chunks get. Chunks that run in turn would be right with a shared one too."""
    made, new_tally = [], threads._new_tally
    monkeypatch.setattr(threads, "_new_tally", lambda *x: made.append(new_tally(*x)) or made[-1])
    return made


@pytest.fixture
def fallbacks(monkeypatch):
    reasons = []
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
    return reasons


def outcome(f, args):
    args = copy.deepcopy(args)
    try:
        return [*f(*args), *args]
    except (IndexError, ValueError) as error:
        return [type(error), *args]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops(seed, tmp_path, monkeypatch, reversed_chunks, fallbacks):
    if seed % 2:  # Every loop that can runs as batches, in several strips.
        monkeypatch.setenv("TIGON_CACHE_MB", "0")
        monkeypatch.setattr(vectorising, "_gain", lambda body: math.inf)
        monkeypatch.setattr(vectorising, "_tests_floats", lambda node: True)
        monkeypatch.setattr(vectorising, "MIN_TRIPS", 2)
        monkeypatch.setattr(strips, "MIN_TRIPS", 2)
        monkeypatch.setattr(strips, "_STRIP", 16)
    if seed % 3 == 0:
        monkeypatch.setattr(loans, "SMALLEST_LOAN", 200)
    (path := tmp_path / "program.py").write_text(loop_programs.source(seed))
    f = runpy.run_path(str(path))["f"]
    compiled = tg.jit(f)
    for size in (37, 37) if seed % 4 else (19, 21, 35, 38):  # The sizes become inputs.
        args = loop_programs.arguments(seed := seed + 1, size)
        fallbacks.clear()
        expected = outcome(f, args)
        np.testing.assert_equal(outcome(compiled, args), expected)
        assert isinstance(expected[0], type) or "Error" not in str(fallbacks)


def plans(f, *args):
    """How each loop of the compiled function runs. It must give NumPy's results."""
    compiled = tg.jit(f)
    got, expected = copy.deepcopy(args), copy.deepcopy(args)
    np.testing.assert_equal((compiled(*got), got), (f(*expected), expected))
    return compiled.explain().rpartition("compiled ops:")[2]


def scale_rows(a, n):
    for i in range(n):
        a[i] *= i


def pairs(a, n):
    for i in range(n // 2):
        a[2 * i, 0], a[2 * i + 1, 0] = a[2 * i + 1, 0], a[2 * i, 0]


def eliminate(a, n):
    for i in range(1, n):
        a[i] -= a[i, 0] * a[0]


def sum_of_products(a, n):
    total = 1.0
    for i in range(n):
        total += a[i, : i % 50] @ a[0, : i % 50]
    return total


def count_large(a, n):
    count, total = 0, 0.0
    for i in range(len(a)):
        if a[i, 0] > 4:
            count, total = count + 1, total + a[i, 1]
    return count, total


def running_sum(a, n):
    for i in range(1, n):
        a[i] += a[i - 1]


def from_both_ends(a, n):
    for i in range(-len(a), len(a)):
        a[i, 0] = i


def reads_its_total(a, n):
    total = 0.0
    for i in range(n):
        total += a[i, 0]
        a[i, 1] = total


def overlapping_tiles(a, n):
    for i in range(n - 1):
        a[i : i + 2, 0] = i


def grid():
    return np.random.default_rng(0).integers(0, 10, (500, 40)).astype(float)


@pytest.mark.parametrize("f", [scale_rows, pairs, eliminate, sum_of_products, count_large])
def test_independent_trips_are_parallel(f, reversed_chunks, fallbacks):
    assert "while(parallel)" in plans(f, grid(), 500)
    assert not fallbacks


@pytest.mark.parametrize("f", [running_sum, from_both_ends, reads_its_total, overlapping_tiles])
def test_dependent_trips_are_not(f, reversed_chunks, fallbacks):
    assert "while(parallel)" not in plans(f, grid(), 500)
    assert not fallbacks


def counts(keys, bins):
    for key in keys:
        if key % 3:
            bins[key] += 1
        else:
            bins[-key - 1] -= key


def counts_pairs(keys, bins):
    table = np.ones((5, 9), np.int8)
    for i in range(len(keys) - 3):
        for j in range(3):
            table[keys[i] % 5, keys[i + j] % 9] += 3
    return table


def counts_and_sums(keys, bins):
    total = np.int64(0)
    for key in keys:
        bins[key] += 2
        total += key
    return total


def counts_up_to_a_limit(keys, bins):
    for key in keys:
        if bins[key] < 100:
            bins[key] += 1


def moves_counts(keys, bins):
    for key in keys:
        bins[key] = bins[key - 1] + 1


def takes_counts_away(keys, bins):
    for key in keys:
        bins[key] = key - bins[key]


def doubles_counts(keys, bins):
    for key in keys:
        bins[key] += bins[key]


def ranks(keys, bins):
    for i in range(len(keys)):
        bins[keys[i]] += 1
        keys[i] = bins[keys[i]]


TALLIES = [counts, counts_pairs, counts_and_sums]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("size", [40, 200])
@pytest.mark.parametrize(
    "f", [*TALLIES, counts_up_to_a_limit, moves_counts, takes_counts_away, doubles_counts, ranks]
)
def test_a_loop_that_only_adds_to_integers_is_parallel(
    f, size, reversed_chunks, fallbacks, own_tallies
):
    keys, compiled = np.random.default_rng(0).integers(0, 40, 30_000), tg.jit(f)
    mine, theirs = ((keys.copy(), np.arange(size)) for _ in range(2))
    np.testing.assert_equal([compiled(*mine), *mine], [f(*theirs), *theirs])
    assert ("while(parallel)" in compiled.explain()) == bool(own_tallies) == (f in TALLIES)
    assert not fallbacks


def sums_of_arrays(x, total):
    other = np.zeros_like(total)
    for i in range(len(x)):
        term = x[i].T @ x[i]
        total += term
        if i % 3:
            other -= term * 2
    return other


def decaying_sum(x, total):
    for i in range(len(x)):
        total += x[i].T @ x[i] + (total.real > 0)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("f", [sums_of_arrays, decaying_sum])
def test_a_loop_that_sums_whole_arrays_is_parallel(
    f, dtype, reversed_chunks, fallbacks, own_tallies
):
    real, imaginary = np.random.default_rng(0).integers(-3, 4, (2, 50, 100, 20)).astype(dtype)
    x = real + 1j * imaginary if dtype is np.complex128 else real
    assert ("while(parallel)" in plans(f, x, np.ones((20, 20), dtype))) == (f is sums_of_arrays)
    assert bool(own_tallies) == (f is sums_of_arrays)
    assert not fallbacks


def test_a_parallel_sum_of_arrays_keeps_negative_zeros(reversed_chunks):
    def f(x):
        total = x[0] * 1
        for i in range(len(x)):
            total += -np.abs(x[i] @ x[i])
        return np.signbit(total)

    assert "while(parallel)" in plans(f, np.full((100, 40, 40), -0.0))


def test_threads_lose_no_count():
    keys, bins = np.random.default_rng(0).integers(0, 2, 3_000_000), np.zeros(40, np.int64)
    tg.jit(counts_and_sums)(keys, bins)
    np.testing.assert_array_equal(bins, 2 * np.bincount(keys, minlength=40))


def test_a_tally_has_what_came_before_an_error(reversed_chunks):
    keys = np.random.default_rng(0).integers(0, 40, 30_000)
    keys[20_000] = 41
    args = keys, np.zeros(40, np.int64)
    np.testing.assert_equal(outcome(tg.jit(counts), args), outcome(counts, args))


def test_a_loop_within_its_array_has_no_checks():
    def sort(a):
        for i in range(1, len(a)):
            j = i
            while j > 0 and a[j - 1] > a[j]:
                a[j - 1], a[j] = a[j], a[j - 1]
                j -= 1

    a, compiled = grid()[:, 0].copy(), tg.function(sort)
    compiled(a)
    assert list(a) == sorted(grid()[:, 0])
    traced = compiled.get_concrete_function(a)._traced.callee.function
    errors = {type(site.error) for site in generate_for_host(traced).sites}
    assert errors.isdisjoint([IndexError, OverflowError])


def test_a_stencil_writes_its_window_directly():
    def smooth(a, b, steps):
        for _ in range(steps):
            b[1:-1, 1:-1] = a[2:, 1:-1] + a[:-2, 1:-1]
            a[1:-1, 1:-1] = b[1:-1, 2:] - b[1:-1, :-2]

    text = plans(smooth, grid(), grid(), 5)
    assert "fused(add set_window)" in text
    assert "scatter" not in text


def test_an_old_column_is_kept_over_an_update_without_its_rows(monkeypatch, capsys):
    def wrap(a, steps):
        for _ in range(steps):
            old = a.copy()
            a[1:-1, 1:-1] = old[1:-1, 2:] - old[1:-1, :-2]
            a[1:-1, 0] = old[1:-1, 1] + old[1:-1, -2]

    monkeypatch.setenv("TIGON_PASSES", "dump")
    a = np.random.default_rng(0).normal(size=(40, 50))
    expected = a.copy()
    tg.jit(wrap)(a, 30), wrap(expected, 30)
    np.testing.assert_array_equal(a, expected)
    fused = capsys.readouterr().err.split("after fuse")[-1]
    assert "float64[38, 1] = " in fused and "float64[38, 50] = " not in fused


def test_a_first_trip_that_is_made_whatever_the_stop_is_checked():
    @tg.function
    def total(x, i, stop):
        found = x[0]
        while True:
            found, i = found + x[i], i + 1
            if not i < stop:
                return found

    assert total(tg.ones(500), tg.asarray(400), tg.asarray(30)) == 2
    with pytest.raises(IndexError):
        total(tg.ones(500), tg.asarray(10**9), tg.asarray(30))


@pytest.mark.parametrize("bad", [[70_000], [199_999, 3], [100_001, 99_999, 150_000]])
def test_the_first_trip_to_fail_gives_the_error(bad):
    @tg.function
    def look_up(table, at):
        out = tg.zeros(len(at))
        for i in range(len(at)):
            out = out.at[i].set(table[at[i]])
        return out

    at = np.zeros(200_000, int)
    at[bad] = bad
    for _ in range(20):
        with pytest.raises(IndexError, match=f"index {min(bad)} is"):
            look_up(tg.zeros(3), tg.asarray(at))
    assert "while(parallel)" in look_up.explain()


EDGES = [-(2**63), -(2**63) + 1, -(2**62), -(2**62) - 1, -1, 0, 2**62, 2**63 // 3 + 1, 2**63 - 1]


@pytest.mark.parametrize(
    "f",
    [
        lambda n: n + 1,
        lambda n: n - 2,
        lambda n: 5 - n,
        lambda n: 2 * n,
        lambda n: n * 3,
        lambda n: n * -1,
        lambda n: n * -2,
        lambda n: n * n,
        lambda n: sum(i + 1 for i in range(n - 3, n)),
    ],
)
def test_pythons_integers_do_not_wrap_round(f):
    compiled = tg.jit(f)
    assert [compiled(n) for n in EDGES] == [f(n) for n in EDGES]


def test_numpys_integers_do():
    def f(x, n):
        below, k = 0, x[0]
        for _ in range(n):
            k += 1
            below += int(k < x[0])
        return below

    with np.errstate(over="ignore"):
        for x in (np.array([2**63 - 5]), np.array([120], np.int8), np.array([250], np.uint8)):
            assert tg.jit(f)(x, 40) == f(x, 40) > 0


@pytest.mark.parametrize("size", [9, 32, 120])
def test_a_recursion_is_given_the_address_of_a_small_table(size):
    def visit(table, counts, n):
        if n < 2:
            return table[n]
        counts[n] += 1
        return visit(table, counts, n - 1) + visit(table[::-1] * 2, counts, n - 2) * table[n]

    table, counts, expected = np.arange(size) % 3, np.zeros(size, int), np.zeros(size, int)
    compiled = tg.function(lambda table, counts, n: visit(table, counts, n[0]))
    assert compiled(table, counts, np.array([8])) == visit(table, expected, 8)
    np.testing.assert_array_equal(counts, expected)
    traced = compiled.get_concrete_function(table, counts, np.array([8]))._traced.callee.function
    headers = re.findall(r"define .* @function\d+(\(.*\))", str(generate_for_host(traced).module))
    assert headers and not any(f"<{size} x" in header for header in headers)
