"""Transforms that replace a `batch` node with ordinary IR."""
