"""Everyday Python, called several times while its world changes, against the plain function."""
