"""A pure function of NumPy's or SciPy's that has no counterpart, as an op that calls it.

Such a function states no types, so tracing calls it on made-up arguments to see what it gives. The
compiled code checks each real result against that, and bails out to plain Python if it differs.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.core import tree
from tigon.core import types as core_types
from tigon.core.dispatch import EAGER, apply, handled_by
from tigon.core.dtypes import SUPPORTED, Array
from tigon.core.errors import located, staging_error
from tigon.core.primitive import Members, Op, RaggedError
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.core.types import TensorType
from tigon.numpy_names.common import NotCovered, may_bail_out, public_name, require
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.library_ops import LibraryOp
from tigon.staging.trace.purity import is_pure, module_of

Types: TypeAlias = Sequence[TensorType]

_ROUNDING = 1e-4  # Enough for float32.
_SAMPLE_SIZE = 3  # For a dimension that is known only at run time.
# A host call is given copies, of which these would tell something else.
_ABOUT_MEMORY = (
    *("as_strided", "byte_bounds", "from_dlpack", "frombuffer", "isfortran", "may_share_memory"),
    *("require", "shares_memory", "as_array", "as_ctypes"),
)
_CONSTANTS = (
    type(None),
    type(...),
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type,
    np.dtype,
    np.generic,
)


class HostCall(LibraryOp):
    """`kernel` takes arrays and gives a list of them. `infer` does the same for their types."""

    def __init__(self, label: str, kernel: Callable[..., Any], infer: Callable[..., Types]) -> None:
        rules: dict[str, Any] = {"infer": infer, "numpy": kernel, "batch": self._batch}
        super().__init__(f"host_call({label})", raises=True, multiple_results=True, **rules)
        self._label, self._kernel = label, kernel

    def _batch(self, members: Members, batched: Sequence[bool], *inputs: Tensor) -> Any:
        """Another host call, which makes this one for each active member."""

        def own_results(given: Sequence[Any]) -> Types:
            pairs = zip(given, batched, strict=True)
            own = [TensorType(x.dtype, x.shape[:-1] if flag else x.shape) for x, flag in pairs]
            return self.infer(own, {})

        def infer(mask: TensorType, *given: TensorType) -> Types:
            return [y.with_shape((*y.shape, *mask.shape)) for y in own_results(given)]

        def kernel(mask: Array, *arrays: Array) -> list[Array]:
            results = [np.zeros((*y.static_shape, len(mask)), y.dtype) for y in own_results(arrays)]
            for member in np.flatnonzero(mask):
                own = [
                    x[..., member] if flag else x for x, flag in zip(arrays, batched, strict=True)
                ]
                for result, value in zip(results, self._kernel(*own), strict=True):
                    result[..., member] = value
            return results

        if any(y.size is None for y in own_results([x.type for x in inputs])):
            raise RaggedError
        mask = members.spread(asarray(True)) if members.mask is None else members.mask
        return apply(HostCall(self._label, kernel, infer), [mask, *inputs], {})

    def refusal(self, op: Op) -> str:
        return (
            f"this call of `{self._label}` runs in Python, and has no derivative; write it with "
            f"other functions, use `tigon.define_op`, or put `stop_gradient` around its arguments"
        )


class _Call:
    """A call with its arrays taken out, so that it can be made on others."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function = function
        self.inputs: list[Tensor] = []
        self._build = self._builder((tuple(args), dict(kwargs)))

    def _builder(self, value: Any) -> Callable[[Sequence[Array]], Any]:
        kind = type(value)
        if kind in (tuple, list):
            items = [self._builder(item) for item in value]
            return lambda arrays: kind(item(arrays) for item in items)
        if kind is dict:
            pairs = self._builder(list(value.items()))
            return lambda arrays: dict(pairs(arrays))
        if kind is slice:
            bounds = self._builder((value.start, value.stop, value.step))
            return lambda arrays: slice(*bounds(arrays))
        if kind is np.ndarray and value.dtype != object:
            kept = value.copy()
            return lambda arrays: _read_only(kept)
        if isinstance(value, ArrayMethods):
            position, is_number = len(self.inputs), is_weak(value)
            self.inputs.append(asarray(value))
            return lambda arrays: arrays[position].item() if is_number else arrays[position][()]
        is_function = callable(value) and is_pure(value, module_of(value))
        require(
            is_function or isinstance(value, _CONSTANTS), f"an argument of type {kind.__name__}"
        )
        return lambda arrays: value

    def __call__(
        self, arrays: Sequence[Array], convert: Callable[[Array], Any] = np.asarray
    ) -> Any:
        args, kwargs = self._build([convert(_read_only(x)) for x in arrays])
        return self.function(*args, **kwargs)


