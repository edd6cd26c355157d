"""The results of a run, and the JSON file that keeps them."""

import json
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata, util
from pathlib import Path
from typing import Any

from llvmlite import binding

from benchmarks.isolation import Crash
from benchmarks.measure import Measurement

Outcomes = dict[str, Measurement | Crash]  # By peer.

PACKAGES = (
    *("tigon", "numpy", "llvmlite", "numba", "drjit"),
    *("jax", "numpyro", "nutpie", "tensorflow", "torch"),
)


@dataclass
class Results:
    conditions: dict[str, str]
    peaks: dict[str, float] = field(default_factory=dict)
    """As `benchmarks.machine` gives them."""
    outcomes: dict[str, Outcomes] = field(default_factory=dict)
    """By workload."""

    def save(self, path: Path) -> None:
        outcomes = {
            name: {peer: _as_json(outcome) for peer, outcome in by_peer.items()}
            for name, by_peer in self.outcomes.items()
        }
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.write_text(json.dumps({**vars(self), "outcomes": outcomes}, indent=1))
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            saved = json.loads(path.read_bytes())
            outcomes = {
                name: {peer: _from_json(outcome) for peer, outcome in by_peer.items()}
                for name, by_peer in saved["outcomes"].items()
            }
            return cls(dict(saved["conditions"]), dict(saved["peaks"]), outcomes)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"cannot read results from {path}: {error}") from None


def _as_json(outcome: Measurement | Crash) -> dict[str, Any]:
    return {"crash": str(outcome)} if isinstance(outcome, Crash) else outcome._asdict()


def _from_json(fields: dict[str, Any]) -> Measurement | Crash:
    return Crash(fields["crash"]) if "crash" in fields else Measurement(**fields)


def conditions(threads: int) -> dict[str, str]:
    """What a report says of the run. Results under other conditions must not join it."""
    found = {"CPU": _cpu(), "Threads": str(threads), "Versions": ", ".join(_versions())}
    if limit := os.environ.get("TIGON_MAX_ISA"):
        found["TIGON_MAX_ISA"] = limit
    if uncompiled := list(_without_bytecode()):
        found["Installed without bytecode, which slows first calls"] = ", ".join(uncompiled)
    return found


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    features = binding.get_host_cpu_features()
    widest = [name for name in ("avx512f", "avx2", "neon") if features.get(name)][:1]
    details = ", ".join([binding.get_host_cpu_name(), *widest])
    return f"{model[1] if model else platform.machine()} ({details})"


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    for package in PACKAGES:
        for distribution in list(metadata.distributions(name=package))[:1]:
            yield f"{package} {distribution.version}"


def _without_bytecode() -> Iterator[str]:
    for package in PACKAGES:
        spec = util.find_spec(package)
        if spec and spec.cached and not Path(spec.cached).exists():
            yield package
