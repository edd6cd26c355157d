"""Options, and the `[tool.tigon]` table of `pyproject.toml` that sets them."""

import dataclasses
import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

FILE = "pyproject.toml"


class UsageError(ValueError):
    """A path, option or configuration file that cannot be used."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each field is a key of `[tool.tigon]`, written there with hyphens."""

    exclude: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    infer_signatures: bool = False
    unsafe_fixes: bool = False
    type_hints: bool = True
    test_entry_points: bool = True
    name_guess: bool = True
    keras_version: int | None = None  # None stands for "auto"

    def enables(self, rule: str) -> bool:
        return rule not in self.ignore and (not self.select or rule in self.select)


def project_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that looks like the top of a project."""
    for folder in (start, *start.parents):
        if any((folder / mark).exists() for mark in (FILE, "setup.py", ".git")):
            return folder
    return None


def load_settings(start: Path) -> tuple[Settings, Path]:
    """The nearest `[tool.tigon]` at or above the folder `start`, and the folder it is in."""
    for folder in (start, *start.parents):
        path = folder / FILE
        if path.is_file() and (table := _read_table(path)) is not None:
            return _parse(table, path), folder
        if (folder / ".git").exists():
            break
    return Settings(), start


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""


def _read_table(path: Path) -> dict[str, Any] | None:
    try:
        document = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: cannot be read as TOML: {error}") from None
    tools = document.get("tool")
    table = tools.get("tigon") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{path}: `tool.tigon` must be a table")
    return table


def _parse(table: dict[str, Any], path: Path) -> Settings:
    fields = {field.name.replace("_", "-"): field for field in dataclasses.fields(Settings)}
    chosen: dict[str, Any] = {}
    for key, value in table.items():
        if key not in fields:
            raise UsageError(f"{path}: [tool.tigon] has no key `{key}`{did_you_mean(key, fields)}")
        field = fields[key]
        if key == "keras-version":
            if str(value) not in ("2", "3", "auto"):
                raise UsageError(f'{path}: `{key}` must be 2, 3 or "auto", not {value!r}')
            chosen[field.name] = None if value == "auto" else int(value)
        elif isinstance(field.default, bool):
            if not isinstance(value, bool):
                raise UsageError(f"{path}: `{key}` must be true or false, not {value!r}")
            chosen[field.name] = value
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            chosen[field.name] = tuple(value)
        else:
            raise UsageError(f"{path}: `{key}` must be a list of strings, not {value!r}")
    return Settings(**chosen)
