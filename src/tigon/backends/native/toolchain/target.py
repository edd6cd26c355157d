"""The machine that code is generated for."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tigon.backends.native.toolchain import binding, settings

# What each value of TIGON_MAX_ISA allows: the levels x86-64-v2 and x86-64-v3, and everything.
_SSE = frozenset(
    ("64bit", "cmov", "cx8", "cx16", "fxsr", "mmx", "sahf", "popcnt", "crc32")
) | frozenset(("sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2"))
_AVX2 = _SSE | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "xsave"}
_LIMITS = {"sse": _SSE, "avx2": _AVX2, "avx512": None}


class Target(NamedTuple):
    """All in LLVM's names."""

    triple: str
    cpu: str
    features: frozenset[str]
    absent: frozenset[str] = frozenset()
    """Features to do without, even if the name of the CPU implies them."""
    is_hasty: bool = False
    """Whether to pick instructions and registers in one pass, in a sixth of the time."""

    @property
    def flags(self) -> str:
        signed = [f"+{name}" for name in self.features] + [f"-{name}" for name in self.absent]
        return ",".join(sorted(signed))


@functools.cache
def host() -> Target:
    """This CPU, less what `TIGON_MAX_ISA` rules out."""
    triple, known = binding.triple(), binding.cpu_features()
    present = frozenset(name for name in known if known[name])
    limit = _LIMITS.get(settings.max_isa(_LIMITS) or "")
    if limit is not None and triple.startswith("x86"):
        present &= limit
    return Target(triple, binding.cpu_name(), present, frozenset(known) - present)
