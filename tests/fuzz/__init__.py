"""Generators of random programs, and what they share. See `docs/internals/testing.md`."""
