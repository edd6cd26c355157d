"""Tensors, variables, primitives and the one dispatch point."""

import time

IMPORTED_AT = time.time()
"""A source file that has changed since then may not be the code that this process runs."""
