"""`tf.train`: checkpoints. Their files are Tigon's own, and TensorFlow does not read them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import tigon as tg
from tigon.core.tensor import ArrayMethods
from tigon.core.typing import SizeLike
from tigon.tf._checkpoint import files, restoring, tracking
from tigon.tf._checkpoint.restoring import Restoration, Saved
from tigon.tf._ops.modules import Module
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.signatures import StrPath
from tigon.tf._ops.variables import Variable
from tigon.tf.data import Iterator

__all__ = [
    "Checkpoint",
    "CheckpointManager",
    "latest_checkpoint",
    "list_variables",
    "load_variable",
]


class Checkpoint:
    """Saves and restores the variables that can be reached from the objects that it is given.

    Those are variables, modules, iterators, Keras's layers, optimisers and metrics, and lists and
    dicts of them. They are matched by the names of the attributes that lead to them.
    """

    def __init__(self, root: Any = None, **objects: Any) -> None:
        self.save_counter = Variable(0, trainable=False, dtype=tg.int64, name="save_counter")
        for name, value in (objects if root is None else {**objects, "root": root}).items():
            if not (tracking.is_stateful(value) or isinstance(value, list | tuple | dict)):
                kind = "tensor" if isinstance(value, ArrayMethods) else type(value).__name__
                raise ValueError(
                    f"Checkpoint: `{name}` is a {kind}, which has no variables to save"
                )
            vars(self)[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        restoring.settle(any_variable=True)

    def write(self, file_prefix: StrPath) -> str:
        """Write one file, whose name starts with the prefix. Gives the prefix."""
        require_eager("writes a checkpoint")
        restoring.settle()
        objects = list(restoring.reachable(self))
        numbers = {id(thing): number for number, (thing, _) in enumerate(objects)}
        edges = [{name: numbers[id(x)] for name, x in found.items()} for _, found in objects]
        values = {
            numbers[id(x)]: x._value._numpy() for x, _ in objects if isinstance(x, tg.Variable)
        }
        files.write(prefix := os.fspath(file_prefix), Saved(edges, values))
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
        return Restoration(self, None if save_path is None else files.read(os.fspath(save_path)))

    read = restore


tracking.holders += [Checkpoint, Module, Iterator]


def latest_checkpoint(checkpoint_dir: StrPath) -> str | None:
    """The prefix of the checkpoint that was last saved in a directory, if there is one."""
    prefixes = files.listed(os.fspath(checkpoint_dir))
    return prefixes[-1] if prefixes else None


def _values(ckpt_dir_or_file: Any) -> dict[str, Any]:
    path = os.fspath(ckpt_dir_or_file)
    saved = files.read((latest_checkpoint(path) if os.path.isdir(path) else None) or path)
    paths = saved.paths()
    return {paths[node]: value for node, value in saved.values.items()}


def list_variables(ckpt_dir_or_file: StrPath) -> list[tuple[str, list[int]]]:
    """The path and the shape of each saved variable."""
    return sorted((path, list(value.shape)) for path, value in _values(ckpt_dir_or_file).items())


def load_variable(ckpt_dir_or_file: StrPath, name: str) -> Any:
    """The saved value at one of the paths that `list_variables` gives."""
    return _values(ckpt_dir_or_file)[name]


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
            Path(prefix + files.SUFFIX).unlink(missing_ok=True)
        return path

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint, if there is one, and give its prefix."""
        self.checkpoint.restore(self.latest_checkpoint)
        return self.latest_checkpoint
