"""The workloads: each module here is one, and needs no registering.

A workload defines:
    inputs()               the data, from a fixed seed
    reference(inputs)      the right answer: an array or a tuple of arrays. It may cover only a
                           prefix of axis 0
    PEERS                  name -> function that takes the inputs and returns the call to time.
                           The call returns NumPy arrays. Tigon's entry is named "tigon"; if it has
                           several, their names begin with that
and optionally:
    TOL                    (rtol, atol) of the comparison; the default is exact
    agrees(got, expected)  replaces the comparison
    TARGETS                the speed that Tigon aims for

A peer imports its library inside its own function, so that no process loads another's.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import NamedTuple

TIGON = "tigon"


class Target(NamedTuple):
    """Tigon is to be `speedup` times as fast as `peer`, or as the fastest peer if that is None."""

    speedup: float
    peer: str | None = None
    ours: str = TIGON
    """Which of Tigon's entries, if it has several."""


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
