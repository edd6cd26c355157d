"""Gives tensors and variables their operators and methods. Importing this module does it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core import subnormals
from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.dtypes import SUPPORTED, as_dtype, bool_
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.ops.array.indexing import getitem
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype, is_weak, storable
from tigon.ops.base.elementwise import Elementwise, identity_p
from tigon.ops.base.shaping import conform, permute_dims
from tigon.ops.linalg.products import matmul, matrix_transpose
from tigon.ops.math import arithmetic, reductions
from tigon.ops.math.complex_numbers import conj, imag, real
from tigon.ops.surface import numpy_counterparts, python_numbers
from tigon.ops.surface.updates import CombiningAt

_OPERANDS = (ArrayMethods, int, float, complex, np.ndarray, np.generic, list, tuple)

_REDUCTIONS = ("sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all")
_LOADED_ON_USE = ("argsort", "conjugate", "diagonal", "nonzero", "repeat", "round", "take", "trace")
_BINARY: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "matmul": matmul,
    "and": arithmetic.bitwise_and,
    "or": arithmetic.bitwise_or,
    "xor": arithmetic.bitwise_xor,
    "lshift": arithmetic.bitwise_left_shift,
    "rshift": arithmetic.bitwise_right_shift,
}
_COMPARISONS: dict[str, Callable[..., Tensor]] = {
    "eq": arithmetic.equal,
    "ne": arithmetic.not_equal,
    "lt": arithmetic.less,
    "le": arithmetic.less_equal,
    "gt": arithmetic.greater,
    "ge": arithmetic.greater_equal,
}
# For operands of one dtype: the primitive of each operator, and whether it swaps them.
_DIRECT: dict[str, tuple[Elementwise, bool]] = {
    "add": (arithmetic.add, False),
    "radd": (arithmetic.add, True),
    "sub": (arithmetic.subtract, False),
    "rsub": (arithmetic.subtract, True),
    "mul": (arithmetic.multiply, False),
    "rmul": (arithmetic.multiply, True),
    "truediv": (arithmetic.divide_p, False),
    "rtruediv": (arithmetic.divide_p, True),
    "floordiv": (arithmetic.floor_divide, False),
    "mod": (arithmetic.remainder, False),
    "and": (arithmetic.bitwise_and, False),
    "or": (arithmetic.bitwise_or, False),
    "xor": (arithmetic.bitwise_xor, False),
    "eq": (arithmetic.equal, False),
    "ne": (arithmetic.not_equal, False),
    "lt": (arithmetic.less, False),
    "le": (arithmetic.less_equal, False),
    "gt": (arithmetic.less, True),
    "ge": (arithmetic.less_equal, True),
}
_UNARY: dict[str, Callable[..., Tensor]] = {
    "neg": arithmetic.negative,
    "pos": arithmetic.positive,
    "abs": arithmetic.absolute,
    "invert": arithmetic.bitwise_invert,
}


def _binary(name: str, function: Callable[..., Tensor], reflected: bool = False) -> Any:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        if is_weak(self):
            if isinstance(other, list | tuple):
                return NotImplemented  # `[0] * n` repeats a list.
            if is_weak(other):
                return python_numbers.binary(name, function, left, right)
        return function(left, right)

    return method


def _with_short_path(general: Any, primitive: Elementwise, reflected: bool) -> Any:
    """Skip promotion where there is none to do, and go straight to NumPy if nothing watches."""
    kernel = primitive.numpy
    assert isinstance(kernel, np.ufunc)  # A ufunc treats Python numbers as weak, as we do.
    dtypes = {dtype for dtype in map(as_dtype, SUPPORTED) if dtype.kind in primitive._kinds}
    fits = {float: {d for d in dtypes if d.kind in "fc"}, int: dtypes - {bool_}}
    new, get_chain, ndarray = Tensor.__new__, chain.get, np.ndarray

    def method(self: Any, other: Any) -> Any:
        if type(self) is not Tensor:
            return general(self, other)
        a, handler = self._buffer, get_chain()
        if type(other) is Tensor:
            b, dtype = other._buffer, a.dtype
            if dtype is not b.dtype or dtype not in dtypes:
                return general(self, other)
            if handler is not EAGER or open_derivatives:
                operands = (other, self) if reflected else (self, other)
                return handler.apply(primitive, operands, {})[0]
        elif handler is EAGER and not open_derivatives and a.dtype in fits.get(type(other), ()):
            b = other
        else:
            return general(self, other)
        try:
            if reflected:
                a, b = b, a
            result = subnormals.kernel_context().run(kernel, a, b)
        except (ValueError, OverflowError):
            pass  # The general path has the better message.
        else:
            tensor = new(Tensor)
            tensor._buffer = result if type(result) is ndarray else np.asarray(result)
            return tensor
        return general(self, other)

    return method


def _unary(name: str, function: Callable[..., Tensor]) -> Any:
    return lambda x: python_numbers.unary(name, function, x) if is_weak(x) else function(x)


def _reversed_axes(x: Any) -> Tensor:
    """The transpose: all the axes in reverse order."""
    return permute_dims(x, range(x.ndim - 1, -1, -1))


def _as_in_numpy(name: str) -> Any:
    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        ours: Any = numpy_counterparts.method_counterpart(name)
        return ours(asarray(x), *args, **kwargs)

    method.__name__, method.__doc__ = name, f"As `numpy.ndarray.{name}`."
    return method


def _assignable(variable: Variable, value: Any) -> Tensor:
    tensor = storable(value, variable.dtype, "assign")
    if None in variable.type.shape and tensor.ndim == variable.ndim:  # A staged call has made it.
        for new, old in zip(tensor._shape, variable._value._shape, strict=True):
            raise_if(new != old, _misfit(tensor, variable))
    elif not tensor.type.admits(variable.type):
        raise _misfit(tensor, variable)
    return conform(tensor, variable.type.shape)


def _misfit(tensor: Tensor, variable: Variable) -> ValueError:
    return ValueError(f"assign: cannot store {tensor.type} in a variable of {variable.type}")


def _install() -> None:
    """Set the methods on the base class of tensors and variables, which cannot import the ops."""
    methods: dict[str, Any] = {
        "__getitem__": getitem,
        "astype": astype,
        **numpy_counterparts.METHODS,
        "T": property(_reversed_axes),
        "mT": property(matrix_transpose),
        "real": property(real),
        "imag": property(imag),
        "conj": conj,
        "at": property(CombiningAt),
    }
    for name in _LOADED_ON_USE:
        methods[name] = _as_in_numpy(name)
    for name in _REDUCTIONS:
        methods[name] = getattr(reductions, name)
    for name, function in (_BINARY | _COMPARISONS).items():
        methods[f"__{name}__"] = _binary(name, function)
    for name, function in _BINARY.items():
        methods[f"__r{name}__"] = _binary(name, function, reflected=True)
    for name, function in _UNARY.items():
        methods[f"__{name}__"] = _unary(name, function)
    for name, direct in _DIRECT.items():
        methods[f"__{name}__"] = _with_short_path(methods[f"__{name}__"], *direct)
    for name, method in methods.items():
        setattr(ArrayMethods, name, method)
    Variable._initial, Variable._assignable = asarray, _assignable
    Variable._identity = identity_p


_install()
