"""`TIGON_CHECK_MEMORY` for scratch buffers, which are moved from the stack to guarded blocks."""

from __future__ import annotations

import re

from tigon.backends.native.runtime.guarded_allocator import DROP_SCRATCH, TAKE_SCRATCH
from tigon.backends.native.toolchain.ir_builder import Module

# The functions that take a context. The elementary functions do not, and index no buffer.
_FUNCTION = re.compile(r"^define [^@]*@(entry|function|kernel|task)\d*\(.*?^}", re.M | re.S)
_SCRATCH = re.compile(r"^(%\w+) = (alloca \[(\d+) x i8\].*)", re.M)
_TAKE = r"\1.frame = \2\n\1 = call ptr @tigon_take_scratch(ptr %p0, ptr \1.frame, i64 \3)"


class WithGuardedScratch(Module):
    """A finished module, in which each scratch buffer is a block while its function runs."""

    def __init__(self, plain: Module) -> None:
        super().__init__(plain.target)
        self._plain = plain
        for service in (TAKE_SCRATCH, DROP_SCRATCH):
            plain.declare(service.name, service.result, service.parameters)

    def __str__(self) -> str:
        return _FUNCTION.sub(lambda match: _with_blocks(match[0]), str(self._plain))


def _with_blocks(function: str) -> str:
    """Rewrite the text of one function.

    %v1 = alloca [64 x i8]    ->    %v1.frame = alloca [64 x i8]
    ...                             %v1 = call ptr @tigon_take_scratch(..., %v1.frame, 64)
    ret void                        ...
                                    call void @tigon_drop_scratch(..., %v1.frame, %v1)
                                    ret void
    """
    drops = "".join(
        f"\ncall void @tigon_drop_scratch(ptr %p0, ptr {name}.frame, ptr {name})"
        for name, _, _ in _SCRATCH.findall(function)
    )
    return _SCRATCH.sub(_TAKE, function).replace("\nret ", f"{drops}\nret ")
