"""Fusion: which nodes share a pass over memory, and the code for each such group.

Slices, transposes, broadcasts and reshapes are never run for a group's sake: it reads through them.
"""
