"""Conversion, ops, control flow, variables and `function`: what `tf` has at its top level."""
