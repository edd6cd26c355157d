"""The elementary functions, by the name of NumPy's ufunc."""

from collections.abc import Callable

from tigon.backends.native.emit.vecmath.exponential import exp, expm1
from tigon.backends.native.emit.vecmath.hyperbolic import (
    arccosh,
    arcsinh,
    arctanh,
    cosh,
    sinh,
    tanh,
)
from tigon.backends.native.emit.vecmath.hypotenuse import hypot
from tigon.backends.native.emit.vecmath.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from tigon.backends.native.emit.vecmath.logarithm import log, log1p, log2, log10
from tigon.backends.native.emit.vecmath.powers import power
from tigon.backends.native.emit.vecmath.trigonometric import cos, sin, tan
from tigon.backends.native.toolchain.ir_builder import Val

FUNCTIONS: dict[str, Callable[..., Val]] = {
    "sin": sin,
    "cos": cos,
    "tan": tan,
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "log2": log2,
    "log10": log10,
    "power": power,
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "arcsin": arcsin,
    "arccos": arccos,
    "arctan": arctan,
    "arctan2": arctan2,
    "arcsinh": arcsinh,
    "arccosh": arccosh,
    "arctanh": arctanh,
    "hypot": hypot,
}
