"""The machine that code is generated for. Emitters and planners know it only as a `Target`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from tigon.backends.native.toolchain import binding, settings

CACHE_LINE = 64
"""In bytes. The runtime aligns blocks to it, so it is the same for every target."""

# What each value of TIGON_MAX_ISA allows: the levels x86-64-v2 and x86-64-v3, and everything.
_SSE = frozenset(
    ("64bit", "cmov", "cx8", "cx16", "fxsr", "mmx", "sahf", "popcnt", "crc32")
) | frozenset(("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2"))
_AVX2 = _SSE | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "xsave"}
_ISA_LEVELS = {"sse": _SSE, "avx2": _AVX2, "avx512": None}

_AARCH64 = "aarch64", "arm64"  # How its triples begin.


class Target(NamedTuple):
    """A CPU, in LLVM's names, and the registers and caches to plan for. `describe_cpu` makes one.

    Code is right whatever is planned for: LLVM splits a vector that no register holds.
    """

    triple: str
    cpu: str
    features: frozenset[str]
    absent: frozenset[str]
    """Features to do without, even if the name of the CPU implies them."""
    vector_bytes: int
    vector_registers: int
    # The first two are the smallest that are common, so code suits any CPU with these features.
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    l3_bytes: int = 24 << 20

    @property
    def flags(self) -> str:
        """The features as LLVM takes them: `+avx2,-avx512f`."""
        signed = [f"+{name}" for name in self.features] + [f"-{name}" for name in self.absent]
        return ",".join(sorted(signed))

    @property
    def object_format(self) -> tuple[str, str, str]:
        """The triple, relocation model and code model of object files that can be linked here."""
        if "windows" in self.triple:
            # LLVM's linker there may put sections over 2 GB apart, which COFF cannot express.
            return f"{self.triple}-elf", "static", "large"
        return self.triple, "pic", "small"

    @property
    def description(self) -> str:
        """Every field, in a text that is the same in each process."""
        return ascii([sorted(field) if isinstance(field, frozenset) else field for field in self])

    @property
    def has_avx512(self) -> bool:
        return "avx512f" in self.features

    @property
    def has_masked_gathers(self) -> bool:
        """Whether the hardware gathers and scatters under a mask."""
        return self.has_avx512

    @property
    def has_mask_registers(self) -> bool:
        return self.has_avx512

    @property
    def has_multiply_add(self) -> bool:
        """Whether an instruction gives `a * b + c`, rounded once."""
        return "fma" in self.features or not self.triple.startswith("x86")

    @property
    def fuses_unmarked_products(self) -> bool:
        """Whether LLVM fuses a sum that is marked `contract` even with a product that is not."""
        return self.triple.startswith(_AARCH64)

    def lanes(self, dtype: np.dtype[Any]) -> int:
        """How many elements fill a vector register."""
        return self.vector_bytes // dtype.itemsize

    def limited_to(self, isa: str) -> Target:
        """This CPU without the x86 features beyond "sse", "avx2" or "avx512"."""
        allowed = _ISA_LEVELS[isa]
        if allowed is None or not self.triple.startswith("x86"):
            return self
        dropped = self.features - allowed
        return describe_cpu(self.triple, self.cpu, self.features - dropped, self.absent | dropped)


def describe_cpu(
    triple: str, cpu: str, features: frozenset[str], absent: frozenset[str] = frozenset()
) -> Target:
    """The target that makes full use of a CPU with these features."""
    if "avx512f" in features:
        vector_bytes, registers = 64, 32
    elif "avx2" in features:
        vector_bytes, registers = 32, 16
    else:  # AArch64 is known by its triple, since LLVM lists no features on Apple silicon.
        vector_bytes, registers = 16, 32 if triple.startswith(_AARCH64) else 16
    return Target(triple, cpu, features, absent, vector_bytes, registers)


@functools.cache
def host_target() -> Target:
    """This CPU, less what `TIGON_MAX_ISA` rules out."""
    known = binding.cpu_features()
    present = frozenset(name for name in known if known[name])
    target = describe_cpu(binding.triple(), binding.cpu_name(), present, frozenset(known) - present)
    isa = settings.max_isa(_ISA_LEVELS)
    return target if isa is None else target.limited_to(isa)
