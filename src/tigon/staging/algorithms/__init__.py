"""Algorithms in plain Python, which are staged over the stand-ins for containers and numbers."""
