"""Fused loops: a `Formula` of elementwise steps and reductions, run over strided views."""

from tigon.backends.native.loops.columns import join_columns
from tigon.backends.native.loops.formula import Formula, Step
from tigon.backends.native.loops.grid import fits_one_block, run
from tigon.backends.native.loops.sweep import sweep_matrix

__all__ = ["Formula", "Step", "fits_one_block", "join_columns", "run", "sweep_matrix"]
