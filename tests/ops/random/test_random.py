"""The generator gives the published bits, and each sampler its distribution."""

import tracemalloc

import numpy as np
import pytest
from scipy import special, stats
from support import BACKENDS

import tigon as tg
from tigon import random
from tigon.ops.random.threefry import threefry

N = 20_000
KEY = random.key(7)


@pytest.mark.parametrize("backend", [None, *BACKENDS])
def test_threefry_gives_the_known_answers(backend):
    # Random123's vectors for Threefry-2x32-20. The first word of each pair is the low half.
    keys = np.array([0, 2**64 - 1, 0x03707344_13198A2E], "uint64")
    counters = np.array([0, 2**64 - 1, 0x85A308D3_243F6A88], "uint64")
    run = tg.function(lambda k, c: threefry(k, c), backend=backend) if backend else threefry
    expected = [0x99BA4EFE_6B200159, 0xBB002BE7_1CB996FC, 0x483DF7A0_C4923A9C]
    assert run(keys, counters).tolist() == expected


@pytest.mark.parametrize(
    "name, parameters, distribution",
    [
        ("uniform", (2, 5), stats.uniform(2, 3)),
        ("normal", (2, 5), stats.norm(2, 5)),
        ("exponential", (3,), stats.expon(scale=3)),
        ("laplace", (2, 5), stats.laplace(2, 5)),
        ("gumbel", (2, 5), stats.gumbel_r(2, 5)),
        ("cauchy", (2, 5), stats.cauchy(2, 5)),
        ("truncated_normal", (-1, 2), stats.truncnorm(-1, 2)),
        ("truncated_normal", (20, np.inf), stats.truncnorm(20, np.inf)),
        ("gamma", (0.3, 2), stats.gamma(0.3, scale=2)),
        ("beta", (0.5, 3), stats.beta(0.5, 3)),
        ("student_t", (3,), stats.t(3)),
    ],
)
@pytest.mark.parametrize("dtype", [tg.float32, tg.float64])
def test_continuous_distributions(name, parameters, distribution, dtype):
    draws = getattr(random, name)(N, *parameters, dtype=dtype, key=KEY)
    assert draws.dtype == dtype
    assert stats.kstest(draws.numpy(), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "draw, probabilities",
    [
        (lambda: random.integers(N, -2, 3, dtype=tg.int8, key=KEY) + 2, [0.2] * 5),
        (lambda: random.bernoulli(N, 0.3, key=KEY), [0.7, 0.3]),
        (lambda: random.binomial(N, 4, 0.3, key=KEY), stats.binom(4, 0.3).pmf(range(5))),
        (lambda: random.poisson(N, 2, key=KEY) > 1, [3 / np.e**2, 1 - 3 / np.e**2]),
        (lambda: random.categorical(N, [0, 1, 2], key=KEY), special.softmax([0, 1, 2])),
        (lambda: random.choice(N, 3, key=KEY), [1 / 3] * 3),
        (lambda: random.choice(N, 3, p=[1, 2, 5], key=KEY), [1 / 8, 2 / 8, 5 / 8]),
        (lambda: tg.nn.dropout(tg.full(N, 0.75), 0.25, key=KEY), [0.25, 0.75]),
    ],
)
def test_discrete_distributions(draw, probabilities):
    counts = np.bincount(np.asarray(draw(), int))
    assert stats.chisquare(counts, N * np.array(probabilities)).pvalue > 1e-3


def test_vectors():
    cov = np.array([[2, -1], [-1, 3]])
    draws = random.multivariate_normal(N, [1, 5], cov, key=KEY).numpy()
    np.testing.assert_allclose(draws.mean(0), [1, 5], atol=0.05)
    np.testing.assert_allclose(np.cov(draws.T), cov, atol=0.1)
    shares = random.dirichlet(N, [1e-3, 1e-3, 2e-3], key=KEY).numpy()
    np.testing.assert_allclose(shares.sum(1), 1)
    np.testing.assert_allclose(shares.mean(0), [0.25, 0.25, 0.5], atol=0.02)


