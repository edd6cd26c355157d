"""A function that needs no Python source: its IR, and how to call it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tigon.backends import check_backend
from tigon.core.claims import atomically
from tigon.core.dispatch import apply, chain, is_staging
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.export.interface import Interface, Parameter, as_specs
from tigon.graph.ir import Function, Library, Node, all_nodes
from tigon.graph.printer import format_library
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import effect_p
from tigon.ops.base.shaping import conform
from tigon.ops.random import prng
from tigon.staging.api.function import without_our_frames
from tigon.staging.control.raising import PendingWrites, Raise
from tigon.staging.trace.callee import StagedCallee
from tigon.staging.trace.templates import fill
from tigon.transforms.replay import Rewriter, transforming

Run = Callable[[Sequence[Tensor]], Sequence[Tensor]]


class GraphFunction:
    """What `load`, `import_graph_def` and a `FunctionLibrary` give. Call it like the original.

    It can be staged, batched, differentiated, saved and exported.
    """

    def __init__(
        self, ir: Function, interface: Interface, backend: str, traced: Function | None = None
    ) -> None:
        self._ir, self._interface, self._backend = ir, interface, check_backend(backend)
        self._traced_ir = traced or ir
        """Without the checks that `load` adds, which would pile up if they were saved."""
        self.__name__ = ir.name

    @property
    def name(self) -> str:
        """The name of the function that was traced."""
        return self.__name__

    @property
    def signature(self) -> dict[str, Any]:
        """Each argument by name, with a `TensorSpec` in place of each tensor or variable."""
        return dict(zip(self._interface.names, as_specs(self._interface.arguments), strict=True))

    @property
    def variables(self) -> list[Variable]:
        """The variables that it uses without being passed them, in the order of first use."""
        variables = self._interface.bindings.variables
        return [x for x in variables if isinstance(x, Variable) and x is not prng.generator]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(args, kwargs, StagedCallee(self._callable_ir(), self._backend))
        except Exception as error:
            raise without_our_frames(error) from error.__cause__

    def _callable_ir(self) -> Function:
        return _nested(self._ir) if is_staging() else self._ir

    def _call(self, args: Sequence[Any], kwargs: Mapping[str, Any], run: Run) -> Any:
        """Call it with `run` to compute `_callable_ir()`, as a `StagedCallee` of that does."""
        bound, bindings = self._interface.bind(args, kwargs), self._interface.bindings
        variables, written = (_given(x, bound) for x in (bindings.variables, bindings.written))
        if any(sum(x is y for y in variables) > 1 for x in written):
            raise ValueError(f"`{self.name}` assigns to a variable that it is given twice")

        def update() -> Any:
            try:
                outputs = iter(run(self._inputs(bound)))
            except PendingWrites as pending:
                raise pending.commit(variables) from None
            result = fill(bindings.result, outputs)
            for store in bindings.stores:
                store.set(fill(store.template, outputs))
            for variable, value in zip(written, outputs, strict=True):
                chain.get().write(variable, value)
            return result

        return atomically(update, lambda: [v for v in written if v._is_shared and not is_staging()])

    def _inputs(self, bound: Mapping[Parameter, Any]) -> list[Tensor]:
        inputs = list(map(asarray, _given(self._interface.bindings.inputs, bound)))
        if not is_staging():
            return inputs
        return [conform(x, t.shape) for x, t in zip(inputs, self._ir.param_types, strict=True)]

    def explain(self) -> str:
        """Its signature, and its IR."""
        return f"{self._heading(self.name)}\n\n{format_library(Library(self._ir))}"

    def _heading(self, name: str) -> str:
        pairs = zip(self._interface.names, self._interface.arguments, strict=True)
        return f"{name}({', '.join(f'{key}: {value!r}' for key, value in pairs)})"

    def __repr__(self) -> str:
        return f"<GraphFunction {self._heading(self.name)}>"


def _given(sources: Sequence[Any], bound: Mapping[Parameter, Any]) -> list[Any]:
    return [bound[x] if isinstance(x, Parameter) else x for x in sources]


def _commits(node: Node) -> bool:
    return isinstance(action := node.attrs.get("action"), Raise) and bool(action.variables)


class _WithoutCommits(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if not _commits(node):
            return super().node(node, inputs)
        (mask, *values), action = inputs, node.attrs["action"]
        attrs = {"action": Raise(action.error, action.args, ())}
        return apply(effect_p, [mask, *values[len(action.variables) :]], attrs)


def _nested(function: Function) -> Function:
    """The version to call inside another trace, in which an error commits no assignments.

    A `Raise` names the variables to commit by their numbers, which the outer trace does not share.
    """
    with transforming:
        if "nested" not in function.derived:
            commits = any(map(_commits, all_nodes(function)))
            function.derived["nested"] = (
                _WithoutCommits().function(function) if commits else function
            )
    nested: Function = function.derived["nested"]
    return nested
