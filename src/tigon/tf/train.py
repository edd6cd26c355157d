"""`tf.train`: checkpoints in TensorFlow's format, and the messages that records hold."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tigon as tg
from tigon.core.dtypes import Array, DType
from tigon.core.tensor import ArrayMethods
from tigon.core.typing import SizeLike
from tigon.tf._checkpoint import files, restoring, tracking
from tigon.tf._checkpoint.restoring import Restoration
from tigon.tf._checkpoint.saved import Path, Saved, path_to
from tigon.tf._compat.namespaces import lazy_names
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.signatures import StrPath
from tigon.tf._ops.variables import Variable
from tigon.tf.errors import NotFoundError

if TYPE_CHECKING:
    from tigon.tf._io.example_messages import (
        BytesList,
        Example,
        Feature,
        FeatureList,
        FeatureLists,
        Features,
        FloatList,
        Int64List,
        SequenceExample,
    )

__all__ = [
    "BytesList",
    "Checkpoint",
    "CheckpointManager",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
    "latest_checkpoint",
    "list_variables",
    "load_checkpoint",
    "load_variable",
]

_MESSAGES = """BytesList Example Feature FeatureList FeatureLists Features FloatList Int64List
SequenceExample"""
__getattr__, __dir__ = lazy_names(
    globals(),
    **{name: f"tigon.tf._io.example_messages:{name}" for name in _MESSAGES.split()},
)


def _stored(variable: tg.Variable) -> Array:
    value = variable._value._numpy()
    return value.astype(tg.int64) if tracking.is_step_counter(variable) else value


def _captured(root: Any) -> Saved:
    """The graph of objects and their values. Each container along a path is an object too."""
    objects = list(tracking.reachable(root, tracking.children))
    numbers = {id(thing): number for number, (thing, _) in enumerate(objects)}
    values = {numbers[id(x)]: _stored(x) for x, _ in objects if isinstance(x, tg.Variable)}
    values |= {numbers[id(x)]: x._encoded() for x, _ in objects if isinstance(x, tracking.Encoded)}
    edges: list[dict[str, int]] = [{} for _ in objects]
    for number, (_, children) in enumerate(objects):
        for (*containers, last), child in children.items():
            node = number
            for name in containers:
                if name not in edges[node]:
                    edges[node][name] = len(edges)
                    edges.append({})
                node = edges[node][name]
            edges[node][last] = numbers[id(child)]
    return Saved(edges, values)


class Checkpoint(tracking.Trackable):
    """Saves and restores the variables that can be reached from the objects that it is given.

    Those are variables, modules, iterators, Keras's layers, optimisers and metrics, and lists and
    dicts of them. They are matched by the names of the attributes that lead to them. The
    attributes of a `root` count as the checkpoint's own.
    """

    def __init__(self, root: Any = None, **objects: Any) -> None:
        for name, value in (objects if root is None else {**objects, "root": root}).items():
            if not (tracking.is_stateful(value) or isinstance(value, list | tuple | dict)):
                kind = "tensor" if isinstance(value, ArrayMethods) else type(value).__name__
                raise ValueError(
                    f"Checkpoint: `{name}` is a {kind}, which has no variables to save"
                )
            vars(self)[name] = value

    @functools.cached_property
    def save_counter(self) -> Variable:
        """How often `save` has been called. It is made when it is first needed."""
        return Variable(0, trainable=False, dtype=tg.int64, name="save_counter")

    def _tracked(self) -> dict[Path, Any]:
        own = super()._tracked()
        if (root := own.get(("root",))) is None or isinstance(root, tg.Variable):
            return own
        return tracking.children(root) | own | {("root",): self}

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        restoring.settle(any_variable=True)

    def write(self, file_prefix: StrPath) -> str:
        """Write the files, whose names start with the prefix. Gives the prefix."""
        require_eager("writes a checkpoint")
        restoring.settle()
        files.write(prefix := os.fspath(file_prefix), _captured(self))
        return prefix

    def _write_next(self, prefix: str, number: Any = None) -> str:
        require_eager("writes a checkpoint")
        self.save_counter.assign_add(1)
        try:
            return self.write(f"{prefix}-{int(self.save_counter if number is None else number)}")
        except BaseException:
            self.save_counter.assign_sub(1)
            raise

    def save(self, file_prefix: StrPath) -> str:
        """`write` with the next number after the prefix, for `latest_checkpoint` to find."""
        path = self._write_next(os.fspath(file_prefix))
        files.relist(os.path.dirname(path), [path])
        return path

    def restore(self, save_path: StrPath | None) -> Restoration:
        """Assign the saved values, now or when their variables are made. None restores nothing.

        If a shape or a dtype does not match, this raises and assigns nothing.
        """
        require_eager("reads a checkpoint")
        _ = self.save_counter  # It is made now, so that it is restored with the rest.
        return Restoration(self, None if save_path is None else files.read(os.fspath(save_path)))

    read = restore


def latest_checkpoint(checkpoint_dir: StrPath) -> str | None:
    """The prefix of the checkpoint that was last saved in a directory, if there is one."""
    prefixes = files.listed(os.fspath(checkpoint_dir))
    return prefixes[-1] if prefixes else None


class CheckpointReader:
    """What `load_checkpoint` returns: the saved tensors, by their names."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._types: dict[str, tuple[DType | None, tuple[int, ...]]]
        if files.is_version_1(prefix):
            saved = files.read(prefix)
            parents = saved.parents()
            values = {"/".join(path_to(node, parents)): x for node, x in saved.values.items()}
            self._types = {name: (x.dtype, x.shape) for name, x in values.items()}
            self._read: Callable[[str], Any] = values.__getitem__
            return
        bundle = files.open_bundle(prefix)
        with files.reporting_damage(prefix):
            self._types = {name: (bundle.dtype(name), bundle.shape(name)) for name in bundle.names}
        self._read = lambda n: bundle.text(n) if bundle.dtype(n) is None else bundle.array(n).copy()

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """The shape of each."""
        return {name: list(shape) for name, (_, shape) in self._types.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType | None]:
        """The dtype of each, or None for one that Tigon lacks, as strings."""
        return {name: dtype for name, (dtype, _) in self._types.items()}

    def has_tensor(self, name: str) -> bool:
        """Whether there is one of this name."""
        return name in self._types

    def get_tensor(self, name: str) -> Any:
        """An array, or bytes. A variable's name may leave out "/.ATTRIBUTES/VARIABLE_VALUE"."""
        key = name if name in self._types else name + files.VALUE_SUFFIX
        if key not in self._types:
            raise NotFoundError(f"{self._prefix} has no tensor {name!r}")
        with files.reporting_damage(self._prefix):
            return self._read(key)


