"""Numbers as text: `tf.as_string` and `tf.strings.format`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.tf._host.ragged_tensors import dense_or_ragged, map_flat_values
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import host_op
from tigon.tf._ops.string_tensors import string_tensor
from tigon.tf.errors import InvalidArgumentError

_ESCAPES = {byte: f"\\{byte:03o}" for byte in (*range(32), 127)}
_ESCAPES |= {ord(raw): f"\\{name}" for raw, name in zip("\n\r\t\"'\\", "nrt\"'\\", strict=True)}


@host_op
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Each element as C's `printf` writes it. `fill` is a flag of that, such as "0"."""
    x = dense_or_ragged(input)
    kind = x.dtype.kind
    if kind not in "fc" and (scientific or shortest or precision >= 0):
        raise InvalidArgumentError(f"as_string: {x.dtype} has no precision or exponent")
    if (scientific and shortest) or fill not in ("", " ", "+", "-", "0", "#"):
        raise InvalidArgumentError("as_string: `fill` is unknown, or the options conflict")
    letter = "d" if kind in "iu" else "e" if scientific else "g" if shortest else "f"
    digits = f".{precision}" if precision >= 0 else ""
    template = f"%{fill}{width if width >= 0 else ''}{digits}{'s' if kind == 'O' else letter}"

    def written(value: Any) -> bytes:
        if kind == "b":
            return b"true" if value else b"false"
        if kind == "c":
            return b"(%s,%s)" % (template.encode() % value.real, template.encode() % value.imag)
        return template.encode() % (value,)

    def convert(dense: Tensor) -> Tensor:
        return string_tensor(np.frompyfunc(written, 1, 1)(dense._numpy()))

    return map_flat_values(convert, x)


def _shown(array: Array, edge: int, depth: int = 0) -> str:
    """In brackets as NumPy prints it, with at most `edge` items at each end of an axis."""
    if not array.ndim:
        value = array.item()
        if isinstance(value, bytes):
            return f'"{value.decode("latin-1").translate(_ESCAPES)}"'
        if array.dtype.kind != "f":
            return str(int(value))
        return f"{value:g}"
    count = len(array)
    kept = range(count) if edge < 0 or count <= 2 * edge else [*range(edge), None, *range(-edge, 0)]
    parts = ["..." if n is None else _shown(array[n, ...], edge, depth + 1) for n in kept]
    separator = "\n" * (array.ndim - 1) + " " * (depth + 1) if array.ndim > 1 else " "
    return f"[{separator.join(parts)}]"


@host_op
def format(
    template: str,
    inputs: Any,
    placeholder: str = "{}",
    summarize: int = 3,
    name: str | None = None,
) -> Tensor:
    """The template, with a summary of one tensor in place of each placeholder."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    first, *rest = template.split(placeholder)
    if len(rest) != len(given):
        raise ValueError(f"format: {len(rest)} placeholders for {len(given)} tensors")
    parts = [first.encode()]
    for value, text in zip(given, rest, strict=True):
        parts += (
            _shown(convert_to_tensor(value)._numpy(), summarize).encode("latin-1"),
            text.encode(),
        )
    return string_tensor(b"".join(parts))
