"""Training steps that stand inline in a loop, and the functions that they could be.

    for x, y in data:                           def train_step(x, y):
        with tf.GradientTape() as tape:             with tf.GradientTape() as tape:
            loss = error(model(x), y)                   loss = error(model(x), y)
        print(loss.numpy())                         update(tape.gradient(loss, weights))
        update(tape.gradient(loss, weights))        return loss

                                                for x, y in data:
                                                    loss = train_step(x, y)
                                                    print(loss.numpy())

This is settled on syntax alone, and must keep the meaning of plain Python. It is done to the
tree before the analysis, whose rules then judge the new function like any other.
"""

import ast
import builtins
import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from tigon.refactor.source import idioms, liveness
from tigon.refactor.source.liveness import Names, Position, reads, stores
from tigon.refactor.source.scopes import InlineStep, Module, Scope, build_scopes, dotted_name

_LOOPS = (ast.For, ast.While)
_REFLECTION = {"locals", "globals", "eval", "exec"}


def find_steps(module: Module) -> list[InlineStep]:
    """The steps of a module, in the order of its lines."""
    if module.document is None or "GradientTape" not in module.document.code:
        return []
    scopes = module.scopes.values()
    steps = [step for scope in scopes if _may_hold_steps(scope) for step in _Finder(scope).steps()]
    steps.sort(key=lambda step: step.statements[0].lineno)
    taken = {n for s in scopes for n in (*s.bindings, *s.mentions, *s.declared)} | module.exported
    for step in steps:
        numbered = (f"{step.name}_{number}" for number in itertools.count(2))
        step.name = next(n for n in itertools.chain([step.name], numbered) if n not in taken)
        taken.add(step.name)
    return steps


def extract(module: Module, steps: Iterable[InlineStep]) -> None:
    """Make the functions in the module's tree. Every node keeps its place in the source."""
    for step in steps:
        definition, call = _definition(step), _placed(_parsed(call_text(step)), step)
        start = step.block.index(step.statements[0])
        step.block[start : start + len(step.statements)] = [call, *step.deferred]
        step.loop_block.insert(step.loop_block.index(step.loop), definition)
        module.steps[definition] = step
    if module.steps and module.scope:
        build_scopes(module, module.scope.node)


def call_text(step: InlineStep) -> str:
    targets = f"{', '.join(step.results)} = " if step.results else ""
    return f"{targets}{step.name}({', '.join(step.parameters)})"


def _definition(step: InlineStep) -> Any:
    ending = f"return {', '.join(step.results)}"
    made = _placed(_parsed(f"def {step.name}({', '.join(step.parameters)}): {ending}"), step)
    made.body = _body(step.statements, step.deferred) + made.body * bool(step.results)
    return made


def _body(statements: list[ast.stmt], deferred: list[ast.stmt]) -> list[ast.stmt]:
    body = [copy.copy(statement) for statement in statements if statement not in deferred]
    for statement in body:
        if isinstance(statement, ast.With):
            statement.body = [inner for inner in statement.body if inner not in deferred]
    return body


def _home(path: list[Position], objects: set[str]) -> tuple[ast.For | ast.While, list[ast.stmt]]:
    """The outermost loop on `path` that assigns none of `objects`, and the block that holds it."""
    loops = [
        (b.parent, a.block) for a, b in itertools.pairwise(path) if isinstance(b.parent, _LOOPS)
    ]
    return next((home for home in loops if objects.isdisjoint(stores(home[0]))), loops[-1])


def _parsed(code: str) -> Any:
    return ast.parse(code).body[0]


def _placed(tree: Any, step: InlineStep) -> Any:
    first, last = step.statements[0], step.statements[-1]
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            place = first.lineno, first.col_offset, last.end_lineno, last.end_col_offset
            vars(node).update(zip(node._attributes, place, strict=True))
    return tree


def _may_hold_steps(scope: Scope) -> bool:
    decorators = map(ast.unparse, getattr(scope.node, "decorator_list", ()))
    return (
        scope.kind in ("module", "function")
        and not {"GradientTape", ".GradientTape"}.isdisjoint(scope.mentions)
        and _REFLECTION.isdisjoint(scope.mentions)
        and not any("function" in text for text in decorators)
    )


