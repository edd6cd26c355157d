"""`tf.saved_model`: models that TensorFlow has saved."""

from __future__ import annotations

import functools
import os
from typing import Any

from tigon.tf._checkpoint.tracking import Trackable
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.signatures import StrPath
from tigon.tf._ops.variables import Variable

__all__ = ["DEFAULT_SERVING_SIGNATURE_DEF_KEY", "contains_saved_model", "load"]

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"


def contains_saved_model(export_dir: StrPath) -> bool:
    """Whether the directory seems to hold one."""
    return os.path.isfile(os.path.join(export_dir, "saved_model.pb"))


def load(export_dir: StrPath) -> Any:
    """The saved object, with its `signatures`, functions, attributes and trainable variables.

    No code from the file runs as Python. A damaged model raises `tigon.formats.FormatError`, a
    ValueError; so does the first call of a function that has an op which Tigon lacks.
    """
    from tigon.export.importing.object_graph import load_saved_model  # It is slow to import.

    require_eager("loads a SavedModel")
    return load_saved_model(os.fspath(export_dir), "native", _object_class(), Variable)


@functools.cache
def _object_class() -> Any:
    from tigon.export.importing.object_graph import LoadedObject

    return type("LoadedObject", (LoadedObject, Trackable), {"__doc__": LoadedObject.__doc__})