def _read_only(array: Array) -> Array:
    """A function that writes to its argument must raise, since the write would be lost.

    It is a copy too, because LAPACK's wrappers obey `overwrite_a` without asking.
    """
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def _samples(type: TensorType, open_size: int, seed: int) -> list[Array]:
    """Values that most functions accept, and then those on which shapes are likely to differ."""
    shape = tuple(open_size if size is None else size for size in type.shape)
    count = math.prod(shape)
    ascending = np.arange(count).reshape(shape)
    usual: Any = ascending % 2 if count > 1 else ascending + 1
    if type.differentiable:
        usual = (ascending + 1 + np.sin(ascending + seed) / 4) / (count + 2)
        if len(shape) > 1 and shape[-1] == shape[-2]:  # Symmetric and positive definite.
            usual = usual + usual.mT + 2 * shape[-1] * np.eye(shape[-1])
    others = np.ones(shape), np.zeros(shape), np.where(ascending % 2, -usual, 3 * usual)
    return [np.asarray(values).astype(type.dtype) for values in (usual, *others)]


def _probe(call: _Call) -> tuple[list[Any], bool]:
    """What the call gives on samples, and whether it accepted them all."""
    types = [x.type for x in call.inputs]
    sizes = [size for type in types for size in type.shape]
    candidates = [_SAMPLE_SIZE, *filter(None, sizes)] if None in sizes else [_SAMPLE_SIZE]
    for open_size in dict.fromkeys(candidates):
        results = []
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            trials = list(
                zip(*[_samples(x, open_size, n) for n, x in enumerate(types)], strict=True)
            )
            for arrays in trials or [()]:
                with contextlib.suppress(Exception):
                    results.append(call(arrays))
        if results:
            return results, len(results) >= len(trials)
    raise NotCovered("a call that fails on made-up arguments")


def _types_of(result: Any) -> list[TensorType]:
    return [TensorType(x.dtype, x.shape) for x in map(np.asarray, tree.flatten(result)[0])]


def _type_rule(call: _Call, results: list[Any], took_all: bool) -> Callable[..., Types]:
    """A dimension is static only if nothing suggests that it depends on values."""
    found = _types_of(results[0])
    if isinstance(call.function, np.ufunc) and call.function.signature is None:

        def broadcast(*given: TensorType) -> Types:
            shape = core_types.broadcast_shapes(call.function.__name__, given)
            return [y.with_shape(shape) for y in found]

        if broadcast(*[x.type.with_shape(x.type.shape) for x in call.inputs])[0].admits(found[0]):
            return broadcast
    # Integers may be sizes, counts or indices.
    are_plain = all(x.type.differentiable and x.type.size is not None for x in call.inputs)
    do_agree = took_all and all(_types_of(result) == found for result in results)
    if not (are_plain and do_agree):
        found = [y.with_shape([None] * len(y.shape)) for y in found]
    return lambda *given: found


def takes_tensors_for_arrays(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """False if a sample shows that it treats a tensor otherwise, as by asking `isinstance`."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            call = _Call(function, args, kwargs)
            arrays = [_samples(x.type, _SAMPLE_SIZE, n)[0] for n, x in enumerate(call.inputs)]
            expected = tree.flatten(call(arrays))[0]
        except Exception:
            return True
        try:
            with handled_by(EAGER):
                pairs = zip(tree.flatten(call(arrays, wrap))[0], expected, strict=True)
                return all(_is_close(np.asarray(a), np.asarray(b)) for a, b in pairs)
        except Exception:
            return False


def _is_close(a: Array, b: Array) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.dtype not in SUPPORTED or np.allclose(a, b, _ROUNDING, _ROUNDING, equal_nan=True)


def host_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Stage a call of the function itself. Raises `NotCovered` if its results are no tensors."""
    require(kwargs.get("out") is None, "`out`")
    require(getattr(function, "__name__", "") not in _ABOUT_MEMORY, "a question about memory")
    call, label = _Call(function, args, kwargs), public_name(function)
    results, took_all = _probe(call)
    examples, structure = tree.flatten(results[0])
    are_numbers = all(np.asarray(leaf).dtype in SUPPORTED for leaf in examples)
    require(examples and are_numbers, "a result that is not an array of numbers")
    infer = _type_rule(call, results, took_all)
    error = staging_error(
        f"`{label}` gave another dtype or shape than it did when it was staged",
        cause="it is called in Python, and the type of its result depends on the values",
        fix="call it outside the staged function",
    )

    def kernel(*arrays: Array) -> list[Array]:
        result = call(arrays)
        promised, got = infer(*[TensorType(x.dtype, x.shape) for x in arrays]), _types_of(result)
        if len(promised) != len(got) or not all(map(TensorType.admits, promised, got)):
            raise located(error, None)
        return [np.array(leaf) for leaf in tree.flatten(result)[0]]

    may_bail_out()
    outputs = apply(HostCall(label, kernel, infer), call.inputs, {})
    pairs = zip(outputs, examples, strict=True)
    return structure.build(y._with_weak(is_weak(example)) for y, example in pairs)
