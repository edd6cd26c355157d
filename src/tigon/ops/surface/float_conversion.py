"""`float(x)`, `complex(x)`, `x.tolist()` and copies, none of which may lose a derivative unnoticed.

Importing this module installs them. Python makes these conversions for `math`, for a store into a
NumPy array and for `"%f" % x` by the same call of `__float__`, which must give a plain float. So
only the line that asks can tell whether anything is lost. It decides whether to raise, and never
what the number is.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from tigon.core.dispatch import EAGER, chain, note_values_taken, open_derivatives
from tigon.core.dtypes import Array
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.followed_numbers import DroppedGradient, is_followed_as_number

WITHOUT_SLOPE = frozenset({"isnan", "isinf", "isfinite", "isclose", "floor", "ceil", "ulp"})
"""The functions of `math` whose results have no derivative to lose."""
_HARMLESS_CALLS = frozenset({"print", "str", "repr", "format", "int"})


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = instruction.positions or dis.Positions()
    return (line or 0, column or 0), (last_line or 0, last_column or 0)


@functools.lru_cache(maxsize=256)
def _use(code: CodeType, offset: int) -> bool | str:
    """Whether what this instruction converts is only printed, compared or tested.

    For a call such as `math.floor(...)` it gives the first name, since that depends on its value.
    """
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
        if user.opname.startswith("CALL") and WITHOUT_SLOPE.intersection(leading[-1:]):
            return leading[0]
        if user.argrepr == "%" and (position == here or any("%" in text for text in leading)):
            return True
    return False


def _check_use(x: ArrayMethods, caller: FrameType, what: str) -> None:
    """Raise if the caller's line may compute with numbers that have lost a derivative."""
    tensor = x if isinstance(x, Tensor) else asarray(x)
    is_followed = is_followed_as_number(tensor)
    if not is_followed and all(each._is_ours() for each in open_derivatives[:]):
        return
    use = _use(caller.f_code, caller.f_lasti)
    if isinstance(use, str):  # The user's own `floor` may have a slope.
        named = caller.f_locals.get(use, caller.f_globals.get(use))
        use = isinstance(named, ModuleType | BuiltinFunctionType | np.ufunc)
    if not (use or is_followed):
        note_values_taken(tensor)
    elif not use:
        raise DroppedGradient(
            f"conversion to a Python {what} would drop the gradient of a watched tensor; use "
            f"tigon's functions, such as `tigon.exp` and `a.at[i].set(x)`, or call `.item()` or "
            f"`.numpy()` on the tensor to treat it as a constant"
        )


def _converting(kind: type, from_array: Callable[[Array], Any]) -> Any:
    def convert(x: ArrayMethods) -> Any:
        value = from_array(x._numpy())
        if chain.get() is not EAGER or open_derivatives:
            _check_use(x, sys._getframe(1), kind.__name__)
        return value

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
    routes = [derivative._route for derivative in open_derivatives[:]]
    if any(route is not None and route.follows(x) for route in routes):
        raise DroppedGradient(
            "pickling, as for another process, would drop the gradient of a watched tensor; use "
            "threads, or call `.numpy()` on the tensor to treat it as a constant"
        )
    return object.__reduce_ex__(x, protocol)


for _kind in (float, complex):
    setattr(ArrayMethods, f"__{_kind.__name__}__", _converting(_kind, _kind))
ArrayMethods.tolist = functools.wraps(ArrayMethods.tolist)(  # type: ignore[method-assign]
    _converting(list, np.ndarray.tolist)
)
for _name, _method in {"__copy__": _copy, "__deepcopy__": _copy, "__reduce_ex__": _pickle}.items():
    setattr(Tensor, _name, _method)
