"""The patterns of `match` as plain tests, so that tensors can decide them."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from tigon.staging.syntax.names import load


def matches_anything(pattern: ast.pattern) -> bool:
    return isinstance(pattern, ast.MatchAs) and pattern.pattern is None


def pattern_test(pattern: ast.pattern, subject: str) -> ast.expr | None:
    """A test for a pattern that compares or captures. One that takes a value apart has none."""
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(load(subject), [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(load(subject), [ast.Is()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchOr):
        tests = [test for p in pattern.patterns if (test := pattern_test(p, subject))]
        return ast.BoolOp(ast.Or(), tests) if len(tests) == len(pattern.patterns) else None
    if not isinstance(pattern, ast.MatchAs):
        return None
    test = pattern_test(pattern.pattern, subject) if pattern.pattern else ast.Constant(True)
    if test is None or pattern.name is None:
        return test
    return ast.BoolOp(ast.And(), [test, _capture(pattern.name, subject)])


def _capture(name: str, subject: str) -> ast.expr:
    """A tuple of one item is true, whatever the item is."""
    return ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), load(subject))], ast.Load())


class Parts(ast.NodeTransformer):
    """Makes a pattern capture its parts under new names, in place of comparing them."""

    def __init__(self, new_name: Callable[[], str]) -> None:
        self._new_name = new_name
        self._comparisons: list[ast.expr] = []
        self._names: dict[str, str] = {}
        self._is_in_alternative = False

    def tests(self) -> list[ast.expr]:
        """What is left to do. Python binds the user's names only once all has matched."""
        return [*self._comparisons, *[_capture(*names) for names in self._names.items()]]

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.pattern):
            return node
        is_comparison = not any(isinstance(each, ast.MatchAs) for each in ast.walk(node))
        if is_comparison and not self._is_in_alternative:
            name = self._new_name()
            if (test := pattern_test(node, name)) is not None:
                self._comparisons.append(test)
                return ast.MatchAs(None, name)
        for field in ("name", "rest"):
            if (own := getattr(node, field, None)) is not None:
                setattr(node, field, self._names.setdefault(own, self._new_name()))
        before = self._is_in_alternative
        self._is_in_alternative |= isinstance(node, ast.MatchOr)
        self.generic_visit(node)
        self._is_in_alternative = before
        return node
