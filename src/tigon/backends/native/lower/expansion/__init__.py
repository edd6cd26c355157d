"""Rewrites ops as others for which there are kernels. It runs once batches have become gangs."""
