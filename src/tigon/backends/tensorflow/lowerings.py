"""The table of lowerings: for each primitive, what its NumPy kernel does, in standard ops.

A lowering takes the scope, the node and its inputs, and gives what the kernel would. Control
flow is in `emitter`, and the ops that are written over others are in `pipeline`.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from functools import partial

import numpy as np

from tigon.backends.tensorflow import indexing, matrices
from tigon.backends.tensorflow.elementwise import FORMULAS, convert
from tigon.backends.tensorflow.errors import Unsupported, raise_if
from tigon.backends.tensorflow.graph_writer import Edge, GraphBody, Size
from tigon.backends.tensorflow.integers import from_ordered, held, held_as, ordered, wrapped
from tigon.core.dtypes import DType, bool_, float64, int32, int64
from tigon.graph.ir import Node
from tigon.ops.base.linear import join_sizes

_NUMPYS_DRAWS = "NumPy's own generator makes these draws"
_BASIS = "TensorFlow chooses other signs for the vectors"

REASONS = {
    "effect": "it runs Python code",
    "draw": _NUMPYS_DRAWS,
    "gamma_slope": _NUMPYS_DRAWS,
    **dict.fromkeys(
        ("eig", "eigh", "qr", "svd", "complete_basis", "complete_singular_basis"), _BASIS
    ),
}
"""Why the other primitives have no lowering."""


def _elementwise(scope: GraphBody, node: Node, *operands: Edge) -> Edge:
    result = FORMULAS[node.primitive.name](node.inputs[-1].type.dtype, *operands)
    return wrapped(result, node.outputs[0].type.dtype)


def _const(scope: GraphBody, node: Node) -> Edge:
    value = node.attrs["value"]
    return scope.constant(value.astype(held_as(value.dtype), copy=False), held_as(value.dtype))


def _sizes(node: Node, operands: tuple[Edge, ...]) -> tuple[Size, ...]:
    # To TensorFlow, -1 is a size that is to be worked out. Any lower one is an error.
    return join_sizes(node.attrs["sizes"], [(size < 0).select(-2, size) for size in operands])


def _bitcast(scope: GraphBody, node: Node, x: Edge) -> Edge:
    return held(x.cast(node.inputs[0].type.dtype).bitcast(node.attrs["dtype"]))


def _fold(op: str, scope: GraphBody, node: Node, x: Edge) -> Edge:
    """Sums and products, running or not."""
    dtype, where = node.inputs[0].type.dtype, node.attrs.get("axes", node.attrs.get("axis"))
    if dtype == bool_:
        return x.cast(int64).then(op, where) > 0
    # A long float32 sum would lose the digits that NumPy's pairwise sum keeps.
    wide = x.cast(np.promote_types(x.dtype, float64)) if op == "Sum" and dtype.kind in "fc" else x
    return wrapped(wide.then(op, where).cast(x.dtype), dtype)


def _extreme(op: str, scope: GraphBody, node: Node, x: Edge) -> Edge:
    dtype, axes = node.inputs[0].type.dtype, node.attrs["axes"]
    result = from_ordered(ordered(x, dtype).then(op, axes), dtype)
    return x.ne(x).then("Any", axes).select(math.nan, result) if dtype.kind == "f" else result


def _dot(scope: GraphBody, node: Node, a: Edge, b: Edge) -> Edge:
    left, right, _ = labels = node.attrs["labels"]
    letters = dict(zip(dict.fromkeys(left + right), string.ascii_letters, strict=False))
    equation = "{},{}->{}".format(*["".join(letters[label] for label in own) for own in labels])
    return wrapped(a.then("Einsum", b, equation=equation, N=2), node.outputs[0].type.dtype)


def _last(axis: int, rank: int) -> tuple[list[int], list[int]]:
    """The permutation that puts an axis last, and its inverse."""
    order = [*range(axis), *range(axis + 1, rank), axis]
    return order, [order.index(a) for a in range(rank)]


def _keys(x: Edge, dtype: DType) -> Edge:
    """Integers in the order of `x`, where zeros are equal and NaN comes last."""
    if dtype.kind == "c":
        raise Unsupported("TensorFlow cannot order complex numbers")
    if dtype.kind != "f":
        return ordered(x, dtype)
    size = x.ne(x).select(2**63 - 1, abs(x).cast(float64).bitcast(int64))
    return (x < 0).select(-size, size)


def _sort(scope: GraphBody, node: Node, x: Edge) -> Edge:
    type, axis = node.inputs[0].type, node.attrs["axis"]
    there, back = _last(axis, len(type.shape))
    rows, length = x.transpose(there), scope.scalar(x.dims(type.shape)[axis]).cast(int32)
    # Among equal elements, the earlier is given first.
    results = {"values": int64, "indices": int32}
    order = scope.ops("TopKV2", ~_keys(rows, type.dtype), length, results=results)[1].cast(int64)
    if node.primitive.name == "sort":
        order = rows.then("GatherV2", order, len(there) - 1, batch_dims=len(there) - 1)
    return order.transpose(back)


def _searchsorted(scope: GraphBody, node: Node, table: Edge, values: Edge) -> Edge:
    """The table's axes after its first are those of enclosing batches, and end `values` too."""
    dtype, dims = node.inputs[0].type.dtype, values.dims(node.inputs[1].type.shape)
    length, *members = table.dims(node.inputs[0].type.shape)
    count, own = math.prod(members), math.prod(dims[: len(dims) - len(members)])
    keys = [
        _keys(x, dtype).reshape(n, count).transpose([1, 0])
        for x, n in [(table, length), (values, own)]
    ]
    op = "LowerBound" if node.attrs["side"] == "left" else "UpperBound"
    return scope.op(op, *keys, out_type=int64).transpose([1, 0]).reshape(*dims)


