import numpy as np
import pytest
from scipy import stats

import tigon as tg
from tigon.mcmc.adaptation import WarmupAction, warmup_schedule
from tigon.mcmc.diagnostics import mixing

pytestmark = pytest.mark.filterwarnings("ignore::tigon.mcmc.SamplingWarning")

SCALES, MEAN = np.array([0.1, 1.0, 10.0]), np.array([1.0, -2.0, 3.0])
COVARIANCE = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]) * np.outer(SCALES, SCALES)
PRECISION = tg.asarray(np.linalg.inv(COVARIANCE))


def gaussian(x):
    return -0.5 * (x - MEAN) @ PRECISION @ (x - MEAN)


def sample(**options):
    return tg.mcmc.nuts(gaussian, np.zeros((32, 3)), **options)


def errors_apart(a, b):
    """By how many standard errors two means differ. Independent chains give the errors."""
    a, b = a.mean(axis=1), b.mean(axis=1)
    return abs(a.mean(0) - b.mean(0)) / np.sqrt(
        a.var(0, ddof=1) / len(a) + b.var(0, ddof=1) / len(b)
    )


def test_it_recovers_the_moments_of_a_correlated_gaussian():
    run = sample(draws=2000, warmup=500, seed=0)
    assert run.draws.shape == (32, 2000, 3)
    centred = run.draws - MEAN
    assert errors_apart(centred, np.zeros((2, 1, 3))).max() < 4
    products = centred[..., None] * centred[..., None, :]
    assert errors_apart(products, np.tile(COVARIANCE, (2, 1, 1, 1))).max() < 4
    np.testing.assert_allclose(products.mean((0, 1)).diagonal(), SCALES**2, rtol=0.04)
    np.testing.assert_allclose(run.inverse_mass.mean(0), SCALES**2, rtol=0.2)
    assert 0.75 < run.stats["acceptance_rate"].mean() < 0.95
    assert not run.divergences.any()
    np.testing.assert_allclose(run.stats["lp"][0, -1], gaussian(run.draws[0, -1]))
    assert np.all(run.stats["step_size"] == run.step_size[:, None])


EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def moments_of_the_eight_schools():
    """The first two of each parameter, by quadrature. Given `mu` and `tau`, `z` is Gaussian."""
    mu, log_tau = np.meshgrid(np.linspace(-30, 40, 141), np.linspace(-20, 7, 271))
    mu, log_tau = mu.reshape(-1, 1), log_tau.reshape(-1, 1)
    tau = np.exp(log_tau)
    spread = np.hypot(ERRORS, tau)
    weight = stats.norm.pdf(EFFECTS, mu, spread).prod(1, keepdims=True)
    weight *= stats.norm.pdf(mu, 0, 5) * stats.halfcauchy.pdf(tau, 0, 5) * tau
    z = tau * (EFFECTS - mu) / spread**2
    powers = {"mu": (mu, mu**2), "log_tau": (log_tau, log_tau**2)}
    powers["z"] = z, z**2 + (ERRORS / spread) ** 2
    return {name: [(weight * x).sum(0) / weight.sum() for x in xs] for name, xs in powers.items()}


def test_it_finds_the_posterior_of_the_eight_schools():
    def log_density(p):
        mu, tau, z = p["mu"], tg.exp(p["log_tau"]), p["z"]
        prior = -((mu / 5) ** 2) / 2 - tg.log1p((tau / 5) ** 2) + p["log_tau"] - (z * z).sum() / 2
        return prior - (((EFFECTS - mu - tau * z) / ERRORS) ** 2).sum() / 2

    initial = {"mu": np.zeros(16), "log_tau": np.zeros(16), "z": np.zeros((16, 8))}
    draws = tg.mcmc.nuts(log_density, initial, warmup=400, seed=0).draws
    for name, moments in moments_of_the_eight_schools().items():
        for power, exact in enumerate(moments, 1):
            assert errors_apart(draws[name] ** power, np.tile(exact, (2, 1, 1))).max() < 4


def test_the_seed_or_else_the_global_generator_decides_the_draws():
    def after_seeding():
        tg.random.seed(5)
        return sample(draws=3, warmup=30).draws

    assert np.array_equal(after_seeding(), after_seeding())
    short, long, other = (sample(draws=n, warmup=7, seed=s) for n, s in [(3, 1), (40, 1), (3, 2)])
    assert np.array_equal(short.draws, long.draws[:, :3])
    assert not np.array_equal(short.draws, other.draws)


def test_it_counts_divergences_and_keeps_to_the_depth(capsys):
    wild = sample(draws=10, warmup=0, step_size=50.0, seed=0, progress=True)
    assert wild.divergences.tolist() == [10] * 32
    assert not wild.draws.any()
    assert "320 divergent" in capsys.readouterr().err
    timid = sample(draws=5, warmup=0, step_size=1e-5, max_depth=3, seed=0)
    assert np.all(timid.stats["n_steps"] == 7) and np.all(timid.stats["tree_depth"] == 3)
    assert capsys.readouterr().err == ""


