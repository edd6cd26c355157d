"""`tf.compat`, `tf.autograph`, and the settings for TensorFlow's logs. Tigon writes none."""

from __future__ import annotations

import enum
import logging
import os
from collections.abc import Callable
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


def _set_loop_options(
    parallel_iterations: int | None = None,
    swap_memory: bool | None = None,
    maximum_iterations: None = None,
    shape_invariants: Any = None,
) -> None:
    """Hints for the loop that it stands in. Tigon finds a loop's changing shapes by itself."""
    if maximum_iterations is not None:
        raise TypeError("set_loop_options: Tigon has no `maximum_iterations`; use a `break`")


def _do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """The function as it is: converted or not, it gives the eager answer."""
    return _do_not_convert if func is None else func


class Feature(enum.Enum):
    """The optional conversions of AutoGraph. Tigon makes all that it needs, whichever are named."""

    ALL = "ALL"
    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"
    EQUALITY_OPERATORS = "EQUALITY_OPERATORS"
    LISTS = "LISTS"
    NAME_SCOPES = "NAME_SCOPES"


autograph = Namespace(
    "tf.autograph",
    set_verbosity=_set_verbosity,
    experimental=Namespace(
        "tf.autograph.experimental",
        do_not_convert=_do_not_convert,
        Feature=Feature,
        set_loop_options=_set_loop_options,
    ),
)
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
