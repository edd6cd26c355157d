"""Dr.Jit's LLVM back end, with symbolic loops."""

import ctypes
import math
import os
from pathlib import Path

import drjit as dr
from drjit.llvm import Float, Float64, Int, UInt32, UInt64, ad

from benchmarks.peers.trial import fastest
from benchmarks.workloads import ode
from benchmarks.workloads.kdtree import NODES, STACK
from benchmarks.workloads.raymarch import FAR, HIT, MARCH_STEPS, scene

BLOCK = 1024  # With the default of 16,384, all the members of `ode` would go to one thread.


def prepare(workload, arrays, width):
    _configure(width)
    f, *types = PROGRAMS[workload]
    if workload == "kdtree":
        queries, points, axes = arrays
        arrays = [*queries.T.copy(), points.ravel(), axes]
    args = [type(array) for type, array in zip(types, arrays, strict=True)]
    dr.make_opaque(*args)
    frozen = dr.freeze(f)  # It spares the tracing of each call.
    return fastest([lambda: frozen(*args).numpy(), lambda: f(*args).numpy()])


def _configure(width):
    """The block size and the width are settings of Dr.Jit's C++ API that Python does not have."""
    dr.set_thread_count(int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count()))
    core = ctypes.CDLL(str(next(Path(dr.__file__).parent.glob("libdrjit-core.*"))))
    core._Z23jit_llvm_set_block_sizej(BLOCK)
    cpu, features = core._Z19jit_llvm_target_cpuv, core._Z24jit_llvm_target_featuresv
    cpu.restype = features.restype = ctypes.c_char_p
    core._Z19jit_llvm_set_targetPKcS0_j(cpu(), features(), width)


@dr.syntax
def escape(cr, ci):
    x, y, n = Float(0), Float(0), Int(0)
    while (dr.fma(x, x, y * y) <= 4) & (n < 256):
        x, y = dr.fma(x, x, dr.fma(-y, y, cr)), dr.fma(x + x, y, ci)
        n += 1
    return n


@dr.syntax
def kepler(M, e):
    E, d = dr.full(type(e), math.pi, dr.width(e)), dr.ones(type(e), dr.width(e))
    while abs(d) > 1e-12:
        s, c = dr.sincos(E)
        d = dr.fma(-e, s, E - M) / dr.fma(-e, c, 1)
        E -= d
    return E


@dr.syntax
def differentiable_kepler(M, e):
    E, d = ad.Float64(math.pi), ad.Float64(1)
    while abs(d) > 1e-12:
        s, c = dr.sincos(E)
        d = dr.fma(-e, s, E - M) / dr.fma(-e, c, 1)
        E -= d
    return E


def kepler_forward(M, e):
    """Reverse mode takes about twice as long."""
    e = ad.Float64(e)
    dr.enable_grad(e)
    dr.set_grad(e, 1)
    return dr.forward_to(differentiable_kepler(ad.Float64(M), e))


def attempt(x, v, h, mu):
    fma = dr.fma

    def force(x, v):
        return fma(mu * fma(-x, x, 1), v, -x)

    a1 = force(x, v)
    x2, v2 = fma(0.5 * h, v, x), fma(0.5 * h, a1, v)
    a2 = force(x2, v2)
    x3, v3 = fma(0.75 * h, v2, x), fma(0.75 * h, a2, v)
    a3 = force(x3, v3)
    x4 = fma(h, fma(v3, 4 / 9, fma(v2, 1 / 3, 2 / 9 * v)), x)
    v4 = fma(h, fma(a3, 4 / 9, fma(a2, 1 / 3, 2 / 9 * a1)), v)
    a4 = force(x4, v4)
    ex = h * fma(v4, -1 / 8, fma(v3, 1 / 9, fma(v2, 1 / 12, -5 / 72 * v)))
    ev = h * fma(a4, -1 / 8, fma(a3, 1 / 9, fma(a2, 1 / 12, -5 / 72 * a1)))
    return x4, v4, dr.sqrt(fma(ex, ex, fma(ev, ev, 1e-60))) * (1 / ode.ATOL)


@dr.syntax
def solve(mu):
    t, x, v, h = Float64(0), Float64(2), Float64(0), Float64(ode.H0)
    while t < ode.T:
        h = dr.minimum(h, ode.T - t)
        new_x, new_v, err = attempt(x, v, h, mu)
        ok = err <= 1
        t, x, v = dr.select(ok, t + h, t), dr.select(ok, new_x, x), dr.select(ok, new_v, v)
        h *= dr.clip(0.9 * dr.power(err, -1 / 3), 0.2, 5.0)
    return x


@dr.syntax
def primes(n):
    x, d, prime = Float64(n), Float64(3), (n & 1) == 1  # Integer division is not vectorised.
    while prime & (d * d <= x):
        prime &= dr.round(x / d) * d != x
        d += 2
    return dr.select(prime | (n == 2), Int(1), Int(0))


@dr.syntax
def collatz(n):
    n, steps = UInt64(n), UInt32(0)
    while n != 1:
        n = dr.select((n & 1) == 1, 3 * n + 1, n >> 1)
        steps += 1
    return steps


@dr.syntax
def march(dx, dy, dz):
    t, i, live = Float(0), Int(0), dr.llvm.Bool(True)
    while live:
        x, y, z = t * dx, dr.fma(t, dy, 1.5), dr.fma(t, dz, -4)
        d = scene(x, y, z, dr.sqrt, dr.floor, dr.minimum, dr.maximum)
        live = (d >= HIT) & (t <= FAR)
        t = dr.select(live, t + d, t)
        i += 1
        live &= i < MARCH_STEPS
    return t


@dr.syntax
def nearest(qx, qy, qz, points, axes):
    n = dr.width(qx)
    nodes = dr.alloc_local(UInt32, STACK, dr.zeros(UInt32, n))
    bounds = dr.alloc_local(Float, STACK, dr.zeros(Float, n))
    top, arg, best = dr.ones(UInt32, n), dr.zeros(UInt32, n), dr.full(Float, 1e30, n)
    while top > 0:
        top -= 1
        node = dr.select(bounds[top] < best, nodes[top], NODES)
        while node < NODES:
            p = dr.gather(dr.llvm.Array3f, points, node)
            x, y, z = qx - p.x, qy - p.y, qz - p.z
            d = dr.fma(x, x, dr.fma(y, y, z * z))
            arg, best = dr.select(d < best, node, arg), dr.minimum(d, best)
            axis = dr.gather(Int, axes, node)
            gap = dr.select(axis == 0, x, dr.select(axis == 1, y, z))
            side = dr.select(gap > 0, UInt32(1), UInt32(0))
            nodes[top] = 2 * node + 2 - side
            bounds[top] = gap * gap
            top += 1
            node = 2 * node + 1 + side
    return arg


@dr.syntax
def blow_up(x, rate):
    x, steps = Float64(x), UInt32(0)
    while x < 1:
        x = dr.fma(rate * x, x, x)
        steps += 1
    return steps


PROGRAMS = {  # Each with the types of its arguments.
    "mandelbrot": (escape, Float, Float),
    "kepler": (kepler, Float64, Float64),
    "kepler_grad": (kepler_forward, Float64, Float64),
    "ode": (solve, Float64),
    "primes": (primes, Int),
    "collatz": (collatz, dr.llvm.Int64),
    "raymarch": (march, Float, Float, Float),
    "kdtree": (nearest, Float, Float, Float, Float, Int),
    "heavy_tail": (blow_up, Float64, Float64),
}
