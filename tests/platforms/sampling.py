"""A plugin for pytest, for runs under an emulator. `--one-in=N` thins out the files that are given.

It keeps the first test of each and every Nth after it, and all that are asked for by name.
"""

import itertools
from collections import defaultdict


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, metavar="N")


def pytest_collection_modifyitems(config, items):
    named = tuple(arg for arg in config.args if "::" in arg)
    numbers, kept, dropped = defaultdict(itertools.count), [], []
    for item in items:
        is_kept = (
            item.nodeid.startswith(named) or not next(numbers[item.path]) % config.option.one_in
        )
        (kept if is_kept else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept
