"""Whether a run can be trusted: split R-hat, effective sample size, and a table of both.

The estimators are those of Gelman et al., Bayesian Data Analysis, third edition, chapter 11.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import Array

_MAX_R_HAT = 1.05
_LEAST_EFFECTIVE_SIZE = 400
_FEWEST_DRAWS = 4
_MAX_CORRELATED_CHAINS = 32  # So many half chains tell the autocorrelation of all.
_QUANTILES = (0.05, 0.5, 0.95)


class SamplingWarning(UserWarning):
    """The draws of a run may not be from the density."""


class Mixing(NamedTuple):
    """For each parameter. Both are NaN if there are too few draws, or all are equal."""

    r_hat: Array
    effective_size: Array


def mixing(draws: Array) -> Mixing:
    """Of draws with the axes (chain, draw, ...), where each chain counts as its two halves."""
    chains, count, *shape = draws.shape
    if count < _FEWEST_DRAWS:
        return Mixing(np.full(shape, np.nan), np.full(shape, np.nan))
    length = count // 2
    halves = draws[:, count % 2 :].reshape(2 * chains, length, *shape)
    means = halves.mean(1, np.float64)
    centred = halves - means[:, None]
    with np.errstate(all="ignore"):
        within = np.einsum("cd...,cd...->...", centred, centred) / (2 * chains * (length - 1))
        pooled = within * (length - 1) / length + means.var(0, ddof=1)
        power = abs(np.fft.rfft(centred[:_MAX_CORRELATED_CHAINS], 2 * length, 1)) ** 2
        covariance = np.fft.irfft(power.mean(0), axis=0)[: length - length % 2]
        correlation = 1 - within * (1 - covariance / covariance[0]) / pooled
        # Geyer's estimate: the sums of pairs of lags, while they stay positive and fall.
        pairs = np.minimum.accumulate(correlation[::2] + correlation[1::2]).clip(0)
        total = 2 * chains * length
        time = np.maximum(2 * pairs.sum(0) - 1, 1 / max(math.log10(total), 1))
        return Mixing(np.sqrt(pooled / within), total / time)


def named_leaves(value: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """The draws of each array of parameters, and its path."""
    if (parts := tree.split(value)) is None:
        yield name or "x", value
        return
    keys = getattr(value, "_fields", None) or parts[0] or range(len(parts[1]))
    for key, child in zip(keys, parts[1], strict=True):
        if isinstance(key, str):
            yield from named_leaves(child, f"{name}.{key}" if name else key)
        else:
            yield from named_leaves(child, f"{name or 'x'}[{key}]")


def _labels(name: str, draws: Array) -> list[str]:
    return [f"{name}{list(index) or ''}" for index in np.ndindex(draws.shape[2:])]


def problems(draws: Any, stats: Mapping[str, Array], max_depth: int) -> Iterator[str]:
    """What speaks against a run, and what to do about each."""
    total = stats["diverging"].size
    if count := stats["diverging"].sum():
        yield f"{count} of {total} transitions diverged; raise `target_accept`, or reparameterise"
    if count := (stats["tree_depth"] >= max_depth).sum():
        yield f"{count} of {total} trajectories reached `max_depth`; raise it, or reparameterise"
    labels, r_hats, sizes = [], [], []
    for name, values in named_leaves(draws):
        found = mixing(values)
        labels += _labels(name, values)
        r_hats += np.ravel(found.r_hat).tolist()
        sizes += np.ravel(found.effective_size).tolist()
    worst, least = np.argmax(r_hats), np.argmin(sizes)  # Or the first NaN.
    if not r_hats[worst] <= _MAX_R_HAT:
        yield (
            f"R-hat is {r_hats[worst]:.2f} for {labels[worst]}, so the chains have not been seen "
            f"to mix; warm up and draw for longer"
        )
    if not sizes[least] >= _LEAST_EFFECTIVE_SIZE:
        yield f"the effective sample size is {sizes[least]:.0f} for {labels[least]}; draw more"


def summary_table(draws: Any) -> str:
    rows = [["", "mean", "sd", *[f"{q:.0%}" for q in _QUANTILES], "mcse", "ess", "r_hat"]]
    for name, values in named_leaves(draws):
        (r_hat, size), spread = mixing(values), values.std((0, 1), np.float64)
        quantiles = np.quantile(values, _QUANTILES, (0, 1))
        columns = [values.mean((0, 1), np.float64), spread, *quantiles, spread / np.sqrt(size)]
        for label, *numbers in zip(
            _labels(name, values), *map(np.ravel, (*columns, size, r_hat)), strict=True
        ):
            estimates = [f"{x:.4g}" for x in numbers[:-2]]
            rows.append([label, *estimates, f"{numbers[-2]:.0f}", f"{numbers[-1]:.2f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
