"""Running changed sources in place of the files on disk, however the program loads them."""

import __future__

import builtins
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .state import is_users_file

_FUTURES = __future__.annotations.compiler_flag

_replaced: dict[str, tuple[bytes, bytes]] = {}  # by real path: the original and what stands in


def replace_sources(root: str, files: Mapping[str, list[str]]) -> None:
    """`files` maps a real path to the files that hold its original and its changed bytes."""
    for path, (original, changed) in files.items():
        _replaced[path] = Path(original).read_bytes(), Path(changed).read_bytes()
    _patch_compile()
    _patch_loader(root)
    _patch_linecache()
    after_import({"_pytest.assertion.rewrite": _patch_pytest})
    if getattr(sys, "argv", None) and _sources(sys.argv[0]):
        sys.path_hooks.insert(0, _Script)


def after_import(hooks: Mapping[str, Callable[[Any], None]]) -> None:
    """Call each hook with its module as soon as that has been imported."""
    for name in hooks.keys() & sys.modules.keys():
        hooks[name](sys.modules[name])
    sys.meta_path.insert(0, _Announcer(hooks))


def _sources(filename: object) -> tuple[bytes, bytes] | None:
    if isinstance(filename, str | os.PathLike) and not str(filename).startswith("<"):
        return _replaced.get(os.path.realpath(filename))
    return None


def _patch_compile() -> None:
    """Imports, `runpy`, pytest and coverage tools all pass a file's text through `compile`."""
    original: Any = builtins.compile

    def compile(
        source: Any,
        filename: Any,
        mode: str,
        flags: int = 0,
        dont_inherit: Any = 0,
        *a: Any,
        **k: Any,
    ) -> Any:
        if sources := _sources(filename):
            same = importlib.util.decode_source if isinstance(source, str) else bytes
            source = same(sources[1]) if source == same(sources[0]) else source
        if not dont_inherit:
            flags |= sys._getframe(1).f_code.co_flags & _FUTURES
        return original(source, filename, mode, flags, True, *a, **k)

    vars(builtins)["compile"] = compile


def _patch_loader(root: str) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    original, write = loader.get_code, loader.set_data

    def get_code(self: Any, fullname: str) -> Any:
        if _sources(self.path):  # neither from the cache nor into it
            return self.source_to_code(self.get_data(self.path), self.path)
        return original(self, fullname)

    def set_data(self: Any, *args: Any, **kwargs: Any) -> None:
        if not is_users_file(root, self.path):  # the project's folder stays as it is
            write(self, *args, **kwargs)

    loader.get_code, loader.set_data = get_code, set_data


def _patch_linecache() -> None:
    """Staging reads a function's source again, and must find what was compiled."""
    original = linecache.updatecache

    def updatecache(filename: str, module_globals: Any = None) -> list[str]:
        if not (sources := _sources(filename)):
            return original(filename, module_globals)
        text = importlib.util.decode_source(sources[1])
        lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        linecache.cache[filename] = len(text), None, lines, filename
        return lines

    linecache.updatecache = updatecache


def _patch_pytest(rewrite: Any) -> None:
    """pytest keeps a bytecode cache of its own."""
    sys.dont_write_bytecode = True
    if read := getattr(rewrite, "_read_pyc", None):
        rewrite._read_pyc = lambda path, *a, **k: None if _sources(path) else read(path, *a, **k)


class _Script:
    """Runs the script of `python script.py`, which the interpreter would compile by itself.

    Python first asks the path hooks whether the script is an archive. Saying so makes it import
    `__main__` from here, and `prepare` then hides the difference.
    """

    def __init__(self, entry: str) -> None:
        if not _sources(entry) or "__file__" in vars(sys.modules["__main__"]):
            raise ImportError(entry)
        self.path = os.path.abspath(entry)

    def find_spec(self, name: str, target: object = None) -> importlib.machinery.ModuleSpec | None:
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader) if name == "__main__" else None

    def get_code(self, name: str) -> CodeType:
        return compile("exec(__loader__.prepare(globals()))", "<tigon verify>", "exec")

    def prepare(self, namespace: dict[str, Any]) -> CodeType:
        sys.path_hooks.remove(_Script)
        sys.path_importer_cache.pop(sys.path.pop(0), None)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(os.path.realpath(self.path)))
        loader = importlib.machinery.SourceFileLoader("__main__", self.path)
        namespace.update(__file__=self.path, __loader__=loader, __spec__=None, __package__=None)
        return compile(Path(self.path).read_bytes(), self.path, "exec", dont_inherit=True)


class _Announcer:
    """A finder that leaves the finding to the others."""

    def __init__(self, hooks: Mapping[str, Callable[[Any], None]]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.hooks:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _AnnouncingLoader(spec.loader, self.hooks[name])  # type: ignore[assignment]
                return spec
        return None


class _AnnouncingLoader:
    def __init__(self, loader: Any, hook: Callable[[Any], None]) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._hook(sys.modules[name])
