"""Whose a piece of code is: Tigon's, an installed library's, or the user's.

A library need not lie in this interpreter's `site-packages`. Nix, clusters and `pip install
--target` put it on the path in other ways, so it is known by the metadata that lists its files.
An editable install lists none of its sources, and so stays the user's.
"""

from __future__ import annotations

import contextlib
import functools
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The sampler is written and staged like a user's code, so errors may point into it.
_STAGED_AS_USER_CODE = _PACKAGE + "mcmc" + os.sep

# Never the user's, even if one of their functions is staged.
_NEVER_CLAIMED = ("numpy", "functools", "keras", "keras_tigon")
# Libraries even without metadata, as in a checkout or a bundle.
_WELL_KNOWN = (*_NEVER_CLAIMED, "scipy", "pandas", "sklearn", "jax", "tensorflow", "torch")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(functools.__file__) + os.sep

_claimed = {"tigon"}  # What is not internal in it, such as NUTS, is converted.
_users_files: dict[str, bool] = {}
"""What `is_users_frame` has found, since tracing asks it for every op."""


def is_internal(file: str) -> bool:
    return file.startswith(_PACKAGE) and not file.startswith(_STAGED_AS_USER_CODE)


def claim_package(module: str | None) -> None:
    """Count the package of a staged function as the user's, even if it is installed."""
    package = _package_of(module)
    if package and package not in _NEVER_CLAIMED and package not in _claimed:
        _claimed.add(package)
        _users_files.clear()


def is_library(file: str | None, module: str | None) -> bool:
    """Whether this module's code is left as it is, where the user's would be converted."""
    if file is None or is_internal(file):
        return True
    return _package_of(module) not in _claimed and _is_installed(file, module or "")


def is_generated(code: CodeType, namespace: Mapping[str, Any]) -> bool:
    """Whether it was made from a string, as a dataclass's methods are. `python -c` is not."""
    if code.co_filename != "<string>":
        return False
    return namespace.get("__name__") != "__main__" or _is_dataclass_method(code)


def is_users_frame(frame: FrameType) -> bool:
    """Whether an error may point to this frame's line."""
    file = frame.f_code.co_filename
    if (known := _users_files.get(file)) is not None:
        return known
    if file == "<string>":
        return _is_users_string(frame)
    module = str(frame.f_globals.get("__name__"))
    package = _package_of(module)
    # Staging one of their functions gets them converted, but the user still has not written them.
    is_public = package in _WELL_KNOWN or _is_standard(file, package)
    known = _users_files[file] = not (is_public or is_library(file, module))
    return known


def _is_users_string(frame: FrameType) -> bool:
    """Code from `exec` belongs to whoever calls it."""
    if not is_generated(frame.f_code, frame.f_globals):
        return True
    if _is_dataclass_method(frame.f_code):
        return False
    caller = frame.f_back
    return caller is None or is_internal(caller.f_code.co_filename) or is_users_frame(caller)


def _is_dataclass_method(code: CodeType) -> bool:
    return code.co_qualname.partition(".")[0] == "__create_fn__"


def _package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_standard(file: str, package: str) -> bool:
    """The user's own `statistics.py` is not."""
    is_beside = package in sys.stdlib_module_names and file.startswith(_STANDARD_LIBRARY)
    return is_beside or file.startswith("<frozen")


@functools.cache
def _is_installed(file: str, module: str) -> bool:
    package = _package_of(module)
    if _is_standard(file, package):
        return True
    if file.startswith("<"):
        return False
    if package in _WELL_KNOWN or _is_in_install_folder(file):
        return True
    if package in ("", "__main__"):
        return False
    real = os.path.realpath(file)
    return _is_in_install_folder(real) or any(_is_listed(path, module) for path in {file, real})


@functools.cache
def _own_install_folders() -> tuple[str, ...]:
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return tuple(p + os.sep for p in {*paths, *site.getsitepackages(), site.getusersitepackages()})


def _is_in_install_folder(file: str) -> bool:
    is_named_so = not _INSTALL_FOLDERS.isdisjoint(file.split(os.sep))
    return is_named_so or file.startswith(_own_install_folders())


def _is_listed(file: str, module: str) -> bool:
    """Whether a distribution beside the module's top-level package has installed this file."""
    parts = file.split(os.sep)
    depth = module.count(".") + (2 if parts[-1].startswith("__init__.") else 1)
    root, inside = os.sep.join(parts[:-depth]) or os.curdir, parts[-depth:]
    if _package_of(inside[0]) != _package_of(module):
        return False  # It was not imported from the path.
    if root.endswith(".egg"):
        return True
    package = _package_of(module)
    entries = [os.fsencode(f"\n{name},") for name in ("/".join(inside), package)]
    # The distribution that is named after the package nearly always spares reading the others.
    names = sorted(_distributions(root), key=lambda name: not name.lower().startswith(package))
    return any(entry in _listing(root, name) for name in names for entry in entries)


@functools.cache
def _distributions(root: str) -> list[str]:
    """The names of the folders of metadata in a folder or an archive."""
    names = []
    with contextlib.suppress(OSError):
        if os.path.isdir(root):
            names = os.listdir(root)
        elif archive := _archive(root):
            with archive:
                names = list({name.partition("/")[0] for name in archive.namelist()})
    return [name for name in names if name.endswith((".dist-info", ".egg-info"))]


@functools.cache
def _listing(root: str, distribution: str) -> bytes:
    """A line for each of its files, or else for each of its packages. A comma ends each name."""
    read = functools.partial(_read, root, distribution)
    if record := read("RECORD"):
        return b"\n" + record
    if read("SOURCES.txt") and not read("installed-files.txt"):
        return b""  # Building a project leaves this beside its sources.
    own_name = distribution.partition("-")[0].partition(".")[0].lower()
    packages = read("top_level.txt").split() or [os.fsencode(own_name)]
    return b"".join(b"\n%s," % package for package in packages)


def _read(root: str, distribution: str, name: str) -> bytes:
    """Empty if there is no such file."""
    with contextlib.suppress(OSError, KeyError):
        if os.path.isdir(root):
            with open(os.path.join(root, distribution, name), "rb") as file:
                return file.read()
        if archive := _archive(root):
            with archive:
                return archive.read(f"{distribution}/{name}")  # type: ignore[no-any-return]
    return b""


def _archive(path: str) -> Any:
    if not os.path.isfile(path):
        return None
    import zipfile  # Slow to import, and seldom needed.

    return zipfile.ZipFile(path) if zipfile.is_zipfile(path) else None
