"""Turns `break`, `continue` and `return` into flags, since a staged block can only end at its end.

`assert` and the simple forms of `match` become `if` on the way.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tigon.staging.syntax.chains import LONGEST_NEST, PIECE, branches_of, in_pieces
from tigon.staging.syntax.matching import Parts, matches_anything, pattern_test
from tigon.staging.syntax.names import (
    GENERATED,
    Block,
    assign,
    at,
    bound,
    hook_value,
    in_scope,
    load,
)
from tigon.staging.trace.places import RESULT

RETURNED = f"{GENERATED}returned"


class _Loop(NamedTuple):
    stopped: str
    skipping: str
    """Whether to skip the rest of this trip."""


def _blocks(statement: ast.stmt) -> Iterator[tuple[ast.AST, str]]:
    """The blocks directly inside a statement, each as its holder and the field's name."""
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
        for holder, field in itertools.product(parts, ("body", "orelse", "finalbody")):
            if getattr(holder, field, None):
                yield holder, field


def _jumps(block: Sequence[ast.stmt]) -> set[type]:
    """The kinds of jump that may leave the block."""
    found: set[type] = set()
    for statement in block:
        if isinstance(statement, ast.Return | ast.Break | ast.Continue):
            found.add(type(statement))
        for holder, field in _blocks(statement):
            is_loop = isinstance(statement, ast.While | ast.For) and field == "body"
            inner = _jumps(getattr(holder, field))
            found |= inner & {ast.Return} if is_loop else inner
    return found


