"""How a call's Python arguments and state become an IR function's inputs, and back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tigon.core import tree
from tigon.core.portable import Portable, expect
from tigon.core.types import TensorSpec, TensorType
from tigon.core.variable import Variable
from tigon.graph.ir import Function
from tigon.staging.api.function import ConcreteFunction
from tigon.staging.dispatch.signatures import Arguments, fit, is_spec
from tigon.staging.dispatch.traced import Bindings
from tigon.staging.trace.models import same_constant


class Parameter(Portable, tag="parameter"):
    """A leaf of the arguments that is given anew on each call: a tensor, or a variable."""

    def __init__(self, type: TensorType, is_variable: bool = False) -> None:
        self.type: TensorType = expect("a parameter", type, TensorType)
        self.is_variable: bool = expect("a parameter", is_variable, bool)

    def fields(self) -> Sequence[Any]:
        return self.type, self.is_variable

    def __repr__(self) -> str:
        return f"{'variable ' * self.is_variable}{self.type}"

    def accept(self, value: Any, name: str) -> Any:
        if not self.is_variable:
            return fit(value, self.type, f"`{name}`")
        if not isinstance(value, Variable) or value.type != self.type:
            got = f"variable {value.type}" if isinstance(value, Variable) else type(value).__name__
            raise TypeError(f"`{name}` does not match its signature: expected {self}, got {got}")
        return value


class Interface(NamedTuple):
    names: Sequence[str]
    """Of the arguments. The first `positional` may be given by position."""
    positional: int
    arguments: Sequence[Any]
    """Nested values, whose leaves are `Parameter`s and the constants that were traced with."""
    bindings: Bindings
    """Where an input or a variable is one of the arguments, it is that `Parameter`."""

    def parameters(self) -> dict[Parameter, str]:
        """In order, each with a name such as `state['h']`."""
        leaves, structure = tree.flatten((tuple(self.arguments), {}))
        names = Arguments(leaves, structure, self.names).names()
        return {x: name for x, name in zip(leaves, names, strict=True) if isinstance(x, Parameter)}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Parameter, Any]:
        """The value of each parameter. An argument that holds only constants may be left out."""
        if len(args) > self.positional:
            raise TypeError(f"expected {self.positional} positional arguments, got {len(args)}")
        given = dict(zip(self.names, args, strict=False))
        for name in kwargs:
            if name in given or name not in self.names:
                problem = "two values for" if name in given else "an unexpected argument"
                raise TypeError(f"got {problem} `{name}`")
        given.update(kwargs)
        bound: dict[Parameter, Any] = {}
        for name, template in zip(self.names, self.arguments, strict=True):
            if name in given:
                bound.update(_matched(template, given[name], name))
            elif any(isinstance(leaf, Parameter) for leaf in tree.flatten(template)[0]):
                raise TypeError(f"missing the argument `{name}`")
        return bound


def paired(template: Any, value: Any, name: str) -> Iterator[tuple[Any, Any, str]]:
    """Each leaf of the template, the part of `value` in its place, and a name for that place.

    A file holds no classes, so any container with the same keys or length will do.
    """
    if (wanted := tree.split(template)) is None:
        yield template, value, name
        return
    given = tree.split(value)
    if given is None or (set(given[0]), len(given[1])) != (set(wanted[0]), len(wanted[1])):
        shapes = [tree.flatten(x)[1] for x in (template, value)]
        raise TypeError(
            f"`{name}` does not match its signature: expected {shapes[0]}, got {shapes[1]}"
        )
    keys = wanted[0] or range(len(wanted[1]))
    by_key = dict(zip(given[0] or keys, given[1], strict=True))
    for key, child in zip(keys, wanted[1], strict=True):
        yield from paired(child, by_key[key], f"{name}[{key!r}]")


def _matched(template: Any, value: Any, name: str) -> Iterator[tuple[Parameter, Any]]:
    for leaf, part, path in paired(template, value, name):
        if isinstance(leaf, Parameter):
            yield leaf, leaf.accept(part, path)
        elif not same_constant(leaf, part):
            raise TypeError(
                f"`{path}` was {leaf!r:.40} when this function was traced, and is a constant; "
                f"to keep a number as an argument, trace with a NumPy scalar or a TensorSpec"
            )


def interface_of(concrete: ConcreteFunction) -> tuple[Function, Interface]:
    """The function as a call would find it now: what it reads from outside is read now."""
    traced, arguments, sources = concrete._current()
    leaves, passed = list(arguments.leaves), {}
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, TensorSpec):
            leaves[position] = Parameter(TensorType(leaf.dtype, leaf.shape))
        elif isinstance(leaf, Variable):
            if sum(source is leaf for source in sources) > 1:
                name = arguments.names()[position]
                raise ValueError(
                    f"the variable `{name}` also reaches `{concrete.name}` another way"
                )
            leaves[position] = passed[id(leaf)] = Parameter(leaf.type, is_variable=True)
    found = traced.bindings(leaves, sources)
    inputs, variables, written = (
        [passed.get(id(x), x) for x in group]
        for group in (found.inputs, found.variables, found.written)
    )
    args, kwargs = arguments.structure.build(leaves)
    if concrete._staged._instance:
        del kwargs["self"]
    numbered = [f"argument_{number}" for number in range(len(args))]
    names = [*arguments.parameter_names, *numbered[len(arguments.parameter_names) :]]
    return traced.exported, Interface(
        (*names[: len(args)], *kwargs),
        len(args),
        (*args, *kwargs.values()),
        found._replace(inputs=inputs, variables=variables, written=written),
    )


def as_specs(template: Any) -> Any:
    def spec(leaf: Any) -> Any:
        return TensorSpec(leaf.type.shape, leaf.type.dtype) if isinstance(leaf, Parameter) else leaf

    leaves, structure = tree.flatten(template, is_spec)
    return structure.build(map(spec, leaves))
