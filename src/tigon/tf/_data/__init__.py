"""Datasets, their elements and their iterators."""
