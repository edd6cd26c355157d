"""NumPy's and Python's generators in staged code: a seeded program gives its plain numbers."""

import linecache
import pickle
import random

import numpy as np
import pytest
import scipy.stats
from support import BACKENDS, assert_close

import tigon as tg

COMPILED = """
    random(); random(3); uniform(-1, x); uniform(0, [1, 2]); standard_normal((2, i)); normal(x, 2)
    normal([0, x], 1, (3, 2)); lognormal(); exponential(x); standard_exponential(2); poisson(20 * x)
    laplace(x); gumbel(); logistic(0, x); permutation(5); permutation(np.arange(4.0) * x); choice(7)
    choice([1.0, 2.0, x], 4); choice(3, p=[0.2, 0.5, 0.3]); gamma([x, 1, 0.3, 0], 2); chisquare(3)
    beta([x, 0.5, 1e-3], [1, 0.7, 1e-3]); standard_t(x); rayleigh()
"""
IN_GENERATOR = "geometric(0.3); binomial(90, 0.4, 2)"
BY_PYTHON = """
    f(3, x); noncentral_chisquare(2, x); noncentral_f(2, 3, x); pareto(x); power(x); zipf(2)
    standard_cauchy(); triangular(0, 0.1, x); vonmises(0, x); wald(1, x); weibull(x, size=2)
    logseries(0.5); negative_binomial(3, 0.5); hypergeometric(5, 6, i + 1); dirichlet([1, x], 2)
    multinomial(9, [0.2, 0.8]); multivariate_normal([0, x], np.eye(2)); choice(6, 3, False)
    choice(3, 2, False, [0.2, 0.5, 0.3])
"""
INTEGERS = (
    "{0}(10); {0}(-3, i + 5, 3); {0}(1); "
    "{0}(2**40{1}); {0}([1, 2], 2**32 + 1{1}); {0}(-2**63, 2**63 - 1{1})"
)
WIDE = "" if np.dtype("long") == np.int64 else ", dtype=np.int64"  # Windows has to be asked.
OF_GENERATOR = f"{INTEGERS.format('integers', '')}; integers(1, 6, endpoint=True)"
OF_LEGACY = (
    f"{INTEGERS.format('randint', WIDE)}; rand(); rand(2, 2); randn(); randn(3); random_sample()"
)
OF_PYTHON = """
    random(); uniform(1, x); randint(1, 6); randrange(2**40); randrange(i + 1); expovariate(x)
    gauss(x, 2)
"""

# A name, how to make the generator from a seed, the draws that need no Python, and the others.
KINDS = [
    (
        "PCG64",
        np.random.default_rng,
        f"{COMPILED}; {IN_GENERATOR}; {OF_GENERATOR}",
        f"{BY_PYTHON}; random(3, np.float32); integers(9, size=3, dtype=np.int8)",
    ),
    (
        "MT19937",
        lambda seed: np.random.Generator(np.random.MT19937(seed)),
        f"normal(); random(); {OF_GENERATOR}",
        "",
    ),
    (
        "Philox",
        lambda seed: np.random.Generator(np.random.Philox(seed)),
        "",
        "normal(); integers(9)",
    ),
    ("SFC64", lambda seed: np.random.Generator(np.random.SFC64(seed)), "", "normal(); integers(9)"),
    (
        "RandomState",
        np.random.RandomState,
        f"{COMPILED}; {OF_LEGACY}",
        f"{IN_GENERATOR}; {BY_PYTHON}",
    ),
    (
        "Random",
        random.Random,
        OF_PYTHON,
        "normalvariate(); betavariate(1, x); gammavariate(x, 1)",
    ),
]


def in_a_loop(calls):
    """A function that makes each draw in every trip, and gives a checksum for each."""
    calls = [call.strip() for call in calls.replace("\n", ";").split(";") if call.strip()]
    lines = [
        "def f(rng, x, n):",
        *[f"    t{k} = 0.0" for k in range(len(calls))],
        "    for i in range(n):",
    ]
    lines += [f"        t{k} = t{k} / 2 + checksum(rng.{call})" for k, call in enumerate(calls)]
    lines += [f"    return {', '.join(f't{k}' for k in range(len(calls)))},"]
    source, name = "\n".join(lines) + "\n", f"<{hash(tuple(calls))}>.py"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(
        compile(source, name, "exec"),
        namespace := {"__name__": "draws", "np": np, "checksum": checksum},
    )
    return namespace["f"]


def checksum(drawn):
    flat = tg.asarray(drawn).ravel()
    return ((flat % 101) * (1.0 + tg.arange(flat.size))).sum()


