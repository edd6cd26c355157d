"""Which names may still be read after each branch and each `+=`, and at the head of each loop.

The code has no jumps left, so one backward walk does it.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence

from tigon.staging.syntax.names import FUNCTIONS, bound, in_scope, read


class Liveness:
    def __init__(self, body: Sequence[ast.stmt], stop_flags: Mapping[ast.stmt, str]) -> None:
        self.live: dict[ast.stmt, set[str]] = {}
        self._stop_flags = stop_flags
        # A closure or a generator may read its variables at any later time.
        lazy = (*FUNCTIONS, ast.ClassDef, ast.GeneratorExp)
        self._always = read(node for node in in_scope(body) if isinstance(node, lazy))
        self._block(body, set())

    def _block(self, block: Sequence[ast.stmt], live: set[str]) -> set[str]:
        for statement in reversed(block):
            live = self._statement(statement, live)
        return live

    def _statement(self, node: ast.stmt, live: set[str]) -> set[str]:
        if isinstance(node, ast.If):
            self.live[node] = live | self._always
            return self._block(node.body, live) | self._block(node.orelse, live) | read([node.test])
        if isinstance(node, ast.While | ast.For):
            return self._loop(node, live)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            # A walrus might not run, so only the targets end a life.
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            return live - bound(targets) | read([node])
        if isinstance(node, ast.AugAssign):
            self.live[node] = live | self._always
        if isinstance(node, ast.With):
            # It may swallow an exception, and so end at any point.
            outer, self._always = self._always, self._always | live
            inside, self._always = self._block(node.body, live), outer
            return (inside | live) - bound(node.items) | read(node.items)
        # Control may pass from any point of a `try` or a `match` to any later part.
        live = live | read([node])
        if isinstance(node, ast.Try | ast.TryStar | ast.Match):
            outer, self._always = self._always, self._always | live
            for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    self._block(getattr(holder, field, ()), live)
            self._always = outer
        return live

    def _loop(self, node: ast.While | ast.For, live: set[str]) -> set[str]:
        own = bound([node.target]) if isinstance(node, ast.For) else set()
        header = read([node.target] if isinstance(node, ast.For) else [node.test])
        stop = {self._stop_flags[node]} if node in self._stop_flags else set()
        at_head = live | header | stop | (self._block(node.body, set()) - own)
        self._block(node.body, at_head)
        self.live[node] = at_head | self._always
        return at_head | (read([node.iter]) if isinstance(node, ast.For) else set())
