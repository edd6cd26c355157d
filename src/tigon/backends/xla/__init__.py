"""The XLA back end: the IR, interpreted with `jax.lax` under `jax.jit`."""
