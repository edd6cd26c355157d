"""One of several Python values, of which tensors decide which."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.staging.trace.unprintable import Unprintable

MAX_OPTIONS = 16
"""Beyond so many objects from outside, a row for each is better than a branch."""


def needs_the_choice() -> StagingError:
    return staging_error(
        "Python needs a value that tensors choose among several",
        cause="which one it is is known only when the compiled code runs",
        fix="pass it on its own, and not inside a container, or test it with `if` first",
    )


class Choice(Unprintable):
    """`options[index]`. Converted code does each operation on it for every option."""

    def __init__(self, index: Tensor, options: Mapping[int, Any]) -> None:
        self.index, self.options = index, options

    @property
    def label(self) -> str:
        return f"one of {len(self.options)} values"

    def _refuse(self, *_: object) -> NoReturn:
        raise needs_the_choice()

    __bool__ = __eq__ = __hash__ = __iter__ = __len__ = __index__ = _refuse
    __call__ = __tigon_tensor__ = _refuse
