"""nutpie's sampler on `density.cpp`, which it calls as it would a model that PyMC has compiled.

It always adapts, so only its rate of gradients can be compared, warm-up included. It runs as suits
that rate best: one long chain for each thread, with long trajectories, and no ArviZ at the end.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie import _lib

from benchmarks.workloads import threads

FLAGS = ("-O3", "-march=native", "-shared", "-fPIC", "-ffinite-math-only", "-fno-signed-zeros")
WARMUP, TARGET_ACCEPT = 200, 0.999


class _Model:
    """What `nutpie.sample` asks of a compiled model."""

    def __init__(self, X: np.ndarray, y: np.ndarray, start: np.ndarray) -> None:
        self.n_dim, self._start = len(start), start.astype(np.float64)
        with tempfile.TemporaryDirectory() as folder:
            source, built = Path(__file__).with_name("density.cpp"), Path(folder, "density.so")
            sizes = f"-DROWS={len(X)}", f"-DFEATURES={self.n_dim}"
            subprocess.run(["g++", *FLAGS, *sizes, source, "-o", built], check=True)
            self._library = ctypes.CDLL(str(built))
        self._library.set_data(X.ctypes, y.ctypes)

    def _make_sampler(self, settings: Any, _: Any, cores: int, progress: Any, store: Any) -> Any:
        size, sizes, library = self.n_dim, {}, self._library
        density, expand = (
            ctypes.cast(function, ctypes.c_void_p).value
            for function in (library.log_density, library.expand)
        )
        model = _lib.PyMcModel(
            _lib.LogpFunc(density, 0, library),
            _lib.ExpandFunc(size, size, expand, 0, library),
            _lib.PyVariable.new_variables(["w"], ["float64"], [(size,)], sizes, {}),
            size,
            sizes,
            {},
            lambda seed: self._start + 0.01,  # It takes its first mass from a nonzero gradient.
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, progress, store)


def prepare(X: np.ndarray, y: np.ndarray, starts: np.ndarray, gap: int) -> Callable[[], Any]:
    """The call gives as many draws as there are starts, `gap` apart, and the leapfrog steps."""
    model, chains = _Model(X, y, starts[0]), threads()
    options = {"chains": chains, "cores": chains, "draws": gap * -(-len(starts) // chains)}
    options |= {"tune": WARMUP, "target_accept": TARGET_ACCEPT, "seed": 1}

    def call() -> tuple[np.ndarray, int]:
        trace = nutpie.sample(model, **options, progress_bar=False, return_raw_trace=True)
        draws, stats = (list(map(pyarrow.record_batch, each)) for each in trace.get_arrow_trace())
        rows = [each["w"].flatten().to_numpy().reshape(-1, model.n_dim) for each in draws]
        kept = np.concatenate([each[WARMUP + gap - 1 :: gap] for each in rows])
        return kept[: len(starts)], sum(each["n_steps"].to_numpy().sum() for each in stats)

    return call
