"""Reverse mode: expands each `gradient` node into a pass that pushes and a pass that pops."""

from tigon.transforms.reverse.expansion import expand_gradients

__all__ = ["expand_gradients"]
