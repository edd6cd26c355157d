"""The text edits that carry out proposals: decorators, and an import where one is needed."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tigon.refactor import knowledge
from tigon.refactor.decide import Decision
from tigon.refactor.extraction import extraction_edits
from tigon.refactor.facts import signatures
from tigon.refactor.facts.decorators import imported_as
from tigon.refactor.facts.function import Function
from tigon.refactor.rules import outcomes
from tigon.refactor.source import steps
from tigon.refactor.source.project import read_module
from tigon.refactor.source.scopes import InlineStep, Module, Scope, bound_name
from tigon.refactor.source.text import Document, Edit, SourceError

_IMPORTS = {"tf": ("tensorflow", "tf"), "tigon": ("tigon", "tg")}  # by the tables' name


def rewrite(
    module: Module, decisions: Sequence[Decision], wrappers: Mapping[Function, str] | None = None
) -> bytes:
    """The file with the proposals made. Raises if anything else about it would change.

    `wrappers` are further decorators, to go just above where a function is or would be staged.
    """
    assert module.document is not None
    editor = _editor(module, decisions, wrappers or {})
    raw = module.document.edited(editor.all_edits())
    changed = read_module(module.path, raw).scope
    if changed is None or list(_skeleton(changed.node)) != _expected(module, editor):
        raise editor.no_safe_way(editor.all_edits()[-1].line)
    return raw


def edits_for(decision: Decision) -> list[Edit]:
    """The edits that make one proposal, by itself."""
    return _editor(decision.function.scope.module, [decision], {}).all_edits()


def _editor(
    module: Module, decisions: Sequence[Decision], wrappers: Mapping[Function, str]
) -> "_Editor":
    assert module.document is not None and module.scope is not None
    editor = _Editor(module.document, module.scope)
    for function, text in wrappers.items():
        editor.wrap(function, text)
    for decision in decisions:
        if decision.proposes(outcomes.CONVERT_TO_EAGER):
            editor.remove_decorators(decision)
        elif decision.proposes(outcomes.RECONFIGURE):
            editor.add_signature(decision)
        else:
            editor.add_decorator(decision)
    return editor


def _expected(module: Module, editor: "_Editor") -> list[object]:
    """The skeleton of the module with just those steps extracted that the editor has taken."""
    if module.steps:
        taken = {step.name for step in editor.steps}
        exported, module = module.exported, read_module(module.path, editor.document.raw)
        module.exported = exported
        steps.extract(module, [step for step in steps.find_steps(module) if step.name in taken])
    assert module.scope is not None
    return list(_skeleton(module.scope.node))


class _Editor:
    def __init__(self, document: Document, top: Scope) -> None:
        self.document, self.top = document, top
        self.imports: list[Edit] = []
        self.edits: list[Edit] = []
        self.steps: dict[InlineStep, list[str]] = {}  # to be extracted, with their decorators
        self._added: dict[str, str] = {}

    def all_edits(self) -> list[Edit]:
        ordered = sorted(self.steps.items(), key=lambda item: item[0].statements[0].lineno)
        moves: list[Edit] = []
        for index, (step, decorators) in enumerate(ordered):
            is_first = all(step.loop is not earlier.loop for earlier, _ in ordered[:index])
            moves += extraction_edits(self.document, step, decorators, is_first)
        return self.imports + self.edits + moves

    def add_decorator(self, decision: Decision) -> None:
        text = self._name(decision, "function")
        if decision.signature:
            text += f"({self._signature(decision)})"
        self._decorate(decision.function.scope, decision.function.scope.node.lineno, text)

    def wrap(self, function: Function, text: str) -> None:
        node, staging = function.scope.node, function.decorators
        line = self._lines_of(node, staging[0].node)[0] if staging else node.lineno
        self._decorate(function.scope, line, text)

    def remove_decorators(self, decision: Decision) -> None:
        for decorator in decision.function.decorators:
            first, last = self._lines_of(decision.function.scope.node, decorator.node)
            indent = self.document.line(first).partition("@")[0]
            kept = "".join(f"{indent}{text}\n" for text in self._comments(first, last))
            self.edits.append(Edit(first, 0, last, len(self.document.lines[last - 1]), kept))

    def add_signature(self, decision: Decision) -> None:
        node: Any = decision.function.decorators[0].node
        text = self._signature(decision)
        given: list[Any] = [*node.args, *node.keywords] if isinstance(node, ast.Call) else []
        line, column = node.end_lineno, self.document.column(node.end_lineno, node.end_col_offset)
        if not isinstance(node, ast.Call):
            text = f"({text})"
        elif not given:
            column -= 1
        elif node.keywords:  # before the first, since the end of a value may be inside brackets
            line = node.keywords[0].lineno
            column, text = self.document.column(line, node.keywords[0].col_offset), f"{text}, "
        else:
            line = given[-1].end_lineno
            column, text = self.document.column(line, given[-1].end_col_offset), f", {text}"
        self.edits.append(Edit(line, column, line, column, text))

    def no_safe_way(self, line: int) -> SourceError:
        cell, line = self.document.locate(line)
        return SourceError("the layout here leaves no safe way to edit the file", line, cell)

    def _decorate(self, scope: Scope, line: int, text: str) -> None:
        if scope.step:
            self.steps.setdefault(scope.step, []).append(text)
            return
        indent = re.split(r"[^ \t\f]", self.document.line(line))[0].rpartition("\f")[2]
        self.edits.append(Edit(line, 0, line, 0, f"{indent}@{text}\n"))

    def _signature(self, decision: Decision) -> str:
        spelled = signatures.spell(
            decision.signature or [], self._module_name(decision) + ".", tuples=True
        )
        return f"input_signature={spelled}"

    def _name(self, decision: Decision, member: str) -> str:
        framework = self._framework(decision)
        visible = self._visible(decision)
        if framework not in visible and (direct := visible.get(f"{framework}.{member}")):
            return direct
        return f"{self._module_name(decision)}.{member}"

    def _framework(self, decision: Decision) -> str:
        if not decision.function.is_tigon:
            return "tf"
        return "tigon.tf" if "tigon.tf" in self._visible(decision) else "tigon"

    def _module_name(self, decision: Decision) -> str:
        framework = self._framework(decision)
        return self._visible(decision).get(framework) or self._import(decision, framework)

    def _visible(self, decision: Decision) -> dict[str, str]:
        """The file's own names for library things, where the `def` runs, by what they stand for."""
        function = decision.function
        solver = function.program.solver
        names: dict[str, str] = {}
        scope = function.scope.parent
        while scope is not None:
            for statement in scope.imports:
                for alias in statement.names:
                    name = bound_name(alias)
                    target = imported_as(solver, scope).get(name)
                    if target and _surely_binds(scope, statement, name, function.scope):
                        names.setdefault(knowledge.fully_canonical(target), name)
            scope = scope.parent
        return names

    def _import(self, decision: Decision, framework: str) -> str:
        scope = decision.function.scope
        package, alias = _IMPORTS[framework]
        if framework not in self._added:
            taken = {n for s in scope.module.scopes.values() for n in (*s.bindings, *s.declared)}
            taken |= {n.id for n in ast.walk(self.top.node) if isinstance(n, ast.Name)}
            name = next(
                n
                for n in (alias, package, *(f"{alias}{'_' * i}" for i in range(1, 99)))
                if n not in taken
            )
            text = f"import {package}" + (f" as {name}" if name != package else "")
            self.imports.append(self._import_edit(text, scope.node.lineno))
            self._added[framework] = name
        return self._added[framework]

    def _import_edit(self, text: str, needed_at: int) -> Edit:
        """After the last import above the use, since lines before it may set up the environment."""
        body = [s for s in self.top.node.body if _first_line(s) <= needed_at]
        starts = {statement.lineno for statement in self.top.node.body if statement.col_offset}
        for statement in reversed(body):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                line = statement.end_lineno or statement.lineno
                if line not in starts:
                    column = len(self.document.line(line))
                    return Edit(line, column, line, column, f"\n{text}")
        line = _first_line(body[-1])
        return Edit(line, 0, line, 0, f"{text}\n")

    def _lines_of(self, definition: Any, decorator: ast.expr) -> tuple[int, int]:
        """From the `@` to the last line that holds code, brackets included."""
        first = decorator.lineno
        while not self.document.line(first).lstrip().startswith("@"):
            first -= 1
        last = line = decorator.end_lineno or first
        while line + 1 < definition.lineno:
            line += 1
            code = self.document.line(line).partition("#")[0].strip()
            if code.startswith("@"):
                break
            last = line if code else last
        return first, last

    def _comments(self, first: int, last: int) -> list[str]:
        code = "\n".join(self.document.line(n).strip() for n in range(first, last + 1))
        tokens = tokenize.generate_tokens(io.StringIO(f"{code}\n\n").readline)
        try:
            return [token.string for token in tokens if token.type == tokenize.COMMENT]
        except (tokenize.TokenError, SyntaxError):
            raise self.no_safe_way(first) from None


