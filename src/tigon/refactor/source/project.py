"""The whole program: the files asked for, what they import, and the files that import them."""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tigon.refactor.knowledge import is_known_package
from tigon.refactor.settings import Settings, UsageError, project_root
from tigon.refactor.source import steps
from tigon.refactor.source.files import Finder, read_bytes
from tigon.refactor.source.notebook import Notebook
from tigon.refactor.source.scopes import Module, build_scopes
from tigon.refactor.source.text import Document, SourceError

# Told the stage, how many of its steps are done, and how many there are.
Progress = Callable[[str, int, int], None]

_IMPORT_LINE = re.compile(rb"(?:\bfrom[ \t]+[\w.]+[ \t]+)?\bimport[ \t]+(?:\([^)]*|[^\r\n]*)")


def common_folder(paths: Sequence[Path]) -> Path:
    if not paths:
        raise UsageError("no path was given")
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"{path}: no such file or folder")
    folders = (path if os.path.isdir(path) else path.parent for path in paths)
    return Path(os.path.commonpath([os.path.abspath(folder) for folder in folders]))


def read_module(path: Path, raw: bytes | None = None, checked: bool = True) -> Module:
    module = Module(path, checked)
    try:
        raw = read_bytes(path) if raw is None else raw
        module.document = (Notebook if path.suffix.lower() == ".ipynb" else Document)(raw)
        build_scopes(module, module.document.parse())
    except SourceError as error:
        module.error = error.with_traceback(None)
    return module


