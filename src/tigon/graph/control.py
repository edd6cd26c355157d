"""The nodes that run functions, given in their `functions` attribute.

call      `(*args)`.
cond      `(index, *args)` runs the branch of that number; a boolean picks branch 0 if false.
while     `(go, *carried, *fixed)` repeats `go, *carried = body(*carried, *fixed)` while `go`.
batch     `(*args)` runs the function on each row of the `mapped` arguments, and stacks each
          result, or adds them up where `summed` says so. The user's options, if any were given,
          are the attributes `stackless` and `max_stack_depth`.
gradient  `(*args, *cotangents)` is the vector-Jacobian product: the cotangents belong to the
          results numbered in `of`, and the outputs to the arguments numbered in `wrt`.

The `custom` node is in `tigon.ops.base.custom_gradient`, since tapes meet it in eager code too.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tigon.core.dispatch import apply
from tigon.core.dtypes import bool_
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    are_ascending_indices,
    check_attribute,
    is_index,
    is_tuple_of,
)
from tigon.core.types import TensorType, describe
from tigon.graph.builder import Body, build_together
from tigon.graph.ir import Function, Node, Value

Types = Sequence[TensorType]
Functions = tuple[Function, ...]

UNEQUAL_RESULTS = "batch: the shape of a result differs between members"


def _expect(what: str, got: Types, expected: Types) -> None:
    if list(got) != list(expected):
        listed = [describe(types) if types else "nothing" for types in (expected, got)]
        raise TypeError(f"{what}: expected {listed[0]}, got {listed[1]}")


def _only_function(op: str, functions: Functions) -> Function:
    check_attribute(op, "functions", is_tuple_of(functions, Function) and len(functions) == 1)
    return functions[0]


def _results(function: Function, args: Types) -> Types:
    _expect(f"arguments of {function.name}", args, function.param_types)
    return function.result_types


def _infer_call(*args: TensorType, functions: Functions) -> Types:
    return _results(_only_function("call", functions), args)


def _infer_cond(index: TensorType, /, *args: TensorType, functions: Functions) -> Types:
    if index.shape or index.differentiable:
        raise TypeError(f"cond: expected a boolean or integer scalar, got {index}")
    check_attribute("cond", "functions", is_tuple_of(functions, Function) and functions)
    check_attribute("cond", "functions", index.dtype != bool_ or len(functions) == 2)
    for branch in functions:
        _expect(f"results of {branch.name}", _results(branch, args), functions[0].result_types)
    return functions[0].result_types


def _infer_while(go: TensorType, /, *args: TensorType, functions: Functions) -> Types:
    results = _results(_only_function("while", functions), args)
    _expect("while", [go, *results], [TensorType(bool_)] * 2 + list(args[: len(results) - 1]))
    return results[1:]


def _infer_batch(
    *args: TensorType,
    functions: Functions,
    mapped: Sequence[bool],
    summed: Sequence[bool],
    stackless: bool | None = None,
    max_stack_depth: int | None = None,
) -> Types:
    function = _only_function("batch", functions)
    _check_flags("mapped", mapped, [bool(arg.shape) for arg in args])
    _check_flags("summed", summed, [type.dtype != bool_ for type in function.result_types])
    check_attribute("batch", "mapped", any(mapped))
    check_attribute("batch", "stackless", stackless is None or type(stackless) is bool)
    is_depth = max_stack_depth is None or is_index(max_stack_depth, 2**63)
    check_attribute("batch", "max_stack_depth", is_depth)
    pairs = list(zip(args, mapped, strict=True))
    sizes = {arg.shape[0] for arg, flag in pairs if flag}
    if len(sizes) != 1:
        raise TypeError(f"batch: the mapped arguments must agree in size, got {describe(args)}")
    members = [arg.with_shape(arg.shape[1:]) if flag else arg for arg, flag in pairs]
    results = zip(_results(function, members), summed, strict=True)
    return [type if flag else type.with_shape((*sizes, *type.shape)) for type, flag in results]


def _check_flags(attribute: str, flags: Sequence[bool], allowed: Sequence[bool]) -> None:
    check_attribute("batch", attribute, is_tuple_of(flags, bool) and len(flags) == len(allowed))
    check_attribute("batch", attribute, all(itertools.compress(allowed, flags)))


def _infer_gradient(
    *args: TensorType, functions: Functions, wrt: Sequence[int], of: Sequence[int]
) -> Types:
    function = _only_function("gradient", functions)
    _check_differentiable("wrt", wrt, function.param_types)
    _check_differentiable("of", of, function.result_types)
    _expect("gradient", args, [*function.param_types, *[function.result_types[i] for i in of]])
    return [args[i] for i in wrt]


def _check_differentiable(attribute: str, positions: Sequence[int], types: Types) -> None:
    check_attribute("gradient", attribute, are_ascending_indices(positions, len(types)))
    check_attribute("gradient", attribute, all(types[i].differentiable for i in positions))


call_p = Primitive("call", infer=_infer_call, multiple_results=True)
cond_p = Primitive("cond", infer=_infer_cond, multiple_results=True)
while_p = Primitive("while", infer=_infer_while, multiple_results=True)
batch_p = Primitive("batch", infer=_infer_batch, multiple_results=True)
gradient_p = Primitive("gradient", infer=_infer_gradient, multiple_results=True)


def leading_inputs(node: Node) -> int:
    """How many inputs of a control node come before the arguments of its functions."""
    return 1 if node.primitive in (cond_p, while_p) else 0


def leading_results(node: Node) -> int:
    """How many results of its functions come before those that are a control node's outputs."""
    return 1 if node.primitive is while_p else 0


def branch_taken(node: Node, index: int) -> Function:
    """The branch that a `cond` node runs. An index out of range picks the last."""
    return node.functions[index if 0 <= index < len(node.functions) else -1]


def arguments(node: Node) -> Sequence[Value]:
    return node.inputs[leading_inputs(node) :]


def call(function: Function, args: Sequence[Tensor]) -> Sequence[Tensor]:
    return apply(call_p, args, {"functions": (function,)})


def cond(index: Tensor, branches: Sequence[Body], args: Sequence[Tensor] = ()) -> Sequence[Tensor]:
    """The branches may capture any tensor."""
    functions, captured = build_together("branch", [arg.type for arg in args], branches)
    return apply(cond_p, [index, *args, *captured], {"functions": functions})


def while_loop(go: Tensor, body: Body, carried: Sequence[Tensor]) -> Sequence[Tensor]:
    functions, captured = build_together("loop", [value.type for value in carried], [body])
    return apply(while_p, [go, *carried, *captured], {"functions": functions})


def batch(
    function: Function,
    args: Sequence[Tensor],
    mapped: Sequence[bool],
    summed: Sequence[bool],
    options: Attrs | None = None,
) -> Sequence[Tensor]:
    """`options` may be the attributes of another batch node."""
    attrs = {"functions": (function,), "mapped": tuple(mapped), "summed": tuple(summed)}
    return apply(batch_p, args, {**(options or {}), **attrs})


def gradient(
    function: Function,
    args: Sequence[Tensor],
    cotangents: Sequence[Tensor | None],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """The cotangent of each wanted argument, and None for the others."""
    given = {i: cotangent for i, cotangent in enumerate(cotangents) if cotangent is not None}
    wrt = tuple(i for i, flag in enumerate(wanted) if flag)
    attrs = {"functions": (function,), "wrt": wrt, "of": tuple(given)}
    outputs = iter(apply(gradient_p, [*args, *given.values()], attrs))
    return [next(outputs) if flag else None for flag in wanted]
