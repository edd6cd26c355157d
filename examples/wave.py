"""Finds a slow layer hidden in a medium, from a pulse that has passed through it and its echoes.

`simulate` is plain NumPy, with slices, assignments and swapped buffers. Tigon compiles it, and
differentiates the misfit of its recordings with respect to the speed in every cell.
"""

import time

import numpy as np

import tigon as tg

CELLS, STEPS = 120, 600
RECEIVERS = np.array([10, CELLS - 10])


def simulate(speed, pulse):
    u, previous = np.zeros(CELLS), np.zeros(CELLS)
    recorded = np.zeros((len(pulse), len(RECEIVERS)))
    for t in range(len(pulse)):
        curvature = u[2:] - 2 * u[1:-1] + u[:-2]
        previous[1:-1] = 2 * u[1:-1] - previous[1:-1] + speed[1:-1] ** 2 * curvature
        previous[5] += pulse[t]
        u, previous = previous, u
        recorded[t] = u[RECEIVERS]
    return recorded


def misfit(speed, pulse, observed):
    return np.sum((simulate(speed, pulse) - observed) ** 2) / np.sum(observed**2)


@tg.jit
def recover(speed, pulse, observed, iterations):
    """Descends with momentum, and updates the caller's `speed` in place."""
    velocity = np.zeros_like(speed)
    for _ in range(iterations):
        velocity *= 0.95
        velocity -= 0.002 * tg.grad(misfit)(speed, pulse, observed)
        speed += velocity
    return misfit(speed, pulse, observed)


def main(iterations=1000):
    lag = (np.arange(STEPS) - 40) / 12
    pulse = (1 - 2 * lag**2) * np.exp(-(lag**2))
    truth = 0.6 - 0.06 * np.exp(-(((np.arange(CELLS) - 70) / 6) ** 2))
    observed, speed = simulate(truth, pulse), np.full(CELLS, 0.6)

    print(f"misfit of a uniform medium: {misfit(speed, pulse, observed):.1e}")
    recover(speed, pulse, observed, 0)  # Compiles.
    start = time.perf_counter()
    final = recover(speed, pulse, observed, iterations)
    print(f"after {iterations} gradients: {final:.1e}, in {time.perf_counter() - start:.1f} s")
    print(f"slowest cell: {speed.argmin()}, at {speed.min():.2f}", end="; ")
    print(f"in truth {truth.argmin()}, at {truth.min():.2f}")
    return final, speed.argmin()


if __name__ == "__main__":
    main()
