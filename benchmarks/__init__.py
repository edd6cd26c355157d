"""Tigon timed beside its peers. Run `make bench`, or `make bench ARGS=--help` for the options."""
