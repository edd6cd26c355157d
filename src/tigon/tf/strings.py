"""`tf.strings`. A string is a run of bytes, and the ops take ragged tensors of them too."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import bool_, float32, int32, int64
from tigon.core.tensor import Tensor
from tigon.tf._host.formatting import as_string, format
from tigon.tf._host.numerals import number_array, parse_number
from tigon.tf._host.ragged_tensors import (
    RaggedTensor,
    as_ragged,
    dense_or_ragged,
    elementwise,
    map_flat_values,
    nested_in,
    splits_of,
)
from tigon.tf._host.regexes import compile_regex, replacer
from tigon.tf._ops.conversion import axes, convert_to_tensor, named_dtype, sizes
from tigon.tf._ops.host import from_extra, host_op, trial_size
from tigon.tf._ops.string_tensors import (
    blank,
    bytes_array,
    from_array,
    one_string,
    string,
    string_tensor,
)
from tigon.tf.errors import InvalidArgumentError

_CHARACTER = re.compile(rb"[\x80-\xbf]*[^\x80-\xbf][\x80-\xbf]*")  # Stray bytes count as none.


def _map_strings(function: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
    """`function` on each element of operands that broadcast. The first holds strings."""

    def dense(first: Any, *others: Any) -> Tensor:
        arrays = [bytes_array(first), *[convert_to_tensor(x)._numpy() for x in others]]
        try:
            np.broadcast(*arrays)
        except ValueError as error:
            raise InvalidArgumentError(*error.args) from None
        results = np.frompyfunc(function, len(arrays), 1)(*arrays)
        return from_array(number_array(results, dtype))

    is_ragged = any(isinstance(x, RaggedTensor) for x in operands)
    return elementwise(dense, *operands) if is_ragged else dense(*operands)


def _cut_strings(function: Callable[[bytes], Sequence[Any]], dtype: Any, input: Any) -> Any:
    """The pieces of each string, along a new ragged axis."""

    def dense(x: Any) -> Any:
        strings, size = bytes_array(x), trial_size.get()
        if size is not None:
            values, lengths = blank([strings.size * size], dtype), [size] * strings.size
        else:
            rows = list(map(function, strings.flat))
            values = from_array(np.array([piece for row in rows for piece in row], dtype))
            lengths = list(map(len, rows))
        if not strings.ndim:
            return values
        return nested_in(strings.shape, RaggedTensor(values, splits_of(lengths)))

    return map_flat_values(dense, input if isinstance(input, RaggedTensor) else bytes_array(input))


def _characters(unit: str) -> Callable[[bytes], Any]:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise InvalidArgumentError(f'`unit` must be "BYTE" or "UTF8_CHAR", got {unit!r}')
    return _CHARACTER.findall if unit == "UTF8_CHAR" else bytes


@host_op
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The number of bytes, or of UTF-8 characters."""
    units = _characters(unit)
    return _map_strings(lambda s: len(units(s)), int32, input)


def _change_case(method: str, input: Any, encoding: str) -> Any:
    if encoding not in ("", "utf-8"):
        raise InvalidArgumentError(f'`encoding` must be "" or "utf-8", got {encoding!r}')

    def change(s: bytes) -> Any:
        return getattr(s.decode(errors="replace"), method)().encode()

    return _map_strings(change if encoding else getattr(bytes, method), string, input)


@host_op
def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In lower case. Only ASCII letters change, unless `encoding` is "utf-8"."""
    return _change_case("lower", input, encoding)


@host_op
def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In upper case. Only ASCII letters change, unless `encoding` is "utf-8"."""
    return _change_case("upper", input, encoding)


@host_op
def strip(input: Any, name: str | None = None) -> Any:
    """Without white space at either end."""
    return _map_strings(bytes.strip, string, input)


@host_op
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """At most `len` units from `pos` on. A negative `pos` counts from the end."""
    return _map_strings(functools.partial(_substring, _characters(unit)), string, input, pos, len)


def _substring(units: Callable[[bytes], Any], s: bytes, start: int, count: int) -> bytes:
    parts = units(s)
    if abs(start) > len(parts) and trial_size.get() is None:
        raise InvalidArgumentError(f"substr: position {start} is outside {s!r:.60}")
    rest = parts[start:] if count < 0 else parts[start:][:count]
    return rest if isinstance(rest, bytes) else b"".join(rest)


