"""Bayesian logistic regression on the Wisconsin breast cancer data, with the No-U-Turn Sampler.

The model is written for one chain. It needs scikit-learn, for the data alone: 569 tumours with 30
measurements each, by Wolberg, Street and Mangasarian (1995).
"""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer

import tigon as tg

data = load_breast_cancer()
measurements = (data.data - data.data.mean(axis=0)) / data.data.std(axis=0)
is_malignant = data.target == 0
is_held_out = np.arange(len(measurements)) % 5 == 0
features, labels = tg.asarray(measurements[~is_held_out]), tg.asarray(is_malignant[~is_held_out])


def log_density(p):
    """Normal weights with a log-normal scale that they share, and a wide prior on the bias."""
    logits = features @ (tg.exp(p["log_scale"]) * p["weights"]) + p["bias"]
    prior = (p["weights"] ** 2).sum() + p["log_scale"] ** 2 + (p["bias"] / 5) ** 2
    return (labels * logits - tg.nn.softplus(logits)).sum() - prior / 2


def main(chains=16, draws=1000):
    rng = np.random.default_rng(0)
    shapes = {"weights": (chains, 30), "log_scale": chains, "bias": chains}
    initial = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    began = time.perf_counter()
    run = tg.mcmc.nuts(log_density, initial, draws=draws, warmup=draws, seed=0)
    seconds = time.perf_counter() - began
    print(f"{chains} chains of {draws} draws in {seconds:.1f} s, compilation included")
    print(
        f"{run.stats['n_steps'].mean():.0f} gradients a draw, {run.divergences.sum()} divergences"
    )

    weights = (np.exp(run.draws["log_scale"])[..., None] * run.draws["weights"]).reshape(-1, 30)
    for column in np.argsort(-abs(weights.mean(axis=0)))[:5]:
        low, high = np.quantile(weights[:, column], [0.05, 0.95])
        print(f"  {data.feature_names[column]:24} 90% between {low:5.2f} and {high:5.2f}")
    logits = measurements[is_held_out] @ weights.T + run.draws["bias"].ravel()
    predicted = tg.nn.sigmoid(logits).mean(axis=1).numpy() > 0.5
    accuracy = np.mean(predicted == is_malignant[is_held_out])
    print(f"right on {accuracy:.1%} of the held-out tumours")
    return accuracy


if __name__ == "__main__":
    main()
