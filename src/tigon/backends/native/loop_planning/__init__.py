"""Uses the ranges of integers to drop checks, find windows, and find loops to run in parallel."""