@host_op
def join(inputs: Any, separator: str = "", name: str | None = None) -> Any:
    """The strings of several tensors, joined element by element."""
    parts, glue = [dense_or_ragged(x, string) for x in inputs], one_string(separator, "separator")
    if len({x.shape for x in parts if not isinstance(x, RaggedTensor)} - {()}) > 1:
        raise InvalidArgumentError("join: the tensors must be scalars, or have one shape")

    def joined(first: Any, second: Any) -> Any:
        return _map_strings(lambda x, y: x + glue + y, string, first, second)

    return functools.reduce(joined, parts)


@host_op
def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """The strings joined along these axes; by default, along all."""
    x, glue = dense_or_ragged(inputs, string), one_string(separator, "separator")
    rank = len(x.shape)
    given = range(rank)[::-1] if axis is None else np.atleast_1d(axes(axis))
    chosen = [range(rank)[each] for each in given]
    if isinstance(x, RaggedTensor):
        if keepdims or sorted(chosen) != list(range(rank - len(chosen), rank)):
            raise NotImplementedError("reduce_join: Tigon joins the last axes of a ragged tensor")
        return _join_last_axis(x.merge_dims(min(chosen), -1), glue)
    moved = np.moveaxis(x._numpy(), chosen[::-1], range(rank - len(chosen), rank))
    outer = moved.shape[: rank - len(chosen)]
    joined = np.array([glue.join(moved[(*place, ...)].flat) for place in np.ndindex(outer)], object)
    result = joined.reshape(outer)
    return string_tensor(np.expand_dims(result, chosen) if keepdims else result)


def _join_last_axis(x: Any, glue: bytes) -> Any:
    if not isinstance(x, RaggedTensor):
        return reduce_join(x, -1, separator=glue)  # type: ignore[arg-type]
    if len(x.shape) > 2:
        return x.with_values(_join_last_axis(x.values, glue))
    # TensorFlow puts no separator after the empty strings that start a ragged row.
    return string_tensor([glue.join(itertools.dropwhile(b"".__eq__, row)) for row in x.to_list()])


@host_op
def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The pieces between separators; by default, between runs of white space."""
    separator = one_string("" if sep is None else sep, "sep") or None

    def pieces(s: bytes) -> list[bytes]:
        found = s.split(separator, maxsplit)
        has_empty_rest = separator is None and len(found) == maxsplit > 0  # TensorFlow keeps it.
        return [*found, b""] if has_empty_rest else found

    return _cut_strings(pieces, string, input)


@host_op
def bytes_split(input: Any, name: str | None = None) -> Any:
    """Each byte as a string."""
    return _cut_strings(lambda s: [s[n : n + 1] for n in range(len(s))], string, input)


def _decoder(encoding: str, errors: str, replacement: int) -> Callable[[bytes], str]:
    if errors not in ("strict", "replace", "ignore"):
        raise ValueError(f'`errors` must be "strict", "replace" or "ignore", got {errors!r}')

    def decode(s: bytes) -> str:
        done = ""
        while True:
            try:
                return done + s.decode(encoding)
            except UnicodeDecodeError as error:
                if errors == "strict":
                    raise InvalidArgumentError(f"{s!r:.60} is not valid {encoding}") from None
                done += s[: error.start].decode(encoding) + chr(replacement) * (errors == "replace")
                s = s[error.end :]

    return decode


@host_op
def unicode_split(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """Each character as a string."""
    decode = _decoder(input_encoding, errors, replacement_char)
    return _cut_strings(lambda s: [c.encode(input_encoding) for c in decode(s)], string, input)


@host_op
def unicode_decode(
    input: Any,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    *,
    name: str | None = None,
) -> Any:
    """The code point of each character."""
    decode = _decoder(input_encoding, errors, replacement_char)
    return _cut_strings(lambda s: list(map(ord, decode(s))), int32, input)


@host_op
def unicode_encode(
    input: Any,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """A string for each row of code points."""

    def encode(point: int) -> bytes:
        try:
            return chr(point).encode(output_encoding)
        except ValueError:
            if errors == "strict":
                raise InvalidArgumentError(f"{point} is not a character of Unicode") from None
            return chr(replacement_char).encode(output_encoding) * (errors == "replace")

    def dense(points: Tensor) -> Tensor:
        return string_tensor(np.frompyfunc(encode, 1, 1)(points._numpy()))

    return _join_last_axis(map_flat_values(dense, dense_or_ragged(input)), b"")


@host_op
def ngrams(
    data: Any,
    ngram_width: int | Sequence[int],
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Each run of so many neighbours along the last axis, joined."""
    x, glue = dense_or_ragged(data, string), one_string(separator, "separator")
    widths = np.atleast_1d(ngram_width).tolist()
    if min(widths) < 1 or (padding_width is not None and (pad_values is None or padding_width < 1)):
        raise ValueError("ngrams: the widths must be positive, and padding needs `pad_values`")
    left, right = np.broadcast_to(bytes_array("" if pad_values is None else pad_values), 2)

    def padded(row: list[bytes], width: int) -> list[bytes]:
        count = 0 if pad_values is None else min(padding_width or width, width - 1)
        return [left] * count + row + [right] * count

    def grams(row: list[bytes]) -> list[bytes]:
        rows = [(padded(row, width), width) for width in widths]
        found = [glue.join(r[n : n + w]) for r, w in rows for n in range(len(r) - w + 1)]
        if preserve_short_sequences and row and not found:
            return [glue.join(padded(row, len(row) + 2 * (padding_width or 0)))]
        return found

    def along_last_axis(x: Any) -> Any:
        if len(x.shape) == 1:
            return string_tensor(grams(x.tolist()))
        if len(x.shape) > 2:
            return as_ragged(x).with_values(along_last_axis(as_ragged(x).values))
        rows = list(map(grams, as_ragged(x).to_list()))
        values = string_tensor([gram for row in rows for gram in row])
        return RaggedTensor(values, splits_of(list(map(len, rows))))

    result = along_last_axis(x)
    return result.to_tensor() if isinstance(x, Tensor) and x.ndim > 1 else result


