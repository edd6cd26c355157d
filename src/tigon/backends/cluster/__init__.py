"""Dask's workers as devices. All that they run is pure, so a task that is lost can run again."""

import importlib.util

if importlib.util.find_spec("distributed") is None:
    raise ImportError('a cluster needs Dask; install it with `pip install "distributed>=2026.1"`')