def test_draws_without_replacement():
    for drawn in (random.permutation(50, key=KEY), random.choice(50, 50, replace=False, key=KEY)):
        assert sorted(drawn.tolist()) == list(range(50)) != drawn.tolist()
    assert sorted(random.choice(2, 3, replace=False, p=[1, 0, 9], key=KEY).tolist()) == [0, 2]


def test_each_element_of_a_parameter_gets_its_own_draw():
    for draws in (random.normal((), tg.zeros(9)), random.integers((), tg.zeros(9, int), 2**60)):
        assert len(set(draws.tolist())) == 9


def test_keys_and_the_global_seed():
    keys = [*random.split(KEY, 3).tolist(), *[int(random.fold_in(KEY, n)) for n in range(3)]]
    assert len(set(keys)) == 6

    def draw():
        return tg.stack([random.gamma((), 2.0), random.normal(), random.normal()])

    runs = []
    for run in (draw, tg.function(draw)):
        random.seed(3)
        runs.append(run().numpy())
    np.testing.assert_allclose(*runs)
    assert runs[0][1] != runs[0][2]


@pytest.mark.parametrize("a", [0.05, 1.0, 40.0, 3e5])
def test_a_gamma_draw_moves_with_its_quantile(a):
    draws, slopes = tg.jvp(lambda a: random.gamma(200, a, key=KEY), (a,), (1.0,))
    level, step = special.gammainc(a, draws.numpy()), 1e-6 * a
    expected = (special.gammaincinv(a + step, level) - special.gammaincinv(a - step, level)) / step
    np.testing.assert_allclose(slopes, expected / 2, rtol=1e-5)
    total = tg.grad(lambda a: random.gamma(200, a, key=KEY).sum())
    assert float(tg.function(total)(tg.asarray(a))) == pytest.approx(float(slopes.sum()))
    with pytest.raises(NotImplementedError, match="second derivative"):
        tg.grad(total)(a)


def test_the_gradient_of_a_beta_mean():
    slope = tg.grad(lambda a: random.beta(N, a, 3.0, key=KEY).mean())(2.0)
    assert float(slope) == pytest.approx(3 / 25, rel=0.03)


def test_few_categorical_draws_are_by_the_gumbel_max_trick():
    logits = np.random.default_rng(0).normal(size=(3, 50))
    expected = np.argmax(logits + random.gumbel((100, 3, 50), key=KEY).numpy(), -1)
    np.testing.assert_array_equal(random.categorical((100, 3), logits, key=KEY), expected)


def test_many_categorical_draws_follow_their_own_rows_in_little_memory():
    logits = np.random.default_rng(0).normal(size=(3, 1, 200))
    logits[0, 0, ::2], logits[2, 0, 7] = -np.inf, np.inf
    tracemalloc.start()
    draws = random.categorical((3, 50_000), logits, key=KEY).numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * draws.nbytes
    assert (draws[0] % 2).all() and (draws[2] == 7).all()
    expected = 50_000 * special.softmax(logits[1, 0])
    assert stats.chisquare(np.bincount(draws[1], minlength=200), expected).pvalue > 1e-3


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_categorical_draws_do_not_depend_on_whether_sizes_are_static(backend):
    def resample(logits):
        return random.categorical(logits.shape, logits, key=KEY)

    staged = tg.function(resample, backend=backend, input_signature=[tg.TensorSpec([None], float)])
    for size in (5, 1000, 4000):
        logits = tg.asarray(np.random.default_rng(0).normal(size=size))
        np.testing.assert_array_equal(staged(logits), resample(logits))


def test_a_weighted_choice_is_compiled():
    """As a call into Python, it would be nearly all the time of a random playout."""
    choose = tg.function(lambda key: random.choice((), 9, p=np.arange(9.0), key=key))
    assert choose(KEY) == random.choice((), 9, p=np.arange(9.0), key=KEY)
    assert "calls into Python" not in choose.explain()
