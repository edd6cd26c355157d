"""Find two planets in the measured wobble of the star HD 164922.

Everything is written for one observation and one starting guess, in plain Python.
`batch` and `grad` do the rest. Data: Fulton et al. 2016, as distributed with RadVel.
"""

import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tigon as tg

STARTS = 128

table = np.genfromtxt(Path(__file__).parent / "data/hd164922.csv", None, delimiter=",", names=True)
days = tg.asarray(table["time"] - table["time"].mean())
measured, errors = tg.asarray(table["velocity"]), tg.asarray(table["error"])
instrument = tg.asarray(np.unique(table["instrument"], return_inverse=True)[1])


def eccentric_anomaly(mean_anomaly, e):
    """Solve Kepler's equation by Newton's method. Gradients flow through the loop."""
    anomaly, step = tg.pi, 1.0
    while abs(step) > 1e-10:
        step = (anomaly - e * tg.sin(anomaly) - mean_anomaly) / (1 - e * tg.cos(anomaly))
        anomaly -= step
    return anomaly


def wobble(day, planet):
    """The star's velocity on one day, due to one planet."""
    period, amplitude, phase, h, k = planet
    # Any point (h, k) is a valid orbit, so the optimiser needs no bounds.
    e, angle = 0.95 * tg.tanh(tg.hypot(h, k)), tg.atan2(h, k)
    turns = day / period + phase - angle / (2 * tg.pi)
    anomaly = eccentric_anomaly(2 * tg.pi * (turns - tg.floor(turns)), e)
    x, y = tg.cos(anomaly) - e, tg.sqrt(1 - e * e) * tg.sin(anomaly)
    along_sight = (x * tg.cos(angle) - y * tg.sin(angle)) / (1 - e * tg.cos(anomaly))
    return amplitude * (along_sight + e * tg.cos(angle))


wobbles = tg.batch(wobble, in_axes=(0, None))


def unpack(p):
    """Two planets, then an offset and a jitter for each instrument."""
    return p[:5], p[5:10], p[10:13], p[13:]


def negative_log_likelihood(p):
    outer, inner, offsets, jitters = unpack(p)
    residuals = measured - offsets[instrument] - wobbles(days, outer) - wobbles(days, inner)
    variances = errors**2 + jitters[instrument] ** 2
    return tg.sum(residuals**2 / variances + tg.log(2 * tg.pi * variances)) / 2


def minimise(p):
    """BFGS with a backtracking line search, from one starting point."""
    value, slope = tg.value_and_grad(negative_log_likelihood)(p)
    inverse_hessian = tg.eye(len(p)) * 1e-3
    for _ in range(500):
        step = -inverse_hessian @ slope
        if -slope @ step < 1e-9:
            break
        while slope @ step < -1e-12 and not negative_log_likelihood(p + step) < value:
            step /= 2
        p, old_slope = p + step, slope
        value, slope = tg.value_and_grad(negative_log_likelihood)(p)
        change = slope - old_slope
        if (curvature := change @ step) > 0:
            left = tg.eye(len(p)) - tg.outer(step, change) / curvature
            inverse_hessian = left @ inverse_hessian @ left.T + tg.outer(step, step) / curvature
    return value, p


def random_start(_):
    def planet(shortest, longest, amplitude):
        period = tg.random.uniform((), shortest, longest)
        return [period, amplitude, tg.random.uniform(), *tg.random.normal(2, std=0.3)]

    return tg.asarray([*planet(1000, 1400, 7.0), *planet(74, 78, 2.0), 0, 0, 0, 2.5, 2.5, 2.5])


def plot(p, path):
    *planets, offsets, _ = unpack(p)
    residuals = measured - offsets[instrument] - sum(wobbles(days, planet) for planet in planets)
    figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for panel, planet in zip(panels, planets, strict=True):
        period = planet[0]
        orbit = tg.linspace(0, period, len(days))
        panel.errorbar(days % period, residuals + wobbles(days, planet), errors, fmt=".", alpha=0.4)
        panel.plot(orbit, wobbles(orbit, planet), linewidth=2.5, zorder=3)
        panel.set(title=f"Period {period:.2f} days", xlabel="day of the orbit", ylabel="m/s")
    figure.savefig(path)


def main():
    began = time.perf_counter()
    tg.random.seed(0)
    values, fits = tg.batch(minimise)(tg.batch(random_start)(tg.arange(STARTS)))
    best, fit = tg.min(values), fits[tg.argmin(values)]
    print(f"negative log likelihood {best:.3f}")
    for planet in unpack(fit)[:2]:
        print(f"  period {planet[0]:.3f} days, amplitude {abs(planet[1]):.2f} m/s")
    print(f"{tg.sum(values < best + 0.01)} of {STARTS} starts reached it")
    print(f"{time.perf_counter() - began:.1f} s, compilation included")
    plot(fit, "orbits.png")
    print("saved orbits.png")


if __name__ == "__main__":
    main()
