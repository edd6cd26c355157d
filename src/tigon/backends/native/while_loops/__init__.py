"""The code for a `while` node."""
