"""NUTS on Bayesian logistic regression: 1000 points, 25 features, 64 chains, float32.

rng = default_rng(0); X = normal(1000, 25) * geomspace(0.3, 3, 25); true weights 0.3 * normal(25);
y ~ Bernoulli(sigmoid(X w)). Prior w ~ N(0, I). Every chain starts at the posterior mode and
makes 20 transitions: step size 0.01, identity mass matrix, maximum depth 10, no adaptation.
Result: (final positions [64, 25], leapfrog steps summed over chains).

The metric is useful gradient evaluations per second (masked lanes do not count).
Samplers use different random streams, so they are compared with an importance-sampling
estimate of the posterior mean and standard deviation.

Every peer spreads its chains over all the threads. nutpie is given the density and its gradient in
vectorised C++, which bounds what it can do with any modelling language.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.workloads import Target, threads

CHAINS, DRAWS, STEP = 64, 20, 0.01
FLOPS = 2 * 2 * 1000 * 25  # The two products of each gradient.


def laplace(X, y):
    w = np.zeros(X.shape[1])
    for _ in range(20):
        p = 1 / (1 + np.exp(-X @ w))
        cov = np.linalg.inv((X.T * p * (1 - p)) @ X + np.eye(len(w)))
        w = w + cov @ (X.T @ (y - p) - w)
    return w, cov


def inputs():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 25)) * np.geomspace(0.3, 3, 25)
    p = 1 / (1 + np.exp(-X @ (0.3 * rng.standard_normal(25))))
    y = rng.random(1000) < p
    return tuple(a.astype(np.float32) for a in (X, y, np.tile(laplace(X, y)[0], (CHAINS, 1))))


def reference(data):
    X, y, _ = data
    mode, cov = laplace(X, y)
    noise = np.random.default_rng(1).standard_normal((10000, len(mode)))
    w = mode + noise @ np.linalg.cholesky(cov).T
    z = w @ X.T
    log_weight = (y * z - np.logaddexp(0, z)).sum(1) + 0.5 * (noise**2 - w**2).sum(1)
    average = partial(np.average, axis=0, weights=np.exp(log_weight - log_weight.max()))
    return average(w), np.sqrt(average((w - average(w)) ** 2))


def agrees(got, expected):
    z = (got[0] - expected[0]) / expected[1]
    return np.abs(z.mean(0)).max() < 4 / np.sqrt(CHAINS) and 0.9 < z.std() < 1.1


def work(result):
    return int(result[1])


def tigon(data):
    import tigon as tg

    X, y, start = map(tg.asarray, data)

    def log_density(w):
        z = X @ w
        return (y * z - tg.nn.softplus(z)).sum() - 0.5 * w @ w

    def call():
        options = {"warmup": 0, "draws": DRAWS, "step_size": STEP, "seed": 0, "progress": False}
        run = tg.mcmc.nuts(log_density, start, **options)
        return run.draws[:, -1], run.stats["n_steps"].sum()

    return call


def shares():
    """The most equal shares of the chains that can each have a thread."""
    return max(count for count in range(1, threads() + 1) if CHAINS % count == 0)


def nutpie(data):
    from benchmarks.peers.with_nutpie import prepare

    return prepare(*data, DRAWS)


def numpyro(data, vectorize):
    import jax

    jax.config.update("jax_num_cpu_devices", shares())  # One device keeps only one core busy.
    from numpyro.infer.hmc import hmc

    X, y, start = jax.device_put(data)

    def potential(w):
        z = X @ w
        return 0.5 * w @ w - (y * z - jax.nn.softplus(z)).sum()

    # The kernel under MCMC(NUTS(...)), compiled once. Its chain_method="parallel" is pmap, and
    # "vectorized" is vmap.
    init, sample = hmc(potential, algo="NUTS")

    def chain(key_and_start):
        key, w = key_and_start
        state = init(
            w, 0, step_size=STEP, adapt_step_size=False, adapt_mass_matrix=False, rng_key=key
        )

        def draw(state, _):
            state = sample(state)
            return state, state.num_steps

        state, steps = jax.lax.scan(draw, state, length=DRAWS)
        return state.z, steps.sum()

    f = jax.pmap(jax.vmap(chain) if vectorize else partial(jax.lax.map, chain))
    keys = jax.random.split(jax.random.key(0), (shares(), CHAINS // shares()))
    start = start.reshape(*keys.shape, -1)

    def call():
        w, steps = jax.device_get(f((keys, start)))
        return w.reshape(CHAINS, -1), steps.sum()

    return call


def tfp(data, autobatched, mode):
    import tensorflow as tf
    import tensorflow_probability as tfp

    X, y, start = map(tf.constant, data)

    def log_prob(w):
        z = tf.matmul(w, X, transpose_b=True)
        return tf.reduce_sum(y * z - tf.nn.softplus(z), -1) - 0.5 * tf.reduce_sum(w * w, -1)

    def iterative(w, seed):
        draws, steps = tfp.mcmc.sample_chain(
            DRAWS,
            w,
            kernel=tfp.mcmc.NoUTurnSampler(log_prob, STEP),
            trace_fn=lambda _, results: results.leapfrogs_taken,
            seed=seed,
        )
        return draws[-1], tf.reduce_sum(steps)

    def recursive(w, _):
        (w,), results = kernel.one_step([w], kernel.bootstrap_results([w]))
        return w, tf.reduce_sum(results.leapfrogs_taken)

    if autobatched:
        kernel = tfp.experimental.mcmc.NoUTurnSampler(
            log_prob, [STEP], num_trajectories_per_step=DRAWS, stackless=mode == "stackless"
        )
    f = recursive if autobatched else iterative
    if mode in ("graph", "xla"):
        f = tf.function(f, autograph=False, jit_compile=mode == "xla")
    # Its ops are too small for TensorFlow to share out. The stackless form is bound by the GIL.
    starts = tf.split(start, 1 if mode == "stackless" else shares())
    seeds, pool = [tf.constant([n, 1]) for n in range(len(starts))], ThreadPoolExecutor(len(starts))

    def call():
        w, steps = zip(*pool.map(f, starts, seeds), strict=True)
        return np.concatenate(w), np.sum(steps)

    return call


PEERS = {
    "tigon": tigon,
    "nutpie": nutpie,
    "numpyro_vectorized": partial(numpyro, vectorize=True),
    "numpyro_sequential": partial(numpyro, vectorize=False),
    **{f"tfp_{m}": partial(tfp, autobatched=False, mode=m) for m in ("graph", "xla")},
    **{
        f"tfp_autobatch_{m}": partial(tfp, autobatched=True, mode=m)
        for m in ("stackless", "graph", "xla")
    },
}
ON_REQUEST = ["tfp_graph", "tfp_autobatch"]
TARGETS = [Target(1, "nutpie"), Target(3, "numpyro"), Target(3, "tfp")]
