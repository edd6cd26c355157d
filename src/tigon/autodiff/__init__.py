"""Derivatives op by op: the tape, the forward accumulator, and `grad` and its kin."""
