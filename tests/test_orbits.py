import runpy
from pathlib import Path

import numpy as np
from support import assert_close, finite_difference

import tigon as tg


def test_the_likelihood_has_its_minimum_where_scipy_finds_it():
    """The example's model and its gradient, under another optimiser. `make demo` runs the rest."""
    from scipy.optimize import minimize

    example = runpy.run_path(Path(__file__).parent.parent / "examples/orbits.py")
    likelihood = tg.function(tg.value_and_grad(example["negative_log_likelihood"]))
    tg.random.seed(1)
    starts = tg.batch(example["random_start"])(tg.arange(8)).numpy()
    slope = finite_difference(lambda p: likelihood(p)[0], starts[0])
    assert_close(likelihood(starts[0])[1], slope, rtol=1e-5, atol=1e-4)

    def objective(p):
        return tuple(map(np.asarray, likelihood(p)))

    best = min((minimize(objective, start, jac=True) for start in starts), key=lambda fit: fit.fun)
    assert abs(best.fun - 991.734) < 1e-3
    assert_close(np.abs(best.x[[0, 1, 5, 6]]), np.array([1198.5, 7.35, 75.723, 2.78]), atol=0.02)
