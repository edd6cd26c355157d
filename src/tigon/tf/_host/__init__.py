"""Ragged and sparse tensors, and their specs."""
