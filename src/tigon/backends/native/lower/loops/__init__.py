"""Fused loops: a `Formula` of elementwise steps and reductions, run over strided views."""
