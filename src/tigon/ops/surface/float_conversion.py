"""`float(x)`, `complex(x)` and copies, none of which may lose a derivative unnoticed.

Importing this module installs them. Python makes these conversions for `math`, for a store into a
NumPy array and for `"%f" % x` by the same call of `__float__`, which must give a plain float. So
only the line that asks can tell whether anything is lost. It decides whether to raise, and never
what the number is.
"""

from __future__ import annotations

import dis
import functools
import sys
from types import CodeType
from typing import Any

from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.followed_numbers import DroppedGradient, is_followed_as_number

WITHOUT_SLOPE = frozenset({"isnan", "isinf", "isfinite", "isclose", "floor", "ceil", "ulp"})
"""The functions of `math` whose results have no derivative to lose."""
_HARMLESS_CALLS = WITHOUT_SLOPE | {"print", "str", "repr", "format", "int"}


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = instruction.positions or dis.Positions()
    return (line or 0, column or 0), (last_line or 0, last_column or 0)


@functools.lru_cache(maxsize=256)
def _is_harmless(code: CodeType, offset: int) -> bool:
    """Whether what this instruction converts is only printed, compared or tested."""
    instructions = list(dis.get_instructions(code))
    here = max(n for n, each in enumerate(instructions) if each.offset <= offset)
    start, end = _span(instructions[here])
    for position, user in enumerate(instructions[here:], here):
        first, last = _span(user)
        if user.opname.startswith("STORE_") and last <= start:
            return False  # `:=` keeps the number for later.
        if not first <= start < end <= last:
            continue
        # Of a call, the last of these names the function; of an operator, the left operand.
        loads = [x for x in instructions[:position] if x.opname.startswith("LOAD_")]
        leading = [x.argval for x in loads if _span(x)[0] == first and isinstance(x.argval, str)]
        if user.opname.startswith(("FORMAT_", "COMPARE_OP")):
            return True
        if user.opname.startswith("CALL") and _HARMLESS_CALLS.intersection(leading[-1:]):
            return True
        if user.argrepr == "%" and (position == here or any("%" in text for text in leading)):
            return True
    return False


def _converting(kind: type[float] | type[complex]) -> Any:
    def convert(x: ArrayMethods) -> Any:
        number = kind(x._numpy())
        if chain.get() is EAGER and not open_derivatives:
            return number
        if is_followed_as_number(x if isinstance(x, Tensor) else asarray(x)):
            caller = sys._getframe(1)
            if not _is_harmless(caller.f_code, caller.f_lasti):
                raise DroppedGradient(
                    f"conversion to a Python {kind.__name__} would drop the gradient of a watched "
                    f"tensor; use tigon's functions, such as `tigon.exp` and `a.at[i].set(x)`, or "
                    f"call `.item()` on the tensor to treat it as a constant"
                )
        return number

    return convert


def _copy(x: Tensor, memo: Any = None) -> Tensor:
    """Another tensor with the same values, through which derivatives pass."""
    if x.weak:
        return x
    if chain.get() is not EAGER or open_derivatives:
        return identity_p(x)
    copy = wrap(x._buffer)
    if hasattr(x, "_device"):
        copy._device = x._device
    return copy


def _pickle(x: Tensor, protocol: int) -> Any:
    if any(derivative.follows(x) for derivative in open_derivatives[:]):
        raise DroppedGradient(
            "pickling, as for another process, would drop the gradient of a watched tensor; use "
            "threads, or call `.numpy()` on the tensor to treat it as a constant"
        )
    return object.__reduce_ex__(x, protocol)


for _kind in (float, complex):
    setattr(ArrayMethods, f"__{_kind.__name__}__", _converting(_kind))
for _name, _method in {"__copy__": _copy, "__deepcopy__": _copy, "__reduce_ex__": _pickle}.items():
    setattr(Tensor, _name, _method)
