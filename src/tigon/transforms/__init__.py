"""Transforms from one library to another."""
