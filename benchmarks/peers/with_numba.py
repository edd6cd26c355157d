"""Numba at its best: with fast maths, NumPy's error model, and chunks that threads claim."""

import math

import numba
import numpy as np
from numba import extending, njit, prange

from benchmarks.workloads import ode
from benchmarks.workloads.kdtree import NODES, STACK
from benchmarks.workloads.raymarch import FAR, HIT, MARCH_STEPS

one = njit(fastmath=True, error_model="numpy")
many = njit(fastmath=True, error_model="numpy", parallel=True)
f32 = np.float32


def prepare(workload, arrays, _):
    f, chunk = PROGRAMS[workload]

    def call():
        with numba.parallel_chunksize(chunk):
            return f(*arrays)

    return call


@many
def escape_lanes(cr, ci):
    """Blocks of 64 pixels, masked by hand, so that LLVM vectorises the inner loop."""
    out = np.zeros(len(cr), np.int32)
    for block in prange(len(cr) // 64):
        at = block * 64
        a, b, n = cr[at : at + 64], ci[at : at + 64], out[at : at + 64]
        x, y = np.zeros(64, f32), np.zeros(64, f32)
        for _ in range(256):
            alive = np.int32(0)
            for k in range(len(a)):
                xx, yy = x[k] * x[k], y[k] * y[k]
                live = xx + yy <= f32(4)
                new_x, new_y = xx - yy + a[k], f32(2) * x[k] * y[k] + b[k]
                x[k], y[k] = new_x if live else f32(4), new_y if live else f32(4)
                n[k] += np.int32(live)
                alive = np.int32(alive | np.int32(live))
            if not alive:
                break
    return out


@many
def solve_kepler(M, e):
    out = np.empty_like(M)
    for i in prange(len(M)):
        E, d = math.pi, 1.0
        while abs(d) > 1e-12:
            d = (E - e[i] * math.sin(E) - M[i]) / (1 - e[i] * math.cos(E))
            E -= d
        out[i] = E
    return out


@one
def is_prime(n):
    if n % 2 == 0:
        return n == 2
    d = np.uint32(3)
    while d * d <= n:
        if np.uint32(n % d) == 0:
            return False
        d = np.uint32(d + 2)
    return True


@many
def primes(n):
    out = np.empty(len(n), np.int32)
    for i in prange(len(n)):
        out[i] = is_prime(np.uint32(n[i]))
    return out


@many
def collatz(start):
    out = np.empty_like(start)
    for i in prange(len(start)):
        n, steps = start[i], 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        out[i] = steps
    return out


@one
def scene(x, y, z):
    a = x - f32(4) * np.floor(x * f32(0.25)) - f32(2)
    b, c = y - f32(0.5), z - f32(4) * np.floor(z * f32(0.25)) - f32(2)
    balls = np.sqrt(a * a + b * b + c * c) - f32(0.5)
    r, s = np.sqrt(x * x + z * z) - f32(1), y - f32(0.75)
    torus = np.sqrt(r * r + s * s) - f32(0.25)
    p, w = max(abs(x) - f32(0.25), f32(0)), max(abs(z) - f32(0.25), f32(0))
    q = max(abs(y - f32(1)) - f32(1), f32(0))
    box = np.sqrt(p * p + q * q + w * w) - f32(0.125)
    return min(min(y, balls), min(torus, box))


@many
def march(dx, dy, dz):
    out = np.empty_like(dx)
    for i in prange(len(dx)):
        t = f32(0)
        for _ in range(MARCH_STEPS):
            d = scene(t * dx[i], f32(1.5) + t * dy[i], t * dz[i] - f32(4))
            if d < f32(HIT) or t > f32(FAR):
                break
            t += d
        out[i] = t
    return out


@many
def nearest(queries, points, axes):
    out = np.empty(len(queries), np.int32)
    for block in prange(len(queries) // 256):
        nodes, bounds = np.empty(STACK, np.int64), np.empty(STACK, f32)
        for i in range(block * 256, block * 256 + 256):
            qx, qy, qz = queries[i, 0], queries[i, 1], queries[i, 2]
            nodes[0], bounds[0], top, best, arg = 0, 0, 1, f32(1e30), -1
            while top > 0:
                top -= 1
                node = nodes[top]
                if bounds[top] < best:
                    while node < NODES:
                        at = np.uint64(node)
                        x, y, z = qx - points[at, 0], qy - points[at, 1], qz - points[at, 2]
                        d = x * x + y * y + z * z
                        if d < best:
                            best, arg = d, node
                        gap = x if axes[at] == 0 else y if axes[at] == 1 else z
                        side = np.int64(gap > 0)
                        nodes[top], bounds[top] = 2 * node + 2 - side, gap * gap
                        top += 1
                        node = 2 * node + 1 + side
            out[i] = arg
    return out


extending.register_jitable(fastmath=True, error_model="numpy")(ode.attempt)
oscillate = one(ode.solve)


@many
def solve_ode(mu):
    out = np.empty_like(mu)
    for i in prange(len(mu)):
        out[i] = oscillate(mu[i])
    return out


@many
def blow_up(xs, rates):
    out = np.empty(len(xs), np.int64)
    for i in prange(len(xs)):
        x, rate, steps = xs[i], rates[i], 0
        while x < 1:
            x += rate * x * x
            steps += 1
        out[i] = steps
    return out


PROGRAMS = {  # Each with the trips of its `prange` that a thread takes at a time.
    "mandelbrot": (escape_lanes, 32),
    "kepler": (solve_kepler, 8192),
    "ode": (solve_ode, 64),
    "primes": (primes, 1024),
    "collatz": (collatz, 2048),
    "raymarch": (march, 2048),
    "kdtree": (nearest, 4),
    "heavy_tail": (blow_up, 512),
}
