"""Elementwise mathematics, reductions, running sums and the Fourier transform."""
