"""Back ends: each runs a function library."""
