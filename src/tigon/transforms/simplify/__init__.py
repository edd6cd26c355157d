"""Inlining, constant folding, local rewrites, and the removal of repeated and dead work.

This runs after `reverse`: it treats `stop_gradient` as the identity.
"""

from tigon.graph.ir import Function
from tigon.transforms.simplify.dead_code import remove_dead_code
from tigon.transforms.simplify.selections import unpack_selections
from tigon.transforms.simplify.simplifier import Simplifier
from tigon.transforms.simplify.unread_signs import drop_unread_signs

__all__ = ["simplify"]


def simplify(function: Function) -> Function:
    """An equivalent function with the same signature. The original is left as it is."""
    # Removing dead code makes branches cheap and carried values constant, so go round twice.
    function = unpack_selections(_one_round(function))
    drop_unread_signs(function)
    return _one_round(function)


def _one_round(function: Function) -> Function:
    copy = Simplifier(function).shared_copy(function)
    remove_dead_code(copy)
    return copy
