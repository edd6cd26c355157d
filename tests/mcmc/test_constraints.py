"""Bounded and simplex parameters have the distributions that their densities say."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tigon.mcmc import Bounded, Simplex
from tigon.mcmc.diagnostics import mixing

WEIGHTS = np.array([[1.0, 2.0, 5.0], [0.5, 3.0, 1.0]])
MIXED = Bounded([-np.inf, 1, -np.inf, 2], [np.inf, np.inf, -1, 6])


def test_draws_have_the_right_moments():
    def log_density(p):
        free, above, below, _ = p["mixed"]
        dirichlet = ((WEIGHTS - 1) * tg.log(p["shares"])).sum()
        return dirichlet - free**2 / 2 - above + 2 * below - (p["mean"] - 3) ** 2 / 2

    initial = {
        "shares": np.full((8, 2, 3), 1 / 3),
        "mixed": np.tile([0, 2, -2, 3], (8, 1)),
        "mean": np.zeros(8),
    }
    constraints = {"mixed": MIXED, "shares": Simplex()}
    run = tg.mcmc.nuts(log_density, initial, constraints=constraints, target_accept=0.95, seed=0)
    totals = WEIGHTS.sum(1, keepdims=True)
    shares = WEIGHTS / totals
    moments = {
        "shares": (shares, shares * (1 - shares) / (totals + 1)),
        "mixed": ([0, 2, -1.5, 4], [1, 1, 0.25, 16 / 12]),
        "mean": (3, 1),
    }
    for name, (mean, variance) in moments.items():
        for draws, expected in ((run.draws[name], mean), ((run.draws[name] - mean) ** 2, variance)):
            error = draws.std((0, 1)) / np.sqrt(mixing(draws).effective_size)
            assert (abs(draws.mean((0, 1)) - expected) < 4 * error).all(), name
    assert_close(run.draws["shares"].sum(-1), np.ones((8, 1000, 2)))
    assert run.inverse_mass["shares"].shape == (8, 2, 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("constraint", "values"), [(MIXED, [-7, 1.5, -9, 5.5]), (Simplex(), [0.1, 0.2, 0.3, 0.4])]
)
def test_a_chain_starts_at_its_initial_value(constraint, values, dtype):
    with np.errstate(all="raise"):
        free = constraint._freed(np.array([values], dtype)).astype(dtype)
    again, _ = constraint._constrained(tg.asarray(free))
    assert again.dtype == dtype
    assert_close(again, np.array([values]), 1e-6)


@pytest.mark.parametrize(
    ("error", "message", "constraints"),
    [
        (ValueError, r"initial value of a must lie strictly inside Bounded\(1.0", Bounded(1)),
        (ValueError, "initial value of a must be positive, and add up to 1", {"a": Simplex()}),
        (ValueError, "initial value of b needs an axis", {"b": Simplex()}),
        (ValueError, r"has the shape \(2,\)", {"a": Bounded([0, 0, 0])}),
        (ValueError, "names 'c'", {"c": Bounded(0)}),
        (ValueError, "not nested like", {"a": (0, 1)}),
        (TypeError, "expected Bounded, Simplex or None", {"a": Simplex}),
    ],
)
def test_errors(error, message, constraints):
    with pytest.raises(error, match=message):
        tg.mcmc.nuts(
            lambda p: 0.0, {"a": np.ones((4, 2)), "b": np.ones(4)}, constraints=constraints
        )


@pytest.mark.parametrize("bounds", [(1, 1), (np.nan, 1), ([0, 2], 1)])
def test_bounds_must_leave_room(bounds):
    with pytest.raises(ValueError, match="must be below"):
        Bounded(*bounds)
