"""Cuts long chains of `elif` into pieces.

Each `elif` lies inside the `else` before it. Every later step, from conversion to code generation,
recurses on that nesting, and each level captures what all the levels inside it read.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from tigon.staging.syntax.names import Block, assign, at, load

LONGEST_NEST = 48
"""A chain up to this long stays nested, which tells tracing the most about each path."""
PIECE = 16


def branches_of(statement: ast.If) -> list[ast.If]:
    """The `if` and each of its `elif`s."""
    branches = [statement]
    while len(rest := branches[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        branches.append(rest[0])
    return branches


def in_pieces(branches: Sequence[ast.If], flag: str) -> Block:
    """The same chain, as a sequence of short ones. With pieces of two:

    if a: A                 flag = False
    elif b: B               if a: A
    elif c: C               elif b: B
    else: D                 else: flag = True
                            if flag:
                                flag = False
                                if c: C
                                else: D
    """
    result: Block = []
    for start in range(0, len(branches), PIECE):
        if start + PIECE < len(branches):
            last = branches[start + PIECE - 1]
            last.orelse = [at(last, assign(flag, True))]
        piece = [assign(flag, False), branches[start]]
        statements: Block = [ast.If(load(flag), piece, [])] if start else piece
        result += [at(branches[start], statement) for statement in statements]
    return result
