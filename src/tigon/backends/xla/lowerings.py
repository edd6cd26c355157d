"""The table of lowerings: for each primitive, what its NumPy kernel does, in JAX.

A lowering takes the operands and the attributes. Ops that raise or change a stack need more than
that, and are in `jax_function`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tigon.core.dtypes import DType, bool_, float64, uint32, uint64
from tigon.core.types import Shape
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO
from tigon.ops.linalg.products import Labels
from tigon.ops.math.special_formulas import FORMULAS
from tigon.ops.random.threefry import encrypt

JaxValue: TypeAlias = Any
"""A JAX array, or a NumPy array if its value is known while tracing."""

# fmt: off
_AS_IN_NUMPY = (
    "add", "subtract", "multiply", "divide", "negative", "absolute", "copysign",
    "nextafter", "maximum", "minimum", "sqrt", "hypot", "floor", "ceil", "trunc", "rint",
    "equal", "not_equal", "less", "less_equal", "where", "imag",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift",
    "exp", "expm1", "log", "log2", "log10", "logaddexp",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh",
)
# fmt: on


def _convert(x: JaxValue, *, dtype: DType) -> JaxValue:
    if dtype == bool_:
        return x != 0
    # XLA saturates a float that an integer type cannot hold, and gives zero for NaN.
    return lax.convert_element_type(jnp.real(x) if dtype.kind != "c" else x, dtype)


def _divide_floats(a: JaxValue, b: JaxValue) -> tuple[JaxValue, JaxValue]:
    """Python's `divmod`, which works from the exact remainder."""
    a, b = jnp.broadcast_arrays(a, b)
    rest = lax.rem(a, b)
    wraps = (rest != 0) & ((rest < 0) != (b < 0))
    near = (a - rest) / b - wraps.astype(a.dtype)
    whole = jnp.floor(near)
    whole = jnp.where(near - whole > 0.5, whole + 1, whole)
    whole = jnp.where(near == 0, jnp.copysign(near, a / b), whole)
    rest = jnp.where(rest == 0, jnp.copysign(rest, b), jnp.where(wraps, rest + b, rest))
    return jnp.where(b == 0, a / b, whole), rest


def _floor_divide(a: JaxValue, b: JaxValue) -> JaxValue:
    if a.dtype.kind == "f":
        return _divide_floats(a, b)[0]
    return jnp.where(b == 0, 0, jnp.floor_divide(a, b))


def _remainder(a: JaxValue, b: JaxValue) -> JaxValue:
    if a.dtype.kind == "f":
        return _divide_floats(a, b)[1]
    return jnp.where(b == 0, 0, jnp.remainder(a, b))


def _power(a: JaxValue, b: JaxValue) -> JaxValue:
    a, b = jnp.broadcast_arrays(a, b)
    if a.dtype.kind in "fc":
        return lax.pow(a, b)

    def by_squaring(state: Sequence[JaxValue]) -> Sequence[JaxValue]:
        result, base, exponent = state
        return jnp.where(exponent & 1, result * base, result), base * base, exponent >> 1

    start = jnp.ones_like(a), a, jnp.maximum(b, 0)
    return lax.while_loop(lambda state: state[2].any(), by_squaring, start)[0]


def _log1p(x: JaxValue) -> JaxValue:
    """XLA's is over 100 ulps out near -0.4. The quotient undoes the rounding of `1 + x`."""
    if x.dtype != float64:
        return jnp.log1p(x)
    whole = 1 + x
    return jnp.where((whole == 1) | (x == np.inf), x, jnp.log(whole) * (x / (whole - 1)))


def _arctanh(x: JaxValue) -> JaxValue:
    return (_log1p(x) - _log1p(-x)) / 2 if x.dtype == float64 else jnp.arctanh(x)


def _is_live(x: JaxValue) -> JaxValue:
    bits = np.dtype(f"i{x.real.dtype.itemsize}")
    return lax.bitcast_convert_type(x.real, bits) != np.iinfo(bits).min