def _surely_binds(scope: Scope, statement: ast.stmt, name: str, user: Scope) -> bool:
    """Whether `statement` has bound `name` for good when the `def` of `user` runs."""
    if user.parent is None or user.parent.owner_of(name) is not scope or name in scope.shared:
        return False
    same = [a for s in scope.imports for a in s.names if bound_name(a) == name]
    if len(same) != scope.bindings.get(name):
        return False
    return _runs_before(scope.node, statement, user.node)


def _runs_before(block: Any, statement: ast.stmt, later: ast.stmt) -> bool:
    """Whether `statement` is earlier in a block that holds `later`, at whatever depth."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        children = getattr(block, field, [])
        for index, child in enumerate(children if isinstance(children, list) else []):
            body = getattr(child, "body", None) or [child]
            start = _first_line(child) if hasattr(child, "lineno") else body[0].lineno
            if start <= later.lineno <= getattr(child, "end_lineno", body[-1].end_lineno):
                return statement in children[:index] or (
                    child is not later and _runs_before(child, statement, later)
                )
    return False


def _first_line(statement: Any) -> int:
    return int(min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))))


def _skeleton(tree: ast.AST) -> Iterator[object]:
    """All of a module but its functions' decorators and its `import` statements."""
    pending: list[object] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            kept = [item for item in node if not isinstance(item, ast.Import)]
            pending += kept
            yield len(kept)
        elif isinstance(node, ast.AST):
            skipped = (
                "decorator_list" if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ""
            )
            pending += [value for name, value in ast.iter_fields(node) if name != skipped]
            yield type(node)
        else:
            yield node
