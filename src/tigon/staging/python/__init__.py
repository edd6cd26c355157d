"""What converted code calls in place of Python's own operations."""
