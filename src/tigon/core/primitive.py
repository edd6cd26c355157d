"""A primitive owns the meaning of one op: its types, kernel, derivatives and batching rule."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tigon.core import subnormals
from tigon.core.dtypes import Array
from tigon.core.parameters import signature_of
from tigon.core.quiet import quiet_context
from tigon.core.tensor import Dim, Tensor, wrap
from tigon.core.types import TensorType

Attrs: TypeAlias = Mapping[str, Any]
Derivatives: TypeAlias = Sequence[Tensor | None]
"""Tangents or cotangents. None is a zero that was never computed."""

PRIMITIVES: dict[str, Primitive] = {}

RESULTS = -1
"""Stands for the results, among the positions that `vjp_reads` gives."""

_MAX_ACCEPTED = 256
_buffer_of = operator.attrgetter("_buffer")
_dtype_and_shape = operator.attrgetter("dtype", "shape")


class Op(NamedTuple):
    """One application of a primitive."""

    primitive: Primitive
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    attrs: Attrs


class Members(Protocol):
    """What a batching rule knows. A batched tensor has the members along its last axis."""

    @property
    def size(self) -> Dim: ...

    @property
    def mask(self) -> Tensor | None:
        """The members that run this op, of which there is at least one. None means all."""

    def spread(self, shared: Tensor) -> Tensor:
        """Give every member its own copy of a shared value."""


class RaggedError(Exception):
    """A dimension may differ by member, so the members cannot share one array."""


class Primitive:
    """An op without derivatives. Subclasses add them, a family at a time.

    The rules take the inputs as positional arguments and the attributes as keywords:
    `infer` on types, `numpy` on arrays, and `batch` on tensors, after the `Members` and a flag
    for each input that says whether it is batched. With `multiple_results`, each rule gives a
    sequence. Otherwise it gives the one result, or for an op without any, nothing.

    `infer` is also the one check of a node, for the builder, the verifier and `load` alike. Its
    operands are positional-only, so that no attribute can pose as one. See `type_rules`.
    """

    foreign = False
    """Whether the kernel is the user's. It runs only on the values that the program gives it."""

    registered = True
    """Whether it is in `PRIMITIVES`, all of which every back end has to run."""

    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., Any],
        numpy: Callable[..., Any] | None = None,
        batch: Callable[..., Any] | None = None,
        raises: bool = False,
        multiple_results: bool = False,
    ) -> None:
        self.name, self.type_rule, self.numpy, self.batch = name, infer, numpy, batch
        self.raises = raises
        """Whether values can make it raise. Such an op runs even if nothing uses its result."""
        self.multiple_results = multiple_results
        self._accepted: set[tuple[Any, ...]] = set()
        if self.registered:
            PRIMITIVES[name] = self

    def __repr__(self) -> str:
        return self.name

    def infer(self, types: Sequence[TensorType], attrs: Attrs) -> tuple[TensorType, ...]:
        """The types of the results. Wrong operands or attributes raise TypeError or ValueError."""
        try:
            results = self.type_rule(*types, **attrs)
        except TypeError:
            self._check_signature(types, attrs)
            raise
        return (results,) if isinstance(results, TensorType) else tuple(results)

    def _check_signature(self, types: Sequence[TensorType], attrs: Attrs) -> None:
        """Python's own message would name the type rule, and not the op."""
        try:
            signature_of(self.type_rule).bind(*types, **attrs)
        except TypeError as error:
            raise TypeError(f"{self.name}: wrong operands or attributes: {error}") from None

    def results(self, given: Any) -> Sequence[Any]:
        """What one of the rules gave, as a sequence with an item for each result."""
        if self.multiple_results:
            return tuple(given)
        return () if given is None else (given,)

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        """Compute the results now."""
        assert self.numpy is not None, f"{self.name} exists only in the IR"
        arrays = list(map(_buffer_of, inputs))
        self._check(inputs, arrays, attrs)
        context = quiet_context() if self.foreign else subnormals.kernel_context()
        result = context.run(self.numpy, *arrays, **attrs)
        if result is None or self.multiple_results:
            return list(map(wrap, self.results(result)))
        return (wrap(result),)

    def _check(self, inputs: Sequence[Tensor], arrays: Sequence[Array], attrs: Attrs) -> None:
        """Apply the type rule, unless it has accepted operands like these before."""
        key = (*map(_dtype_and_shape, arrays), *attrs.items())
        try:
            if key in self._accepted:
                return
        except TypeError:  # An attribute is an array.
            key = ()
        has_result = bool(self.infer([x.type for x in inputs], attrs))
        # The attributes of a check or an effect are new objects each time, and are not to be kept.
        if has_result and key:
            if len(self._accepted) >= _MAX_ACCEPTED:
                self._accepted.clear()
            self._accepted.add(key)

    def passes_derivative(self, index: int) -> bool:
        """Whether a derivative flows between this input and the result."""
        return False

    def varying(self, op: Op, active: Sequence[bool]) -> Sequence[bool]:
        """Which outputs have a derivative, given which inputs have one."""
        for index, flag in enumerate(active):
            if flag and self.passes_derivative(index):
                return [output.dtype.kind in "fc" for output in op.outputs]
        return [False] * len(op.outputs)

    def vjp_reads(self, active: tuple[bool, ...]) -> Container[int] | None:
        """The positions of the inputs whose values `vjp` reads, and perhaps `RESULTS`.

        Of the others, a tape keeps only the dtype and shape. None keeps everything.
        """
        return None

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        raise NotImplementedError

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        raise NotImplementedError
