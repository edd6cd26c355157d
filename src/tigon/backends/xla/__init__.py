"""The XLA back end: the IR, interpreted with `jax.lax` under `jax.jit`."""

import importlib.util

if importlib.util.find_spec("jax") is None:
    raise ImportError("the XLA back end needs JAX; install it with `pip install 'tigon[xla]'`")
