"""Calls from staged code into libraries, and libraries that register their state."""
