"""Elementary functions as inline vector code. LLVM's own intrinsics become one C call per lane.

Each takes float32 or float64 values of one type, with any number of lanes. Results are within
4 ulp of NumPy's, special values follow C99, and no lane's result depends on another lane.
Polynomials are minimax fits by Remez's exchange, weighted for the function's relative error.
"""

from collections.abc import Callable

from tigon.backends.native.llvm import Val
from tigon.backends.native.vecmath.exponential import exp, expm1
from tigon.backends.native.vecmath.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from tigon.backends.native.vecmath.hypotenuse import hypot
from tigon.backends.native.vecmath.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from tigon.backends.native.vecmath.logarithm import log, log1p, log2, log10
from tigon.backends.native.vecmath.powers import power
from tigon.backends.native.vecmath.trigonometric import cos, sin, tan

__all__ = ["FUNCTIONS"]

#: By the name of NumPy's ufunc.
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
