"""Imperative tensor programs: run eagerly, or compiled, batched and differentiated."""

import typing as _typing
from importlib import import_module as _import_module
from math import e, inf, nan, pi

import tigon.ops.surface.methods as _methods  # noqa: F401  (gives tensors their operators)
from tigon import fft, linalg, random
from tigon.autodiff.accumulator import ForwardAccumulator
from tigon.autodiff.functional import (
    grad,
    hessian,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from tigon.autodiff.tape import GradientTape
from tigon.autodiff.user_ops import define_op
from tigon.backends.devices import discovery as _discovery  # noqa: F401
from tigon.core import spellings as _spellings
from tigon.core.callbacks import op_callback
from tigon.core.cancellation import CancellationToken, CancelledError
from tigon.core.collector import rare_collections as _rare_collections
from tigon.core.devices import device
from tigon.core.dtypes import bool_ as bool
from tigon.core.dtypes import (
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.core.types import TensorSpec
from tigon.core.variable import Variable
from tigon.core.version import VERSION as _VERSION
from tigon.ops.array.creation import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    meshgrid,
    ones,
    ones_like,
    tril,
    triu,
    zeros,
)
from tigon.ops.array.indexing import take, take_along_axis
from tigon.ops.array.manipulation import (
    broadcast_arrays,
    broadcast_shapes,
    diff,
    flip,
    pad,
    repeat,
    roll,
    tile,
    unstack,
)
from tigon.ops.array.nonzero import nonzero
from tigon.ops.array.sets import isin, unique_all, unique_counts, unique_inverse, unique_values
from tigon.ops.array.sorting import argsort, searchsorted, sort
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import (
    broadcast_to,
    concat,
    expand_dims,
    moveaxis,
    permute_dims,
    reshape,
    squeeze,
    stack,
    zeros_like,
)
from tigon.ops.linalg.einsum import einsum
from tigon.ops.linalg.products import matmul, matrix_transpose, outer, tensordot, vecdot
from tigon.ops.math.arithmetic import absolute as abs
from tigon.ops.math.arithmetic import (
    add,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    ceil,
    clip,
    copysign,
    divide,
    equal,
    floor,
    floor_divide,
    greater,
    greater_equal,
    hypot,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    multiply,
    negative,
    nextafter,
    not_equal,
    positive,
    pow,
    reciprocal,
    remainder,
    round,
    sign,
    signbit,
    sqrt,
    square,
    subtract,
    trunc,
)
from tigon.ops.math.complex_numbers import conj, imag, real
from tigon.ops.math.cumulative import cumulative_prod, cumulative_sum
from tigon.ops.math.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from tigon.ops.math.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    exp,
    expm1,
    log1p,
    log2,
    log10,
    logaddexp,
    sin,
    sinh,
    tan,
    tanh,
)
from tigon.ops.surface import by_name as _by_name
from tigon.ops.surface import numpy_counterparts as _counterparts
from tigon.ops.surface import protocols as _protocols
from tigon.ops.surface.by_name import execute, list_ops
from tigon.ops.surface.inspection import (
    __array_namespace_info__,
    can_cast,
    finfo,
    iinfo,
    isdtype,
    result_type,
)
from tigon.ops.surface.protocols import from_dlpack
from tigon.ops.surface.trees import tree_leaves, tree_map
from tigon.staging.api import autodiff_hooks as _autodiff_hooks  # noqa: F401

newaxis = None
__version__ = _VERSION
__array_api_version__ = "2025.12"

_by_name.namespaces.append(globals())
_protocols.array_namespaces.append(_import_module(__name__))
_counterparts.lookups.append(lambda: _import_module("tigon.numpy_names.lookup"))

# Loaded on first use, so that `import tigon` stays quick.
_LAZY_MODULES = ("debug", "formats", "mcmc", "nn", "special", "typing")
_LAZY_NAMES = {
    "FunctionLibrary": "tigon.export.function_library",
    "RetracingWarning": "tigon.staging.dispatch.cache",
    "batch": "tigon.staging.api.batch",
    "bincount": "tigon.numpy_names.statistics",
    "cluster": "tigon.staging.api.cluster",
    "convolve": "tigon.numpy_names.signals",
    "cov": "tigon.numpy_names.statistics",
    "custom_fixed_point": "tigon.staging.api.implicit",
    "custom_gradient": "tigon.staging.api.custom_gradient",
    "checkpoint": "tigon.staging.api.checkpoint",
    "custom_jvp": "tigon.staging.api.custom_jvp",
    "custom_root": "tigon.staging.api.implicit",
    "diag": "tigon.numpy_names.selecting",
    "export_saved_model": "tigon.export.saved_model",
    "function": "tigon.staging.api.function",
    "histogram": "tigon.numpy_names.statistics",
    "jit": "tigon.staging.api.jit",
    "import_graph_def": "tigon.export.importing",
    "interp": "tigon.numpy_names.signals",
    "isclose": "tigon.numpy_names.pointwise",
    "kron": "tigon.numpy_names.products",
    "load": "tigon.export.saving",
    "median": "tigon.numpy_names.quantiles",
    "nan_to_num": "tigon.numpy_names.pointwise",
    "nanmean": "tigon.numpy_names.reducing",
    "partitioned_call": "tigon.export.partitioned",
    "polyval": "tigon.numpy_names.polynomials",
    "profile": "tigon.debug.profiling",
    "quantile": "tigon.numpy_names.quantiles",
    "run_functions_eagerly": "tigon.staging.api.function",
    "save": "tigon.export.saving",
    "select": "tigon.numpy_names.selecting",
    "symbolic_gradient": "tigon.export.function_library",
    "trapezoid": "tigon.numpy_names.signals",
}

