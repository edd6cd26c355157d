"""Warm-up for one chain: dual averaging of the step size, and a diagonal mass from windows."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.ops.base.shaping import zeros_like
from tigon.ops.math.arithmetic import log, sqrt
from tigon.ops.math.transcendental import exp

# Hoffman and Gelman's constants.
_SHRINKAGE, _DELAY, _DECAY = 0.05, 10, 0.75
_OPENING, _FIRST_WINDOW, _CLOSING = 75, 25, 50
_FEWEST_FOR_MASS = 20


class WarmupAction(enum.IntFlag):
    """What an iteration does besides drawing."""

    TUNE_STEP = 1
    OBSERVE = 2
    SET_MASS = 4
    FIX_STEP = 8


def warmup_schedule(warmup: int) -> Array:
    """The step size is tuned throughout. Between the ends, each window is twice the last."""
    schedule = np.full(warmup, WarmupAction.TUNE_STEP, np.int32)
    schedule[-1:] |= WarmupAction.FIX_STEP
    if warmup < _FEWEST_FOR_MASS:
        return schedule
    start, length, stop = _OPENING, _FIRST_WINDOW, warmup - _CLOSING
    if start + length > stop:
        start, stop = int(0.15 * warmup), warmup - int(0.1 * warmup)
        length = stop - start
    schedule[start:stop] |= WarmupAction.OBSERVE
    while start < stop:
        start = stop if start + 3 * length > stop else start + length
        schedule[start - 1] |= WarmupAction.SET_MASS
        length *= 2
    return schedule


class _Averaging(NamedTuple):
    centre: Tensor
    trials: Tensor
    shortfall: Tensor
    log_step: Tensor


class _Moments(NamedTuple):
    draws: Tensor
    mean: Tensor
    squares: Tensor


class Tuning(NamedTuple):
    step_size: Tensor
    inverse_mass: Tensor
    averaging: _Averaging
    moments: _Moments


def start_tuning(step_size: Tensor, inverse_mass: Tensor) -> Tuning:
    zero, zeros = zeros_like(step_size), zeros_like(inverse_mass)
    averaging = _Averaging(math.log(10) + log(step_size), zero, zero, zero)
    return Tuning(step_size, inverse_mass, averaging, _Moments(zero, zeros, zeros))


def adapt(tuning: Tuning, actions: Tensor, position: Tensor, shortfall: Tensor) -> Tuning:
    """`shortfall` is by how much the last transition missed the target acceptance rate."""
    if actions & WarmupAction.TUNE_STEP.value:
        centre, trials, mean, average = tuning.averaging
        trials = trials + 1
        mean = mean + (shortfall - mean) / (trials + _DELAY)
        log_step = centre - sqrt(trials) / _SHRINKAGE * mean
        average = average + (log_step - average) * trials**-_DECAY
        step_size = exp(average if actions & WarmupAction.FIX_STEP.value else log_step)
        averaging = _Averaging(centre, trials, mean, average)
        tuning = tuning._replace(step_size=step_size, averaging=averaging)
    if actions & WarmupAction.OBSERVE.value:
        draws, before, squares = tuning.moments
        after = before + (position - before) / (draws + 1)
        squares = squares + (position - before) * (position - after)
        tuning = tuning._replace(moments=_Moments(draws + 1, after, squares))
    if actions & WarmupAction.SET_MASS.value:
        draws, _, squares = tuning.moments
        # Shrunk a little, so that a chain that has not moved still gets a mass.
        variance = (draws * squares / (draws - 1) + 5e-3) / (draws + 5)
        tuning = start_tuning(tuning.step_size, variance)
    return tuning
