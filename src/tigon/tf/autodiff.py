"""`tf.autodiff`."""

from tigon import ForwardAccumulator
from tigon.tf._ops.tapes import GradientTape

__all__ = ["ForwardAccumulator", "GradientTape"]
