"""Exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math

from tigon.ops.arithmetic import sqrt
from tigon.ops.elementwise import FLOATS, Elementwise

exp = Elementwise("exp", FLOATS, lambda y, x: y)
expm1 = Elementwise("expm1", FLOATS, lambda y, x: exp(x))
log1p = Elementwise("log1p", FLOATS, lambda y, x: 1 / (1 + x))
log2 = Elementwise("log2", FLOATS, lambda y, x: (1 / math.log(2)) / x)
log10 = Elementwise("log10", FLOATS, lambda y, x: (1 / math.log(10)) / x)
hypot = Elementwise("hypot", FLOATS, lambda y, a, b: a / y, lambda y, a, b: b / y)

sin: Elementwise = Elementwise("sin", FLOATS, lambda y, x: cos(x))
cos: Elementwise = Elementwise("cos", FLOATS, lambda y, x: -sin(x))
tan = Elementwise("tan", FLOATS, lambda y, x: 1 + y * y)
asin = Elementwise("arcsin", FLOATS, lambda y, x: 1 / sqrt((1 - x) * (1 + x)))
acos = Elementwise("arccos", FLOATS, lambda y, x: -1 / sqrt((1 - x) * (1 + x)))
atan = Elementwise("arctan", FLOATS, lambda y, x: 1 / (1 + x * x))
atan2 = Elementwise(
    "arctan2", FLOATS, lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)
)

sinh: Elementwise = Elementwise("sinh", FLOATS, lambda y, x: cosh(x))
cosh: Elementwise = Elementwise("cosh", FLOATS, lambda y, x: sinh(x))
tanh = Elementwise("tanh", FLOATS, lambda y, x: 1 - y * y)
asinh = Elementwise("arcsinh", FLOATS, lambda y, x: 1 / hypot(x, 1))
acosh = Elementwise("arccosh", FLOATS, lambda y, x: 1 / (sqrt(x - 1) * sqrt(x + 1)))
atanh = Elementwise("arctanh", FLOATS, lambda y, x: 1 / ((1 - x) * (1 + x)))
