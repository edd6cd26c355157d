"""Warm-up for one chain: dual averaging of the step size, and a diagonal mass from windows."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import zeros_like
from tigon.ops.math.arithmetic import log, sqrt
from tigon.ops.math.transcendental import exp

# Hoffman and Gelman's gamma, t0 and kappa.
_SHRINKAGE, _DELAY, _DECAY = 0.05, 10, 0.75
# The iterations before the first window, in that window, and after the last.
_OPENING, _FIRST_WINDOW, _CLOSING = 75, 25, 50
# The opening and the closing of a warm-up that is too short for those, as shares of it.
_OPENING_SHARE, _CLOSING_SHARE = 0.15, 0.1
_FEWEST_FOR_MASS = 20
_STUCK_SHRINKAGE = 1e-3  # Of the inverse mass of a parameter that has not moved in a whole window.


class WarmupAction(enum.IntFlag):
    """What an iteration does besides drawing."""

    TUNE_STEP = 1
    OBSERVE = 2
    SET_MASS = 4
    FIX_STEP = 8


def warmup_schedule(warmup: int) -> Array:
    """The `WarmupAction` flags of each iteration.

    The step size is tuned throughout. Between an opening and a closing, the mass is estimated in
    windows, each twice as long as the one before.
    """
    schedule = np.full(warmup, WarmupAction.TUNE_STEP, np.int32)
    schedule[-1:] |= WarmupAction.FIX_STEP
    if warmup < _FEWEST_FOR_MASS:
        return schedule
    start, length, stop = _OPENING, _FIRST_WINDOW, warmup - _CLOSING
    if start + length > stop:
        start, stop = int(_OPENING_SHARE * warmup), warmup - int(_CLOSING_SHARE * warmup)
        length = stop - start
    schedule[start:stop] |= WarmupAction.OBSERVE
    while start < stop:
        # A window takes all the rest if the next, of twice its length, would not fit after it.
        start = stop if start + 3 * length > stop else start + length
        schedule[start - 1] |= WarmupAction.SET_MASS
        length *= 2
    return schedule


class _Averaging(NamedTuple):
    """The state of dual averaging."""

    centre: Tensor
    trials: Tensor
    shortfall: Tensor
    log_step: Tensor


class _Moments(NamedTuple):
    """Welford's running mean and sum of squared deviations."""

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
    """The tuning after one iteration's `actions`.

    `shortfall` is by how much the last transition missed the target acceptance rate.
    """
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
        # Shrinking towards any fixed variance would assume a scale for the parameters.
        variance = where(squares > 0, squares / (draws - 1), tuning.inverse_mass * _STUCK_SHRINKAGE)
        tuning = start_tuning(tuning.step_size, variance)
    return tuning
