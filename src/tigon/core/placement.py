"""Where ops run: what the enclosing `device` and `cluster` blocks have asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor


class Device(Protocol):
    """Something other than this process's CPU that can run ops."""

    name: str

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]: ...


class Placement(NamedTuple):
    device: str | None = None
    """The name in the innermost `device` block."""
    runner: Device | None = None
    """What runs eager ops. None is the local CPU."""
    cluster: Mapping[str, Device] | None = None
    backend: str | None = None
    """What compiles staged functions, in place of their own back end."""

    @property
    def is_plain(self) -> bool:
        """Whether ops and staged functions run as they do outside every block."""
        return self.runner is None and self.cluster is None and self.backend is None


placement: ContextVar[Placement] = ContextVar("tigon.placement", default=Placement())  # noqa: B039
open_placements: list[object] = []
"""The blocks that are not plain, in any thread. While there is none, no op needs to ask."""
