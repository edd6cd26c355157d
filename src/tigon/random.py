"""Random numbers. Eager, staged and batched code draw the same ones from the same seed."""

from tigon.ops.random import integers, key, normal, seed, split, uniform

__all__ = ["integers", "key", "normal", "seed", "split", "uniform"]
