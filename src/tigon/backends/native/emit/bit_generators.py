"""PCG64 and the Mersenne Twister, over the words of a state as `ops/random/streams.py` lays it out;
and Philox, which starts afresh from a key.

NumPy's distributions take their bits through a `bitgen_t`: a state, and pointers to the functions
that give its next 64 bits, 32 bits, double and raw output.
"""

from __future__ import annotations

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.toolchain.ir_builder import (
    F64,
    PTR,
    U32,
    U64,
    WORD_BYTES,
    Code,
    Module,
    Type,
    Val,
)

WORD, HALF, DOUBLE = Type(U64), Type(U32), Type(F64)

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_PCG_STATE, _PCG_INCREMENT, _PCG_HAS_HALF, _PCG_HALF = 0, 2, 4, 6

_MT_WORDS, _MT_LAG, _MT_MATRIX, _MT_TOP_BIT = 624, 397, 0x9908B0DF, 1 << 31
_MT_POSITION = _MT_WORDS

_PHILOX_MULTIPLIERS = 0xD2E7470EE14C6C93, 0xCA5A826395121157
_PHILOX_KEY_STEPS = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B
_PHILOX_ROUNDS, _PHILOX_WIDTH = 10, 4
_PHILOX_KEY, _PHILOX_USED, _PHILOX_BUFFER, _PHILOX_WORDS = 0, 1, 2, 6


def _to_double(bits: Val) -> Val:
    return (bits >> 11).to(F64) * 2.0**-53


def _define_pcg64(module: Module) -> None:
    with module.function("PCG64.uint64", WORD, [PTR]) as code:
        (state,) = code.parameters

        def wide(text: str) -> str:
            return code.emit(WORD, text).ref  # The builder has no type of 128 bits.

        old, increment = (
            wide(f"load i128, {state.offset(n, U64)}, align 8")
            for n in (_PCG_STATE, _PCG_INCREMENT)
        )
        new = wide(f"add i128 {wide(f'mul i128 {old}, {_PCG_MULTIPLIER}')}, {increment}")
        code.line(f"store i128 {new}, {state.offset(_PCG_STATE, U64)}, align 8")
        low, high = (
            code.emit(WORD, f"trunc i128 {x} to i64") for x in (new, wide(f"lshr i128 {new}, 64"))
        )
        code.ret((low ^ high).intrinsic("fshr", low ^ high, high >> 58))

    with module.function("PCG64.uint32", HALF, [PTR]) as code:
        (state,) = code.parameters
        has_half = load(state, WORD, _PCG_HAS_HALF)
        store(state, has_half ^ 1, _PCG_HAS_HALF)
        with code.when(has_half.ne(0)):
            code.ret(load(state, WORD, _PCG_HALF).to(U32))
        bits = code.call("PCG64.uint64", WORD, state)
        store(state, bits >> 32, _PCG_HALF)
        code.ret(bits.to(U32))

    with module.function("PCG64.double", DOUBLE, [PTR]) as code:
        code.ret(_to_double(code.call("PCG64.uint64", WORD, *code.parameters)))


def _twist(code: Code, state: Val) -> None:
    with code.for_range(0, _MT_WORDS) as i:
        own, following, lagged = (load(state, WORD, (i + n) % _MT_WORDS) for n in (0, 1, _MT_LAG))
        mixed = (own & _MT_TOP_BIT) | (following & (_MT_TOP_BIT - 1))
        store(state, lagged ^ (mixed >> 1) ^ (-(mixed & 1) & _MT_MATRIX), i)


def _define_mt19937(module: Module) -> None:
    with module.function("MT19937.uint32", HALF, [PTR]) as code:
        (state,) = code.parameters
        with code.when(load(state, WORD, _MT_POSITION) >= _MT_WORDS, unlikely=True):
            _twist(code, state)
            store(state, 0, _MT_POSITION)
        position = load(state, offset=_MT_POSITION)
        store(state, position + 1, _MT_POSITION)
        bits = load(state, WORD, position).to(U32)
        bits ^= bits >> 11
        bits ^= (bits << 7) & 0x9D2C5680
        bits ^= (bits << 15) & 0xEFC60000
        code.ret(bits ^ (bits >> 18))

    def two_outputs(code: Code) -> list[Val]:
        return [code.call("MT19937.uint32", HALF, *code.parameters).to(U64) for _ in range(2)]

    with module.function("MT19937.uint64", WORD, [PTR]) as code:
        high, low = two_outputs(code)
        code.ret((high << 32) | low)

    with module.function("MT19937.double", DOUBLE, [PTR]) as code:
        high, low = two_outputs(code)
        code.ret((((high >> 5) << 26) | (low >> 6)).to(F64) * 2.0**-53)


