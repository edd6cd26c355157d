"""Doubly recursive Fibonacci over a batch.

n = default_rng(0).integers(10, 21, 1024), int64.
fib(n) = n if n <= 1 else fib(n - 1) + fib(n - 2), with no memoisation or closed form.
Result: int64[1024], exact.
"""

from functools import partial

import numpy as np

from benchmarks.workloads import Target

MAX_DEPTH = 24


def inputs():
    return np.random.default_rng(0).integers(10, 21, 1024)


def fib(n):
    return n if n <= 1 else fib(n - 1) + fib(n - 2)


def reference(ns):
    return np.array([fib(n) for n in ns[:128].tolist()])


def tigon(ns):
    import tigon as tg

    f, ns = tg.batch(fib), tg.asarray(ns)
    return lambda: f(ns).numpy()


def python(ns):
    return lambda: np.array([fib(n) for n in ns.tolist()])


def numba(ns):
    from numba import njit, prange

    global numba_fib  # Numba resolves a recursive call through the module's globals.

    @njit
    def numba_fib(n):
        return n if n <= 1 else numba_fib(n - 1) + numba_fib(n - 2)

    @njit(parallel=True)
    def batch(ns):
        out = np.empty_like(ns)
        for i in prange(len(ns)):
            out[i] = numba_fib(ns[i])
        return out

    return lambda: batch(ns)


def jax_stack(ns, vectorize):
    """JAX cannot stage recursion, so this is rewritten by hand as a bounded work list.

    The rewrite relies on + being associative, and overflowing the stack is silent.
    """
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def visit(state):
        stack, top, total = state
        n = stack[top]
        stack = jax.lax.dynamic_update_slice(stack, jnp.stack([n - 1, n - 2]), (top,))
        return stack, jnp.where(n <= 1, top - 1, top + 1), total + jnp.where(n <= 1, n, 0)

    def one(n):
        stack = jnp.zeros(MAX_DEPTH, n.dtype).at[0].set(n)
        return jax.lax.while_loop(lambda s: s[1] >= 0, visit, (stack, 0, 0))[2]

    f = jax.jit(jax.vmap(one) if vectorize else partial(jax.lax.map, one))
    return lambda: np.asarray(f(ns))


PEERS = {
    "tigon": tigon,
    "python": python,
    "numba": numba,
    "jax_stack_vmap": partial(jax_stack, vectorize=True),
    "jax_stack_map": partial(jax_stack, vectorize=False),
}
TARGETS = [Target(2)]
