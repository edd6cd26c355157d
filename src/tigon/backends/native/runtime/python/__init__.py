"""The runtime inside CPython: the bridge, host calls, the GIL and Ctrl-C."""
