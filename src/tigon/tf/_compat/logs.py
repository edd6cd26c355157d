"""TensorFlow's settings for its logs. Tigon writes none."""

from __future__ import annotations

import logging
from typing import Any

from tigon.tf._compat.namespaces import Namespace


def get_logger() -> logging.Logger:
    """The logger "tensorflow", to which Tigon writes nothing."""
    return logging.getLogger("tensorflow")


def _set_verbosity(level: Any, alsologtostdout: bool = False) -> None:
    """Tigon logs nothing, so this changes nothing."""


autograph = Namespace("tf.autograph", set_verbosity=_set_verbosity)
_LEVELS = {name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")}
# Programs for TensorFlow 2 still call `tf.compat.v1.logging.set_verbosity`.
_logging = Namespace("tf.compat.v1.logging", set_verbosity=_set_verbosity, **_LEVELS)
compat = Namespace("tf.compat", v1=Namespace("tf.compat.v1", logging=_logging))
