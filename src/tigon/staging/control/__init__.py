"""Branches, loops, recursion and exceptions whose conditions are tensors."""
