"""The family of elementwise ops: promotion, broadcasting, derivatives and batching, said once."""

from __future__ import annotations

import dis
import functools
import inspect
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core import subnormals
from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import Array, DType, bool_, float32
from tigon.core.primitive import PRIMITIVES, RESULTS, Attrs, Derivatives, Members, Op, Primitive
from tigon.core.quiet import quiet_context
from tigon.core.tensor import Tensor, wrap
from tigon.core.type_rules import (
    check_dtypes,
    check_operands,
)
from tigon.core.types import TensorType, broadcast_shapes, describe
from tigon.core.typing import ArrayLike
from tigon.ops.base.conversion import as_operand, asarray, common_dtype, promoted, promotion_key
from tigon.ops.base.shaping import broadcast_to, expand_dims, unbroadcast
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO, is_live, live_elements

# Sets of NumPy's dtype kinds.
FLOATS, INEXACT, INTEGERS, BITS = "f", "fc", "iu", "biu"
REALS, NUMBERS, ORDERED, ANY = "iuf", "iufc", "biuf", "biufc"


class Share(NamedTuple):
    """The slope of an op that chooses among its operands. Where it is zero, nothing flows."""

    part: Tensor


Slope = Tensor | Share | float
Partial = Callable[..., Slope]

_MIN_BRANCHLESS_SIZE = 2048
_buffer_of = operator.attrgetter("_buffer")


def align(x: Tensor, batched: bool) -> Tensor:
    """Let a shared operand broadcast against operands that end in a batch axis."""
    return x if batched or not x.ndim else expand_dims(x, -1)


def _parameters_read(function: Callable[..., Any]) -> list[int] | None:
    """The positions of the parameters that a function's code names. None if there is no telling."""
    if not inspect.isfunction(function) or function.__code__.co_flags & inspect.CO_VARARGS:
        return None
    code = function.__code__
    operands = [instruction.argval for instruction in dis.get_instructions(code)]
    # From Python 3.13 on, one instruction may load two names.
    names = [name for each in operands for name in (each if type(each) is tuple else [each])]
    return [i for i, name in enumerate(code.co_varnames[: code.co_argcount]) if name in names]


def _named(name: str) -> Primitive:
    return PRIMITIVES[name]