def _fourier(scope: GraphBody, node: Node, z: Edge) -> Edge:
    there, back = _last(node.attrs["axis"], len(node.inputs[0].type.shape))
    steps = ["Conj", "FFT", "Conj"] if node.attrs["inverse"] else ["FFT"]  # IFFT would normalise.
    z = z.transpose(there)
    for op in steps:
        z = z.then(op)
    return z.transpose(back)


LOWERINGS: dict[str, Callable[..., Edge | list[Edge] | None]] = {
    **dict.fromkeys(FORMULAS, _elementwise),
    **matrices.LOWERINGS,
    "const": _const,
    "check": lambda scope, node, failed: raise_if(failed, node.attrs["error"]),
    "convert": lambda scope, node, x: convert(x, node.inputs[0].type.dtype, node.attrs["dtype"]),
    "bitcast": _bitcast,
    "dim": lambda scope, node, x: x.shape().take(node.attrs["axis"]),
    "loosen": lambda scope, node, x: x,
    "iota": lambda scope, node, *sizes: scope.iota(*_sizes(node, sizes)),
    "reshape": lambda scope, node, x, *sizes: x.reshape(*_sizes(node, sizes)),
    "broadcast": lambda scope, node, x, *sizes: x.broadcast(_sizes(node, sizes)),
    "transpose": lambda scope, node, x: x.transpose(node.attrs["axes"]),
    "concat": lambda scope, node, *parts: scope.concat(parts, node.attrs["axis"]),
    "slice": indexing.lower_slice,
    "pad": indexing.lower_pad,
    "gather": indexing.lower_gather,
    "scatter": indexing.lower_scatter,
    "new_stack": indexing.lower_new_stack,
    "reserve": indexing.lower_reserve,
    "nonzero": lambda scope, node, mask: mask.then("Where", result=int64).reshape(-1),
    "sum": partial(_fold, "Sum"),
    "prod": partial(_fold, "Prod"),
    "cumulative_sum": partial(_fold, "Cumsum"),
    "cumulative_prod": partial(_fold, "Cumprod"),
    "max": partial(_extreme, "Max"),
    "min": partial(_extreme, "Min"),
    "any": lambda scope, node, x: x.then("Any", node.attrs["axes"]),
    "dot": _dot,
    "sort": _sort,
    "argsort": _sort,
    "searchsorted": _searchsorted,
    "fourier": _fourier,
}
