"""Tigon."""
