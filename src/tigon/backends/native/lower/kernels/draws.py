"""Draws from NumPy's and Python's generators, with no call into Python.

NumPy's own C functions make most. It does not export those that only `RandomState` has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Memory, NativeArray, Registers, Size, product
from tigon.backends.native.emit.bit_generators import DEFINITIONS, DOUBLE, Bits
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.legacy_draws import OF_PYTHON, OF_RANDOM_STATE, leading_zeros
from tigon.backends.native.lower.host_calls import lower_host_call
from tigon.backends.native.runtime.python import numpy_code
from tigon.backends.native.toolchain.ir_builder import (
    I64,
    INT,
    U64,
    WORD,
    WORD_BYTES,
    DType,
    Type,
    Val,
)
from tigon.graph.ir import Node
from tigon.ops.base.linear import join_sizes
from tigon.ops.random.streams import Draw

Sampler: TypeAlias = Callable[..., Val]
"""Emits one draw, from the `Bits` and the parameters."""

_BINOMIAL_CACHE_WORDS = 32  # More than NumPy's `binomial_t` has.
FUEL_PER_DRAW = 8


def _by_numpy(name: str, result: Type, *constants: float) -> Sampler | None:
    def sample(bits: Bits, *parameters: Val) -> Val:
        fixed = [bits.code.constant(number, DOUBLE) for number in constants]
        return bits.code.call(f"numpy.random.{name}", result, bits.for_numpy(), *fixed, *parameters)

    return sample if numpy_code.address(f"numpy.random.{name}") else None


def _binomial(bits: Bits, n: Val, p: Val) -> Val:
    cache = bits.code.scratch(_BINOMIAL_CACHE_WORDS * WORD_BYTES)
    store(cache, 0)  # It holds nothing yet.
    return bits.code.call("numpy.random.binomial", WORD, bits.for_numpy(), p, n, cache)


def _bounded(is_legacy: bool, includes_high: bool) -> Sampler:
    def sample(bits: Bits, low: Val, high: Val) -> Val:
        code, width = bits.code, high - low - int(not includes_high)
        # `RandomState` rejects what lies outside, under the smallest mask that covers the range.
        mask = width.eq(0).select(0, code.word(-1).to(U64) >> leading_zeros(width)).to(I64)
        uses_mask = code.constant(is_legacy, INT)
        return code.call(
            "numpy.random.bounded_uint64", WORD, bits.for_numpy(), low, width, mask, uses_mask
        )

    return sample


def of_generator(method: str, dtype: DType) -> Sampler | None:
    """The C function that has the name of a method of `Generator`."""
    if method == "binomial":
        return _by_numpy(method, WORD) and _binomial
    return _by_numpy(method, Type(dtype))


def _sampler(call: Draw) -> Sampler | None:
    """None for a draw that has to be made in Python."""
    interface, method, options = call.kind.interface, call.method, dict(call.options)
    if call.kind.bits not in DEFINITIONS or options.keys() - {"endpoint"}:
        return None
    if method == "random":
        return Bits.double
    if interface == "Random":
        return OF_PYTHON.get(method)
    if method in ("integers", "randint"):
        return _by_numpy("bounded_uint64", WORD) and _bounded(method == "randint", bool(options))
    if method in ("laplace", "gumbel", "logistic"):
        return _by_numpy(method, DOUBLE, 0.0, 1.0)
    if method == "poisson":
        return _by_numpy(method, WORD)
    if method == "permutation":
        return _by_numpy("interval", WORD)
    if interface == "RandomState":
        return OF_RANDOM_STATE.get(method)
    return of_generator(method, call.dtype)


def _permute(bits: Bits, interval: Sampler, data: Val, count: Size) -> None:
    """Fisher and Yates's shuffle, from the end."""
    code = bits.code
    with code.for_range(0, count) as i:
        store(data, i, i)
    with code.for_range(1, count) as done:
        i = count - done
        j = interval(bits, i)
        mine, other = load(data, WORD, i), load(data, WORD, j)
        store(data, other, i)
        store(data, mine, j)


def lower_draw(
    frame: Frame, node: Node, state: NativeArray, *operands: NativeArray
) -> list[NativeArray]:
    call, sizes = node.attrs["call"], node.attrs["sizes"]
    state_type, result_type = (output.type for output in node.outputs)
    if (sample := _sampler(call)) is None:
        results = lower_host_call(frame, node, [state, *operands])
        frame.release(state)
        return results
    if isinstance(state, Memory):
        words = frame.unshared(state)
    else:
        words = frame.workspace(state_type, state.dims)
        store(words.data, state.value)
    count = len(operands) - sizes.count(None)
    dims = join_sizes(sizes, [x.value for x in operands[count:] if isinstance(x, Registers)])
    result, bits = (
        frame.workspace(result_type, dims),
        Bits(call.kind.bits, words.data, state_type.static_shape[0]),
    )
    sources = [(frame.address(x), x) for x in operands[:count]]
    if call.method == "permutation":
        _permute(bits, sample, result.data, dims[0])
    else:
        with frame.code.for_range(0, product(dims)) as i:
            parameters = [load(data, Type(x.dtype), i if x.dims else 0) for data, x in sources]
            store(result.data, sample(bits, *parameters), i)
            frame.spend_fuel(FUEL_PER_DRAW)
    return [frame.coerce(words, state_type), frame.coerce(result, result_type)]