@host_op
def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether the whole string matches a pattern of RE2."""
    regex = compile_regex(one_string(pattern, "pattern"))
    return _map_strings(lambda s: regex.fullmatch(s) is not None, bool_, input)


@host_op
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""Replace the matches of a pattern of RE2. In `rewrite`, `\0` to `\9` stand for groups."""
    pattern, rewrite = one_string(pattern, "pattern"), one_string(rewrite, "rewrite")
    return _map_strings(replacer(pattern, rewrite, replace_global), string, input)


@host_op
def to_number(input: Any, out_type: Any = float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    dtype = np.dtype(named_dtype(out_type))

    def parse(s: bytes) -> int | float:
        try:
            return 0 if trial_size.get() else parse_number(s, dtype)
        except ValueError:
            raise InvalidArgumentError(f"to_number: {s!r:.60} is not a valid {dtype}") from None

    return _map_strings(parse, dtype, input)


def _to_buckets(fingerprint: Callable[[bytes], int], input: Any, num_buckets: Any) -> Any:
    if (count := sizes(num_buckets)) < 1:
        raise InvalidArgumentError(f"`num_buckets` must be positive, got {count}")
    return _map_strings(lambda s: fingerprint(s) % count, int64, input)


@host_op
def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """FarmHash's fingerprint of each string, modulo `num_buckets`."""
    return _to_buckets(from_extra("farmhash").fingerprint64, input, num_buckets)


@host_op
def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Any:
    """The SipHash of each string under a key of two integers, modulo `num_buckets`."""
    siphash, secret = from_extra("siphash24").siphash24, np.array(key, "<i8").tobytes()
    if len(key) != 2:
        raise InvalidArgumentError(f"`key` must be two integers, got {key}")

    def fingerprint(s: bytes) -> int:
        return int.from_bytes(siphash(s, key=secret).digest(), "little")

    return _to_buckets(fingerprint, input, num_buckets)


__all__ = [
    "as_string",
    "bytes_split",
    "format",
    "join",
    "length",
    "lower",
    "ngrams",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "split",
    "strip",
    "substr",
    "to_hash_bucket_fast",
    "to_hash_bucket_strong",
    "to_number",
    "unicode_decode",
    "unicode_encode",
    "unicode_split",
    "upper",
]
