"""The end of the handler chain that records ops as nodes instead of running them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, NoReturn, TypeAlias

from tigon.core.callbacks import current_origin
from tigon.core.callee import invoke_p
from tigon.core.dispatch import Handler, apply_one, chain, handled_by
from tigon.core.dtypes import Array, DType
from tigon.core.errors import Location, StagingError, staging_error
from tigon.core.placement import Placement, placement
from tigon.core.primitive import PRIMITIVES, Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.shaping import dim_p

Body: TypeAlias = Callable[..., Sequence[Tensor]]

_source: ContextVar[Node | None] = ContextVar("tigon.source", default=None)


@contextmanager
def derived_from(node: Node, keep_device: bool = True) -> Iterator[None]:
    """Give the nodes that are made in this block the source line and device of `node`.

    If it has no device, they get that of an enclosing block, as a callee's do when it is inlined.
    """
    token, moved = _source.set(node), None
    if node.device is not None or not keep_device:
        moved = placement.set(placement.get()._replace(device=node.device if keep_device else None))
    try:
        yield
    finally:
        _source.reset(token)
        if moved is not None:
            placement.reset(moved)


def current_location() -> Location | None:
    source = _source.get()
    return current_origin().location if source is None else source.location


class Symbol(Tensor):
    """A tensor whose values will be known when the function that is being built runs."""

    __slots__ = ("builder", "value", "weak")

    def __init__(self, value: Value, builder: Builder, weak: bool = False) -> None:
        self.value, self.builder, self.weak = value, builder, weak

    @property
    def type(self) -> TensorType:
        return self.value.type

    @property
    def dtype(self) -> DType:
        return self.value.type.dtype

    @property
    def shape(self) -> tuple[int | Tensor, ...]:
        return tuple(
            apply_one(dim_p, self, axis=axis)._with_weak(True) if dim is None else dim
            for axis, dim in enumerate(self.value.type.shape)
        )

    _shape = shape

    @property
    def device(self) -> str:
        node = self.value.producer
        return (node and node.device) or super().device

    @property
    def _buffer(self) -> NoReturn:  # type: ignore[override]
        """Whatever needs the values comes here, and is told why there are none."""
        if self.builder.closed:
            raise self.escaped()
        error = self._lacks_value()
        error.needed = self
        raise error

    def _lacks_value(self) -> StagingError:
        if (producer := self.value.producer) is not None and producer.primitive is dim_p:
            return staging_error(
                "Python needs the value of a dimension that is known only at run time",
                cause="it is None in `input_signature`, or depends on data",
                fix="give it a fixed size, or use a plain `for` or tigon's functions on the tensor",
            )
        kind = "a Python number that compiled code computes" if self.weak else "a tensor"
        return staging_error(
            f"Python needs the value of {kind}, {self.type}",
            cause="while a function is being staged, its tensors have types but no values yet",
            fix="use tigon's functions on it, or return it and use it outside the staged function",
        )

    def _with_weak(self, weak: bool) -> Tensor:
        builder = chain.get().base
        if chain.get() is not builder and self.type.differentiable:
            # Tapes know a tensor by its identity, so they must see the new one made.
            twin = apply_one(identity_p, self)
            assert isinstance(twin, Symbol)
            twin.weak = weak
            return twin
        if self.weak and isinstance(builder, Builder):
            # Capture it first. Captures go by identity, so each new symbol of an outer builder
            # would become one more parameter.
            return Symbol(builder.value_of(self), builder, weak)
        return Symbol(self.value, self.builder, weak)

    def escaped(self) -> StagingError:
        node = self.value.producer
        origin = f"at {node.location}" if node and node.location else "as an argument"
        return staging_error(
            f"a staged tensor, made {origin}, is used outside its function, branch or loop",
            cause="it was kept in an object or a global, and has no value there",
            fix="return it, or keep it in a local variable or a tigon.Variable",
        )

    def __hash__(self) -> int:
        # A number is found in a set or a dict by its value, and a tensor by its identity.
        if self.weak:
            return hash(self._buffer)
        self.builder.will_observe(self, "hash")
        return id(self)

    def __repr__(self) -> str:
        self.builder.will_observe(self, "repr")
        return f"<staged {self.type}>"


class Builder(Handler):
    """Builds one function. A tensor from outside is captured: it becomes an extra parameter."""

    def __init__(self) -> None:
        self.params: list[Value] = []
        self.nodes: list[Node] = []
        self.closed = False
        self._captures: dict[int, tuple[Tensor, Value]] = {}
        self._around = placement.get()

    def _device(self) -> str | None:
        """The device of a `device` block inside this function.

        A block around the function places the node that runs it, and not the function's own nodes.
        """
        where = placement.get()
        return None if where is self._around else where.device

    def placement(self) -> Placement:
        return placement.get()._replace(device=self._device())

    @property
    def captured(self) -> list[Tensor]:
        return [tensor for tensor, _ in self._captures.values()]

    def parameter(self, type: TensorType, weak: bool = False) -> Symbol:
        self.params.append(Value(type))
        return Symbol(self.params[-1], self, weak)

    def value_of(self, tensor: Tensor) -> Value:
        if isinstance(tensor, Symbol):
            if tensor.builder is self:
                return tensor.value
            if tensor.builder.closed:
                raise tensor.escaped()
        if _identity(tensor) not in self._captures:
            self._captures[_identity(tensor)] = tensor, Value(tensor.type)
        return self._captures[_identity(tensor)][1]

    def emit(self, primitive: Primitive, inputs: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        types = primitive.infer([value.type for value in inputs], attrs)
        node = Node(primitive, inputs, attrs, (), current_location(), self._device())
        node.outputs = [Value(type, node) for type in types]
        self.nodes.append(node)
        return node.outputs

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if primitive is invoke_p:  # What a watcher saw as one op is a call in the IR.
            primitive, attrs = PRIMITIVES["call"], {"functions": (attrs["callee"].function,)}
        outputs = self.emit(primitive, [self.value_of(tensor) for tensor in inputs], attrs)
        return [Symbol(value, self) for value in outputs]

    def will_observe(self, symbol: Symbol, way: Literal["hash", "repr"]) -> None:
        """Raises if the symbol would give another answer than the value that it stands for."""

    def constant(self, array: Array) -> Tensor:
        return self.apply(const_p, (), {"value": array})[0]

    def finish(
        self, function: Function, results: Sequence[Value], captured: Sequence[Tensor]
    ) -> Function:
        """Define `function`. It takes the parameters, then `captured`: at least all it captured."""
        function.define([*self.params, *map(self.value_of, captured)], self.nodes, results)
        self.closed = True
        return function


def _identity(tensor: Tensor) -> int:
    """Tapes tell two tensors with one value apart, but only if those have derivatives."""
    is_plain = isinstance(tensor, Symbol) and not tensor.type.differentiable
    return id(tensor.value if is_plain else tensor)  # type: ignore[attr-defined]


def union(groups: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return list({_identity(tensor): tensor for group in groups for tensor in group}.values())


def build_together(
    name: str, types: Sequence[TensorType], bodies: Sequence[Body]
) -> tuple[tuple[Function, ...], list[Tensor]]:
    """Build functions that take the same parameters, and then the same captured tensors."""
    builders = [Builder() for _ in bodies]
    results = [_trace(builder, types, body) for builder, body in zip(builders, bodies, strict=True)]
    captured = union([builder.captured for builder in builders])
    pairs = zip(builders, results, strict=True)
    return tuple(b.finish(Function(name, (), ()), r, captured) for b, r in pairs), captured


def build(name: str, types: Sequence[TensorType], body: Body) -> Function:
    """Build a function that captures nothing."""
    return fill(Function(name, types, ()), body)


def fill(function: Function, body: Body) -> Function:
    """Give a declared function its body, which captures nothing and may call the function."""
    builder = Builder()
    results = _trace(builder, function.param_types, body)
    assert not builder.captured, f"{function.name} captures {builder.captured}"
    return builder.finish(function, results, ())


def _trace(builder: Builder, types: Sequence[TensorType], body: Body) -> list[Value]:
    with handled_by(builder):
        return [builder.value_of(result) for result in body(*map(builder.parameter, types))]
