"""NumPy's and Python's generators as pure functions, from a state to a draw and the next state.

The state is a vector of 64-bit words: the numbers in the generator's own state, in order. An
array's elements and a float take one word each, and an integer two, the lower first.
"""

from __future__ import annotations

import functools
import operator
import random
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dtypes import Array, DType, float64, uint64
from tigon.core.primitive import Op
from tigon.core.type_rules import check_operands
from tigon.core.types import Shape, TensorType
from tigon.ops.base.library_ops import LibraryOp
from tigon.ops.base.linear import check_sizes, join_sizes

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

_WORD = 2**64
_PYTHON_STATE_VERSION = 3


class StreamKind(NamedTuple):
    interface: str
    """"Generator" or "RandomState" for NumPy's classes, and "Random" for Python's."""
    bits: str
    """The name of the bit generator."""

    def __repr__(self) -> str:
        return f"{self.interface}({self.bits})"


def kind_of(generator: Any) -> StreamKind | None:
    """None for a subclass or another library's bit generator, whose state we do not know."""
    if type(generator) is random.Random:
        return StreamKind("Random", "MT19937")
    if (bits := bit_generator_of(generator)) is None:
        return None
    kind = StreamKind(type(generator).__name__, type(bits).__name__)
    classes = [getattr(np.random, name, None) for name in kind]
    return (
        kind if classes == [type(generator), type(bits)] and kind.bits in BIT_GENERATORS else None
    )


def bit_generator_of(generator: Any) -> Any:
    return getattr(generator, "_bit_generator", None)


def _state(generator: Any) -> dict[str, Any]:
    if isinstance(generator, random.Random):
        _, (*key, position), spare = generator.getstate()
        gauss = {"has_gauss": int(spare is not None), "gauss": spare or 0.0}
        return {"key": np.array(key, uint64), "pos": position, **gauss}
    if isinstance(generator, np.random.RandomState):
        return dict(generator.get_state(legacy=False))
    return dict(generator.bit_generator.state)


def _set_state(generator: Any, state: dict[str, Any]) -> None:
    if isinstance(generator, random.Random):
        spare = state["gauss"] if state["has_gauss"] else None
        generator.setstate((_PYTHON_STATE_VERSION, (*state["key"], state["pos"]), spare))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _words(part: Any) -> list[Any]:
    if isinstance(part, dict):
        return [words for value in part.values() for words in _words(value)]
    if isinstance(part, int):
        return [np.array([part % _WORD, part // _WORD], uint64)]
    if isinstance(part, float):
        return [np.array([part]).view(uint64)]
    return [] if isinstance(part, str) else [part]


def _filled(like: Any, words: Array) -> tuple[Any, Array]:
    """A part of a state like this one, from the first of the words; and the words that are left."""
    if isinstance(like, dict):
        filled = {}
        for key, value in like.items():
            filled[key], words = _filled(value, words)
        return filled, words
    if isinstance(like, int):
        return int(words[0]) + int(words[1]) * _WORD, words[2:]
    if isinstance(like, float):
        return float(words[:1].view(float64)[0]), words[1:]
    if isinstance(like, str):
        return like, words
    return words[: like.size].tolist(), words[like.size :]  # NumPy reads a list faster.


def read_state(generator: Any) -> Array:
    return np.concatenate(_words(_state(generator)), dtype=uint64)


def write_state(generator: Any, words: Array) -> None:
    _set_state(generator, _filled(_example_state(kind_of(generator)), words)[0])


def _new_generator(kind: StreamKind) -> Any:
    if kind.interface == "Random":
        return random.Random(0)
    return getattr(np.random, kind.interface)(getattr(np.random, kind.bits)(0))


@functools.cache
def _example_state(kind: StreamKind) -> dict[str, Any]:
    return _state(_new_generator(kind))


@functools.cache
def state_type(kind: StreamKind) -> TensorType:
    return TensorType(uint64, read_state(_new_generator(kind)).shape)


class _Scratch(threading.local):
    """Each thread's own generator of each kind, with its state unless a draw has raised."""

    def __init__(self) -> None:
        self._generators: dict[StreamKind, Any] = {}
        self._states: dict[StreamKind, bytes] = {}

    def run(self, kind: StreamKind, words: Array, draw: Callable[[Any], Any]) -> tuple[Array, Any]:
        """The next state, and what is drawn. Setting a state is slow, and a loop rarely has to."""
        if kind not in self._generators:
            self._generators[kind] = _new_generator(kind)
        generator = self._generators[kind]
        if self._states.pop(kind, None) != words.tobytes():
            write_state(generator, words)
        drawn = draw(generator)
        words = read_state(generator)
        self._states[kind] = words.tobytes()
        return words, drawn


_scratch = _Scratch()


class Draw(NamedTuple):
    """A call of one of a generator's methods."""

    kind: StreamKind
    method: str
    dtype: DType
    size_rank: int | None
    """How many of the result's first dimensions are its `size`. None if the call gives none."""
    options: tuple[tuple[str, Any], ...] = ()
    last_keyword: str | None = None
    """The name by which the last parameter is passed, if not by position."""

    def __repr__(self) -> str:
        return f"{self.kind}.{self.method}"


def _infer_draw(state: TensorType, /, *operands: TensorType, call: Draw, sizes: Shape) -> Any:
    check_operands("draw", state.dtype == uint64 and len(state.shape) == 1, state)
    check_sizes("draw", sizes, operands[len(operands) - sizes.count(None) :])
    return state, TensorType(call.dtype, sizes)


def _draw(state: Array, *operands: Array, call: Draw, sizes: Shape) -> tuple[Array, Array]:
    count = len(operands) - sizes.count(None)
    shape = join_sizes(sizes, map(int, operands[count:]))
    parameters, options = [x if x.ndim else x.item() for x in operands[:count]], dict(call.options)
    if call.size_rank is not None:
        options["size"] = shape[: call.size_rank]
    if call.last_keyword is not None:
        options[call.last_keyword] = parameters.pop()
    if call.method == "randint":
        options["dtype"] = call.dtype  # Its default differs by system.
    draw = operator.methodcaller(call.method, *parameters, **options)
    state, drawn = _scratch.run(call.kind, state, draw)
    return state, np.asarray(0 if drawn is None else drawn, call.dtype)


class _DrawPrimitive(LibraryOp):
    """Takes the state, the parameters and the run-time sizes. Gives the next state and the draw."""

    def refusal(self, op: Op) -> str:
        return (
            f"a draw by `{op.attrs['call'].method}` has no derivative in its parameters; draw from "
            f"`tigon.random`, or put `stop_gradient` around them"
        )


draw_p = _DrawPrimitive("draw", infer=_infer_draw, numpy=_draw, raises=True, multiple_results=True)
