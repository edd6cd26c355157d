"""Tools for finding out what a program does: where a NaN comes from, and where the time goes."""

from tigon.debug.numerics import check_numerics

__all__ = ["check_numerics"]
