"""The counter-based generator, and the distributions drawn from it."""
