"""Reads Tigon's format version 1: a ZIP archive of `manifest.json` and a `.npy` for each variable.

The manifest has the format's `version`, and `objects`: for each, its children's numbers by name.
Object 0 is the root, and the value of object `n` is `n.npy`. Nothing is pickled.
"""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tigon.core.dtypes import as_dtype
from tigon.core.variable import Variable
from tigon.tf._checkpoint import tracking
from tigon.tf._checkpoint.saved import Saved
from tigon.tf.errors import DataLossError

SUFFIX = ".tigon-checkpoint"
VERSION = 1
LISTING = "checkpoints.json"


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
    """The checked content of a checkpoint. Raises DataLossError."""
    path = Path(prefix + SUFFIX)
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
                or not values.keys() <= Saved(edges, {}).parents().keys()
            ):
                raise ValueError("it has a value that belongs to no object")
    except DataLossError:
        raise
    except Exception as error:  # The readers of archives and arrays promise no list of errors.
        raise DataLossError(f"{path} is damaged: {error}") from None
    return Saved(edges, values, is_version_1=True)


def listed(directory: str) -> list[str]:
    """The prefixes of the checkpoints that a directory's index names, the newest last."""
    if not (path := Path(directory, LISTING)).exists():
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


def _within(name: str, value: Any, seen: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Containers are not objects of their own: an item's name includes its key."""
    if tracking.is_stateful(value):
        yield name, value
    elif id(value) not in seen:
        for key, item in tracking.items(value):
            escaped = key.replace("%", "%25").replace("/", "%2F")
            yield from _within(f"{name}/{escaped}", item, (*seen, id(value)))


def _named(attributes: Mapping[str, Any]) -> dict[tuple[str, ...], Any]:
    pairs = [pair for name in sorted(attributes) for pair in _within(name, attributes[name])]
    return {(name,): value for name, value in pairs}


def children(thing: Any) -> dict[tuple[str, ...], Any]:
    """By this format's names: what Keras holds without a public name is numbered."""
    if isinstance(thing, Variable):
        return {}
    if isinstance(thing, tracking.Trackable):
        getattr(thing, "save_counter", None)  # Every Checkpoint had one, and this makes it.
        return _named(vars(thing))
    if not tracking.is_keras(thing, "Layer"):
        is_seed = tracking.is_keras(thing, "SeedGenerator")
        return _named({"variables": [thing.state] if is_seed else thing.variables})
    own = [*thing._trainable_variables, *thing._non_trainable_variables]
    public = _named({key: value for key, value in vars(thing).items() if not key.startswith("_")})
    found = {key: value for key, value in public.items() if not any(value is v for v in own)}
    layers = thing.layers if tracking.is_keras(thing, "Model") else thing._layers
    unnamed = [layer for layer in layers if not any(layer is known for known in found.values())]
    return _named({".weights": own, ".layers": unnamed, ".seeds": thing._seed_generators}) | found
