"""`tf.saved_model`. Each library loads what the other has saved."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tigon.tf._checkpoint.tracking import Trackable, is_stateful
from tigon.tf._ops.arrays import is_tensor
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.signatures import StrPath
from tigon.tf._ops.variables import Variable

__all__ = [
    "DEFAULT_SERVING_SIGNATURE_DEF_KEY",
    "LoadOptions",
    "SaveOptions",
    "contains_saved_model",
    "load",
    "save",
]

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"


def contains_saved_model(export_dir: StrPath) -> bool:
    """Whether the directory seems to hold one."""
    return os.path.isfile(os.path.join(export_dir, "saved_model.pb"))


@dataclass(frozen=True, kw_only=True)
class SaveOptions:
    """None of these changes what is written: custom gradients always are, and devices never."""

    namespace_whitelist: Any = None
    save_debug_info: bool = False
    experimental_io_device: str | None = None
    experimental_custom_gradients: bool = True

    def __post_init__(self) -> None:
        if self.experimental_custom_gradients is False:
            raise ValueError("SaveOptions: Tigon always saves custom gradients")


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """Files are read in this process, so the device changes nothing."""

    experimental_io_device: str | None = None


def save(
    obj: Any, export_dir: StrPath, signatures: Any = None, options: SaveOptions | None = None
) -> None:
    """Write a module or a Keras model, with its variables and the traces of its `tf.function`s.

    `signatures` is a concrete function, a `tf.function` with an `input_signature`, or a dict of
    those. An op that cannot be exported raises a `StagingError` that names its line.
    """
    from tigon.tf._saved_model.writing import write_saved_model  # It is slow to import.

    require_eager("writes a SavedModel")
    if not is_stateful(obj) or is_tensor(obj):
        raise ValueError(f"save: expected a module or a Keras layer, got {type(obj).__name__}")
    if signatures is not None and not isinstance(signatures, Mapping):
        signatures = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: signatures}
    write_saved_model(obj, os.fspath(export_dir), signatures)


def load(export_dir: StrPath, tags: Any = None, options: LoadOptions | None = None) -> Any:
    """The saved object, with its `signatures`, functions, attributes and trainable variables.

    No code from the file runs as Python. A damaged model raises `tigon.formats.FormatError`, a
    ValueError; so does the first call of a function that has an op which Tigon lacks.
    """
    from tigon.export.importing.object_graph import load_saved_model  # It is slow to import.

    require_eager("loads a SavedModel")
    return load_saved_model(os.fspath(export_dir), "native", _object_class(), Variable, tags)


@functools.cache
def _object_class() -> Any:
    from tigon.export.importing.object_graph import LoadedObject

    return type("LoadedObject", (LoadedObject, Trackable), {"__doc__": LoadedObject.__doc__})
