"""Checkpoints in TensorFlow's format, and a directory's list of them.

A checkpoint is a tensor bundle, in which one string holds the graph of objects. Tigon's own format,
`version_1`, is still read. `tigon.formats` is imported late, since protobuf is slow to import.
"""

from __future__ import annotations

import contextlib
import glob
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from tigon._drafts import replacing
from tigon.tf._checkpoint import version_1
from tigon.tf._checkpoint.saved import Saved, path_to
from tigon.tf.errors import DataLossError, NotFoundError

if TYPE_CHECKING:
    from tigon.formats.bundles import Bundle

VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_LISTING = "checkpoint"


def _message(name: str) -> Any:
    from tigon.formats.messages import message_class

    return message_class(name)()


def _replacing(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return replacing(path)


def keys_of(saved: Saved) -> dict[int, str]:
    """The name in the bundle of each object that has a value."""
    parents = saved.parents()

    def key(number: int) -> str:
        names = [name.replace(".", "..").replace("/", ".S") for name in path_to(number, parents)]
        return "/".join(names) + VALUE_SUFFIX

    return {number: key(number) for number in sorted(saved.values)}


def write(prefix: str, saved: Saved) -> None:
    """Both files are complete before either replaces an older one."""
    from tigon.formats.bundles import OBJECT_GRAPH, shard_path, write_bundle

    graph, keys = _message("TrackableObjectGraph"), keys_of(saved)
    for number, edges in enumerate(saved.edges):
        node = graph.nodes.add()
        for name, child in edges.items():
            node.children.add(node_id=child, local_name=name)
        if number in saved.values:
            node.attributes.add(name="VARIABLE_VALUE", checkpoint_key=keys[number])
    values = {key: saved.values[number] for number, key in keys.items()}
    paths = Path(f"{prefix}.index"), Path(shard_path(prefix))
    with _replacing(paths[0]) as index, _replacing(paths[1]) as shard:
        index.write(write_bundle({**values, OBJECT_GRAPH: graph.SerializeToString()}, shard))
        index.flush()
        os.fsync(index.fileno())
    Path(prefix + version_1.SUFFIX).unlink(missing_ok=True)


def delete(prefix: str) -> None:
    shards = glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????")
    for path in (f"{prefix}.index", prefix + version_1.SUFFIX, *shards):
        Path(path).unlink(missing_ok=True)


def is_version_1(prefix: str) -> bool:
    return not os.path.isfile(f"{prefix}.index") and os.path.isfile(prefix + version_1.SUFFIX)


@contextlib.contextmanager
def reporting_damage(path: str | Path) -> Iterator[None]:
    from google.protobuf import message, text_format

    try:
        yield
    except (ValueError, OSError, message.DecodeError, text_format.ParseError) as error:
        raise DataLossError(f"{path} is damaged: {error}") from None


def open_bundle(prefix: str) -> Bundle:
    from tigon.formats.bundles import Bundle

    if not os.path.isfile(f"{prefix}.index"):
        raise NotFoundError(f"there is no checkpoint {prefix}")
    with reporting_damage(prefix):
        return Bundle(prefix)


def read(prefix: str) -> Saved:
    """The checked content of a checkpoint. Raises NotFoundError or DataLossError."""
    if is_version_1(prefix):
        return version_1.read(prefix)
    from tigon.formats.bundles import OBJECT_GRAPH

    bundle, graph = open_bundle(prefix), _message("TrackableObjectGraph")
    if OBJECT_GRAPH not in (unused := set(bundle.names)):
        raise DataLossError(
            f"{prefix} has no graph of objects, as TensorFlow 1's checkpoints have none; "
            f"read its tensors with `tf.train.load_variable`"
        )
    with reporting_damage(prefix):
        graph.ParseFromString(bundle.text(OBJECT_GRAPH))
        saved = Saved([{c.local_name: c.node_id for c in x.children} for x in graph.nodes], {})
        numbers = range(len(saved.edges))
        if not numbers or any(n not in numbers for node in saved.edges for n in node.values()):
            raise ValueError("its graph of objects is broken")
        for number in saved.parents():
            for attribute in graph.nodes[number].attributes:
                key = attribute.checkpoint_key
                is_variable = key in unused and attribute.name == "VARIABLE_VALUE"
                if is_variable and bundle.dtype(key) is not None:
                    saved.values[number] = bundle.array(key)
                    unused.remove(key)
                elif attribute.name != "OBJECT_CONFIG_JSON":
                    saved.unreadable.add(number)
    return saved


def listed(directory: str) -> list[str]:
    """The prefixes of the checkpoints that a directory's list names, the newest last."""
    if not os.path.isfile(path := Path(directory, _LISTING)):
        return version_1.listed(directory)
    from google.protobuf import text_format

    with reporting_damage(path):
        state = text_format.Parse(path.read_bytes().decode(), _message("CheckpointState"))
        if not (newest := state.model_checkpoint_path):
            raise ValueError("it names no checkpoint")
    names = [*[name for name in state.all_model_checkpoint_paths if name != newest], newest]
    return [os.path.join(directory, name) for name in names]


def is_inside(prefix: str, directory: str) -> bool:
    return os.path.realpath(os.path.dirname(prefix)) == os.path.realpath(directory)


def relist(directory: str, prefixes: list[str]) -> None:
    from google.protobuf import text_format

    state = _message("CheckpointState")
    for prefix in prefixes:
        name = os.path.basename(prefix) if is_inside(prefix, directory) else os.path.abspath(prefix)
        state.model_checkpoint_path = name
        state.all_model_checkpoint_paths.append(name)
        state.all_model_checkpoint_timestamps.append(time.time())
    with _replacing(Path(directory, _LISTING)) as file:
        file.write(text_format.MessageToString(state).encode())
    Path(directory, version_1.LISTING).unlink(missing_ok=True)
