"""Markov chain Monte Carlo, written for one chain and batched by `tigon.batch`."""

from tigon.mcmc.diagnostics import SamplingWarning
from tigon.mcmc.sampling import Run, nuts

__all__ = ["Run", "SamplingWarning", "nuts"]