def load_checkpoint(ckpt_dir_or_file: StrPath) -> CheckpointReader:
    """A reader of one checkpoint, or of the latest in a directory."""
    path = os.fspath(ckpt_dir_or_file)
    return CheckpointReader((latest_checkpoint(path) if os.path.isdir(path) else None) or path)


def list_variables(ckpt_dir_or_file: StrPath) -> list[tuple[str, list[int]]]:
    """The name and the shape of each saved tensor."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: StrPath, name: str) -> Any:
    """The saved value under one of the names that `list_variables` gives."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name)


class CheckpointManager:
    """Saves a checkpoint in a directory again and again, and keeps the last `max_to_keep`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: StrPath,
        max_to_keep: int | None,
        *,
        checkpoint_name: str = "ckpt",
    ) -> None:
        if max_to_keep is not None and max_to_keep < 1:
            raise ValueError(f"`max_to_keep` must be positive or None, got {max_to_keep}")
        if checkpoint_name != os.path.basename(checkpoint_name):
            raise ValueError(f"`checkpoint_name` must be a plain name, got {checkpoint_name!r}")
        self.checkpoint, self.directory = checkpoint, os.fspath(directory)
        self._limit, self._prefix = max_to_keep, os.path.join(self.directory, checkpoint_name)
        self.checkpoints = files.listed(self.directory)

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest checkpoint, if there is one."""
        return self.checkpoints[-1] if self.checkpoints else None

    def save(self, checkpoint_number: SizeLike | None = None) -> str:
        """Save, and only then delete the oldest. Gives the new prefix."""
        path = self.checkpoint._write_next(self._prefix, checkpoint_number)
        known = [*[prefix for prefix in self.checkpoints if prefix != path], path]
        kept = known[-(self._limit or 0) :]
        files.relist(self.directory, kept)
        self.checkpoints = kept
        for prefix in known[: -len(kept)]:
            if files.is_inside(prefix, self.directory):  # The list may name any place.
                files.delete(prefix)
        return path

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint, if there is one, and give its prefix."""
        self.checkpoint.restore(self.latest_checkpoint)
        return self.latest_checkpoint
