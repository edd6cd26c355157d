"""Makes `tigon.tf.keras` be Keras on Tigon; and, for `tigon run`, `tensorflow` be `tigon.tf`."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tigon.core.dispatch import EAGER, handled_by

KERAS_MODULES = ("initializers", "losses", "metrics", "optimizers")
"""The parts of `tf.keras` that are parts of `tf` too."""

keras_hooks: list[Callable[[], None]] = []
"""Called when Keras is loaded as `tf.keras`. Its back end adds one."""

_ON_TIGON = {"KERAS_BACKEND": "tigon", "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1"}
_INSTALL_KERAS = 'install it with `pip install "keras~=3.16.0"`'
_TF_KERAS = "keras._tf_keras.keras"  # Keras, with the few old names that TensorFlow adds.


def _require_keras() -> None:
    if importlib.util.find_spec("keras") is None:
        message = f"`tf.keras` needs Keras; {_INSTALL_KERAS}"
        raise ModuleNotFoundError(message, name="keras")


def load_keras() -> ModuleType:
    """`tf.keras`."""
    if "keras" not in sys.modules:
        _require_keras()
        before = {name: os.environ.get(name) for name in _ON_TIGON}
        os.environ.update(_ON_TIGON)
        was_collecting = gc.isenabled()
        gc.disable()  # Keras imports thousands of modules, and makes no garbage.
        try:
            with handled_by(EAGER):  # The first mention may be in a function that is being staged.
                importlib.import_module("keras")
        finally:
            if was_collecting:
                gc.enable()
            for name, value in before.items():
                os.environ.pop(name) if value is None else os.environ.update({name: value})
    if (backend := sys.modules["keras"].backend.backend()) != "tigon":
        raise ImportError(
            f"Keras has been imported with the back end {backend!r}, and has one per process; "
            f"use `tigon.tf.keras` first, or set {' and '.join(map('='.join, _ON_TIGON.items()))}"
        )
    keras = importlib.import_module(_TF_KERAS)
    for hook in keras_hooks:
        hook()
    return keras


class _Aliases(MetaPathFinder, Loader):
    """Imports the modules under one name from another place."""

    def __init__(self, root: str, tf: ModuleType) -> None:
        self._root, self._tf = root, tf

    def _find(self, name: str) -> ModuleType | None:
        """The module, or None where the ordinary import should go on, or fail."""
        parts = name.removeprefix(self._root).split(".")[1:]
        if parts and parts[0] in KERAS_MODULES:
            parts.insert(0, "keras")
        if parts[:1] != ["keras"] and self._root == self._tf.__name__:
            return None
        found: Any = self._tf
        for part in parts:
            if part not in dir(found) or not isinstance(found := getattr(found, part), ModuleType):
                raise ModuleNotFoundError(f"Tigon has no module {name!r}", name=name)
        return found  # type: ignore[no-any-return]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self._root}.") or (module := self._find(name)) is None:
            return None
        return ModuleSpec(name, self, loader_state=module)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


class _KerasOnTigon(MetaPathFinder):
    """Chooses the back end as Keras is imported, whatever the script has set by then."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        if name == "keras":
            os.environ.update(_ON_TIGON)


class _MissingKeras(MetaPathFinder):
    """Asked last, so only if Keras is not installed."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        if name == "keras":
            message = f"this script needs Keras; {_INSTALL_KERAS}"
            raise ModuleNotFoundError(message, name=name)


def alias_keras(tf: ModuleType) -> None:
    """Let `from tigon.tf.keras import layers` work."""
    sys.meta_path.insert(0, _Aliases(tf.__name__, tf))


def stand_in_for_tensorflow(tf: ModuleType) -> None:
    """For the rest of this process, `tensorflow` is `tigon.tf` and Keras runs on Tigon."""
    sys.modules["tensorflow"] = tf
    sys.meta_path[:0] = [_Aliases("tensorflow", tf), _KerasOnTigon()]
    sys.meta_path.append(_MissingKeras())
