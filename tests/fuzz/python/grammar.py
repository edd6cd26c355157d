"""Reads the templates in `topics/`, from which programs are written.

A *topic* is a table of a TOML file. Its `setup` goes at the top of each program that uses it, a
`change` may come between two calls, and any other key lists templates for that kind of hole:

| Hole | Is filled with |
| --- | --- |
| `$vector`, `$scalar` | Floats in a tensor or an array. All vectors of one call have one length |
| `$index` | An integer tensor |
| `$float`, `$int` | A Python number, which may depend on tensors |
| `$setting`, `$count`, `$text` | A float, a small natural number or a string that does not |
| `$test`, `$flag` | A condition that depends on tensors, and one that does not |
| `$real`, `$digit` | A literal |
| `$=scalar` and so on | A name of that kind, which may be assigned |
| `$block`, `$staged` | Statements, made from the templates under `statement`. The second kind are |
|  | under tensor control, as is all of a template that has one of those or a `$test` |
| `$result` | What the main function returns |
| `$mixed` | Its variable that starts as a number, and may become a tensor |

`<<a|b>>` is one of `a` and `b`. A name that ends in one underscore gets a number in its place, so
that it is new. `name:scalar` lets later holes use the name, as far as its indentation goes.

The manual lists what staging refuses. A program that is refused tests little, so such templates
are chosen seldom: those under `unconditional` in tensor control, and those under `rare` anywhere.
"""

import functools
import pathlib
import re
import tomllib
from typing import NamedTuple

KINDS = "vector|scalar|index|float|int|setting|count|text|test|flag"


class Template(NamedTuple):
    text: str
    topic: str
    group: str  # "unconditional", "rare", or empty.
    is_branching: bool
    needs: frozenset[str]  # What `Scope.offers` must have.


class Topic(NamedTuple):
    setup: str
    may_fail: bool  # Whether its expressions may raise.
    changes: list[str]
    templates: dict[str, list[Template]]


def _template(text, topic, group):
    needs = set(re.findall(rf"\$(=(?:{KINDS})|vector|result|mixed)", text))
    if re.search(r"\b(break|continue)\b", text) and not re.search(r"\b(for|while)\b", text):
        needs.add("loop")
    is_branching = "$test" in text or "$staged" in text
    return Template(text.strip("\n"), topic, group, is_branching, frozenset(needs))


def _topic(name, table):
    setup, changes, templates = table.pop("setup", ""), table.pop("change", []), {}
    may_fail = table.pop("may_fail", False)
    groups = {group: table.pop(group, {}) for group in ("unconditional", "rare")}
    for group, kinds in {"": table, **groups}.items():
        for kind, texts in kinds.items():
            templates.setdefault(kind, []).extend(_template(text, name, group) for text in texts)
    return Topic(setup, may_fail, changes, templates)


@functools.cache
def topics():
    """All of them by name. Every program may use the one named `core`."""
    files = sorted(pathlib.Path(__file__).with_name("topics").glob("*.toml"))
    tables = [tomllib.loads(file.read_text()) for file in files]
    return {name: _topic(name, table) for found in tables for name, table in found.items()}