def _mark_live(live: JaxValue, x: JaxValue, absorbs: bool) -> JaxValue:
    """By choosing, since XLA takes `x + 0` for `x`."""
    if x.dtype.kind == "c":
        return lax.complex(_mark_live(live, x.real, absorbs), _mark_live(live, x.imag, absorbs))
    zero = jnp.where(live, x.dtype.type(0), x.dtype.type(STRUCTURAL_ZERO))
    return jnp.where((x == 0) | ~live if absorbs else x == 0, zero, x)


def _threefry(key: JaxValue, counter: JaxValue) -> JaxValue:
    low, high = encrypt(*[(x.astype(uint32), (x >> 32).astype(uint32)) for x in (key, counter)])
    return low.astype(uint64) | (high.astype(uint64) << 32)


def _formula(name: str, *operands: JaxValue) -> JaxValue:
    return FORMULAS[name](jnp, *[x.astype(float64) for x in operands]).astype(operands[0].dtype)


def _sizes(sizes: Shape, operands: Sequence[JaxValue]) -> tuple[int, ...]:
    """The sizes as integers. An operand is a stack's capacity, which is known while tracing."""
    return join_sizes(sizes, map(int, operands))


def _slice(x: JaxValue, *operands: JaxValue, axis: int, sizes: Shape, step: int) -> JaxValue:
    start, count = _sizes(sizes, operands)
    if not count:
        return lax.slice_in_dim(x, 0, 0, axis=axis)
    first, last = sorted((start, start + (count - 1) * step))
    window = lax.slice_in_dim(x, first, last + 1, abs(step), axis)
    return window if step > 0 else lax.rev(window, [axis])


def _pad(x: JaxValue, *operands: JaxValue, axis: int, sizes: Shape, step: int) -> JaxValue:
    start, total = _sizes(sizes, operands)
    if not x.shape[axis]:
        return jnp.zeros((*x.shape[:axis], total, *x.shape[axis + 1 :]), x.dtype)
    first, last = sorted((start, start + (x.shape[axis] - 1) * step))
    widths = [(0, 0, 0)] * x.ndim
    widths[axis] = (first, total - last - 1, abs(step) - 1)
    return lax.pad(x if step > 0 else lax.rev(x, [axis]), np.zeros((), x.dtype), widths)


def _dot(a: JaxValue, b: JaxValue, *, labels: Labels) -> JaxValue:
    left, right, out = labels
    inner = [label for label in left if label not in out]
    both = [label for label in left if label in right and label in out]
    axes = [([*map(left.index, group)], [*map(right.index, group)]) for group in (inner, both)]
    # Without this, GPUs and TPUs round the operands to fewer bits.
    product = lax.dot_general(a, b, axes, precision=lax.Precision.HIGHEST)
    order = both + [label for label in left + right if label not in inner + both]
    return lax.transpose(product, [order.index(label) for label in out])


def _reduce(name: str, x: JaxValue, *, axes: tuple[int, ...]) -> JaxValue:
    if x.dtype == bool_:
        return (jnp.all if name in ("prod", "min") else jnp.any)(x, axes)
    if name in ("sum", "prod"):
        return getattr(jnp, name)(x, axes, dtype=x.dtype)
    limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
    lowest, highest = (-np.inf, np.inf) if limits is None else (limits.min, limits.max)
    initial = highest if name == "min" else lowest
    result = getattr(jnp, name)(x, axes, initial=x.dtype.type(initial))
    # XLA's vectorised reductions may lose a NaN.
    return result if limits else jnp.where(jnp.isnan(x).any(axes), np.nan, result)


