"""Primitives by family, and the array functions written over them."""