def state_of(generator):
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "make, compiled, others", [k[1:] for k in KINDS], ids=[k[0] for k in KINDS]
)
def test_each_draw_gives_the_plain_numbers(make, compiled, others, backend):
    for calls in filter(None, (compiled, others)):
        f, plain, ours = in_a_loop(calls), make(1), make(1)
        staged = tg.function(f, backend=backend)
        for trips in (3, 0, 9 if backend == "native" else 1):
            assert_close(staged(ours, tg.asarray(1.5), tg.asarray(trips)), f(plain, 1.5, trips))
            assert state_of(ours) == state_of(plain)
        if backend == "native":
            assert ("calls into Python: draw" in staged.explain()) == (calls is others)


def test_legacy_whole_numbers_are_c_longs():
    def f(rng, n):
        counts = rng.poisson(n, 2), rng.binomial(n, 0.5, 2), rng.zipf(n, 2)
        picks = rng.choice(n, 2), rng.choice(n, 2, False), rng.choice(2, 3, p=[0.5, 0.5])
        picks += (rng.permutation(n),)
        return rng.randint(n, size=2), rng.multinomial(n, [0.5, 0.5]), *counts, *picks

    def randint(rng, high):
        return rng.randint(high)

    plain, ours = np.random.RandomState(0), np.random.RandomState(0)
    for got, expected in zip(tg.function(f)(ours, tg.asarray(5)), f(plain, 5), strict=True):
        np.testing.assert_array_equal(got.numpy(), expected, strict=True)
    if WIDE:
        with pytest.raises(ValueError, match="high is out of bounds for int32"):
            tg.function(randint)(ours, tg.asarray(2**40))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_long_runs_of_the_rejection_methods(make):
    def f(rng, a):
        return (
            rng.gamma(a, size=(500, 5)),
            rng.beta(a, a[::-1], (500, 5)),
            rng.normal(a, 1, (501, 5)),
        )

    a = np.array([1e-3, 0.4, 1.0, 7.0, 0.9])
    assert_close(tg.function(f)(make(2), tg.asarray(a)), f(make(2), a))


def seeded(f, *calls):
    """The results of the calls, then the next numbers of the global generators."""
    np.random.seed(3)
    random.seed(3)
    return [f(*map(tg.asarray, args)) for args in calls], np.random.rand(), random.random()


def walk(n):
    position, steps = np.random.normal(), 0
    while abs(position) < n:
        position += np.random.randn() if random.random() < 0.5 else np.random.uniform(-1, 1)
        steps += 1
    return position + np.random.rand(), steps


def reseeds(n):
    total = 0.0
    for i in range(n):
        np.random.seed(i % 2)
        total += np.random.ranf()
    return total


def recurs(n):
    return np.random.rand() if n == 0 else recurs(n - 1) - 2 * np.random.rand() * recurs(n - 1)


def has_its_own(n):
    rng = np.random.default_rng(5)
    total = rng.random()
    for _ in range(n):
        inner = np.random.default_rng(6)
        total += inner.normal(total) * rng.normal()
    return total + rng.random()


def uses_a_library_afterwards(n):
    first = np.random.rand() if n > 2 else 0.0
    return first + scipy.stats.norm.rvs()


def looks_at_the_state(n):
    rng = np.random.default_rng(5)
    first = rng.random() if n > 2 else 0.0
    return first, rng.bit_generator.state["state"]["state"] % 1000


def catches(n):
    try:
        for i in range(n):
            np.random.normal(0, 2 - i)
    except ValueError:
        return np.random.rand()
    return 0.0


@pytest.mark.filterwarnings("ignore::tigon.RetracingWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "f",
    [walk, reseeds, recurs, has_its_own, uses_a_library_afterwards, looks_at_the_state, catches],
)
def test_a_seeded_program(f, backend):
    calls = [(3,), (1,), (5,)]
    assert_close(seeded(tg.function(f, backend=backend), *calls), seeded(f, *calls))


def test_a_generator_from_a_seed_that_varies_starts_afresh_in_each_call():
    def f(seed, n):
        rng, total = np.random.default_rng(seed), 0.0
        for _ in range(n):
            total += rng.random()
        return total

    staged = tg.function(f)
    for seed in (1, 2, 3, 4, 1):
        assert_close(staged(seed, tg.asarray(4)), f(seed, 4))


