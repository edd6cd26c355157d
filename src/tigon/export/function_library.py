"""Functions by name, and what can be done with a function that is given as a value."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from tigon.autodiff.watching import for_user
from tigon.core import tree
from tigon.core.dispatch import is_staging
from tigon.core.tensor import Tensor
from tigon.core.typing import Nest
from tigon.export.graph_function import GraphFunction
from tigon.export.interface import interface_of, paired
from tigon.export.size_checks import checking_cotangents
from tigon.formats.graphs import GraphWriter
from tigon.formats.messages import is_message
from tigon.ops.base.shaping import conform
from tigon.ops.base.structural_zeros import all_live
from tigon.staging.api.function import ConcreteFunction, StagedFunction
from tigon.staging.dispatch.signatures import fit
from tigon.staging.trace.callee import StagedCallee
from tigon.staging.trace.templates import Gap, Hole
from tigon.transforms.replay import compact, transforming

Concrete: TypeAlias = ConcreteFunction | GraphFunction


class Named(Protocol):
    """A `NameAttrList`, of which only the name is used."""

    @property
    def name(self) -> str: ...


FunctionRef: TypeAlias = Concrete | str | Named
"""A function, or its name in the default library."""


def as_graph_function(f: Any, caller: str, argument: str) -> GraphFunction:
    if isinstance(f, GraphFunction):
        return f
    if isinstance(f, ConcreteFunction):
        return GraphFunction(*interface_of(f), f._staged._backend)
    raise TypeError(f"{caller}: `{argument}` must be a concrete function, got {_describe(f)}")


def _describe(f: Any) -> str:
    hint = "; call its `get_concrete_function`" if isinstance(f, StagedFunction) else ""
    return f"{type(f).__name__}{hint}"


class FunctionLibrary(Mapping[str, GraphFunction]):
    """A mapping from names to functions. `print` shows the IR of each.

    `FunctionLibrary.default()` is the one in which `partitioned_call` and `symbolic_gradient` look
    names up.
    """

    def __init__(self, functions: Iterable[Concrete] = ()) -> None:
        self._entries: dict[str, Callable[[], Concrete | None]] = {}
        self._lock = threading.RLock()
        for function in functions:
            self.add(function)

    @staticmethod
    def default() -> FunctionLibrary:
        """The library of this process."""
        return _default

    def add(self, f: Concrete, name: str | None = None) -> str:
        """Add a concrete or loaded function, and give its name in the library.

        Without `name`, that is the function's own, with a number if another has taken it.
        """
        if not isinstance(f, Concrete):
            raise TypeError(f"add: `f` must be a concrete function, got {_describe(f)}")
        if name is not None and not isinstance(name, str):
            raise TypeError(f"add: `name` must be a string, got {type(name).__name__}")
        return self._enter(f, name, keep=True)

    def remove(self, name: str) -> None:
        """Forget the function of this name."""
        with self._lock:
            self._find(name)
            del self._entries[name]

    def _enter(self, f: Concrete, name: str | None, keep: bool) -> str:
        """Without `keep`, the entry lasts only as long as the function does."""
        with self._lock:
            present = self._present()
            if name is None:
                name = _name_for(f, present)
            if present.get(name, f) is not f:
                raise ValueError(f"add: the library has another function named {name!r}")
            if keep or name not in present:
                self._entries[name] = (lambda: f) if keep else weakref.ref(f)
            return name

    def _present(self) -> dict[str, Concrete]:
        with self._lock:
            found = {name: f for name, get in self._entries.items() if (f := get()) is not None}
            self._entries = {name: self._entries[name] for name in found}
            return found

    def _find(self, name: str) -> Concrete:
        if (f := self._entries.get(name, lambda: None)()) is None:
            known = ", ".join(map(repr, itertools.islice(self, 20))) or "none"
            raise KeyError(f"the library has no function named {name!r}; it has: {known}")
        return f

    def __getitem__(self, name: str) -> GraphFunction:
        return as_graph_function(self._find(name), "FunctionLibrary", name)

    def __contains__(self, name: object) -> bool:
        return name in self._present()

    def __iter__(self) -> Iterator[str]:
        return iter(self._present())

    def __len__(self) -> int:
        return len(self._present())

    def __repr__(self) -> str:
        return f"<FunctionLibrary of {list(self)}>"

    def __str__(self) -> str:
        return "\n\n".join(f"# {name}: {f.explain()}" for name, f in self.items())

    def to_proto(self) -> Any:
        """A `formats.FunctionDefLibrary` of Tigon's ops: these functions and all that they run."""
        writer = GraphWriter()
        for name, function in self.items():
            writer.add(function._ir, name)
        writer.flush()
        return writer.message.library


