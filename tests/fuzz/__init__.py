"""Generators of random programs, and what they share. See `docs/architecture.md`."""
