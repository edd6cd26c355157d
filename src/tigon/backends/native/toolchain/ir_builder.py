"""Writes LLVM IR as text, through values that carry a NumPy dtype and overload operators.

llvmlite's own builder has no vectors of pointers, knows nothing of signedness, and takes longer to
print a module than LLVM takes to parse it.

An address has the type `PTR`, and moves only by `Val.offset`, which is `getelementptr`. LLVM can
thus follow it back to its buffer, as it could not if it had been an integer.
"""

from __future__ import annotations

import functools
import itertools
import re
import struct
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tigon.backends.native.toolchain.target import CACHE_LINE, Target

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Val | int | float"
_Binary: TypeAlias = "Callable[[Val, Operand], Val]"
T = TypeVar("T")

BOOL, U8, I32, U32 = map(np.dtype, ("bool", "uint8", "int32", "uint32"))
I64, U64, F32, F64 = map(np.dtype, ("int64", "uint64", "float32", "float64"))
ADDRESS = np.dtype(object)  # The one dtype whose elements are pointers.


SCALAR_LOOPS = '"scalar-loops"'
"""The attribute of a function that LLVM is to optimise and vectorise itself."""

_LONGEST_BLOCK, _CUT_BLOCK = 2000, 500  # Instructions.
_INTERLEAVED_OPS = 20
_ARITHMETIC = re.compile(r"fadd|fsub|fmul|call .* @llvm\.fm")


class Type(NamedTuple):
    """A scalar (one lane) or a vector. A complex number is an opaque integer of its size."""

    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        return _spelling(self)

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        if self.dtype.kind == "f":
            scalar = f"f{self.dtype.itemsize * 8}"
        else:
            scalar = "p0" if self.dtype == ADDRESS else str(Type(self.dtype))
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"


@functools.cache
def _spelling(type: Type) -> str:
    kind, bits = type.dtype.kind, type.dtype.itemsize * 8
    if kind == "f":
        scalar = "float" if bits == 32 else "double"
    elif type.dtype == ADDRESS:
        scalar = "ptr"
    else:
        scalar = "i1" if kind == "b" else f"i{bits}"
    return scalar if type.lanes == 1 else f"<{type.lanes} x {scalar}>"


WORD, INT, PTR = Type(I64), Type(I32), Type(ADDRESS)
WORD_BYTES = 8
"""The size of a word, and of a pointer."""


def _literal(number: Any, dtype: DType) -> str:
    """How LLVM spells a number. A float is the hex of a double, and an integer is signed."""
    if dtype.kind == "b":
        return "true" if number else "false"
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    if dtype.kind == "O":
        assert number == 0, "a pointer cannot be made from a number"
        return "null"
    if dtype.kind == "c":
        number = int.from_bytes(dtype.type(number).tobytes(), sys.byteorder)
    half = 1 << (dtype.itemsize * 8 - 1)
    return str((int(number) + half) % (2 * half) - half)


def _arithmetic(floating: str, signed: str, unsigned: str = "", swap: bool = False) -> Any:
    """An operator method, from the opcode for each kind of dtype. `swap` makes it reflected."""

    def method(self: Val, other: Operand) -> Val:
        opcode = {"f": floating, "i": signed}.get(self.dtype.kind, unsigned or signed)
        left, right = (self.like(other), self) if swap else (self, self.like(other))
        return left.binary(opcode, right)

    return method


def _comparison(floating: str, signed: str, unsigned: str) -> Any:
    """A comparison method, from the predicate for each kind of dtype."""

    def method(self: Val, other: Operand) -> Val:
        test = {"f": f"fcmp {floating}", "i": f"icmp {signed}"}.get(self.dtype.kind)
        right = self.like(other)
        text = f"{test or f'icmp {unsigned}'} {self.splat(right.lanes)}, {right.ref}"
        return self.code.pure(Type(BOOL, right.lanes), text)

    return method


