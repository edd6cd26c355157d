"""`tf.compat`, and the settings for TensorFlow's logs. Tigon writes none."""

from __future__ import annotations

import logging
import os
from typing import Any

from tigon.tf._compat.namespaces import Namespace


def get_logger() -> logging.Logger:
    """The logger "tensorflow", to which Tigon writes nothing."""
    return logging.getLogger("tensorflow")


def _as_bytes(bytes_or_text: bytes | bytearray | str, encoding: str = "utf-8") -> bytes:
    """Text encoded, or bytes as they are."""
    if not isinstance(bytes_or_text, bytes | bytearray | str):
        raise TypeError(f"expected bytes or text, got {bytes_or_text!r:.40}")
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    return bytes(bytes_or_text)


def _as_text(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    """Bytes decoded, or text as it is."""
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return _as_bytes(bytes_or_text).decode(encoding)


def _as_str_any(value: object, encoding: str = "utf-8") -> str:
    """Bytes decoded, or any other value as `str` gives it."""
    return _as_text(value, encoding) if isinstance(value, bytes) else str(value)


def _path_to_str(path: Any) -> Any:
    """A path as text, or any other value as it is."""
    return _as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def _set_verbosity(level: Any, alsologtostdout: bool = False) -> None:
    """Tigon logs nothing, so this changes nothing."""


autograph = Namespace("tf.autograph", set_verbosity=_set_verbosity)
_LEVELS = {name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")}
# Programs for TensorFlow 2 still call `tf.compat.v1.logging.set_verbosity`.
_logging = Namespace("tf.compat.v1.logging", set_verbosity=_set_verbosity, **_LEVELS)
compat = Namespace(
    "tf.compat",
    as_bytes=_as_bytes,
    as_str=_as_text,
    as_str_any=_as_str_any,
    as_text=_as_text,
    path_to_str=_path_to_str,
    v1=Namespace("tf.compat.v1", logging=_logging),
)