def _wide_product(a: Val, b: int) -> tuple[Val, Val]:
    """The high word and the low one."""
    code = a.code
    wide = code.emit(WORD, f"zext {a} to i128").ref
    product = code.emit(WORD, f"mul i128 {wide}, {b}").ref
    high = code.emit(WORD, f"lshr i128 {product}, 64").ref
    return code.emit(WORD, f"trunc i128 {high} to i64"), a * b


def _philox_block(key: Val, number: Val) -> tuple[Val, ...]:
    """Philox-4x64, for a key and a counter of one word each."""
    zero = number.like(0)
    words, keys = (number + 1, zero, zero, zero), [key, zero]
    for _ in range(_PHILOX_ROUNDS):
        (a, b), (c, d) = map(_wide_product, words[::2], _PHILOX_MULTIPLIERS)
        words = c ^ words[1] ^ keys[0], d, a ^ words[3] ^ keys[1], b
        keys = [each + step for each, step in zip(keys, _PHILOX_KEY_STEPS, strict=True)]
    return words


def philox_doubles(key: Val, block: Val) -> list[Val]:
    """The numbers that `seeded_philox(key).double()` gives, four to a block."""
    return list(map(_to_double, _philox_block(key, block)))


def _define_philox(module: Module) -> None:
    """No sampler of ours takes 32 bits."""
    with module.function("KeyedPhilox.uint64", WORD, [PTR], attributes="alwaysinline") as code:
        (state,) = code.parameters
        used = load(state, WORD, _PHILOX_USED)
        store(state, used + 1, _PHILOX_USED)
        with code.when((used % _PHILOX_WIDTH).eq(0)):
            words = _philox_block(load(state, WORD, _PHILOX_KEY), used // _PHILOX_WIDTH)
            for position, word in enumerate(words, _PHILOX_BUFFER):
                store(state, word, position)
        code.ret(load(state, WORD, used % _PHILOX_WIDTH + _PHILOX_BUFFER))

    with module.function("KeyedPhilox.uint32", HALF, [PTR]) as code:
        code.call("llvm.trap", None)

    with module.function("KeyedPhilox.double", DOUBLE, [PTR]) as code:
        code.ret(_to_double(code.call("KeyedPhilox.uint64", WORD, *code.parameters)))


DEFINITIONS = {"PCG64": _define_pcg64, "MT19937": _define_mt19937, "KeyedPhilox": _define_philox}


class Bits:
    """One bit generator, whose state is at an address."""

    def __init__(self, name: str, state: Val, words: int) -> None:
        self.code, self._name, self.state, self.words = state.code, name, state, words
        if f"{name}.double" not in self.code.module:
            DEFINITIONS[name](self.code.module)

    def double(self) -> Val:
        return self.code.call(f"{self._name}.double", DOUBLE, self.state)

    def uint32(self) -> Val:
        return self.code.call(f"{self._name}.uint32", HALF, self.state)

    def for_numpy(self) -> Val:
        """The address of a `bitgen_t`. No distribution asks for the raw output."""
        functions = [f"{self._name}.{kind}" for kind in ("uint64", "uint32", "double")]
        fields = [self.state, *map(self.code.address_of, functions), self.code.null]
        record = self.code.scratch(len(fields) * WORD_BYTES)
        for position, field in enumerate(fields):
            store(record, field, position)
        return record


def seeded_philox(key: Val) -> Bits:
    """The bits of `numpy.random.Philox(key=key)`."""
    state = key.code.scratch(_PHILOX_WORDS * WORD_BYTES)
    store(state, key, _PHILOX_KEY)
    store(state, 0, _PHILOX_USED)
    return Bits("KeyedPhilox", state, _PHILOX_WORDS)