if _typing.TYPE_CHECKING:
    from tigon import debug, formats, mcmc, nn, special, typing
    from tigon.debug.profiling import profile
    from tigon.export.function_library import FunctionLibrary, symbolic_gradient
    from tigon.export.importing import import_graph_def
    from tigon.export.partitioned import partitioned_call
    from tigon.export.saved_model import export_saved_model
    from tigon.export.saving import load, save
    from tigon.numpy_names.pointwise import isclose, nan_to_num
    from tigon.numpy_names.polynomials import polyval
    from tigon.numpy_names.products import kron
    from tigon.numpy_names.quantiles import median, quantile
    from tigon.numpy_names.reducing import nanmean
    from tigon.numpy_names.selecting import diag, select
    from tigon.numpy_names.signals import convolve, interp, trapezoid
    from tigon.numpy_names.statistics import bincount, cov, histogram
    from tigon.staging.api.batch import batch
    from tigon.staging.api.checkpoint import checkpoint
    from tigon.staging.api.cluster import cluster
    from tigon.staging.api.custom_gradient import custom_gradient
    from tigon.staging.api.custom_jvp import custom_jvp
    from tigon.staging.api.function import function, run_functions_eagerly
    from tigon.staging.api.implicit import custom_fixed_point, custom_root
    from tigon.staging.api.jit import jit
    from tigon.staging.dispatch.cache import RetracingWarning
else:

    def __getattr__(name):
        if name in _LAZY_MODULES:
            with _rare_collections():
                return _import_module(f"tigon.{name}")
        if name in _LAZY_NAMES:
            with _rare_collections():
                globals()[name] = getattr(_import_module(_LAZY_NAMES[name]), name)
            return globals()[name]
        raise _spellings.no_such_name("tigon", name)


def __dir__() -> list[str]:
    return sorted(__all__)


__all__ = [
    "CancellationToken",
    "CancelledError",
    "ForwardAccumulator",
    "FunctionLibrary",
    "GradientTape",
    "RetracingWarning",
    "StagingError",
    "Tensor",
    "TensorSpec",
    "Variable",
    "__array_namespace_info__",
    "abs",
    "acos",
    "acosh",
    "add",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "batch",
    "bincount",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bool",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "can_cast",
    "ceil",
    "checkpoint",
    "clip",
    "cluster",
    "complex64",
    "complex128",
    "concat",
    "conj",
    "convolve",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "cov",
    "cumulative_prod",
    "cumulative_sum",
    "custom_fixed_point",
    "custom_gradient",
    "custom_jvp",
    "custom_root",
    "debug",
    "define_op",
    "device",
    "diag",
    "diff",
    "divide",
    "e",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "execute",
    "exp",
    "expand_dims",
    "expm1",
    "export_saved_model",
    "eye",
    "fft",
    "finfo",
    "flip",
    "float32",
    "float64",
    "floor",
    "floor_divide",
    "formats",
    "from_dlpack",
    "full",
    "full_like",
    "function",
    "grad",
    "greater",
    "greater_equal",
    "hessian",
    "histogram",
    "hypot",
    "iinfo",
    "imag",
    "import_graph_def",
    "inf",
    "int8",
    "int16",
    "int32",
    "int64",
    "interp",
    "isclose",
    "isdtype",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "kron",
    "less",
    "less_equal",
    "linalg",
    "linspace",
    "list_ops",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "matmul",
    "matrix_transpose",
    "max",
    "maximum",
    "mcmc",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "moveaxis",
    "multiply",
    "nan",
    "nan_to_num",
    "nanmean",
    "negative",
    "newaxis",
    "nextafter",
    "nn",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "op_callback",
    "outer",
    "pad",
    "partitioned_call",
    "permute_dims",
    "pi",
    "polyval",
    "positive",
    "pow",
    "prod",
    "profile",
    "quantile",
    "random",
    "real",
    "reciprocal",
    "remainder",
    "repeat",
    "reshape",
    "result_type",
    "roll",
    "round",
    "run_functions_eagerly",
    "save",
    "searchsorted",
    "select",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sort",
    "special",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "stop_gradient",
    "subtract",
    "sum",
    "symbolic_gradient",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "trapezoid",
    "tree_leaves",
    "tree_map",
    "tril",
    "triu",
    "trunc",
    "typing",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "value_and_grad",
    "var",
    "vecdot",
    "vjp",
    "where",
    "zeros",
    "zeros_like",
]
