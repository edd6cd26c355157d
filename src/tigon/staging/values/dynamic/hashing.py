"""Hashes of keys. Python and compiled code get the same, and so do an integer and an equal float.

A code is a polynomial in the parts of a key, modulo 2**62, which tensors that wrap round and
Python's integers agree on. Its low bits pick the first slot. So keys that end in neighbouring
integers share a cache line, and those of a range or a grid seldom collide.
"""

from __future__ import annotations

import dataclasses
import enum
import math
import zlib
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import stop_gradient_p
from tigon.ops.math.arithmetic import clip, floor, trunc
from tigon.staging.arrays.staged_array import NumpyScalar
from tigon.staging.pools.pool import address_of
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import model_of
from tigon.staging.trace.plan import with_remedy
from tigon.staging.trace.refusals import bail_out_if, run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.user_code import inherits, users_method
from tigon.staging.values.dispatching import dispatch
from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.operations import get_attribute

_MODULUS = 2**62
_MASK = _MODULUS - 1
# Found by search: modulo each power of two up to 2**26, it spreads the points of a grid evenly.
_MULTIPLIER = 0x1B873593_0C12D423
_SCRAMBLER = 0x278DDE6E_5FD29F05  # The golden ratio's share of the modulus.
_LARGEST = 2.0**120  # From here on, a float is a multiple of the modulus.
TAG_BITS = 32


def _mixed(code: Any, word: Any) -> Any:
    """The high half of the word is folded in, since a product moves no bit down."""
    word &= _MASK
    return ((code * _MULTIPLIER & _MASK) + word + ((word >> 32) * _SCRAMBLER & _MASK)) & _MASK


def tag_of(code: Any) -> Any:
    """Bits that depend on the whole code, and so tell apart keys whose first slot is the same."""
    return (code * _SCRAMBLER & _MASK) >> (_MASK.bit_length() - TAG_BITS)


def _word_of_number(number: Any) -> int:
    if number != number:
        raise run_eagerly("NaN is used as a key", "test for it first")
    number = number.item() if isinstance(number, np.generic) else number
    if isinstance(number, int):
        return number
    whole: int = math.floor(number := min(max(number, -_LARGEST), _LARGEST))
    return whole ^ int((number - whole) * _MODULUS)


def _word_of_tensor(scalar: Tensor) -> Tensor:
    x = apply_one(
        stop_gradient_p, asarray(scalar, "float64" if scalar.dtype.kind == "f" else "int64")
    )
    if x.dtype.kind != "f":
        return x
    bail_out_if(x != x, "NaN is used as a key")  # Python goes by its identity.
    x, modulus = clip(x, -_LARGEST, _LARGEST), float(_MODULUS)
    x = x - trunc(x / modulus) * modulus
    return asarray(floor(x), "int64") ^ asarray((x - floor(x)) * modulus, "int64")


def hash_of(key: Any, code: Any = 0) -> Any:
    """A number from 0 to 2**62."""
    if type(key) is Choice:
        return dispatch(key, lambda option: asarray(hash_of(option, code)))
    if type(key).__hash__ is None or isinstance(key, Dynamic):
        raise TypeError(f"unhashable type: {type(key).__name__!r}")
    if not (users_method(key, "__eq__") or users_method(key, "__hash__")):
        if isinstance(key, tuple) or _compares_fields(key):
            for part in key if isinstance(key, tuple) else compared_fields(key):
                code = hash_of(part, code)
            return code
        if (word := _word(key)) is not None:
            return _mixed(code, word)
    error = run_eagerly(
        f"a {type(key).__name__} is a key of a dict or a set that depends on tensors",
        "use numbers, strings, members of an enum, or tuples of those",
    )
    raise with_remedy(error, model_of(key).remedy_for_change(key))


def _word(key: Any) -> Any:
    if isinstance(key, int | float | np.integer | np.floating | np.bool_):
        return _word_of_number(key)
    if isinstance(key, ArrayMethods):
        is_number = isinstance(key, Tensor) and (key.weak or type(key) is NumpyScalar)
        return _word_of_tensor(key) if is_number and key.dtype.kind != "c" else None  # type: ignore[arg-type]
    if isinstance(key, str | enum.Enum):
        text = str.__str__(key) if isinstance(key, str) else key.name
        return zlib.crc32(ascii(text).encode())
    if (address := address_of(key)) is not None:
        return address.row
    region = active_region()
    is_outer = region is not None and region.heap.site(key) is None
    return 0 if key is None or (is_outer and inherits(type(key), "__eq__")) else None


def _compares_fields(key: Any) -> bool:
    return dataclasses.is_dataclass(type(key)) and key.__dataclass_params__.eq


def compared_fields(record: Any) -> tuple[Any, ...]:
    return tuple(get_attribute(record, x.name) for x in dataclasses.fields(record) if x.compare)
