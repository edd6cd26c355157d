"""Makes the manual's lists of names from the code. `make api` runs this to rewrite them.

A list stands between `<!-- names: KIND -->` and `<!-- end -->`. In the tables of TensorFlow's
names only the second column is rewritten, since the third says what is missing.
"""

import functools
import importlib
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import tigon
import tigon.tf
from tigon.numpy_names import table as numpy_table
from tigon.refactor.rules import RULES, Kind, Rule

REFERENCE = Path(__file__).parents[1] / "reference"
PAGES = [
    REFERENCE / name
    for name in ("api.md", "numpy.md", "refactoring-rules.md", "tensorflow-names.md")
]
MARKED_LIST = re.compile(r"(<!-- names: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
TENSORFLOW_ROW = re.compile(r"^\| `(tf(?!\.keras)[\w.]*)` \| .*? \|", re.MULTILINE)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lower(), name)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def members(owner: object) -> list[str]:
    """The public names of a module, a class or a namespace."""
    names = getattr(owner, "__all__", None) or [x for x in dir(owner) if not x.startswith("_")]
    if owner in (tigon, tigon.tf):  # Their modules have rows of their own.
        return [name for name in names if not inspect.ismodule(getattr(owner, name))]
    return list(names)


def tigon_names() -> str:
    inner = [name for name in tigon.__all__ if inspect.ismodule(getattr(tigon, name))]
    modules = ["tigon", *(f"tigon.{name}" for name in [*sorted(inner), "refactor", "verify"])]
    rows = [[f"`{name}`", quoted(members(importlib.import_module(name)))] for name in modules]
    of_tensors = set(members(tigon.Tensor)) - {"type", "weak"}
    of_variables = set(members(tigon.Variable)) - set(members(tigon.Tensor))
    rows += [["A tensor", quoted(of_tensors)], ["A variable, besides those", quoted(of_variables)]]
    return table(["Of", "Names"], rows)


def numpy_names() -> str:
    rows = []
    for family, entries in numpy_table.FAMILIES.items():
        for library in dict.fromkeys(entry.library for entry in entries):
            names = [name for x in entries if x.library == library for name, _ in x.pairs()]
            rows.append([family, f"`{library}`", quoted(names)])
    methods = [*numpy_table.METHODS_LIKE_FUNCTIONS, *numpy_table.OTHER_METHODS]
    rows.append(["Methods", "`numpy.ndarray`", quoted(methods)])
    return table(["Family", "Module", "Names"], rows)


RULE_COLUMNS: dict[str, Callable[[Rule], str]] = {
    "Rule": lambda rule: f"`{rule.name}`",
    "Code": lambda rule: str(rule.code or ""),
    "Meaning": lambda rule: rule.summary,
    "Finding": lambda rule: "yes" if rule.breaks else "",
    "Tigon": lambda rule: "" if rule.tigon else "no obstacle",
}


def rule_names(kinds: Sequence[Kind], columns: Sequence[str] = ("Rule", "Meaning")) -> str:
    """The numbered rules come first, in order, and then the others by name."""
    rules = [rule for rule in RULES.values() if rule.kind in kinds]
    rules.sort(key=lambda rule: (rule.code is None, rule.code or 0, rule.name))
    return table(columns, [[RULE_COLUMNS[column](rule) for column in columns] for rule in rules])


LISTS: dict[str, Callable[[], str]] = {
    "tigon": tigon_names,
    "numpy": numpy_names,
    "unknown facts": lambda: rule_names([Kind.UNKNOWN], ["Rule", "Code", "Meaning"]),
    "obstacles": lambda: rule_names([Kind.PRECONDITION, Kind.HAZARD], list(RULE_COLUMNS)),
    "waste": lambda: rule_names([Kind.WASTE]),
    "keeping": lambda: rule_names([Kind.KEEPS], ["Rule", "Code", "Meaning"]),
    "assumptions": lambda: rule_names([Kind.GUESS, Kind.REMOVAL_GUESS]),
    "signatures": lambda: rule_names([Kind.SIGNATURE]),
}


def tensorflow_row(name: str) -> str:
    owner = functools.reduce(getattr, name.split(".")[1:], tigon.tf)
    return f"| `{name}` | {quoted(members(owner))} |"


def current(page: Path) -> str:
    """The text of the page, with its lists as the code has them now."""
    text = page.read_text(encoding="utf-8")
    text = MARKED_LIST.sub(lambda found: f"{found[1]}\n{LISTS[found[2]]()}\n{found[3]}", text)
    return TENSORFLOW_ROW.sub(lambda found: tensorflow_row(found[1]), text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(current(page), encoding="utf-8")
