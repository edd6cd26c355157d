"""Cuts a module of LLVM IR into parts that can be compiled side by side, and linked together."""

from __future__ import annotations

import re
from typing import NamedTuple

from tigon.backends.native.toolchain.ir_builder import SCALAR_LOOPS

_MIN_PART = 20_000  # Characters of IR, which take about 10 ms. A part has fixed costs too.
_MUTABLE_GLOBAL = re.compile(r"^(@\S+) = internal global\b", re.MULTILINE)


class _Function(NamedTuple):
    header: str
    body: str

    @property
    def signature(self) -> str:
        return self.header.removeprefix("define ").removeprefix("internal ")


def split(text: str, most: int) -> list[str]:
    """At most `most` modules of about equal length, and as many for functions with scalar loops.

    Each function is defined in one part and declared in the others, so none stays internal:

        define internal @f {...}    ->    define @f {...}    and    declare @f
        define @entry {...}               declare @entry            define @entry {...}
    """
    if (most == 1 or len(text) < 2 * _MIN_PART) and SCALAR_LOOPS not in text:
        return [text]
    preamble, *definitions = re.split(r"^(?=define )", text, flags=re.MULTILINE)
    shared, functions = [preamble], []
    for definition in definitions:
        header, _, rest = definition.partition(" {\n")
        body, _, after = rest.partition("\n}")
        if " alwaysinline" in header:
            shared.append(definition)
        else:
            functions.append(_Function(header, body))
            shared.append(after)
    # Every part gets its own copy of what is shared, and LLVM drops what it does not use.
    common = "\n".join(shared)
    groups = [
        group
        for is_scalar in (True, False)
        for group in _balanced(
            [f for f in functions if (SCALAR_LOOPS in f.header) is is_scalar], most
        )
    ]
    variables = _MUTABLE_GLOBAL.findall(common)
    if len(groups) < 2 or not all(_has_one_user(name, common, functions) for name in variables):
        return [text]
    return [_part(common, groups, group) for group in groups]


def _has_one_user(variable: str, common: str, functions: list[_Function]) -> bool:
    """If so, it does no harm that each part has a copy."""
    return common.count(variable) == 1 and sum(variable in f.body for f in functions) == 1


def _part(common: str, groups: list[list[_Function]], own: list[_Function]) -> str:
    texts = [common]
    for group in groups:
        for function in group:
            if group is own:
                texts.append(f"define {function.signature} {{\n{function.body}\n}}")
            else:
                texts.append(f"declare {function.signature.replace(SCALAR_LOOPS, '')}")
    return "\n".join(texts)


def _balanced(functions: list[_Function], most: int) -> list[list[_Function]]:
    """The longest group comes first."""
    lengths = sorted((len(function.body) for function in functions), reverse=True)
    count = min(most, len(lengths), 1 + sum(lengths[1:]) // _MIN_PART)
    groups: list[list[_Function]] = [[] for _ in range(count)]
    loads = [0] * count
    for function in sorted(functions, key=lambda function: -len(function.body)):
        lightest = loads.index(min(loads))
        groups[lightest].append(function)
        loads[lightest] += len(function.body)
    return groups
