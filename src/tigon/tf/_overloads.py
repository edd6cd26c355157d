"""What the general ops, such as `tf.concat`, do with strings and with ragged and sparse tensors.

An op that only moves elements is run on their positions, and the strings are then looked up:

    tf.reverse(["a", "b", "c"], [0])    =>    strings[tf.reverse([0, 1, 2], [0])]
"""

from __future__ import annotations

import functools
import inspect
import math as python_math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor, wrap
from tigon.tf import math, nn
from tigon.tf._data import elements
from tigon.tf._host import ragged_ops, ragged_tensors
from tigon.tf._host.ragged_tensors import RaggedTensor
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops import arrays, random, scanning, segments
from tigon.tf._ops.conversion import convert_to_tensor, overloads, sizes
from tigon.tf._ops.host import HostValue, host_op, require_host
from tigon.tf._ops.seeds import next_pass
from tigon.tf._ops.string_tensors import blank, bytes_array, holds_text, string, string_tensor
from tigon.tf.errors import InvalidArgumentError

Op = Callable[..., Any]
Arguments = dict[str, Any]
Rule = Callable[[Op, Arguments], Any]
"""From an op and its arguments by name, to its result or NotImplemented."""

# Each op that only moves elements, with the parameters that hold those.
_MOVERS: dict[Op, tuple[str, ...]] = {
    **dict.fromkeys([arrays.expand_dims, arrays.squeeze, arrays.broadcast_to], ("input",)),
    **dict.fromkeys([arrays.tile, arrays.repeat, arrays.roll, arrays.stop_gradient], ("input",)),
    **dict.fromkeys([arrays.reshape, arrays.reverse, arrays.boolean_mask], ("tensor",)),
    **dict.fromkeys([arrays.unstack, arrays.split, arrays.fill, random.shuffle], ("value",)),
    **dict.fromkeys([arrays.gather, arrays.gather_nd], ("params",)),
    **dict.fromkeys([arrays.concat, arrays.stack], ("values",)),
    arrays.ensure_shape: ("x",),
    arrays.transpose: ("a",),
    arrays.slice: ("input_",),
    arrays.where: ("x", "y"),
    arrays.pad: ("tensor", "constant_values"),
    arrays.tensor_scatter_nd_update: ("tensor", "updates"),
}
_STRING_OPERATORS = {math.equal: operator.eq, math.not_equal: operator.ne, math.add: operator.add}
_ELEMENTWISE = """abs add ceil cos divide divide_no_nan equal exp expm1 floor floordiv floormod
greater greater_equal is_finite is_inf is_nan less less_equal log log1p logical_and logical_not
logical_or logical_xor maximum minimum multiply negative not_equal pow reciprocal round rsqrt
sigmoid sign sin sqrt square squared_difference subtract tanh"""
_KEEPING_ZEROS = (math.abs, math.negative, math.sign, math.sqrt, math.square, math.tanh)
_OF_FIRST_ARGUMENT = (arrays.cast, arrays.identity, arrays.zeros_like, arrays.ones_like, nn.relu)


def _move_strings(op: Op, arguments: Arguments) -> Any:
    if not holds_text(arguments.get(_MOVERS[op][0])):
        return NotImplemented
    pool = [np.array([b""], object)]  # Position 0, which `pad` fills in by default.

    def positions(value: Any) -> Tensor:
        start, strings = sum(map(len, pool)), bytes_array(value)
        pool.append(strings.ravel())
        return wrap(np.arange(start, start + strings.size).reshape(strings.shape))

    for name in arguments.keys() & _MOVERS[op]:
        is_several = name == "values" and isinstance(arguments[name], list | tuple)
        given = arguments[name]
        arguments[name] = list(map(positions, given)) if is_several else positions(given)
    strings = np.concatenate(pool)
    return tree.map_leaves(lambda x: string_tensor(strings[x._numpy()]), op(**arguments))


def _apply_string_operator(op: Op, arguments: Arguments) -> Any:
    x, y = arguments["x"], arguments["y"]
    if not (holds_text(x) and holds_text(y)):
        return NotImplemented
    return _STRING_OPERATORS[op](convert_to_tensor(x), y)


def _unique_strings(op: Op, arguments: Arguments) -> Any:
    if not holds_text(arguments["x"]):
        return NotImplemented
    strings, codes = bytes_array(arguments["x"]), dict[bytes, int]()
    numbers = np.array([codes.setdefault(s, len(codes)) for s in strings.flat], np.int64)
    result = op(**arguments | {"x": numbers.reshape(strings.shape)})
    return result._replace(y=string_tensor(list(codes)))


def _empty_strings(op: Op, arguments: Arguments) -> Any:
    model: Any = arguments.get("input")
    if (arguments.get("dtype") or (holds_text(model) and string)) is not string:
        is_of_text = holds_text(model) and arguments.get("dtype")
        return (
            arrays.zeros(arrays.shape(model), arguments["dtype"]) if is_of_text else NotImplemented
        )
    return blank(sizes(arguments["shape"] if model is None else arrays.shape(model)), string)


def _cast_strings(op: Op, arguments: Arguments) -> Any:
    is_same = holds_text(arguments["x"]) and arguments["dtype"] is string
    return convert_to_tensor(arguments["x"]) if is_same else NotImplemented


