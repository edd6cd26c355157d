"""`tf.autodiff`."""

from tigon import ForwardAccumulator, GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]
