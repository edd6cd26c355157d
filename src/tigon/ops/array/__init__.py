"""Creating, indexing, rearranging and sorting arrays."""
