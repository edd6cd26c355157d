"""Which Keras a project runs on, as far as its requirements tell."""

import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tigon.refactor.settings import project_root
from tigon.refactor.source.files import read_bytes
from tigon.refactor.source.text import SourceError

_FILES = (
    *("pyproject.toml", "setup.cfg", "setup.py", "Pipfile"),
    *("requirements*.txt", "requirements*.in", "requirements/*.txt", "environment*.y*ml"),
)
# The forms `tensorflow[extra] >= 2.8, < 2.9` of pip, `tensorflow=2.9` of conda, and
# `tensorflow = "~2.9"` of Poetry and Pipenv.
_REQUIREMENT = re.compile(
    r"""(?<![\w.-])(?P<name>keras|tensorflow(?:[-_](?:cpu|gpu|macos|intel))?) \s* (?:\[[\w, -]*\])?
    (?P<table>["']? \s*=\s* (?:\{\s*version\s*=\s*)? ["'])? [ \t(]*
    (?P<versions>(?:[<>=!~^]{0,3} [ \t]* \d[\w.*+]* [ \t,]*)+)""",
    re.IGNORECASE | re.VERBOSE,
)
# The first release of each that is, or comes with, Keras 3.
_FIRST = {"keras": (3, 0), "tensorflow": (2, 16)}
_MINORS, _PATCHES = range(40), range(10)


def keras_version(folder: Path) -> int:
    """2 if every requirement on Keras, or every one on TensorFlow, rules Keras 3 out; or else 3."""
    root = project_root(folder)
    homes = [home for home in (folder, *folder.parents) if home.is_relative_to(root or folder)]
    allows: dict[str, list[bool]] = {}
    for path in (path for home in homes for pattern in _FILES for path in home.glob(pattern)):
        for match in _REQUIREMENT.finditer(_uncommented(path)):
            package = "keras" if match["name"].lower() == "keras" else "tensorflow"
            allows.setdefault(package, []).append(_allows(match["versions"], _FIRST[package]))
    return 2 if any(not any(verdicts) for verdicts in allows.values()) else 3


def _uncommented(path: Path) -> str:
    try:
        raw = read_bytes(path)
    except SourceError:
        return ""
    # `pip freeze >` in PowerShell writes UTF-16.
    encoding = "utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return re.sub(r"#[^\r\n]*", "", raw.decode(encoding, "replace"))


def _allows(versions: str, first: tuple[int, int]) -> bool:
    """Whether some release from `first` on fits. What cannot be understood allows any."""
    clauses = re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", versions)
    try:
        wanted = SpecifierSet(",".join(_standard(*clause) for clause in clauses))
    except InvalidSpecifier:
        return True
    major, least = first
    later = [f"{major}.{m}.{patch}" for m in _MINORS if m >= least for patch in _PATCHES]
    return any(wanted.filter([*later, f"{major + 1}.0"]))


def _standard(operator: str, version: str) -> str:
    """One clause in pip's spelling."""
    parts = version.removesuffix(".*").split(".")
    if operator == "^":
        return f">={version},=={parts[0]}.*"
    if operator in ("", "=", "~"):
        return f"=={'.'.join(parts[:2])}.*"
    return operator + version
