"""Ops on each element."""

from __future__ import annotations

import math
from typing import Any

import tigon as tg
from keras_tigon.src.ops.slices import joining, on_values, scaling
from keras_tigon.src.tensors import Op, binary, convert_to_tensor, floats, inexact, promote, unary
from tigon import Tensor, tf

abs = absolute = on_values(unary(lambda x: x if x.dtype.kind == "b" else tg.abs(x)))
arccos = inexact(tg.acos)
arccosh = inexact(tg.acosh)
arcsin = on_values(inexact(tg.asin))
arcsinh = on_values(inexact(tg.asinh))
arctan = on_values(inexact(tg.atan))
arctanh = on_values(inexact(tg.atanh))
bitwise_invert = bitwise_not = unary(tg.bitwise_invert)
ceil = on_values(inexact(tg.ceil))
conj = conjugate = on_values(unary(tg.conj))
copy = on_values(unary(lambda x: x & x if x.dtype.kind == "b" else tg.positive(x)))
cos = inexact(tg.cos)
cosh = inexact(tg.cosh)
exp = inexact(tg.exp)
expm1 = on_values(inexact(tg.expm1))
floor = on_values(inexact(tg.floor))
imag = on_values(unary(tg.imag))
isfinite = unary(tg.isfinite)
isinf = unary(tg.isinf)
isnan = unary(tg.isnan)
isneginf = unary(lambda x: tg.isinf(x) & (x < 0))
isposinf = unary(lambda x: tg.isinf(x) & (x > 0))
isreal = unary(lambda x: tg.imag(x) == 0)
log = inexact(tg.log)
log10 = inexact(tg.log10)
log1p = on_values(inexact(tg.log1p))
log2 = inexact(tg.log2)
logical_not = unary(lambda x: ~tg.astype(x, tg.bool))
negative = on_values(unary(tg.negative))
real = on_values(unary(tg.real))
reciprocal = inexact(tg.reciprocal)
sign = on_values(unary(tg.sign))
signbit = inexact(tg.signbit)
sin = on_values(inexact(tg.sin))
sinc = inexact(
    lambda x: tg.where(x == 0, 1, tg.sin(math.pi * x) / tg.where(x == 0, 1, math.pi * x))
)
sinh = on_values(inexact(tg.sinh))
sqrt = on_values(inexact(tg.sqrt))
square = on_values(unary(lambda x: tg.square(tg.astype(x, tg.int32) if x.dtype.kind == "b" else x)))
tan = on_values(inexact(tg.tan))
tanh = on_values(inexact(tg.tanh))
trunc = unary(tg.trunc)

add = joining(binary(tg.add))
arctan2 = binary(tg.atan2, float)
bitwise_and = binary(tg.bitwise_and)
bitwise_left_shift = left_shift = binary(tg.bitwise_left_shift)
bitwise_or = binary(tg.bitwise_or)
bitwise_right_shift = right_shift = binary(tg.bitwise_right_shift)
bitwise_xor = binary(tg.bitwise_xor)
copysign = binary(tg.copysign, float)
divide = true_divide = scaling(binary(tg.divide, float), commutes=False)
divide_no_nan = binary(tf.math.divide_no_nan, float)
equal = binary(tg.equal)
floor_divide = binary(tg.floor_divide)
greater = binary(tg.greater)
greater_equal = binary(tg.greater_equal)
heaviside = binary(lambda x, y: tg.where(x == 0, y, tg.maximum(tg.sign(x), 0)), float)
hypot = binary(tg.hypot, float)
ldexp = binary(lambda x, y: x * 2**y, float)
less = binary(tg.less)
less_equal = binary(tg.less_equal)
logaddexp = binary(tg.logaddexp, float)
logaddexp2 = binary(
    lambda x, y: tg.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2), float
)
maximum = joining(binary(tf.maximum))  # At a tie the gradient goes as it does on TensorFlow.
minimum = joining(binary(tf.minimum))
mod = binary(tg.remainder, int)
multiply = scaling(binary(tg.multiply), commutes=True)
nextafter = binary(tg.nextafter, float)
not_equal = binary(tg.not_equal)
subtract = joining(binary(tg.subtract))


def _logical(function: Op) -> Op:
    return lambda x1, x2: function(tg.astype(x1, tg.bool), tg.astype(x2, tg.bool))


logical_and = _logical(tg.logical_and)
logical_or = _logical(tg.logical_or)
logical_xor = _logical(tg.logical_xor)


def power(x1: Any, x2: Any) -> Tensor:
    base, exponent = promote(x1, x2)
    return base ** (x2 if type(x2) in (int, float) else exponent)  # `x ** 2` is a cheap square.


def _gcd(x: Tensor, y: Tensor) -> Any:
    def step(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return tg.where(b == 0, a, b), a % tg.where(b == 0, 1, b)

    start = tuple(tg.broadcast_arrays(tg.abs(x), tg.abs(y)))
    return tf.while_loop(lambda _, b: tg.any(b != 0), step, start)[0]


gcd = binary(_gcd)
lcm = binary(lambda x, y: tg.abs(x // tg.maximum(_gcd(x, y), 1) * y))


def i0(x: Any) -> Tensor:
    """The mean of `exp(x cos t)`. On so smooth a period, few points give every digit."""
    tensor, points = floats(x), 128
    cosines = tg.cos((tg.arange(points) + 0.5) * (math.pi / points))
    return tg.astype(tg.mean(tg.exp(tensor[..., None] * cosines), -1), tensor.dtype)


@on_values
def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    tensor = convert_to_tensor(x)
    tensor = tg.astype(tensor, tg.int32) if tensor.dtype.kind == "b" else tensor
    tensor = tensor if x_max is None else minimum(tensor, x_max)
    return tensor if x_min is None else maximum(tensor, x_min)


@on_values
def round(x: Any, decimals: int = 0) -> Tensor:
    tensor = convert_to_tensor(x)
    if not decimals or (decimals > 0 and tensor.dtype.kind != "f"):
        return tg.round(tensor)
    unit = 10.0 ** max(decimals, -decimals)
    rounded = tg.round(tensor * unit) / unit if decimals > 0 else tg.round(tensor / unit) * unit
    return tg.astype(rounded, tensor.dtype)


def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = promote(x1, x2, at_least=float)
    close = ((tg.abs(a - b) <= atol + rtol * tg.abs(b)) & tg.isfinite(b)) | (a == b)
    return close | (tg.isnan(a) & tg.isnan(b)) if equal_nan else close


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    if (tensor := convert_to_tensor(x)).dtype.kind != "f":
        return tensor
    limits = tg.finfo(tensor.dtype)
    result = tg.where(tensor == tg.inf, limits.max if posinf is None else posinf, tensor)
    result = tg.where(tensor == -tg.inf, limits.min if neginf is None else neginf, result)
    return tg.where(tg.isnan(tensor), nan, result)


def where(condition: Any, x1: Any = None, x2: Any = None) -> Tensor:
    chosen = tg.astype(condition, tg.bool)
    if x1 is None and x2 is None:
        return tg.astype(tg.stack(tg.nonzero(chosen)), tg.int32)
    return tg.where(chosen, *promote(x1, x2))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    *choices, result = promote(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result
