"""Markov chain Monte Carlo, written for one chain and batched by `tigon.batch`."""

from tigon.mcmc.constraints import Bounded, Simplex
from tigon.mcmc.diagnostics import SamplingWarning
from tigon.mcmc.sampling import Run, nuts

__all__ = ["Bounded", "Run", "SamplingWarning", "Simplex", "nuts"]
