"""Lets kernels take subnormal floats for zero, as TensorFlow's do. Only `tigon run` asks for that.

It is a mode of the processor, which is on just while a kernel runs. So Python's arithmetic and the
program's own NumPy calls keep their subnormals.
"""

from __future__ import annotations

import ctypes
import functools
import platform
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tigon.core.quiet import quiet_context

R = TypeVar("R")

# C's `femode_t` or the slower `fenv_t`; which 32-bit word of it is the control register; and the
# bits that make that flush.
_MXCSR_BITS, _FPCR_BITS = 0x8040, 1 << 24
_CONTROLS = {
    ("linux", "x86_64"): ("mode", 1, _MXCSR_BITS),
    ("linux", "aarch64"): ("mode", 0, _FPCR_BITS),
    ("darwin", "x86_64"): ("env", 1, _MXCSR_BITS),
    ("darwin", "arm64"): ("env", 2, _FPCR_BITS),
}
_Environment = ctypes.c_uint32 * 16

are_flushed = False
kernel_context: Callable[[], Any] = quiet_context
"""Use it as `subnormals.kernel_context().run(kernel, *arrays)`, since it may be replaced."""
_turn_on: Callable[[], object]
_turn_off: Callable[[], object]


def flushing(kernel: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a kernel in the mode that kernels have. A thread that it starts keeps that mode."""
    if not are_flushed:
        return kernel(*args, **kwargs)
    try:
        _turn_on()
        return kernel(*args, **kwargs)
    finally:
        _turn_off()


def keeping(function: Callable[..., R], /, *args: Any) -> R:
    """From inside a kernel, call a function in Python's own mode."""
    if not are_flushed:
        return function(*args)
    try:
        _turn_off()
        return function(*args)
    finally:
        _turn_on()


class _FlushingContext:
    """`flushing` in a quiet context. It is written out, since each eager op pays for each call."""

    __slots__ = ()

    def run(self, kernel: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
        try:
            _turn_on()
            return quiet_context().run(kernel, *args, **kwargs)
        finally:
            _turn_off()


def flush_in_kernels() -> None:
    """For the rest of this process. Call it before any code is compiled."""
    global are_flushed, kernel_context, _turn_on, _turn_off
    if (control := _CONTROLS.get((sys.platform, platform.machine()))) is None:
        return
    kind, word, bits = control
    libm = ctypes.PyDLL(None)  # This kind keeps the GIL, which is quicker.
    if not hasattr(libm, f"feset{kind}"):
        return
    get, set_, off, on = libm[f"feget{kind}"], libm[f"feset{kind}"], _Environment(), _Environment()
    get(off)
    get(on)
    on[word] |= bits
    _turn_on, _turn_off = (functools.partial(set_, ctypes.byref(x)) for x in (on, off))
    are_flushed, kernel_context = True, _FlushingContext