class Val:
    """An SSA value. Float operators round as IEEE says; `//` and `%` truncate, as in C."""

    __slots__ = ("code", "ref", "type")

    def __init__(self, code: Code, type: Type, ref: str) -> None:
        self.code, self.type, self.ref = code, type, ref

    def __str__(self) -> str:
        return f"{_spelling(self.type)} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth value until it runs; use `Code.when`")

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes

    @property
    def literal_integer(self) -> int | None:
        """The number in every lane, if it is a constant. The top bit counts as a sign."""
        text = self.ref.removeprefix(f"splat ({Type(self.dtype)} ").removesuffix(")")
        return int(text) if self.dtype.kind in "iu" and text.lstrip("-").isdecimal() else None

    @property
    def literal_float(self) -> float | None:
        """The number, if it is a constant scalar."""
        if self.dtype.kind != "f" or not self.ref.startswith("0x"):
            return None
        return float(struct.unpack(">d", bytes.fromhex(self.ref[2:]))[0])

    @property
    def is_constant(self) -> bool:
        return not self.ref.startswith("%")

    @property
    def is_null(self) -> bool:
        """Whether it is known to be the null pointer."""
        return self.ref == "null"

    def offset(self, count: int | Val, dtype: DType = U8) -> Val:
        """The pointer `count` elements further on. A vector of counts gives a vector of pointers.

        It is not marked `inbounds`, since prefetches and idle lanes point outside their buffers.
        """
        assert self.type == PTR, str(self)
        if (index := self.code.word(count)).ref == "0":
            return self
        element = _spelling(Type(U8 if dtype.kind == "b" else dtype))
        result = PTR if index.lanes == 1 else Type(ADDRESS, index.lanes)
        return self.code.pure(result, f"getelementptr {element}, ptr {self.ref}, {index}")

    def address_bits(self) -> Val:
        """A pointer as a number, from which to take a distance or an alignment."""
        return self.code.pure(WORD, f"ptrtoint {self} to i64")

    def aligned_down(self, alignment: int) -> Val:
        """The nearest pointer at or below this one that is a multiple of a power of two."""
        return self.offset(-(self.address_bits() & (alignment - 1)))

    def opaque(self) -> Val:
        """The same pointer, which LLVM's strength reduction cannot derive from any other."""
        return self.code.call("llvm.launder.invariant.group.p0", PTR, self)

    def like(self, other: Operand) -> Val:
        """`other` with this value's type: a number becomes a constant, a scalar is splatted."""
        if isinstance(other, Val):
            assert other.dtype == self.dtype, (str(self), str(other))
            return other.splat(max(self.lanes, other.lanes))
        return self.code.constant(other, self.type)

    def binary(self, opcode: str, other: Val) -> Val:
        lanes = max(self.lanes, other.lanes)
        left = self.splat(lanes)
        if self.code.is_widened(left.type):
            return left.widened().binary(opcode, other.splat(lanes).widened()).narrowed()
        return self.code.pure(left.type, f"{opcode} {left}, {other.splat(lanes).ref}")

    def contracting(self, opcode: str, other: Val) -> Val:
        """A float product, sum or difference. Only those made here fuse with each other."""
        code, is_product = self.code, opcode == "fmul"
        has_product = not code.fusible_products.isdisjoint((self.ref, other.ref))
        if code.target.fuses_unmarked_products and not (is_product or has_product):
            return self.binary(opcode, other)
        result = self.binary(f"{opcode} contract", other)
        if is_product:
            code.fusible_products.add(result.ref)
        return result

    def widened(self) -> Val:
        """A mask as `code.mask_type`, with all bits set in the lanes that are true."""
        code, type = self.code, self.code.mask_type
        assert type is not None

        def extend() -> Val:
            wide = code.pure(type, f"sext {self} to {type}")
            # Without the fence, LLVM would narrow all that is computed from it again.
            floats = wide.bitcast(F32).intrinsic("arithmetic.fence")
            return wide if self.is_constant else floats.bitcast(type.dtype)

        return code.once(("widened", self.ref), extend)

    def narrowed(self) -> Val:
        """The inverse of `widened`."""
        mask = self < 0
        self.code.once(("widened", mask.ref), lambda: self)
        return mask

    __add__: ClassVar[_Binary] = _arithmetic("fadd", "add")
    __radd__: ClassVar[_Binary] = _arithmetic("fadd", "add", swap=True)
    __sub__: ClassVar[_Binary] = _arithmetic("fsub", "sub")
    __rsub__: ClassVar[_Binary] = _arithmetic("fsub", "sub", swap=True)
    __mul__: ClassVar[_Binary] = _arithmetic("fmul", "mul")
    __rmul__: ClassVar[_Binary] = _arithmetic("fmul", "mul", swap=True)
    __truediv__: ClassVar[_Binary] = _arithmetic("fdiv", "")
    __rtruediv__: ClassVar[_Binary] = _arithmetic("fdiv", "", swap=True)
    __floordiv__: ClassVar[_Binary] = _arithmetic("", "sdiv", "udiv")
    __mod__: ClassVar[_Binary] = _arithmetic("frem", "srem", "urem")
    __and__: ClassVar[_Binary] = _arithmetic("", "and")
    __or__: ClassVar[_Binary] = _arithmetic("", "or")
    __xor__: ClassVar[_Binary] = _arithmetic("", "xor")
    __lshift__: ClassVar[_Binary] = _arithmetic("", "shl")
    __rshift__: ClassVar[_Binary] = _arithmetic("", "ashr", "lshr")
    __lt__: ClassVar[_Binary] = _comparison("olt", "slt", "ult")
    __le__: ClassVar[_Binary] = _comparison("ole", "sle", "ule")
    __gt__: ClassVar[_Binary] = _comparison("ogt", "sgt", "ugt")
    __ge__: ClassVar[_Binary] = _comparison("oge", "sge", "uge")
    eq: ClassVar[_Binary] = _comparison("oeq", "eq", "eq")
    ne: ClassVar[_Binary] = _comparison("une", "ne", "ne")

    def __neg__(self) -> Val:
        return self.code.pure(self.type, f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Val:
        return self ^ -1

    def __abs__(self) -> Val:
        if self.dtype.kind == "f":
            return self.intrinsic("fabs")
        return (self < 0).select(-self, self)

    def intrinsic(self, name: str, *others: Operand) -> Val:
        """Call `llvm.<name>`, whose operands and result all have this value's type."""
        operands = ", ".join(str(self.like(operand)) for operand in (self, *others))
        symbol = f"llvm.{name}.{self.type.suffix}"
        self.code.module.declare(symbol, self.type, [self.type] * (1 + len(others)))
        return self.code.pure(self.type, f"call {self.type} @{symbol}({operands})")

    def select(self, if_true: Operand, if_false: Operand) -> Val:
        """Choose lane by lane. At least one side must be a `Val`."""
        sides = [side for side in (if_true, if_false) if isinstance(side, Val)]
        model = sides[0].splat(max(value.lanes for value in (self, *sides)))
        if self.code.is_widened(model.type):
            return (self & model.like(if_true)) | (~self & model.like(if_false))
        text = f"select {self}, {model.like(if_true)}, {model.like(if_false)}"
        return self.code.pure(model.type, text)

    def to(self, dtype: DType) -> Val:
        """Convert the value, as C does. A float outside the integer's range gives poison."""
        source, result = self.dtype, Type(dtype, self.lanes)
        if source == dtype:
            return self
        if dtype.kind == "b":
            return self.ne(0)
        if self.code.is_widened(self.type) and dtype.kind in "iu":
            return -self.widened().to(dtype)
        if source.kind == "f" and dtype.kind == "f":
            opcode = "fpext" if dtype.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            opcode = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or dtype.itemsize > source.itemsize:
            opcode = "sext" if source.kind == "i" else "zext"
        elif dtype.itemsize < source.itemsize:
            opcode = "trunc"
        else:
            return Val(self.code, result, self.ref)
        return self.code.pure(result, f"{opcode} {self} to {result}")

    def bitcast(self, dtype: DType) -> Val:
        result = Type(dtype, self.lanes * self.dtype.itemsize // dtype.itemsize)
        return self.code.pure(result, f"bitcast {self} to {result}")

    def splat(self, lanes: int) -> Val:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, (str(self), lanes)
        if self.literal_integer is not None:
            return Val(self.code, Type(self.dtype, lanes), f"splat ({self})")
        if self.code.mask_type and self.code.is_widened(Type(self.dtype, lanes)):
            return (-self.to(self.code.mask_type.dtype)).splat(lanes).narrowed()
        return self.shuffle([0] * lanes)

    def lane(self, index: int | Val) -> Val:
        if self.lanes == 1:
            return self
        return self.code.pure(Type(self.dtype), f"extractelement {self}, {self.code.word(index)}")

    def with_lane(self, index: int, element: Val) -> Val:
        return self.code.pure(self.type, f"insertelement {self}, {element}, i64 {index}")

    def shuffle(self, order: Sequence[int], other: Val | None = None) -> Val:
        """Pick lanes of this value followed by those of `other`, which has the same type."""
        if list(order) == list(range(self.lanes)):
            return self
        if len(order) == 1:
            source = other if other is not None and order[0] >= self.lanes else self
            return source.lane(order[0] % self.lanes)
        if self.dtype.kind == "c":
            # By parts: LLVM takes the halves of a wide integer that it has splatted to be equal.
            real, halves = np.finfo(self.dtype).dtype, [2 * n + k for n in order for k in (0, 1)]
            rest = None if other is None else other.bitcast(real)
            return self.bitcast(real).shuffle(halves, rest).bitcast(self.dtype)
        # LLVM 22 may fold a load into a short splat, and then let that slip past later stores.
        is_short_splat = self.type == Type(F32) and len(order) <= 4 and self.ref.startswith("%")
        source = self.intrinsic("arithmetic.fence") if is_short_splat else self
        vector = f"<{self.lanes} x {Type(self.dtype)}>"
        first, second = source._vector_ref(), "poison" if other is None else other._vector_ref()
        picks = self.code.constant(order, Type(I32, len(order)))
        text = f"shufflevector {vector} {first}, {vector} {second}, {picks}"
        result = self.code.pure(Type(self.dtype, len(order)), text)
        is_permutation = set(np.diff(order).tolist()) not in ({0}, {1})
        return result._fenced() if is_permutation and "%" in text else result

    def _fenced(self) -> Val:
        """The same value, all of which LLVM has to compute.

        If only 128 bits of an AVX-512 permutation are used, LLVM 22 narrows it to `vpermilpd`
        without adjusting the indices, and so picks word 0 for word 1.
        """
        size = self.lanes * self.dtype.itemsize
        if self.dtype == BOOL or size < 32 or size % 4 or not self.code.target.has_avx512:
            return self
        floats = self if self.dtype.kind == "f" else self.bitcast(F32)
        return floats.intrinsic("arithmetic.fence").bitcast(self.dtype)

    def _vector_ref(self) -> str:
        if self.lanes > 1:
            return self.ref
        # Not a bitcast: LLVM aborts when it finds that only this lane of a splat is read.
        text = f"insertelement <1 x {self.type}> poison, {self}, i64 0"
        return self.code.pure(self.type, text).ref

    def any(self) -> Val:
        """Whether any lane of a boolean value is true."""
        if self.lanes == 1:
            return self
        mask = self
        if self.code.is_widened(self.type):
            wide = self.widened()
            while wide.lanes > self.code.target.lanes(wide.dtype):
                half = wide.lanes // 2
                wide = wide.shuffle(range(half)) | wide.shuffle(range(half, 2 * half))
            mask = wide < 0
        bits = self.code.pure(mask.type, f"bitcast {mask} to i{mask.lanes}")
        return self.code.pure(Type(BOOL), f"icmp ne i{mask.lanes} {bits.ref}, 0")

    def as_bits(self) -> Val:
        """A mask of 2 to 64 lanes as a word, with lane 0 in the lowest bit."""
        bits = self.code.pure(WORD, f"bitcast {self} to i{self.lanes}")
        if self.lanes == 64:
            return bits
        return self.code.pure(WORD, f"zext i{self.lanes} {bits.ref} to i64")


class Local:
    """A mutable local. LLVM promotes it to SSA form."""

    def __init__(self, code: Code, type: Type) -> None:
        self._stored = code.mask_type if code.mask_type and code.is_widened(type) else type
        self.code, self.type, self.ref = code, type, code.alloca(str(self._stored))

    def get(self) -> Val:
        value = self.code.emit(self._stored, f"load {self._stored}, ptr {self.ref}")
        return value if self._stored == self.type else value.narrowed()

    def set(self, value: Operand) -> None:
        value = value if isinstance(value, Val) else self.code.constant(value, self.type)
        assert str(value.type) == str(self.type), (str(value), str(self.type))
        stored = value if self._stored == self.type else value.widened()
        self.code.line(f"store {stored}, ptr {self.ref}")


def _cut(label: str) -> str:
    """Ends a basic block. LLVM would undo a plain branch, but it keeps an empty `callbr`."""
    return f'callbr void asm sideeffect "", ""() to label %{label} []\n{label}:'


def _in_short_blocks(lines: list[str]) -> list[str]:
    """Cut very long basic blocks, since instruction selection is quadratic in a block's length."""
    if len(lines) <= _LONGEST_BLOCK:
        return lines
    result = list(lines)
    labels = [position for position, line in enumerate(lines) if line.endswith(":")]
    for start, end in itertools.pairwise([0, *labels, len(lines)]):
        if end - start > _LONGEST_BLOCK:
            for cut in range(start + _CUT_BLOCK, end, _CUT_BLOCK):
                result[cut] = f"{_cut(f'cut{cut}')}\n{lines[cut]}"
    return result


class Code:
    """The body of one function, with structured control flow."""

    def __init__(self, module: Module, parameters: Sequence[Type]) -> None:
        self.module, self.target = module, module.target
        self.null = Val(self, PTR, "null")
        self.parameters = [Val(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._known: dict[Hashable, Any] = {}
        self.fusible_products: set[str] = set()
        self.has_scalar_loops = False
        """If so, LLVM's whole pipeline is run on it."""
        self._wide_ops = 0
        self.interleaves = False
        """If so, a block is cut after every few ops on floats that fill several registers.

        LLVM would do a long chain of ops for one register after another, and the processor does not
        look far enough ahead to overlap them. No product fuses with a sum across a cut.
        """
        self.mask_type: Type | None = None
        """If set, masks with as many lanes are combined and carried as these signed integers.

        Without mask registers, LLVM packs a boolean vector into bytes after each comparison, and
        unpacks it for each blend.
        """

    def is_widened(self, type: Type) -> bool:
        return self.mask_type is not None and type == (BOOL, self.mask_type.lanes)

    @contextmanager
    def plain_masks(self) -> Iterator[None]:
        """No mask is widened in the block, so LLVM can fold the tests of constants in it."""
        mask_type, self.mask_type = self.mask_type, None
        yield
        self.mask_type = mask_type

    def text(self) -> str:
        return "\n".join([*self._allocations, *_in_short_blocks(self._lines)])

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Val:
        value = Val(self, type, f"%{self.name()}")
        self._lines.append(f"{value.ref} = {text}")
        is_wide = self.interleaves and type.lanes > self.target.lanes(type.dtype)
        if is_wide and _ARITHMETIC.match(text):
            self._wide_ops += 1
            if self._wide_ops % _INTERLEAVED_OPS == 0:
                self.line(_cut(self.name()))
        return value

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key at a dominating point, or else what it gives now."""
        if key not in self._known:
            self._known[key] = make()
        known: T = self._known[key]
        return known

    def pure(self, type: Type, text: str) -> Val:
        """Emit an instruction without effects. Repeats are shared: llvmlite has no CSE pass."""
        return Val(self, type, self.once(text, lambda: self.emit(type, text).ref))

    def constant(self, value: Any, type: Type) -> Val:
        """A number in every lane, or a sequence with a number for each."""
        numbers = [value] if isinstance(value, int | float) or np.ndim(value) == 0 else value
        literals = [_literal(number, type.dtype) for number in numbers]
        if type.lanes == 1:
            return Val(self, type, literals[0])
        scalar = str(Type(type.dtype))
        if len(set(literals)) == 1:
            return Val(self, type, f"splat ({scalar} {literals[0]})")
        return Val(self, type, f"<{', '.join(f'{scalar} {text}' for text in literals)}>")

    def word(self, value: int | Val) -> Val:
        """A Python int as a word. A `Val` stays as it is."""
        return value if isinstance(value, Val) else Val(self, WORD, _literal(value, I64))

    def alloca(self, type: str, align: int = 16) -> str:
        ref = f"%{self.name()}"
        self._allocations.append(f"{ref} = alloca {type}, align {align}")
        return ref

    def scratch(self, size: int, align: int = 16) -> Val:
        """The address of `size` bytes in the function's frame."""
        return Val(self, PTR, self.alloca(f"[{size} x i8]", align))

    def local(self, initial: Val) -> Local:
        local = Local(self, initial.type)
        local.set(initial)
        return local

    def call(self, name: str, result: Type | None, *arguments: int | Val) -> Val:
        """Call a function of this module, of the runtime or of the C library."""
        values = [self.word(argument) for argument in arguments]
        types = [value.type for value in values]
        self.module.declare(name, result, types)
        self.module.check_signature(name, result, types)
        text = f"call {result or 'void'} @{name}({', '.join(map(str, values))})"
        if result is not None:
            return self.emit(result, text)
        self.line(text)
        return self.word(0)

    def call_pointer(self, function: Val, *arguments: Val) -> None:
        """Call a function that has no result, by its address."""
        self.line(f"call void {function.ref}({', '.join(map(str, arguments))})")

    def address_of(self, name: str) -> Val:
        """A function, table or variable of this module."""
        return Val(self, PTR, f"@{name}")

    def imported(self, name: str, *, constant: bool = False) -> Val:
        """Data whose address the linker is given, so that the code holds none and can be cached."""
        self.module.declare_data(name, constant)
        return self.address_of(name)

    def stack_pointer(self) -> Val:
        return self.call("llvm.stacksave.p0", PTR)

    def leave(self, terminator: str) -> None:
        """End the block with `ret` or `unreachable`. Code that follows is dead."""
        self.line(terminator)
        self.line(f"{self.name()}:")

    def ret(self, value: int | Val | None = None) -> None:
        self.leave("ret void" if value is None else f"ret {self.word(value)}")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """What `once` learns in a block is forgotten after it, where it no longer dominates."""
        known = len(self._known)
        yield
        while len(self._known) > known:
            self._known.popitem()

    @contextmanager
    def when(self, condition: Val, *, unlikely: bool = False) -> Iterator[None]:
        """Run the block if a scalar condition holds. An `unlikely` block is laid out of line."""
        then, after = self.name(), self.name()
        weights = ", !prof !0" if unlikely else ""
        self.line(f"br {condition}, label %{then}, label %{after}{weights}\n{then}:")
        with self._scope():
            yield
        self.line(f"br label %{after}\n{after}:")

    def switch(self, index: Val, cases: Sequence[Callable[[], None]]) -> None:
        """Run `cases[index]`. An index out of range runs the last."""
        labels, after = [self.name() for _ in cases], self.name()
        table = " ".join(f"{index.like(i)}, label %{name}" for i, name in enumerate(labels[:-1]))
        self.line(f"switch {index}, label %{labels[-1]} [{table}]")
        for label, case in zip(labels, cases, strict=True):
            self.line(f"{label}:")
            with self._scope():
                case()
            self.line(f"br label %{after}")
        self.line(f"{after}:")

    @contextmanager
    def loop(self) -> Iterator[Callable[[Val], None]]:
        """Repeat the block. It gets a function that leaves the loop unless its argument holds."""
        head, after = self.name(), self.name()

        def continue_if(condition: Val) -> None:
            rest = self.name()
            self.line(f"br {condition}, label %{rest}, label %{after}\n{rest}:")

        self.line(f"br label %{head}\n{head}:")
        with self._scope():
            yield continue_if
        self.line(f"br label %{head}\n{after}:")

    @contextmanager
    def for_range(self, start: int | Val, stop: int | Val, step: int = 1) -> Iterator[Val]:
        """Repeat the block for each index in `range(start, stop, step)`."""
        counter = self.local(self.word(start))
        with self.loop() as continue_if:
            index = counter.get()
            continue_if(index < stop)
            yield index
            counter.set(index + step)


class Module:
    """A set of functions and constants, for one target."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._signatures: dict[str, list[str]] = {}
        self._declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._definitions

    def __str__(self) -> str:
        external = [text for name, text in self._declarations.items() if name not in self]
        unlikely = '!0 = !{!"branch_weights", i32 1, i32 100000}'
        return "\n".join([*external, *self._definitions.values(), unlikely])

    @property
    def declared(self) -> list[str]:
        """The names of the functions that it calls, and of the data that it imports."""
        return list(self._declarations)

    def declare(
        self, name: str, result: object, parameters: Sequence[object], attributes: str = ""
    ) -> None:
        if name not in self._declarations:
            signature = f"{result or 'void'} @{name}({', '.join(map(str, parameters))})"
            self._declarations[name] = f"declare {signature} {attributes}"

    def declare_data(self, name: str, constant: bool) -> None:
        kind = "constant" if constant else "global"
        self._declarations[name] = f"@{name} = external {kind} [0 x i8]"

    def check_signature(self, name: str, result: object, parameters: Sequence[Type]) -> None:
        """LLVM accepts a call that does not fit its callee, and may then treat it as dead code."""
        signature = list(map(str, (result, *parameters)))
        known = self._signatures.setdefault(name, signature)
        assert known == signature, (name, known, signature)

    def table(self, name: str, values: np.ndarray[Any, Any]) -> None:
        """Define a constant array. `Code.address_of(name)` finds it."""
        data = "".join(f"\\{byte:02x}" for byte in values.tobytes())
        text = f'@{name} = private constant [{values.nbytes} x i8] c"{data}"'
        self._definitions[name] = f"{text}, align {CACHE_LINE}"

    def variable(self, name: str, words: int) -> None:
        """Define some mutable words, which start as zeros."""
        self._definitions[name] = (
            f"@{name} = internal global [{words} x i64] zeroinitializer, align {CACHE_LINE}"
        )

    @contextmanager
    def function(
        self,
        name: str,
        result: object,
        parameters: Sequence[Type],
        *,
        exported: bool = False,
        attributes: str = "",
    ) -> Iterator[Code]:
        """Define a function. Every path through it must end in `ret`."""
        self.check_signature(name, result, parameters)
        self._definitions[name] = ""
        code = Code(self, parameters)
        yield code
        signature = f"{result or 'void'} @{name}({', '.join(map(str, code.parameters))})"
        # Without these, LLVM splits 512-bit vectors in two on most Intel CPUs.
        wide = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'
        if code.has_scalar_loops:
            attributes += f" {SCALAR_LOOPS}"
        self._definitions[name] = (
            f"define {'' if exported else 'internal'} {signature} nounwind {attributes} {wide} "
            f"{{\nentry:\n{code.text()}\nunreachable\n}}"
        )


class Prototype(NamedTuple):
    """A function that one module exports and others call."""

    name: str
    result: Type | None
    parameters: Sequence[Type]
    attributes: str = ""
    """What its callers may assume."""

    def __call__(self, code: Code, *arguments: int | Val) -> Val:
        code.module.declare(self.name, self.result, self.parameters, self.attributes)
        code.module.check_signature(self.name, self.result, self.parameters)
        return code.call(self.name, self.result, *arguments)

    def define(self, module: Module) -> AbstractContextManager[Code]:
        return module.function(self.name, self.result, self.parameters, exported=True)
