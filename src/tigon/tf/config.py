"""`tf.config`."""

from tigon import run_functions_eagerly

__all__ = ["run_functions_eagerly"]
