"""The special functions on vectors, from the formulas that the NumPy kernels use."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace

from tigon.backends.native.emit.vecmath.error_function import erf, erfc
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.toolchain.ir_builder import F32, F64, Val
from tigon.ops.math.special_formulas import FORMULAS

_ELEMENTARY = SimpleNamespace(
    **FUNCTIONS,
    where=Val.select,
    equal=Val.eq,
    rint=lambda x: x.intrinsic("rint"),
    sqrt=lambda x: x.intrinsic("sqrt"),
    copysign=lambda a, b: a.intrinsic("copysign", b),
)


def _in_float64(formula: Callable[..., Val]) -> Callable[..., Val]:
    return lambda *xs: formula(_ELEMENTARY, *[x.to(F64) for x in xs]).to(xs[0].dtype)


def _by_dtype(single: Callable[[Val], Val], double: Callable[..., Val]) -> Callable[..., Val]:
    return lambda x: single(x) if x.dtype == F32 else double(x)


SPECIAL = {name: _in_float64(formula) for name, formula in FORMULAS.items()}
SPECIAL |= {f.__name__: _by_dtype(f, SPECIAL[f.__name__]) for f in (erf, erfc)}
