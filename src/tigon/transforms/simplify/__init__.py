"""Inlining, constant folding, local rewrites, and the removal of repeated and dead work.

This runs after `reverse`: it treats `stop_gradient` as the identity.
"""

from tigon.graph.ir import Function
from tigon.transforms.simplify.dead_code import remove_dead_code
from tigon.transforms.simplify.simplifier import Simplifier

__all__ = ["simplify"]


def simplify(function: Function) -> Function:
    """An equivalent function with the same signature. The original is left as it is."""
    # Removing dead code makes branches cheap and carried values constant, so go round twice.
    for _ in range(2):
        function = Simplifier(function).shared_copy(function)
        remove_dead_code(function)
    return function
