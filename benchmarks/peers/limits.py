"""Builds `plain.c` and `spmd.ispc` for this CPU, and runs their kernels on OpenMP's threads."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from llvmlite import binding

from benchmarks.peers.trial import fastest

HERE = Path(__file__).parent
C_FLAGS = (
    *("-O3", "-march=native", "-fopenmp", "-fPIC"),
    *("-fno-math-errno", "-ffinite-math-only", "-fno-signed-zeros", "-fno-trapping-math"),
)
ISPC_FLAGS = ("-O3", "--pic", "--woff", "--opt=disable-assertions")
ISPC_TARGETS = {  # By the CPU's feature, the best first.
    "avx512bw": ("avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"),
    "avx2": ("avx2-i32x8", "avx2-i32x16", "avx2-i64x4", "avx2-i8x32"),
    "neon": ("neon-i32x4", "neon-i32x8"),
    "sse2": ("sse4-i32x4", "sse4-i32x8"),
}
KERNELS = {  # The result's dtype, and the members that a thread takes at a time.
    "mandelbrot": (np.int32, 2048),
    "kepler": (np.float64, 8192),
    "kepler_grad": (np.float64, 8192),
    "ode": (np.float64, 64),
    "primes": (np.int32, 1024),
    "collatz": (np.int64, 2048),
    "raymarch": (np.float32, 2048),
    "kdtree": (np.int32, 512),
    "heavy_tail": (np.int64, 512),
}
MAX_ARRAYS, CACHE_LINE = 3, 64


def prepare(workload: str, arrays: Sequence[np.ndarray], peer: str) -> Callable[[], np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        plain = _linked(Path(folder, "plain.so"), *C_FLAGS, HERE / "plain.c")
        libraries = [plain]
        if peer != "c":
            features = binding.get_host_cpu_features()
            targets = next(each for name, each in ISPC_TARGETS.items() if features.get(name))
            libraries = [_ispc(Path(folder), each, peer == "ispc_tuned") for each in targets]
    arrays = list(map(_aligned, arrays))
    dtype, chunk = KERNELS[workload]

    def calling(library: ctypes.CDLL) -> Callable[[], np.ndarray]:
        kernel, unused = getattr(library, workload), [None] * (MAX_ARRAYS - len(arrays))

        def call() -> np.ndarray:
            out = np.empty(len(arrays[0]), dtype)
            pointers = [ctypes.c_void_p(array.ctypes.data) for array in (out, *arrays)]
            plain.share(kernel, len(out), chunk, *pointers, *unused)
            return out

        return call

    return fastest(map(calling, libraries))


def _linked(library: Path, *arguments: str | Path) -> ctypes.CDLL:
    subprocess.run(["gcc", "-shared", *arguments, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def _ispc(folder: Path, target: str, is_tuned: bool) -> ctypes.CDLL:
    code, flags = folder / f"{target}.o", [*ISPC_FLAGS, f"--target={target}"]
    if is_tuned:
        flags.append("-DTUNED")
    subprocess.run(["ispc", *flags, HERE / "spmd.ispc", "-o", code], check=True)
    return _linked(code.with_suffix(".so"), code)


def _aligned(array: np.ndarray) -> np.ndarray:
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % CACHE_LINE :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy.reshape(array.shape)