def test_one_trace_serves_every_generator_of_a_kind():
    def f(first, second, n):
        total = 0.0
        for _ in range(n):
            total = total / 2 + first.random()
        return total + second.random()

    def pairs():
        make = np.random.default_rng
        yield from ((make(seed), make(seed + 1)) for seed in range(3))
        yield np.random.Generator(np.random.SFC64(0)), make(0)
        yield (same := make(5)), same

    staged = tg.function(f, backend="numpy")
    assert_close([staged(*two, tg.asarray(3)) for two in pairs()], [f(*two, 3) for two in pairs()])
    traces = staged.explain().count("trace of")
    for two in pairs():
        staged(*two, tg.asarray(3))
    assert staged.explain().count("trace of") == traces


def test_draws_that_one_trace_makes_in_python_are_not_staged_again_by_the_next():
    options = {"uses library": True}

    def f(x):
        for _ in range(200):
            x = tg.sin(x) + np.random.rand()
        return x + scipy.stats.norm.rvs() if options["uses library"] else x

    def series(f):
        np.random.seed(0)
        return [f(tg.asarray(1.0)) for options["uses library"] in (True, False, False, True)]

    assert_close(series(tg.function(f, backend="numpy")), series(f))


def test_a_generator_that_each_trip_makes_from_an_input_is_not_shared_by_the_trips():
    def f(seed, n):
        total = 0.0
        for _ in range(n):
            total += np.random.default_rng(seed).random()
        return total

    staged = tg.function(f)
    for seed in (1, 2, 3, 4, 1):
        assert_close(staged(seed, tg.asarray(4)), f(seed, 4))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "call",
    [
        "normal(0, 1 - i)",
        "integers(2 - i)",
        "poisson(1 - i)",
        "beta(2 - i, 1)",
        "uniform(i, 1)",
        "random(1 - i)",
        "zipf(3 - i)",
        "binomial(3, i)",
        "choice(2, p=[0.5, 0.5 + i // 2])",
    ],
)
def test_a_bad_parameter_raises_and_keeps_the_earlier_draws(call, backend):
    f, plain, ours = in_a_loop(call), np.random.default_rng(0), np.random.default_rng(0)
    for function, generator in ((f, plain), (tg.function(f, backend=backend), ours)):
        with pytest.raises(ValueError):
            function(generator, 1.0, tg.asarray(5))
    assert state_of(ours) == state_of(plain)


def path(volatility, n):
    x = 1.0
    for _ in range(n):
        x = x * np.random.lognormal(0, volatility) + np.random.uniform(0, volatility)
    return x


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_gradient_sees_the_numbers_that_were_drawn(backend):
    (above,), *_ = seeded(lambda n: path(0.3 + 1e-6, n), (4,))
    (below,), *after = seeded(lambda n: path(0.3 - 1e-6, n), (4,))
    inside = tg.function(tg.grad(path), backend=backend)
    for slope in (inside, tg.grad(tg.function(path, backend=backend))):
        assert_close(seeded(slope, (0.3, 4)), ([(above - below) / 2e-6], *after), rtol=1e-6)


def test_a_draw_without_a_derivative_says_so():
    with pytest.raises(NotImplementedError, match="`beta` has no derivative"):
        tg.function(tg.grad(lambda a: np.random.beta(a, 1) * a))(tg.asarray(2.0))


def test_a_batch_is_refused():
    with pytest.raises(tg.StagingError, match=r"(?s)in a batch.*tigon\.random"):
        tg.batch(lambda x: x + np.random.normal())(tg.zeros(3))


def test_saving_is_refused(tmp_path):
    f = tg.function(lambda x: np.random.normal(x), input_signature=[tg.TensorSpec([])])
    with pytest.raises(tg.StagingError, match="`draw`"):
        tg.save(f.get_concrete_function(), tmp_path / "f")


def test_a_shifted_and_scaled_draw_is_right_to_the_last_bit():
    def f(rng, dice, n):
        drawn = np.empty((n, 3))
        for i in range(n):
            drawn[i] = rng.normal(0.1, 0.7), rng.uniform(0.3, 1.1), dice.uniform(0.3, 1.1)
        return drawn

    got, expected = (g(np.random.default_rng(0), random.Random(0), 99) for g in (tg.jit(f), f))
    np.testing.assert_array_equal(got, expected)


def test_a_draw_by_other_code_during_the_call_is_noticed():
    rng = np.random.default_rng(0)
    meddle = tg.define_op("meddle", lambda x: x + rng.random(), lambda x: x)
    with pytest.raises(RuntimeError, match="generator of its own"):
        tg.function(lambda x: meddle(rng.normal(x)))(tg.asarray(1.0))
