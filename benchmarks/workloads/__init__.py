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
    CHECKED_CALLS          for a call that keeps state, such as a training step: the results of
                           this many calls from the start, stacked, are what is compared
    work(result)           the units of work in one call, if that varies. Ratios and targets then
                           compare rates, not times
    TARGETS                the speed that Tigon aims for
    ON_REQUEST             peers, or groups, so slow that they run only when asked for
    FLOPS, BYTES           the arithmetic, and the memory read plus written, that one call (or one
                           unit of `work`) needs. The report sets them against the machine's peak
    PRECISION              "float32", the default, or "float64": which peak FLOPS is set against

A group is the peers whose names begin with the same words: "jax" is "jax" and "jax_scan", and "tf"
is "tf_xla" but not "tfp_xla".

A peer imports its library inside its own function, so that no process loads another's.
"""

import importlib
import os
import pkgutil
from types import ModuleType
from typing import NamedTuple

TIGON = "tigon"
LIMITS = ("c", "ispc")
"""The groups that are not Python's. A target is against one only if it names it."""


class Target(NamedTuple):
    """Tigon is to be `speedup` times as fast as the fastest of the group `peer`, or of all."""

    speedup: float
    peer: str | None = None
    ours: str = TIGON
    """Which of Tigon's entries, if it has several."""

    def is_against(self, peer: str) -> bool:
        if self.peer is None:
            return not is_tigon(peer) and not any(in_group(peer, group) for group in LIMITS)
        return in_group(peer, self.peer)


BATCH_TARGETS = [Target(1.2), Target(1 / 1.25, "ispc")]


def threads() -> int:
    """How many the harness gives each peer, for those that have to be told."""
    return int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)


def in_group(peer: str, group: str) -> bool:
    return peer == group or peer.startswith(f"{group}_")


def is_tigon(peer: str) -> bool:
    return peer.startswith(TIGON)


def is_jax(peer: str) -> bool:
    """Tigon's first call is to be no slower than that of any of these."""
    return in_group(peer, "jax") or in_group(peer, "numpyro")


def on_request(workload: ModuleType) -> set[str]:
    groups = getattr(workload, "ON_REQUEST", ())
    return {peer for peer in workload.PEERS if any(in_group(peer, group) for group in groups)}


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