def _recurrence(factors: JaxValue, terms: JaxValue, *, axis: int) -> JaxValue:
    """In order, since a product of many factors may overflow where the result does not."""
    if not terms.shape[axis]:
        return terms
    weights, rows = (jnp.moveaxis(x, axis, 0) for x in (factors, terms))

    def step(previous: JaxValue, pair: Sequence[JaxValue]) -> tuple[JaxValue, JaxValue]:
        return (current := pair[1] + pair[0] * previous), current

    later = lax.scan(step, rows[0], (weights[1:], rows[1:]))[1]
    return jnp.moveaxis(jnp.concatenate([rows[:1], later]), 0, axis)


def _cumulative_prod(x: JaxValue, *, axis: int) -> JaxValue:
    if x.dtype.kind not in "fc" or not x.shape[axis]:
        return jnp.cumprod(x, axis, x.dtype)
    rows = jnp.moveaxis(x, axis, 0)
    later = lax.scan(lambda previous, row: (previous * row,) * 2, rows[0], rows[1:])[1]
    return jnp.moveaxis(jnp.concatenate([rows[:1], later]), 0, axis)


def _searchsorted(table: JaxValue, values: JaxValue, *, side: str) -> JaxValue:
    search = functools.partial(jnp.searchsorted, side=side)
    for _ in table.shape[1:]:
        search = jax.vmap(search, -1, -1)
    return search(table, values).astype(np.int64)


def _fourier(z: JaxValue, *, axis: int, inverse: bool) -> JaxValue:
    if not z.size:
        return z
    return jnp.fft.ifft(z, axis=axis, norm="forward") if inverse else jnp.fft.fft(z, axis=axis)


def _first(x: JaxValue, *_: JaxValue, **attrs: Any) -> JaxValue:
    return x


LOWERINGS: dict[str, Callable[..., JaxValue]] = {
    **{name: getattr(jnp, name) for name in _AS_IN_NUMPY},
    **{name: functools.partial(_formula, name) for name in FORMULAS},
    **{name: functools.partial(_reduce, name) for name in ("sum", "prod", "max", "min", "any")},
    **dict.fromkeys(("identity", "stop_gradient", "assigned", "loosen"), _first),
    "const": lambda *, value: value,
    "dim": lambda x, *, axis: np.array(x.shape[axis], np.int64),
    "convert": _convert,
    "bitcast": lambda x, *, dtype: lax.bitcast_convert_type(x, dtype),
    "complex": lambda re, im: lax.complex(*jnp.broadcast_arrays(re, im)),
    "scale": lambda a, b: jnp.where((a == 0) | (b == 0), 0, a * b),
    "chain": lambda a, b: _mark_live(_is_live(a), a * b, absorbs=True),
    "is_live": _is_live,
    "mark_live": functools.partial(_mark_live, absorbs=True),
    "restore_live": functools.partial(_mark_live, absorbs=False),
    "sign": lambda x: jnp.where(x == 0, 0, jnp.sign(x)),  # NumPy drops the sign of -0.0.
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "log1p": _log1p,
    "arctanh": _arctanh,
    "logistic": lambda x: 1 / (1 + jnp.exp(-x)),
    "threefry": _threefry,
    "iota": lambda *operands, sizes: lax.iota(np.int64, *_sizes(sizes, operands)),
    "reshape": lambda x, *operands, sizes: jnp.reshape(x, _sizes(sizes, operands)),
    "broadcast": lambda x, *operands, sizes: jnp.broadcast_to(x, _sizes(sizes, operands)),
    "transpose": lambda x, *, axes: lax.transpose(x, axes),
    "concat": lambda *parts, axis: lax.concatenate(parts, axis),
    "slice": _slice,
    "pad": _pad,
    "dot": _dot,
    "cumulative_sum": lambda x, *, axis: jnp.cumsum(x, axis, x.dtype),
    "cumulative_prod": _cumulative_prod,
    "recurrence": _recurrence,
    "sort": lambda x, *, axis: jnp.sort(x, axis, stable=True),
    "argsort": lambda x, *, axis: jnp.argsort(x, axis, stable=True).astype(np.int64),
    "searchsorted": _searchsorted,
    "fourier": _fourier,
}
