"""Fusion: which nodes share a pass over memory, and the code for each such group.

Slices, transposes, broadcasts and reshapes are never run for a group's sake: it reads through them.
"""

from tigon.backends.native.fusion.groups import fused_p
from tigon.backends.native.fusion.lowering import lower_group
from tigon.backends.native.fusion.planner import fuse

__all__ = ["fuse", "fused_p", "lower_group"]
