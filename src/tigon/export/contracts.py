"""What each op in a saved file must look like.

A primitive's type rule trusts the array functions that apply it: that an axis is in range, that an
index is an int64. Compiled code trusts them too. A file may say anything, so each op that it may
hold has a contract here, whose parameters are the op's input types and its attributes. The
compiler's own ops have none, since they are safe only as its passes arrange them.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, float64, int64, real_dtype, uint64
from tigon.core.primitive import Attrs, Primitive
from tigon.core.types import TensorType, describe
from tigon.formats.tensors import MAX_ELEMENTS, MAX_RANK
from tigon.graph.ir import Function
from tigon.ops.base.custom_gradient import Refusal
from tigon.staging.api.custom_gradient import TracedRule
from tigon.staging.control.raising import Raise
from tigon.staging.values.text import Output

Type = TensorType
CONTRACTS: dict[str, Callable[..., None]] = {}

_SIZE, _FLAG = Type(int64), Type(bool_)
_DRAWS = {"standard_gamma": [float64], "poisson": [float64], "binomial": [int64, float64]}


def check_contract(primitive: Primitive, types: Sequence[Type], attrs: Attrs) -> None:
    if (contract := CONTRACTS.get(primitive.name)) is None:
        raise ValueError("this op is the compiler's own, and cannot be in a file")
    try:
        contract(*types, **attrs)
    except TypeError:
        try:
            inspect.signature(contract).bind(*types, **attrs)
        except TypeError as error:
            raise TypeError(f"wrong operands or attributes: {error}") from None
        raise


def _contract(names: str) -> Callable[[Callable[..., None]], None]:
    return lambda contract: CONTRACTS.update(dict.fromkeys(names.split(), contract))


def _valid(name: str, holds: object) -> None:
    if not holds:
        raise ValueError(f"the attribute `{name}` is ill-typed or out of range")


def _defined(holds: object, *types: Type) -> None:
    if not holds:
        raise TypeError(f"the op is not defined for {describe(types) if types else 'no operands'}")


def _below(value: Any, end: int) -> bool:
    return type(value) is int and 0 <= value < end


def _distinct(values: Any, end: int) -> bool:
    is_tuple = type(values) is tuple and all(_below(value, end) for value in values)
    return is_tuple and len(set(values)) == len(values)


def _ascending(values: Any, end: int) -> bool:
    return _distinct(values, end) and list(values) == sorted(values)


def _all_of(values: Any, kind: type, count: int | None = None) -> bool:
    is_tuple = type(values) is tuple and all(type(value) is kind for value in values)
    return is_tuple and count in (None, len(values))


def _one_dtype(*types: Type, kinds: str = "biufc") -> None:
    _defined(len({type.dtype for type in types}) == 1 and types[0].dtype.kind in kinds, *types)


def _may_agree(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return len(a) == len(b) and all(None in pair or len(set(pair)) == 1 for pair in zip(a, b))  # noqa: B905


def _sizes(sizes: Any, operands: Sequence[Type], lowest: int = 0) -> None:
    _valid("sizes", type(sizes) is tuple and len(sizes) <= MAX_RANK)
    known = [size for size in sizes if size is not None]
    _valid("sizes", all(type(size) is int and lowest <= size <= MAX_ELEMENTS for size in known))
    _defined(list(operands) == [_SIZE] * sizes.count(None), *operands)


# The type rules of the elementwise ops check their dtypes and shapes.
@_contract(
    """identity stop_gradient negative absolute sign sqrt log floor ceil trunc rint invert exp expm1
    log1p log2 log10 logistic sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh erf erfc erfinv digamma lgamma"""
)
def _unary(x: Type, /) -> None: ...


@_contract(
    """scale add subtract multiply divide floor_divide remainder copysign nextafter maximum minimum
    hypot power equal not_equal less less_equal bitwise_and bitwise_or bitwise_xor left_shift
    right_shift logaddexp arctan2 zeta"""
)
def _binary(a: Type, b: Type, /) -> None: ...


@_contract("where")
def _where(condition: Type, a: Type, b: Type, /) -> None: ...


@_contract("assigned")
def _assigned(new: Type, old: Type, /) -> None:
    _defined(_may_agree(new.shape, old.shape), new, old)


@_contract("threefry")
def _threefry(key: Type, counter: Type, /) -> None:
    _defined(key.dtype == uint64, key, counter)


@_contract("gamma_slope")
def _gamma_slope(a: Type, x: Type, /) -> None:
    _defined(a.dtype == float64, a, x)


@_contract("complex")
def _complex(re: Type, im: Type, /) -> None:
    _one_dtype(re, im, kinds="f")


@_contract("imag")
def _imag(z: Type, /) -> None:
    _one_dtype(z, kinds="c")


@_contract("convert")
def _convert(x: Type, /, *, dtype: Any) -> None:
    _valid("dtype", isinstance(dtype, np.dtype))


@_contract("const")
def _const(*, value: Any) -> None:
    _valid("value", type(value) is np.ndarray)


@_contract("iota")
def _iota(*operands: Type, sizes: Any) -> None:
    _sizes(sizes, operands)
    _valid("sizes", len(sizes) == 1)


@_contract("reshape broadcast")
def _resize(x: Type, /, *operands: Type, sizes: Any) -> None:
    _sizes(sizes, operands)


@_contract("dim sort argsort cumulative_sum cumulative_prod")
def _along(x: Type, /, *, axis: Any) -> None:
    _valid("axis", _below(axis, len(x.shape)))


@_contract("loosen")
def _loosen(x: Type, /, *, axes: Any) -> None:
    _valid("axes", _ascending(axes, len(x.shape)))


@_contract("transpose")
def _transpose(x: Type, /, *, axes: Any) -> None:
    _valid("axes", _distinct(axes, len(x.shape)) and len(axes) == len(x.shape))


@_contract("slice pad")
def _window(x: Type, /, *operands: Type, axis: Any, sizes: Any, step: Any) -> None:
    """The verifier checks a window that is static, and compiled code any other."""
    _valid("axis", _below(axis, len(x.shape)))
    _sizes(sizes, operands, -MAX_ELEMENTS)
    _valid("sizes", len(sizes) == 2 and (sizes[1] or 0) >= 0)
    _valid("step", type(step) is int and 0 < abs(step) <= MAX_ELEMENTS)


@_contract("concat")
def _concat(*parts: Type, axis: Any) -> None:
    _one_dtype(*parts)
    _valid("axis", _below(axis, len(parts[0].shape)))


def _reduction(kinds: str) -> Callable[..., None]:
    def contract(x: Type, /, *, axes: Any) -> None:
        _one_dtype(x, kinds=kinds)
        _valid("axes", _ascending(axes, len(x.shape)) and axes)

    return contract


_contract("sum prod")(_reduction("biufc"))
_contract("max min")(_reduction("biuf"))
_contract("any")(_reduction("b"))


@_contract("recurrence")
def _recurrence(factors: Type, terms: Type, /, *, axis: Any) -> None:
    _one_dtype(factors, terms, kinds="fc")
    _defined(_may_agree(factors.shape, terms.shape), factors, terms)
    _valid("axis", _below(axis, len(terms.shape)))


@_contract("dot")
def _dot(a: Type, b: Type, /, *, labels: Any) -> None:
    _one_dtype(a, b, kinds="iufc")
    _valid("labels", _all_of(labels, tuple, 3) and all(_all_of(own, int) for own in labels))
    _valid("labels", all(len(set(own)) == len(own) for own in labels))
    _valid("labels", (len(labels[0]), len(labels[1])) == (len(a.shape), len(b.shape)))
    _valid("labels", 1 not in Counter(label for own in labels for label in own).values())


@_contract("gather")
def _gather(x: Type, mask: Type, /, *indices: Type, axes: Any, rank: Any) -> None:
    _valid("rank", _below(rank, MAX_RANK + 1))
    _valid("axes", type(axes) is tuple and len(axes) == len(x.shape))
    _valid("axes", _distinct(tuple(axis for axis in axes if axis is not None), rank))
    _valid("axes", axes.count(None) == len(indices))
    is_typed = mask.dtype == bool_ and all(index.dtype == int64 for index in indices)
    fits = all(len(selector.shape) <= rank for selector in (mask, *indices))
    _defined(is_typed and fits, x, mask, *indices)


@_contract("scatter")
def _scatter(x: Type, updates: Type, /, *selectors: Type, axes: Any, rank: Any, add: Any) -> None:
    _defined(selectors, x, updates)
    CONTRACTS["gather"](x, *selectors, axes=axes, rank=rank)
    _valid("add", type(add) is bool)


@_contract("nonzero")
def _nonzero(mask: Type, /) -> None:
    _defined(mask.dtype == bool_ and len(mask.shape) == 1, mask)


@_contract("searchsorted")
def _searchsorted(table: Type, values: Type, /, *, side: Any) -> None:
    _defined(table.dtype == values.dtype and len(table.shape) == 1, table, values)
    _valid("side", type(side) is str and side in ("left", "right"))


@_contract("fourier")
def _fourier(z: Type, /, *, axis: Any, inverse: Any) -> None:
    _one_dtype(z, kinds="c")
    _valid("axis", _below(axis, len(z.shape)))
    _valid("inverse", type(inverse) is bool)


@_contract("draw")
def _draw(key: Type, /, *parameters: Type, method: Any) -> None:
    _valid("method", type(method) is str and method in _DRAWS)
    is_typed = key == Type(uint64) and [x.dtype for x in parameters] == _DRAWS[method]
    _defined(is_typed and _may_agree(parameters[0].shape, parameters[-1].shape), key, *parameters)


@_contract("qr svd svdvals complete_basis")
def _matrix(a: Type, /) -> None:
    _defined(a.differentiable and len(a.shape) >= 2, a)


@_contract("cholesky det slogdet cofactors eig eigh eigvalsh")
def _square(a: Type, /) -> None:
    _defined(a.differentiable and len(a.shape) >= 2 and _may_agree(*zip(a.shape[-2:])), a)


@_contract("solve")
def _solve(a: Type, b: Type, /) -> None:
    CONTRACTS["det"](a)
    _defined(a.dtype == b.dtype and _may_agree(a.shape[:-1], b.shape[:-1]), a, b)


@_contract("pinv")
def _pinv(a: Type, rtol: Type, /) -> None:
    CONTRACTS["qr"](a)
    is_fit = rtol.dtype == real_dtype(a.dtype) and _may_agree((*a.shape[:-2], 1, 1), rtol.shape)
    _defined(is_fit, a, rtol)


@_contract("check")
def _check(failed: Type, /, *, error: Any) -> None:
    _one_dtype(failed, kinds="b")
    _valid("error", isinstance(error, Exception))


@_contract("effect")
def _effect(mask: Type, /, *values: Type, action: Any) -> None:
    _defined(mask == _FLAG, mask, *values)
    _valid("action", isinstance(action, Output | Raise) and action.takes(values))


@_contract("custom")
def _custom(*types: Type, count: Any, name: Any, rule: Any) -> None:
    _valid("count", _below(count, len(types) + 1))
    _valid("name", type(name) is str)
    if isinstance(rule, Refusal):
        return
    _valid("rule", isinstance(rule, TracedRule))
    dependencies, captured = types[count:], len(rule.function.param_types) - count
    _valid("rule", min(captured, rule.uncovered) >= 0)
    _valid("rule", len(rule.given) + rule.uncovered + captured == len(dependencies))
    takes = [*types[:count], *dependencies[len(dependencies) - captured :]]
    _valid("rule", takes == list(rule.function.param_types))
    sources = [x for x, given in zip(dependencies, rule.given, strict=False) if given]
    _valid("rule", len(sources) == len(rule.function.result_types))
    for source, term in zip(sources, rule.function.result_types, strict=True):
        _valid("rule", source.dtype == term.dtype and _may_agree(source.shape, term.shape))


# The type rules of the control nodes match their operands with their functions' parameters.
@_contract("call while")
def _call(*args: Type, functions: Any) -> None:
    _valid("functions", _all_of(functions, Function, 1))


@_contract("cond")
def _cond(index: Type, /, *args: Type, functions: Any) -> None:
    _defined(index in (_FLAG, _SIZE), index)
    _valid("functions", _all_of(functions, Function, 2 if index == _FLAG else None) and functions)


@_contract("batch")
def _batch(
    *args: Type,
    functions: Any,
    mapped: Any,
    summed: Any,
    stackless: Any = None,
    max_stack_depth: Any = None,
) -> None:
    _valid("functions", _all_of(functions, Function, 1))
    _valid("mapped", _all_of(mapped, bool, len(args)) and any(mapped))
    _valid("mapped", all(arg.shape for arg, flag in zip(args, mapped, strict=True) if flag))
    results = functions[0].result_types
    _valid("summed", _all_of(summed, bool, len(results)))
    _valid("summed", all(y.differentiable for y, flag in zip(results, summed, strict=True) if flag))
    _valid("stackless", stackless is None or type(stackless) is bool)
    _valid("max_stack_depth", max_stack_depth is None or _below(max_stack_depth, 2**63))


@_contract("gradient")
def _gradient(*args: Type, functions: Any, wrt: Any, of: Any) -> None:
    _valid("functions", _all_of(functions, Function, 1))
    function = functions[0]
    for name, chosen, types in (
        ("wrt", wrt, function.param_types),
        ("of", of, function.result_types),
    ):
        _valid(name, _ascending(chosen, len(types)))
        _valid(name, all(types[number].differentiable for number in chosen))