class Project:
    """Modules by path. `overlay` stands in for the contents of files on disk."""

    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        settings_folder: Path,
        overlay: Mapping[Path, bytes],
        progress: Progress,
    ) -> None:
        """Read the files asked for, then their importers and imports, and extract inline steps."""
        self.root = common_folder(paths)
        self.modules: dict[Path, Module] = {}
        self._overlay = overlay
        self._finder = Finder(settings.exclude, settings_folder)
        self._top = project_root(self.root)
        # Folders are keyed by their text: to hash or compare a path is slow.
        self._listings: dict[str, frozenset[str]] = {}
        self._places: dict[tuple[str, str], Path | None] = {}
        self._resolved: dict[tuple[str, str], Path | None] = {}
        self._search_paths: dict[str, list[Path]] = {}
        self._imports: dict[tuple[Module, str, int], Path | None] = {}
        self._at: dict[str, Module | None] = {}
        self._dotted: dict[Module, str] = {}
        self._names: dict[str, str] = {}
        self._by_target: dict[str, Module] = {}
        given = [Path(os.path.abspath(path)) for path in paths]
        files = sorted(set(self._expand(given)), key=lambda path: (path.is_symlink(), path))
        for done, path in enumerate(files):
            progress("Reading", done, len(files))
            self._load(path, checked=True)
        self._homes: dict[str, set[Path]] = {}
        for path in files:
            named = path.parent if path.name == "__init__.py" else path.with_suffix("")
            self._homes.setdefault(named.name, set()).add(named.parent)
        self._load_importers(given)
        self._load_imported()
        for module in set(self.modules.values()):
            if module.checked:
                steps.extract(module, steps.find_steps(module))

    def name(self, path: Path) -> str:
        key = str(path)
        if key not in self._names:
            self._names[key] = os.path.relpath(key, self.root).replace(os.sep, "/")
        return self._names[key]

    def dotted(self, module: Module) -> str:
        if module not in self._dotted:
            path = (
                module.path.parent
                if module.path.stem == "__init__"
                else module.path.with_suffix("")
            )
            self._dotted[module] = (
                path.name if path == self.root else self.name(path).replace("/", ".")
            )
        return self._dotted[module]

    def find(self, importer: Module, name: str, level: int = 0) -> Path | None:
        """The file or package folder that an import names; None for one outside the project."""
        key = (importer, name, level)
        if key not in self._imports:
            self._imports[key] = self._find(importer, name, level)
        return self._imports[key]

    def _find(self, importer: Module, name: str, level: int) -> Path | None:
        parts = name.split(".") if name else []
        if level:
            parents = importer.path.parents
            place = parents[level - 1] if level <= len(parents) else None
        else:
            place = self._find_top(importer.folder, parts.pop(0))
        for part in parts:
            place = place and self.child(place, part)
        return place

    def child(self, folder: Path, name: str) -> Path | None:
        key = (str(folder), name)
        if key not in self._places:
            self._places[key] = _child(folder, name) if name in self._stems(key[0]) else None
        return self._places[key]

    def _stems(self, folder: str) -> frozenset[str]:
        """The names that can be imported from a folder, at most."""
        if folder not in self._listings:
            try:
                entries = os.listdir(folder)
            except OSError:
                entries = []
            self._listings[folder] = frozenset(entry.removesuffix(".py") for entry in entries)
        return self._listings[folder]

    def module_at(self, place: Path) -> Module | None:
        key = str(place)
        if key not in self._at:
            self._at[key] = self.modules.get(place) or self.modules.get(place / "__init__.py")
        return self._at[key]

    def users_that_cannot_be_read(self) -> dict[Module, Module]:
        """For each module that an unreadable file seems to import, that file."""
        users = {}
        for user in self.modules.values():
            if user.error is not None:
                words = _imported_words(user.path)
                for module in self.modules.values():
                    if module is not user and _import_word(module.path) in words:
                        users[module] = user
        return users

    def _expand(self, paths: Iterable[Path]) -> Iterator[Path]:
        def unreadable(folder: Path, error: OSError) -> None:
            reason = SourceError(f"the folder cannot be read: {error.strerror}")
            self.modules[folder] = Module(folder, checked=True, error=reason)

        for path in paths:
            yield from self._finder.walk(path, unreadable) if os.path.isdir(path) else [path]

    def _load(self, path: Path, checked: bool) -> Module:
        """Two links to one file are one module."""
        target = os.path.realpath(path)
        if target not in self._by_target:
            self._by_target[target] = read_module(path, self._overlay.get(path), checked)
        self.modules[path] = self._by_target[target]
        return self.modules[path]

    def _load_importers(self, given: list[Path]) -> None:
        """A caller elsewhere in the project can make a change unsafe, so it is read too."""
        if self._top in given or (self._top is None and all(map(os.path.isdir, given))):
            return
        if self._top is None:
            nearby = sorted(self.root.glob("*.py")) + sorted(self.root.glob("*.ipynb"))
        else:
            nearby = sorted(self._finder.walk(self._top, lambda folder, error: None))
        importers: dict[str, list[Path]] = {}
        for path in nearby:
            if path not in self.modules:
                for word in _imported_words(path):
                    importers.setdefault(word, []).append(path)
        pending = list(self.modules)
        while pending:
            for path in importers.pop(_import_word(pending.pop()), []):
                self._load(path, checked=False)
                pending.append(path)

    def _load_imported(self) -> None:
        """Also measure each program: the modules that imports connect."""
        pending = list(self.modules.values())
        programs: dict[Module, list[Module]] = {}
        loaded: dict[str, Module | None] = {}
        while pending:
            module = pending.pop()
            for place in self._imported_places(module):
                if str(place) not in loaded:
                    file = place if place.suffix == ".py" else place / "__init__.py"
                    if file not in self.modules and os.path.isfile(file):
                        pending.append(self._load(file, checked=False))
                    loaded[str(place)] = self.modules.get(file)
                if imported := loaded[str(place)]:
                    _unite(programs, module, imported)
                    _note_exports(imported, module)
        for module in self.modules.values():
            if not module.program_size:
                members = programs.get(module, [module])
                size = sum(scope.size for member in members for scope in member.scopes.values())
                for member in members:
                    member.program, member.program_size = module, size

    def _imported_places(self, module: Module) -> Iterator[Path]:
        names: dict[tuple[str, int], None] = {}
        for node in module.imports:
            stem, level = (node.module, node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
            for alias in node.names:
                parts = [*(stem.split(".") if stem else []), *alias.name.split(".")]
                for count in range(0 if level else 1, len(parts) + 1):
                    names[".".join(parts[:count]), level] = None
        return filter(None, (self.find(module, name, level) for name, level in names))

    def _find_top(self, folder: Path, name: str) -> Path | None:
        key = (str(folder), name)
        if key not in self._resolved:
            self._resolved[key] = self._search(folder, name)
        return self._resolved[key]

    def _search_path(self, folder: Path) -> list[Path]:
        """Where `sys.path` is likely to point for a file in `folder`: there, above, and `src`."""
        if str(folder) not in self._search_paths:
            top = self._top or self.root
            while _is_package(top) and top != top.parent:
                top = top.parent
            homes = [home for home in (folder, *folder.parents) if home.is_relative_to(top)]
            self._search_paths[str(folder)] = [*homes, top / "src"]
        return self._search_paths[str(folder)]

    def _search(self, folder: Path, name: str) -> Path | None:
        """Look on the likely path, and then at the only module of that name anywhere."""
        is_library = name in sys.stdlib_module_names or is_known_package(name)
        homes = self._search_path(folder)
        if len(elsewhere := self._homes.get(name, ())) == 1 and not is_library:
            homes = [*homes, *elsewhere]
        for home in homes:
            place = self.child(home, name)
            # Only a real module on the path, not one inside a package, can hide a library.
            if place and not (is_library and (_is_package(home) or _is_namespace(place))):
                return place
        return None


def _child(folder: Path, name: str) -> Path | None:
    package, file = folder / name, folder / f"{name}.py"
    if os.path.isfile(file) and not _is_package(package):
        return file
    return package if os.path.isdir(package) else None


def _note_exports(module: Module, importer: Module) -> None:
    """Only a module that may hold an inline step needs to know which of its names others read."""
    if module is not importer and module.document and "GradientTape" in module.document.code:
        names = {alias.name for node in importer.imports for alias in node.names}
        mentions = (name for scope in importer.scopes.values() for name in scope.mentions)
        module.exported |= names | {n.lstrip(".") for n in mentions if "*" in names or n[0] == "."}


def _unite(groups: dict[Module, list[Module]], a: Module, b: Module) -> None:
    small, large = sorted((groups.setdefault(a, [a]), groups.setdefault(b, [b])), key=len)
    if small is not large:
        large += small
        groups |= dict.fromkeys(small, large)


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _is_namespace(place: Path) -> bool:
    return place.suffix != ".py" and not _is_package(place)


def _import_word(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _imported_words(path: Path) -> set[str]:
    """The words on a file's import lines, found without parsing it."""
    try:
        lines = b" ".join(_IMPORT_LINE.findall(read_bytes(path).replace(b"\\n", b"\n")))
    except SourceError:
        return set()
    return set(re.findall(r"\w+", lines.decode("utf-8", "replace")))