def test_a_density_may_branch_and_have_a_boundary():
    def exponential(x):
        return -x if x > 0 else -tg.inf

    run = tg.mcmc.nuts(exponential, np.ones(64, np.float32), warmup=200, seed=0)
    assert run.draws.dtype == np.float32 and run.draws.min() > 0
    assert errors_apart(run.draws, np.ones((2, 1))) < 4


def test_the_windows_double_and_the_last_takes_what_is_left():
    schedule = warmup_schedule(1000)
    assert (np.flatnonzero(schedule & WarmupAction.SET_MASS) + 1).tolist() == [
        100,
        150,
        250,
        450,
        950,
    ]
    assert np.flatnonzero(schedule & WarmupAction.OBSERVE).tolist() == list(range(75, 950))


@pytest.mark.parametrize(
    ("initial", "options", "error", "message"),
    [
        (0.0, {}, ValueError, "chains along axis 0"),
        ({"a": np.zeros(2), "b": np.zeros(3)}, {}, ValueError, "chains along axis 0"),
        (np.zeros((0, 3)), {}, ValueError, "at least one chain"),
        (np.zeros((2, 3), complex), {}, TypeError, "real numbers"),
        ([[0, 0, 0], [0, np.nan, 0]], {}, ValueError, "not finite where chain 1 starts"),
        (np.zeros((2, 3)), {"draws": 0}, ValueError, "draws must be at least 1"),
        (np.zeros((2, 3)), {"warmup": 1.5}, TypeError, "warmup must be an integer"),
        (np.zeros((2, 3)), {"max_depth": 31}, ValueError, "from 1 to 30"),
        (np.zeros((2, 3)), {"step_size": 0}, ValueError, "step_size must be positive"),
        (np.zeros((2, 3)), {"target_accept": 1}, ValueError, "between 0 and 1"),
    ],
)
def test_bad_input(initial, options, error, message):
    with pytest.raises(error, match=message):
        tg.mcmc.nuts(gaussian, initial, **options)


def test_the_density_must_be_a_scalar():
    with pytest.raises(TypeError, match=r"must return a float scalar, got float64\[3\]"):
        tg.mcmc.nuts(lambda x: -x * x, np.zeros((2, 3)))


@pytest.mark.filterwarnings("error::tigon.mcmc.SamplingWarning")
def test_scales_that_are_far_apart():
    scales = np.array([1e-6, 1.0, 1e5])
    run = tg.mcmc.nuts(lambda x: -((x / scales) ** 2).sum() / 2, np.zeros((4, 3)), seed=0)
    np.testing.assert_allclose(run.draws.std(axis=(0, 1)), scales, rtol=0.1)


def test_a_failed_factorisation_is_a_divergence():
    def log_density(r):  # It is (1 - r * r) ** 2 inside the unit interval, of variance 1 / 7.
        lower = tg.linalg.cholesky(tg.eye(2) + r * (1 - tg.eye(2)))
        return -4 * tg.log(tg.linalg.inv(lower)[1, 1])

    with pytest.warns(tg.mcmc.SamplingWarning, match="diverged") as caught:
        run = tg.mcmc.nuts(log_density, np.zeros(4), draws=600, warmup=100, seed=0)
    assert {warning.category for warning in caught} == {tg.mcmc.SamplingWarning}  # It is compiled.
    assert abs(run.draws.var() - 1 / 7) < 0.02
    with pytest.raises(tg.linalg.LinAlgError):
        log_density(tg.asarray(2.0))


def test_a_poor_run_warns():
    with pytest.warns(tg.mcmc.SamplingWarning) as caught:
        sample(draws=20, warmup=0, step_size=1e-3, max_depth=2, seed=0)
    text = " ".join(str(warning.message) for warning in caught)
    assert all(word in text for word in ("max_depth", "R-hat", "effective sample size", "x["))
    assert {warning.filename for warning in caught} == {__file__}


def test_diagnostics_of_chains_whose_correlation_is_known():
    draws = np.random.default_rng(0).normal(size=(40, 2000, 3))
    for step in range(1, 2000):
        draws[:, step, 1] += 0.8 * draws[:, step - 1, 1]
    draws[::2, :, 2] += 2  # That doubles the variance.
    r_hat, size = mixing(draws)
    np.testing.assert_allclose(r_hat, [1, 1, np.sqrt(2)], atol=0.02)
    np.testing.assert_allclose(size[:2], [80_000, 80_000 * 0.2 / 1.8], rtol=0.15)
    assert size[2] < 200
    run = tg.mcmc.Run({"a": draws[..., 0], "b": [draws[..., 1:]]}, {}, None, None)
    header, *rows = map(str.split, run.summary().splitlines())
    assert [row[0] for row in rows] == ["a", "b[0][0]", "b[0][1]"]
    found = dict(zip(header, map(float, rows[0][1:]), strict=True))
    np.testing.assert_allclose([found["sd"], found["95%"], found["r_hat"]], [1, 1.645, 1], 0.02)


def test_the_density_may_update_numpys_arrays():
    def log_density(x):
        moved = x.copy()
        tail = moved[1:]
        tail += 5
        moved[0] -= 2
        return -np.sum(moved**2) / 2

    run = tg.mcmc.nuts(log_density, np.zeros((4, 2)), draws=500, warmup=300, seed=0)
    np.testing.assert_allclose(run.draws.mean((0, 1)), [2, -5], atol=0.15)
