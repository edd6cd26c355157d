"""The checkpoint format: a ZIP archive of `manifest.json` and one NumPy `.npy` file per variable.

The manifest has the format's `version`, and `objects`: for each, its children's numbers by name.
Object 0 is the root, and the value of object `n` is `n.npy`. Nothing is pickled.
"""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tigon._drafts import replacing
from tigon.core.dtypes import as_dtype
from tigon.tf._checkpoint.restoring import Saved
from tigon.tf.errors import DataLossError, NotFoundError

SUFFIX = ".tigon-checkpoint"
VERSION = 1
_INDEX = "checkpoints.json"


def _replacing(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return replacing(path)


def write(prefix: str, saved: Saved) -> None:
    with _replacing(Path(prefix + SUFFIX)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"version": VERSION, "objects": saved.edges}))
        for node, value in saved.values.items():
            with archive.open(f"{node}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)


def _check_version(content: Any, path: Path) -> None:
    if content["version"] > VERSION:
        raise DataLossError(f"{path} has format {content['version']}, which needs a newer Tigon")


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as member:
        value = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Reading to the end also checks the CRC.
            raise ValueError(f"{name} is longer than its header says")
    return value.astype(as_dtype(value.dtype), copy=False)


def read(prefix: str) -> Saved:
    """The checked content of a checkpoint. Raises NotFoundError or DataLossError."""
    if not os.path.isfile(path := Path(prefix + SUFFIX)):
        is_foreign = os.path.exists(f"{prefix}.index")
        hint = "; TensorFlow wrote the one of that name, in a format that Tigon does not read"
        raise NotFoundError(f"there is no checkpoint {path}{hint * is_foreign}")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_version(manifest := json.loads(archive.read("manifest.json")), path)
            edges = manifest["objects"]
            numbers = range(len(edges))
            if not edges or any(n not in numbers for node in edges for n in node.values()):
                raise ValueError("its graph of objects is broken")
            names = set(archive.namelist())
            values = {n: _read_array(archive, f"{n}.npy") for n in numbers if f"{n}.npy" in names}
            if (
                len(values) != len(names) - 1
                or not values.keys() <= Saved(edges, {}).paths().keys()
            ):
                raise ValueError("it has a value that belongs to no object")
    except DataLossError:
        raise
    except Exception as error:  # The readers of archives and arrays promise no list of errors.
        raise DataLossError(f"{path} is damaged: {error}") from None
    return Saved(edges, values)


def listed(directory: str) -> list[str]:
    """The prefixes of the checkpoints that a directory's index names, the newest last."""
    if not (path := Path(directory, _INDEX)).exists():
        if Path(directory, "checkpoint").is_file():
            raise NotFoundError(
                f"TensorFlow wrote the checkpoints in {directory}, in a format that Tigon does "
                f"not read; use another directory"
            )
        return []
    try:
        _check_version(index := json.loads(path.read_bytes()), path)
        if not isinstance(index["checkpoints"], list):
            raise ValueError("it has no list of checkpoints")
        # Old checkpoints get deleted, so the index may name no file elsewhere.
        if not all(name == os.path.basename(name) for name in index["checkpoints"]):
            raise ValueError("it names a file outside its directory")
        return [os.path.join(directory, name) for name in index["checkpoints"]]
    except (ValueError, KeyError, TypeError, OSError, RecursionError) as error:
        raise DataLossError(f"{path} is damaged: {error}") from None


def relist(directory: str, prefixes: list[str]) -> None:
    index = {"version": VERSION, "checkpoints": list(map(os.path.basename, prefixes))}
    with _replacing(Path(directory, _INDEX)) as file:
        file.write(json.dumps(index, indent=2).encode())
