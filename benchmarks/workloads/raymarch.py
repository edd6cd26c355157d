"""Sphere tracing through a floor, a torus, a box and an endless grid of balls.

512 x 512 float32 rays start from (0, 1.5, -4). Each advances by its distance from the scene, until
that is under 0.001, it is past 40, or it has made 128 steps. Result: how far each went. Rounding
moves the rays that graze a surface, so 99.9% must be within 0.002.
"""

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS

MARCH_STEPS, HIT, FAR = 128, 1e-3, 40.0


def inputs():
    u, v = np.meshgrid(np.linspace(-1, 1, 512), np.linspace(-1.2, 0.8, 512))
    d = np.stack([u.ravel(), v.ravel(), np.full(u.size, 1.5)])
    return tuple(np.ascontiguousarray(d / np.linalg.norm(d, axis=0), np.float32))


def scene(x, y, z, sqrt, floor, lo, hi):
    a, b, c = x - 4 * floor(x * 0.25) - 2, y - 0.5, z - 4 * floor(z * 0.25) - 2
    balls = sqrt(a * a + b * b + c * c) - 0.5
    r, s = sqrt(x * x + z * z) - 1, y - 0.75
    torus = sqrt(r * r + s * s) - 0.25
    p, q, w = hi(abs(x) - 0.25, 0.0), hi(abs(y - 1) - 1, 0.0), hi(abs(z) - 0.25, 0.0)
    box = sqrt(p * p + q * q + w * w) - 0.125
    return lo(lo(y, balls), lo(torus, box))


def reference(rays):
    dx, dy, dz = rays
    t, live = np.zeros_like(dx), np.ones(len(dx), bool)
    for _ in range(MARCH_STEPS):
        d = scene(t * dx, 1.5 + t * dy, t * dz - 4, np.sqrt, np.floor, np.minimum, np.maximum)
        live &= (d >= HIT) & (t <= FAR)
        t = np.where(live, t + d, t)
    return t


def agrees(got, expected):
    return np.mean(abs(got - expected) < 2e-3) >= 0.999


def tigon(rays):
    import tigon as tg

    def march(dx, dy, dz):
        t = tg.zeros_like(dx)
        for _ in range(MARCH_STEPS):
            d = scene(t * dx, 1.5 + t * dy, t * dz - 4, tg.sqrt, tg.floor, tg.minimum, tg.maximum)
            if d < HIT or t > FAR:
                break
            t += d
        return t

    f, rays = tg.batch(march), [tg.asarray(a) for a in rays]
    return lambda: f(*rays).numpy()


PEERS = {"tigon": tigon, **batch_peers("raymarch")}
TARGETS = BATCH_TARGETS