class Elementwise(Primitive):
    """Its operands have one dtype, of the given kinds, and broadcast as in NumPy.

    The result has that dtype too, or else `result`. An op that is defined for one dtype alone
    names it as `only`.

    Each of `partials` takes the result and the operands, and gives the derivative with respect to
    one operand: a tensor, a Python number, a `Share`, or a boolean tensor for "chosen here alone".
    Forward and reverse mode are both built from them, so the two cannot disagree.
    """

    def __init__(
        self,
        name: str,
        kinds: str,
        *partials: Partial | None,
        numpy: Callable[..., Any] | None = None,
        result: DType | None = None,
        only: DType | None = None,
    ) -> None:
        self._kernel = numpy or getattr(np, name)
        super().__init__(name, infer=self._result_type, numpy=self._kernel, batch=self._batch)
        self._kinds, self._partials, self._result = kinds, partials, result
        self._only = only
        self._operand_dtype = functools.cache(self._promote)
        # A ufunc knows its arity. Any other kernel has a partial or a parameter for each operand.
        self.arity: int = (
            getattr(self._kernel, "nin", 0)
            or len(partials)
            or len(inspect.signature(self._kernel).parameters)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Users hold these as functions, so a copy or a pickle is the op itself."""
        return _named, (self.name,)

    def __call__(self, *values: ArrayLike) -> Tensor:
        if len(values) != self.arity:  # NumPy would take one more for `out`, and write to it.
            raise TypeError(f"{self.name}: expected {self.arity} operand(s), got {len(values)}")
        if (ready := self._without_promotion(values)) is not None:
            return chain.get().apply(self, ready, {})[0]
        operands = [as_operand(value) for value in values]
        try:
            dtype = self._operand_dtype(*map(promotion_key, operands))
        except TypeError as error:
            described = describe(asarray(operand).type for operand in operands)
            raise TypeError(f"{self.name}: {error}, got {described}") from None
        return apply_one(self, *[asarray(operand, dtype) for operand in operands])

    def _without_promotion(self, values: Sequence[Any]) -> Sequence[Tensor] | None:
        """The short path: eager tensors of one dtype that needs no promotion, and Python floats."""
        dtype, has_floats = None, False
        for value in values:
            if type(value) is float:
                has_floats = True
            elif type(value) is not Tensor:
                return None
            elif dtype is None:
                dtype = value._buffer.dtype
            elif value._buffer.dtype is not dtype:
                return None
        if dtype is None or dtype.kind not in self._kinds:
            return None
        if not has_floats:
            return values
        if dtype.kind != "f":
            return None
        constant, run = chain.get().constant, quiet_context().run
        return [constant(run(np.array, x, dtype)) if type(x) is float else x for x in values]

    def _promote(self, *keys: Any) -> DType:
        dtype = common_dtype(keys)
        if dtype.kind in self._kinds:
            return dtype
        if dtype.kind == "c":
            raise TypeError("expected real numbers")
        if self._kinds in (FLOATS, INEXACT):
            return np.promote_types(dtype, float32)
        raise TypeError(f"expected {'integers' if dtype.kind == 'f' else 'numbers'}")

    def _result_type(self, /, *types: TensorType) -> TensorType:
        if len(types) != self.arity:
            raise TypeError(
                f"{self.name}: wrong operands or attributes: "
                f"expected {self.arity} operand(s), got {len(types)}"
            )
        return TensorType(self._result_dtype(types), broadcast_shapes(self.name, types))

    def _result_dtype(self, types: Sequence[TensorType]) -> DType:
        check_dtypes(self.name, self._kinds, *types)
        if self._only is not None:
            check_operands(self.name, types[0].dtype == self._only, *types)
        return types[0].dtype if self._result is None else self._result

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        context = subnormals.kernel_context()
        try:
            if len(inputs) == 2:  # Unpacking costs as much as a small kernel.
                a, b = inputs
                return (wrap(context.run(self._kernel, a._buffer, b._buffer)),)
            return (wrap(context.run(self._kernel, *map(_buffer_of, inputs))),)
        except ValueError:
            pass  # The type rule, skipped for speed, has the better message.
        return super().run(inputs, attrs)

    def _batch(self, members: Members, batched: Sequence[bool], *inputs: Tensor) -> Tensor:
        return apply_one(self, *map(align, inputs, batched))

    def passes_derivative(self, index: int) -> bool:
        return index < len(self._partials) and self._partials[index] is not None

    def vjp_reads(self, active: tuple[bool, ...]) -> Container[int] | None:
        """What the partials name: `lambda y, x: 1 - y * y` lets a tape drop `x`."""
        reads: set[int] = set()
        for partial, flag in zip(self._partials, active, strict=False):
            if flag and partial is not None:
                if (mentioned := _parameters_read(partial)) is None:
                    return None
                reads.update(position - 1 if position else RESULTS for position in mentioned)
        return reads

    def _chain_rule(self, op: Op, index: int, derivative: Tensor) -> Tensor:
        partial = self._partials[index]
        assert partial is not None
        return times_slope(derivative, partial(*op.outputs, *op.inputs))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        terms = [
            self._chain_rule(op, index, tangent)
            for index, tangent in enumerate(tangents)
            if tangent is not None and self.passes_derivative(index)
        ]
        return [broadcast_to(sum(terms[1:], terms[0]), op.outputs[0]._shape)]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        (cotangent,) = cotangents
        assert cotangent is not None
        terms: list[Tensor | None] = [None] * len(wanted)
        for index, partial in enumerate(self._partials):
            if wanted[index] and partial is not None:
                term, x = self._chain_rule(op, index, cotangent), op.inputs[index]
                has_shape = type(term) is Tensor and term._buffer.shape == x.type.shape
                terms[index] = term if has_shape else unbroadcast(term, x)
        return terms


def _select(condition: Array, a: Array, b: Array) -> Array:
    """`where`, by bit operations on large arrays. NumPy's branches on each element, which is slow
    unless the CPU can predict the condition."""
    if condition.size < _MIN_BRANCHLESS_SIZE or a.itemsize > 8:  # No integer is wider.
        return np.where(condition, a, b)
    bits = f"u{a.itemsize}"
    first, second = a.view(bits), b.view(bits)
    chosen: Array = ((first ^ second) * condition) ^ second
    return chosen.view(a.dtype)


def _scale(a: Array, b: Array) -> Array:
    product = a * b
    return _select((a != 0) & (b != 0), product, np.zeros((), product.dtype))


# A product in which zero times anything is zero, as in `0 * log(0)`.
scale = Elementwise("scale", INEXACT, lambda y, a, b: b, lambda y, a, b: a, numpy=_scale)


def _chain(derivative: Array, slope: Array) -> Array:
    product, live = derivative * slope, live_elements(derivative)
    product += 0  # This makes -0.0 into 0.0.
    if np.count_nonzero(live) == live.size:
        return product
    return _select(live, product, np.array(STRUCTURAL_ZERO, product.dtype))


class _Chain(Elementwise):
    """The product in the chain rule, which keeps structural zeros. It is one op for eager speed."""

    def _chain_rule(self, op: Op, index: int, derivative: Tensor) -> Tensor:
        if index == 1:
            derivative = where(is_live(op.inputs[0]), derivative, STRUCTURAL_ZERO)
        return super()._chain_rule(op, index, derivative)


chain_p = _Chain("chain", INEXACT, lambda y, d, slope: slope, lambda y, d, slope: d, numpy=_chain)


def times_slope(derivative: Tensor, slope: Slope) -> Tensor:
    """One step of the chain rule, for a tangent or a cotangent."""
    if type(slope) is int and slope == 1:
        return derivative
    if isinstance(slope, Tensor):
        if slope.dtype == bool_:
            return where(slope, derivative, STRUCTURAL_ZERO)
        return chain_p(derivative, slope)
    if isinstance(slope, Share):
        return chain_p(times_slope(derivative, slope.part != 0), slope.part)
    return chain_p(derivative, float(slope))


class _Where(Elementwise):
    def _result_dtype(self, types: Sequence[TensorType]) -> DType:
        condition, a, b = types
        check_operands(self.name, condition.dtype == bool_ and a.dtype == b.dtype, *types)
        return a.dtype


where_p = _Where("where", ANY, None, lambda y, c, a, b: c, lambda y, c, a, b: ~c, numpy=_select)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """`x1` where the condition holds, and `x2` elsewhere."""
    return apply_one(where_p, asarray(condition, bool_), *promoted(x1, x2))


identity_p = Elementwise("identity", ANY, lambda y, x: 1, numpy=lambda x: x)
stop_gradient_p = Elementwise("stop_gradient", ANY, numpy=lambda x: x)

# What a variable holds after an assignment: the new value, with the derivative of the old. A tape
# outside a staged function thus sees every read of the variable, as it would in eager code.
assigned_p = Elementwise("assigned", ANY, None, lambda y, new, old: 1, numpy=lambda new, old: new)
