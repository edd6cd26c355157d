"""Ops whose kernels are the user's: checked at every call, and batched one member at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tigon.core.dispatch import apply, apply_one
from tigon.core.dtypes import Array
from tigon.core.primitive import Attrs, Members, Primitive, RaggedError
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.core.types import TensorSpec, TensorType
from tigon.ops.base.conversion import asarray

MemberAxes: TypeAlias = tuple[tuple[bool, ...], ...]
"""For each input, a flag for each enclosing batch: whether it has that batch's axis at its end."""

# The IR gives these attributes a meaning of their own.
_RESERVED = ("callee", "functions", "mapped")


class Foreign(Primitive):
    foreign = True

    def __init__(self, name: str, kernel: Callable[..., Any], result: Callable[..., Any]) -> None:
        super().__init__(
            name, infer=self._result_type, numpy=self._checked, batch=self._batch, raises=True
        )
        self._kernel, self._result = kernel, result

        def function(*inputs: Any, **attrs: Any) -> Tensor:
            self._check_call(inputs, attrs)
            return apply(self, list(map(asarray, inputs)), attrs)[0]

        function.__name__ = function.__qualname__ = name
        function.__doc__ = getattr(kernel, "__doc__", None)
        self.function = function

    def _check_call(self, inputs: Sequence[Any], attrs: Attrs) -> None:
        if not inputs:
            raise TypeError(f"{self.name}: expected at least one input")
        for key, value in attrs.items():
            if key in _RESERVED:
                raise TypeError(f"{self.name}: an attribute cannot be named `{key}`")
            if not _is_constant(value):
                raise TypeError(
                    f"{self.name}: the attribute `{key}` must be a hashable constant, got "
                    f"{type(value).__name__}; pass arrays and tensors by position"
                )

    def _result_type(self, /, *types: TensorType, **attrs: Any) -> TensorType:
        spec = self._result(*[TensorSpec(type.shape, type.dtype) for type in types], **attrs)
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"the type rule of {self.name} must give a TensorSpec, got {spec!r}")
        return TensorType(spec.dtype, spec.shape)

    def _checked(self, /, *arrays: Array, **attrs: Any) -> Array:
        """Run the user's kernel, and check its result, since compiled code trusts the type rule.

        The result is copied, because the kernel may keep the array and change it later.
        """
        promised = self._result_type(*[TensorType(x.dtype, x.shape) for x in arrays], **attrs)
        result = np.array(self._kernel(*[wrap(x)._numpy() for x in arrays], **attrs))
        if not promised.admits(got := TensorType(result.dtype, result.shape)):
            kind = TypeError if got.dtype != promised.dtype else ValueError
            raise kind(f"{self.name}: the type rule gives {promised}, but the function gave {got}")
        return result

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        with np.errstate(all="ignore"):
            return (wrap(self._checked(*[x._buffer for x in inputs], **attrs)),)

    def _batch(
        self, members: Members, batched: Sequence[bool], /, *inputs: Tensor, **attrs: Any
    ) -> Tensor:
        call = {"op": self, "options": tuple(attrs.items()), "axes": ((),) * len(inputs)}
        return _batch_each(members, [False, *batched], asarray(True), *inputs, **call)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, Hashable) and not isinstance(value, ArrayMethods)


def _member_type(
    types: Sequence[TensorType], op: Foreign, options: Any, axes: MemberAxes
) -> TensorType:
    pairs = zip(types, axes, strict=True)
    own = [x.with_shape(x.shape[: len(x.shape) - sum(flags)]) for x, flags in pairs]
    return op.infer(own, dict(options))[0]


def _infer_each(mask: TensorType, *inputs: TensorType, **call: Any) -> TensorType:
    member = _member_type(inputs, **call)
    return member.with_shape((*member.shape, *mask.shape))


def _each(mask: Array, *inputs: Array, op: Foreign, options: Any, axes: MemberAxes) -> Array:
    dtype, shape, _ = _member_type(
        [TensorType(x.dtype, x.shape) for x in inputs], op, options, axes
    )
    results = np.zeros((*shape, *mask.shape), dtype)  # type: ignore[type-var]
    for member in np.argwhere(mask.T)[:, ::-1]:
        pairs = zip(inputs, axes, strict=True)
        own = [x[(..., *member[list(flags)])] for x, flags in pairs]
        results[(..., *member)] = op._checked(*own, **dict(options))
    return results


def _batch_each(
    members: Members, batched: Sequence[bool], mask: Tensor, *inputs: Tensor, **call: Any
) -> Tensor:
    if _member_type([x.type for x in inputs], **call).size is None:
        raise RaggedError
    mask = mask if batched[0] else members.spread(mask)
    mask = mask if members.mask is None else mask & members.mask
    axes = tuple((*flags, flag) for flags, flag in zip(call["axes"], batched[1:], strict=True))
    return apply_one(each_member_p, mask, *inputs, **{**call, "axes": axes})


# Runs `op` for each member in the mask, which has one axis for each enclosing batch.
each_member_p = Primitive(
    "each_member", infer=_infer_each, numpy=_each, batch=_batch_each, raises=True
)
each_member_p.foreign = True
