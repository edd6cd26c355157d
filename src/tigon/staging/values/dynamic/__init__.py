"""Containers and objects whose contents are in arrays, because tensors decide what they hold."""
