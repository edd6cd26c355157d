"""NumPy's mutable arrays and their views, over tensors that never change."""
