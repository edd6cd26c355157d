"""Devices: the local CPU, those that JAX finds, and functions that span several."""
