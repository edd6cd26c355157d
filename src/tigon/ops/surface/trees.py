"""Functions of all the tensors in nested tuples, lists, dicts, namedtuples and dataclasses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core import tree as trees
from tigon.core.dispatch import chain
from tigon.core.typing import Nest


def tree_leaves(tree: Nest, /) -> list[Any]:
    """What the nested containers hold, in their own order. None is left out."""
    return [leaf for leaf in trees.flatten(tree)[0] if leaf is not None]


def tree_map(f: Callable[..., Any], tree: Nest, /, *others: Nest) -> Nest:
    """`tree`, with each leaf replaced by `f(leaf, *matching)`. None stays None.

    The `others` have the structure of `tree`, and each gives `f` its part at the same place.

    >>> params = tree_map(lambda p, slope: p - 0.1 * slope, params, grad(loss)(params))
    """
    leaves, structure = trees.flatten(tree)
    try:
        columns = [structure.leaves_of(other) for other in others]
    except ValueError as error:
        raise ValueError(f"tree_map: {error}") from None
    call = chain.get().base.call
    rows = zip(leaves, *columns, strict=True)
    return structure.build([None if row[0] is None else call(f, row, {}) for row in rows])
