"""Tensors, variables, primitives and the one dispatch point."""