def _name_for(f: Concrete, present: Mapping[str, Concrete]) -> str:
    """The name that it has already, or else the first free one of `f`, `f_2`, `f_3` and so on."""
    for name, other in present.items():
        if other is f:
            return name
    numbered = (f"{f.name}_{n}" if n > 1 else f.name for n in itertools.count(1))
    return next(name for name in numbered if name not in present)


_default = FunctionLibrary()


def resolve_function(value: Any, caller: str, argument: str) -> GraphFunction:
    """The function that a function-valued attribute stands for.

    A concrete function is added to the default library, for as long as it lives.
    """
    if isinstance(value, Concrete):
        _default._enter(value, None, keep=False)
        return as_graph_function(value, caller, argument)
    if is_message(value, "NameAttrList"):
        value = value.name
    if not isinstance(value, str):
        raise TypeError(
            f"{caller}: `{argument}` must be a function's name, a NameAttrList or a concrete "
            f"function, got {_describe(value)}"
        )
    try:
        return _default[value]
    except KeyError as error:
        raise ValueError(f"{caller}: `{argument}`: {error.args[0]}") from None


def symbolic_gradient(f: FunctionRef, inputs: Sequence[Nest], output_gradients: Nest) -> list[Nest]:
    """The vector-Jacobian product of `f` at the positional arguments `inputs`, as one op.

    `f` is a concrete or loaded function, its name in the default library, or a `NameAttrList`.
    `output_gradients` has the structure of its result, where None is zero; a single result may
    also be given as a list of one. The result has an entry for each input, with that input's
    structure, and None for what is not floating-point. A variable gets the gradient of its value.
    The effects and assignments of `f` do not happen.
    """
    function = resolve_function(f, "symbolic_gradient", "f")
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"symbolic_gradient: `inputs` must be a list, got {type(inputs).__name__}")
    interface, ir = function._interface, function._ir
    bound = interface.bind(inputs, {})
    values, cotangents = function._inputs(bound), _cotangents(function, output_gradients)
    wanted = [p for p in bound if p.type.differentiable]
    flags = [any(x is p for p in wanted) for x in interface.bindings.inputs]
    with transforming:
        checked = checking_cotangents(
            ir, tuple(n for n, c in enumerate(cotangents) if c is not None)
        )
    extra = compact(cotangents) if checked is not ir else []
    terms = StagedCallee(checked, function._backend).vjp(
        [*values, *extra],
        [None if c is None else all_live(c) for c in cotangents],
        [*flags, *[False] * len(extra)],
    )
    found = {id(x): term for x, term in zip(interface.bindings.inputs, terms, strict=False)}

    def gradient(leaf: Any) -> Tensor | None:
        if not any(leaf is p for p in wanted):
            return None
        return for_user(found.get(id(leaf)), bound[leaf], fills_zeros=True)

    return [tree.map_leaves(gradient, x) for x in interface.arguments[: len(inputs)]]


def _cotangents(function: GraphFunction, given: Any) -> list[Tensor | None]:
    """The user's `output_gradients`, as a cotangent or None for each result of the IR."""
    template, types = function._interface.bindings.result, function._ir.result_types
    if isinstance(template, Hole) and isinstance(given, list | tuple) and len(given) == 1:
        # A list of one number is the value itself only if the result is a vector.
        is_value = len(types[0].shape) == 1 and isinstance(given[0], int | float | complex)
        given = given if is_value else given[0]
    cotangents: list[Tensor | None] = []
    for leaf, value, name in paired(template, given, "output_gradients"):
        if not isinstance(leaf, Gap):
            continue
        type = types[len(cotangents)]
        if value is None or (isinstance(leaf, Hole) and not type.differentiable):
            cotangents += [None] * len(leaf.holes())
        elif isinstance(leaf, Hole):
            tensor = fit(value, type, f"`{name}`")
            cotangents.append(conform(tensor, type.shape) if is_staging() else tensor)
        else:
            raise TypeError(f"`{name}` must be None: that result is a staged list, or may be None")
    return cotangents + [None] * (len(types) - len(cotangents))