class _Finder:
    """Finds the steps of one scope."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        # Variables that other code reads, or assigns, while this scope runs.
        self.captured = {*scope.declared, *scope.shared}
        for inner in scope.module.scopes.values():
            if inner is not scope:
                self.captured.update(n for n in inner.mentions if inner.owner_of(n) is scope)

    def steps(self) -> Iterator[InlineStep]:
        return self._in_block(self.scope.node, self.scope.node.body, [])

    def _in_block(
        self, parent: Any, block: list[ast.stmt], path: list[Position]
    ) -> Iterator[InlineStep]:
        offset = 0
        while offset < len(block):
            statement, here = block[offset], [*path, Position(parent, block, offset)]
            offset += 1
            if idioms.opens_tape(statement):
                if step := self._step(here):
                    yield step
                    offset += len(step.statements) - 1
            elif isinstance(statement, (ast.For, ast.While, ast.If, ast.With, ast.Try)):
                yield from self._in_block(statement, statement.body, here)
                if isinstance(statement, ast.If):
                    yield from self._in_block(statement, statement.orelse, here)

    def _step(self, path: list[Position]) -> InlineStep | None:
        """The step that starts at the end of `path`, if a function can take its place."""
        parent, block, start = path[-1]
        statements, last = idioms.extent(block[start:])
        if last is None or not any(isinstance(place.parent, _LOOPS) for place in path):
            return None
        units = idioms.units(statements)
        deferred = self._deferred(units, last)
        body = _body(statements, deferred)
        inputs, assigned = liveness.flow(body)[0], stores(*body)
        after = [*path[:-1], Position(parent, block, start + len(statements) - 1)]
        live = {*liveness.flow(deferred)[0], *liveness.live_after(after)}
        if self.scope.kind == "module":
            live |= self.scope.module.exported
        loop, loop_block = _home(path, (idioms.objects(body).keys() & inputs) - assigned.keys())
        parameters = [name for name in stores(loop) if name in inputs]
        results = [name for name in assigned if name in live]
        step = InlineStep(
            idioms.suggested_name(body),
            parameters,
            results,
            statements,
            deferred,
            block,
            loop,
            loop_block,
        )
        is_movable = self._has_own_lines([*statements, *units, loop])
        return step if is_movable and self._keeps_meaning(step, body, path) else None

    def _keeps_meaning(self, step: InlineStep, body: list[ast.stmt], path: list[Position]) -> bool:
        """Whether nothing can tell that the step's variables have become a function's own."""
        tapes = [statement for statement in body if isinstance(statement, ast.With)]
        tries = [place.parent for place in path if isinstance(place.parent, ast.Try)]
        after_error = reads(*(part for block in tries for part in block.handlers + block.finalbody))
        deleted = reads(*(n for s in body for n in ast.walk(s) if isinstance(n, ast.Delete)))
        unreturnable = deleted | stores(*(item for tape in tapes for item in tape.items))
        passable = {
            *liveness.assigned_before(path),
            *self.scope.parameters,
            *idioms.always_read(idioms.units(body)),
        }
        return (
            stores(*body).keys().isdisjoint({*self.captured, *after_error})
            and self.scope.shared.isdisjoint(step.parameters)
            and passable.issuperset(step.parameters)
            and {*liveness.flow(body)[1], *step.parameters}.issuperset(step.results)
            and unreturnable.keys().isdisjoint(step.results)
            and all(tape.body for tape in tapes)
        )

    def _deferred(self, units: list[ast.stmt], last: ast.stmt) -> list[ast.stmt]:
        """What follows `last`, and the statements for Python that can wait until then."""
        end = units.index(last) + 1
        deferred = units[end:]
        later: list[ast.stmt] = [last]
        for offset in reversed(range(end - 1)):
            unit = units[offset]
            if self._is_for_python(unit) and self._commutes(
                unit, idioms.computed(units[:offset]), later
            ):
                deferred.insert(0, unit)
            else:
                later.append(unit)
        return deferred

    def _is_for_python(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.AugAssign):
            return self._is_plain(dotted_name(statement.target) or "")
        return idioms.is_eager(statement)

    def _commutes(self, statement: ast.stmt, earlier: Names, later: list[ast.stmt]) -> bool:
        """Whether it does the same after `later`, which may update any TensorFlow variable."""
        used = reads(statement).keys()
        changed = {*stores(statement), *idioms.receivers(statement)}
        changed_later = {*stores(*later), *idioms.receivers(*later)}
        return (
            changed.isdisjoint({*reads(*later), *changed_later})
            and used.isdisjoint(changed_later)
            and all(name in earlier or self._is_plain(name) for name in used)
        )

    def _is_plain(self, name: str) -> bool:
        """Whether it is a built-in, a library or a counter, or starts as a number or `[]`."""
        owner = self.scope.owner_of(name)
        if name not in owner.bindings:
            return hasattr(builtins, name)
        if name in idioms.EAGER_FUNCTIONS or name == "tf":
            return any(name in stores(statement) for statement in owner.imports)
        plain = 0
        for node in ast.walk(owner.node) if name not in self.captured else ():
            if isinstance(node, ast.For):
                plain += idioms.counter_of(node) == name
            elif isinstance(node, ast.AugAssign):
                plain += dotted_name(node.target) == name
            elif isinstance(node, ast.Assign) and idioms.is_literal(node.value):
                plain += name in stores(*node.targets)
        return plain == owner.bindings[name]

    def _has_own_lines(self, statements: list[ast.stmt]) -> bool:
        document = self.scope.module.document
        assert document is not None
        for statement in statements:
            end = statement.end_lineno or statement.lineno
            before = document.line(statement.lineno)[: statement.col_offset]
            after = document.line(end)[document.column(end, statement.end_col_offset or 0) :]
            if before.strip() or after.partition("#")[0].strip():
                return False
        return True
