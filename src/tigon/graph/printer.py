"""The IR as text for people to read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tigon.graph.ir import Function, Library, Node, Value


def format_library(library: Library) -> str:
    return "\n\n".join(_Printer(library, function).text() for function in library.values())


class _Printer:
    def __init__(self, library: Library, function: Function) -> None:
        self._library, self._function = library, function
        self._names: dict[Value, str] = {}
        self._count = 0

    def text(self) -> str:
        function = self._function
        lines = [f"def {self._library.name_of(function)}({self._define(function.params)}):"]
        for node in function.nodes:
            constant = node.outputs[0].constant if node.outputs else None
            if constant is not None and not constant.ndim:
                self._names[node.outputs[0]] = str(constant)
            else:
                lines.append(self._line(node))
        return "\n".join([*lines, f"    return {self._use(function.results)}".rstrip()])

    def _line(self, node: Node) -> str:
        named = {**node.attrs, **node.notes}
        attrs = ", ".join(self._attribute(name, value) for name, value in named.items())
        op = f"{node.primitive}[{attrs}]" if attrs else node.primitive
        text = f"{op}({self._use(node.inputs)})"
        text += f" on {node.device}" if node.device else ""
        if node.outputs:
            text = f"{self._define(node.outputs)} = {text}"
        return f"    {text}" if node.location is None else f"    {text:<60}  # {node.location}"

    def _attribute(self, name: str, value: Any) -> str:
        if name == "functions":
            return ", ".join(map(self._library.name_of, value))
        if isinstance(value, np.ndarray):
            return " ".join(np.array2string(value, threshold=8, edgeitems=2).split())
        if callable(value) or isinstance(value, BaseException):
            return type(value).__name__
        return f"{name}={value}"

    def _define(self, values: Iterable[Value]) -> str:
        definitions = []
        for value in values:
            self._names[value] = f"%{self._count}"
            self._count += 1
            definitions.append(f"{self._names[value]}: {value.type}")
        return ", ".join(definitions)

    def _use(self, values: Iterable[Value]) -> str:
        return ", ".join(self._names.get(value, "<undefined>") for value in values)