def _on_ragged_values(op: Op, arguments: Arguments) -> Any:
    operands = {name: x for name, x in arguments.items() if name not in ("dtype", "name")}
    if not any(isinstance(x, RaggedTensor) for x in operands.values()):
        return NotImplemented

    def flat(*values: Any) -> Any:
        return op(**arguments | dict(zip(operands, values, strict=True)))

    return ragged_tensors.elementwise(flat, *operands.values())


def _on_sparse_values(op: Op, arguments: Arguments) -> Any:
    name, x = next(iter(arguments.items()))
    if not isinstance(x, SparseTensor):
        return NotImplemented
    return x.with_values(op(**arguments | {name: x.values}))


def _of_shape(op: Op, arguments: Arguments) -> Any:
    x, dtype = arguments["input"], arguments.get("out_type") or np.int32
    if isinstance(x, RaggedTensor) and op is not arrays.shape:
        return wrap(np.array(len(x.shape) if op is arrays.rank else x.flat_values.size, dtype))
    if not isinstance(x, SparseTensor):
        return NotImplemented
    measures: dict[Op, Op] = {arrays.rank: len, arrays.size: python_math.prod, arrays.shape: list}
    return wrap(np.array(measures[op](x.shape), dtype))


def _if_ragged(function: Op) -> Rule:
    """`function` in place of the op, if its first argument is or lists a ragged tensor."""

    def rule(op: Op, arguments: Arguments) -> Any:
        arguments.pop("name", None)
        given = tree.flatten(next(iter(arguments.values())))[0]
        is_ragged = any(isinstance(x, RaggedTensor) for x in given)
        return function(**arguments) if is_ragged else NotImplemented

    return rule


def _rules() -> list[tuple[Op, Rule]]:
    """In the order in which they are tried."""
    elementwise = [getattr(math, name) for name in _ELEMENTWISE.split()]
    elementwise += [*_OF_FIRST_ARGUMENT, arrays.where, arrays.clip_by_value]
    on_rows: dict[Op, Op] = {
        arrays.concat: ragged_ops.concat,
        arrays.stack: ragged_ops.stack,
        arrays.gather: ragged_ops.gather,
        arrays.squeeze: ragged_ops.squeeze,
        arrays.reverse: ragged_ops.reverse,
        arrays.expand_dims: lambda input, axis: ragged_tensors.expand_dims(input, sizes(axis)),
    }
    for name in ("sum", "mean", "max", "min", "prod", "all", "any"):
        on_rows[getattr(math, f"reduce_{name}")] = functools.partial(ragged_ops.reduce, name)
    return [
        *[(op, _if_ragged(function)) for op, function in on_rows.items()],
        (arrays.gather, _gather_at_ragged_indices),
        *[(op, _on_ragged_values) for op in elementwise],
        *[(op, _on_sparse_values) for op in (*_KEEPING_ZEROS, arrays.cast, arrays.identity)],
        *[(op, _of_shape) for op in (arrays.shape, arrays.size, arrays.rank)],
        *[(op, _move_strings) for op in _MOVERS],
        *[(op, _apply_string_operator) for op in _STRING_OPERATORS],
        *[(op, _unique_strings) for op in (segments.unique, segments.unique_with_counts)],
        *[(op, _empty_strings) for op in (arrays.zeros, arrays.zeros_like)],
        (arrays.cast, _cast_strings),
    ]


def _gather_at_ragged_indices(op: Op, arguments: Arguments) -> Any:
    is_plain = not (arguments.get("axis") or arguments.get("batch_dims"))
    if not (is_plain and isinstance(arguments["indices"], RaggedTensor)):
        return NotImplemented
    return ragged_tensors.map_flat_values(
        functools.partial(op, arguments["params"]), arguments["indices"]
    )


_signature = functools.cache(inspect.signature)


def _overload(op: Op, rules: list[Rule]) -> Op:
    on_host = host_op(functools.partial(_first_result, op, rules))

    def overload(*args: Any, **kwargs: Any) -> Any:
        # Any other TypeError is the user's, and is raised as it is from a trace too.
        leaves = tree.flatten((args, kwargs))[0]
        is_ours = any(x is string or isinstance(x, HostValue) or holds_text(x) for x in leaves)
        return on_host(*args, **kwargs) if is_ours else NotImplemented

    return overload


def _first_result(op: Op, rules: list[Rule], /, *args: Any, **kwargs: Any) -> Any:
    arguments = _signature(op).bind(*args, **kwargs).arguments
    for rule in rules:
        if (result := rule(op, dict(arguments))) is not NotImplemented:
            return result
    return NotImplemented


def _map_rows(fn: Op, elems: Any, signature: Any) -> Any:
    """`tf.map_fn`, where what goes in or comes out is no dense tensor of numbers."""
    require_host()
    inputs = tree.map_leaves(lambda x: x if arrays.is_tensor(x) else convert_to_tensor(x), elems)
    results = []
    for row in elements.rows_of(inputs):
        next_pass()
        results.append(elements.normalised(fn(row), is_result=True))
    if not results:
        raise InvalidArgumentError("cannot loop over the rows of an empty tensor")
    specs = elements.spec_of([inputs]) if signature is None else signature
    return elements.stacked(results, specs)


def register() -> None:
    overloads[scanning.map_fn] = _map_rows
    by_op: dict[Op, list[Rule]] = {}
    for op, rule in _rules():
        by_op.setdefault(op, []).append(rule)
    overloads.update({op: _overload(op, rules) for op, rules in by_op.items()})