def _never_ends(block: Sequence[ast.stmt]) -> bool:
    """Whether no path reaches the end of the block."""

    def leaves(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return _never_ends(statement.body) and _never_ends(statement.orelse)
        if isinstance(statement, ast.While):
            is_endless = isinstance(statement.test, ast.Constant) and bool(statement.test.value)
            ends = not is_endless and not _never_ends(statement.orelse)
            return not ends and ast.Break not in _jumps(statement.body)
        if isinstance(statement, ast.For):
            return _never_ends(statement.orelse) and ast.Break not in _jumps(statement.body)
        if isinstance(statement, ast.Try):
            blocks = [statement.body + statement.orelse, *[h.body for h in statement.handlers]]
            return all(map(_never_ends, blocks))
        if isinstance(statement, ast.Match):
            last = statement.cases[-1]
            is_complete = last.guard is None and matches_anything(last.pattern)
            return is_complete and all(_never_ends(case.body) for case in statement.cases)
        # A `with` may swallow an exception, and so go on whatever its body does.
        return isinstance(statement, ast.Return | ast.Break | ast.Continue | ast.Raise)

    return any(map(leaves, block))


def jumps_out_of_finally(node: ast.AST) -> bool:
    return bool(_jumps(getattr(node, "finalbody", ())))


def can_lower(body: Block) -> bool:
    """A jump out of `finally` swallows exceptions, which a flag would not."""
    return not any(map(jumps_out_of_finally, in_scope(body)))


class JumpLowering:
    def __init__(self) -> None:
        self.stop_flags: dict[ast.stmt, str] = {}
        self._numbers = itertools.count()
        self._loops: list[_Loop] = []

    def function(self, body: Block) -> Block:
        body = self._desugared(body)
        first, last = body[0], body[-1]
        if ast.Return not in _jumps(body[:-1] if isinstance(last, ast.Return) else body):
            tail = [body.pop()] if isinstance(last, ast.Return) else []
            return self._block(body) + tail
        if not _never_ends(body):
            body.append(at(last, ast.Return(None)))
        start = [assign(RETURNED, False), assign(RESULT, hook_value("UNUSED"))]
        end = at(last, ast.Return(load(RESULT)))
        return [*[at(first, statement) for statement in start], *self._block(body), end]

    def shallow(self, block: Block) -> Block:
        """The block without long chains of `elif`, at any depth."""
        result: Block = []
        for statement in block:
            if isinstance(statement, ast.If):
                branches = branches_of(statement)
                for branch in branches:
                    branch.body = self.shallow(branch.body)
                branches[-1].orelse = self.shallow(branches[-1].orelse)
                result += self._shortened(branches)
                continue
            for holder, field in _blocks(statement):
                setattr(holder, field, self.shallow(getattr(holder, field)))
            result.append(statement)
        return result

    def _shortened(self, branches: list[ast.If]) -> Block:
        if len(branches) <= LONGEST_NEST:
            return [branches[0]]
        if not all(_never_ends(branch.body) for branch in branches):
            return in_pieces(branches, f"{GENERATED}unmatched{next(self._numbers)}")
        # After a branch that jumps, `elif` is the same as `if`.
        otherwise = branches[-1].orelse
        for branch in branches:
            branch.orelse = []
        return [*branches, *otherwise]

    def _desugared(self, block: Block) -> Block:
        result: Block = []
        for statement in block:
            for holder, field in _blocks(statement):
                setattr(holder, field, self._desugared(getattr(holder, field)))
            if isinstance(statement, ast.Assert) and __debug__:
                error = ast.Call(
                    hook_value("AssertionError"), [statement.msg] if statement.msg else [], []
                )
                result.append(
                    at(statement, ast.If(statement.test, [ast.Pass()], [ast.Raise(error)]))
                )
            elif isinstance(statement, ast.Match):
                result += self._match(statement)
            else:
                result.append(statement)
            if _never_ends(result[-1:]):
                break  # A jump that nothing reaches would have a flag that nothing sets.
        return result

    def _match(self, statement: ast.Match) -> Block:
        subject = f"{GENERATED}subject{next(self._numbers)}"
        chain: Block = []
        for case in reversed(statement.cases):
            before: Block = []
            if (test := pattern_test(case.pattern, subject)) is None:
                before, test = self._flagged(case.pattern, subject)
            if case.guard is not None:
                test = ast.BoolOp(ast.And(), [test, case.guard])
            if case.guard is None and matches_anything(case.pattern):
                chain = [at(case.pattern, ast.Expr(test)), *case.body]
            else:
                branch = at(case.pattern, ast.If(test, case.body, []))
                branch.orelse, chain = chain, [*before, branch]
        if isinstance(chain[0], ast.If):
            chain = self._shortened(branches_of(chain[0]))
        return [at(statement, assign(subject, statement.subject)), *chain]

    def _flagged(self, pattern: ast.pattern, subject: str) -> tuple[Block, ast.expr]:
        """A `match` that only takes the value apart, and a test that compares and captures.

        case (0, y): ...    =>    match subject:
                                      case (part0, part1): matches = True
                                  if matches and part0 == 0 and (y := part1,): ...
        """
        flag = f"{GENERATED}matches{next(self._numbers)}"
        parts = Parts(lambda: f"{GENERATED}part{next(self._numbers)}")
        case = ast.match_case(parts.visit(copy.deepcopy(pattern)), None, [assign(flag, True)])
        before: Block = [assign(flag, False), ast.Match(load(subject), [case])]
        tests = parts.tests()
        test = ast.BoolOp(ast.And(), [load(flag), *tests]) if tests else load(flag)
        return [at(pattern, each) for each in before], test

    def _block(self, block: Block) -> Block:
        """Lower the jumps. What follows each one is nested in an `if`, so many go in pieces.

        if a: return x              if a: result, returned = x, True
        if b: return y              elif b: result, returned = y, True
        if c: return z              if not returned:
                                        if c: result, returned = z, True
        """
        jumping = [position for position, statement in enumerate(block) if _jumps([statement])]
        if len(jumping) <= LONGEST_NEST:
            return self._nested(block)
        result: Block = []
        for start, end in itertools.pairwise([0, *jumping[PIECE::PIECE], len(block)]):
            never_ends, piece = _never_ends(block[start:end]), self._nested(block[start:end])
            result += [self._unless_jumped(piece)] if start else piece
            if never_ends:
                break
        return result

    def _nested(self, block: Block) -> Block:
        result: Block = []
        for position, statement in enumerate(block):
            rest = block[position + 1 :]
            if isinstance(statement, ast.If) and rest and _jumps([statement]):
                # If one side never goes on, what follows belongs to the other, and needs no flag.
                for leaving, staying in (("body", "orelse"), ("orelse", "body")):
                    if _never_ends(getattr(statement, leaving)):
                        setattr(statement, staying, getattr(statement, staying) + rest)
                        return result + self._statement(statement)
            may_jump, never_ends = bool(_jumps([statement])), _never_ends([statement])
            result += self._statement(statement)
            if never_ends:
                break
            if may_jump and rest:
                return [*result, self._unless_jumped(self._block(rest))]
        return result

    def _unless_jumped(self, block: Block, flag: str | None = None) -> ast.stmt:
        flag = flag or (self._loops[-1].skipping if self._loops else RETURNED)
        return at(block[0], ast.If(load(flag), [ast.Pass()], block))

    def _statement(self, statement: ast.stmt) -> Block:
        if isinstance(statement, ast.Return):
            flags = [RETURNED, *[flag for loop in self._loops for flag in loop]]
            lowered = [assign(RESULT, statement.value or ast.Constant(None))]
            lowered += [assign(flag, True) for flag in flags]
        elif isinstance(statement, ast.Break):
            lowered = [assign(flag, True) for flag in self._loops[-1]]
        elif isinstance(statement, ast.Continue):
            lowered = [assign(self._loops[-1].skipping, True)]
        elif isinstance(statement, ast.While | ast.For):
            lowered = self._loop(statement)
        else:
            skips_else = (
                isinstance(statement, ast.Try) and statement.orelse and _jumps(statement.body)
            )
            for holder, field in _blocks(statement):
                setattr(holder, field, self._block(getattr(holder, field)))
            if skips_else and isinstance(statement, ast.Try):
                statement.orelse = [self._unless_jumped(statement.orelse)]
            lowered = [statement]
        return [at(statement, new) for new in lowered]

    def _loop(self, statement: ast.While | ast.For) -> Block:
        number, may_stop = next(self._numbers), _jumps(statement.body) - {ast.Continue}
        loop = _Loop(f"{GENERATED}stopped{number}", f"{GENERATED}skipping{number}")
        self._loops.append(loop)
        body = self._block(statement.body)
        self._loops.pop()
        # When a trip starts, no jump is under way. Saying so keeps the flags out of staged code.
        flags = bound(body) & {RETURNED, *loop, *[flag for outer in self._loops for flag in outer]}
        statement.body = [assign(flag, False) for flag in sorted(flags)] + body
        orelse, statement.orelse = self._block(statement.orelse), []
        if not may_stop:
            return [statement, *orelse]
        self.stop_flags[statement] = loop.stopped
        after = [self._unless_jumped(orelse, loop.stopped)] if orelse else []
        return [assign(loop.stopped, False), statement, *after]
