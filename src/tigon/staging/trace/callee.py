"""An IR function as the one op that tapes and accumulators see."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from tigon.backends.devices.local import (
    LENDING,
    compiled_here,
    compiled_with_loans,
    compiled_with_timers,
)
from tigon.backends.interface import Executable
from tigon.core.callbacks import Report
from tigon.core.callee import invoke_p
from tigon.core.devices import is_cpu, is_local_cpu
from tigon.core.dispatch import apply, chain, is_staging
from tigon.core.observers import active
from tigon.core.placement import placement
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import Shape
from tigon.debug.profiling import Profile, not_counted
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, all_nodes
from tigon.ops.base.custom_gradient import has_forward_mode
from tigon.ops.base.shaping import zeros_like
from tigon.staging.trace.regions import active_region
from tigon.staging.trace.rule_state import changed_within
from tigon.transforms.dependence import derivative
from tigon.transforms.forward import forward
from tigon.transforms.inner_paths import perturbed, results_fed_by
from tigon.transforms.mode_choice import cheapest_gradient, repeats, suits_forward_mode
from tigon.transforms.replay import chosen, compact, present, scattered, transforming

if TYPE_CHECKING:
    from tigon.backends.devices.partitioned import Partitioned


def _asks_for_devices(function: Function) -> bool:
    if "placed" not in function.derived:
        names = {node.device for node in all_nodes(function) if node.device}
        function.derived["placed"] = not all(map(is_local_cpu, names))
    return function.derived["placed"]  # type: ignore[no-any-return]


def is_on_xla(backend: str) -> bool:
    """Whether a function with this back end goes to XLA, if it is called here."""
    where = placement.get()
    return (where.backend or backend) == "xla" or not (where.device is None or is_cpu(where.device))


def _partitioned(function: Function, backend: str) -> Partitioned:
    from tigon.backends.devices.partitioned import Partitioned  # Most programs never need it.

    return Partitioned(function, backend)


class StagedCallee:
    def __init__(
        self, function: Function, backend: str = "native", lent: Mapping[int, int] | None = None
    ) -> None:
        """Native code may update the arguments that are `lent` in place."""
        self.function, self._backend, self._lent = function, backend, lent or {}
        self.checks: Sequence[Callable[[], None]] = ()
        """Each raises if a custom gradient in it is out of date."""

    @property
    def executable(self) -> Executable:
        function, backend = self.function, self._backend
        if _asks_for_devices(function):
            return _partitioned(function, backend)
        return compiled_here(function, backend)

    @property
    def host_calls(self) -> Sequence[str]:
        """The ops for which the compiled code calls into Python. None are known before it runs."""
        derived = self.function.derived
        executable = derived.get(
            ("executable", self._backend), derived.get(("executable", LENDING))
        )
        return () if executable is None else executable.host_calls

    def check_sizes(self, shapes: Sequence[Shape]) -> None:
        """Raises StagingError if XLA would run it, and would refuse arguments of these shapes."""
        devices = {node.device for node in all_nodes(self.function) if node.device}
        if is_on_xla(self._backend) or not all(map(is_cpu, devices)):
            from tigon.transforms.specialise import specialise  # Most programs never need it.

            specialise(self.function, shapes)

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return apply(invoke_p, inputs, {"callee": self})

    @property
    def runs_here(self) -> bool:
        return placement.get().is_plain and not _asks_for_devices(self.function)

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        function, args = self.function, [tensor._buffer for tensor in inputs]
        if not self.runs_here:
            return _partitioned(function, self._backend).tensors(args)
        if self._backend == "native" and (profiles := active(Profile)):
            with not_counted(profiles):
                run = compiled_with_timers(function, self._lent)
        elif self._lent:
            run = compiled_with_loans(function, self._lent)
        else:
            run = compiled_here(function, self._backend)
        return list(map(wrap, run(args)))

    @property
    def name(self) -> str:
        return self.function.name

    def step_through(self, inputs: Sequence[Tensor], report: Report) -> Sequence[Tensor]:
        from tigon.backends.interpreter import step_through  # Not needed until now, and large.

        return list(map(wrap, step_through(self.function, [x._buffer for x in inputs], report)))

    def varying(self, active: Sequence[bool]) -> Sequence[bool]:
        with transforming:
            results = derivative.results(self.function, active)
        flags = zip(results, self.function.result_types, strict=True)
        return [flag and type.differentiable for flag, type in flags]

    def jvp(self, inputs: Sequence[Tensor], tangents: Derivatives) -> Derivatives:
        varying = self.varying(present(tangents))
        with transforming:
            function = forward(self.function, present(tangents), varying)
        linearised = StagedCallee(function, self._backend)
        return scattered(linearised([*inputs, *compact(tangents)])[len(varying) :], varying)

    def vjp(
        self, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Sequence[bool]
    ) -> Derivatives:
        function, weighted = self.function, present(cotangents)
        for check in self.checks:
            check()
        if (region := active_region()) and (why := changed_within(function.nodes, region.trace)):
            raise why
        with transforming:
            reached = derivative.sources(function, weighted)
        active = tuple(a and b for a, b in zip(wanted, reached, strict=True))
        # In a trace, the tape has chosen the mode, and a `gradient` shares its call's forward pass.
        may_choose = not is_staging()
        key, count = ("vjp", active, weighted, may_choose), len(inputs)

        def pull_back(*args: Tensor) -> Sequence[Tensor]:
            weights = scattered(args[count:], weighted)
            if may_choose:
                return cheapest_gradient(function, args[:count], weights, active)
            return compact(control.gradient(function, args[:count], weights, active))

        if key not in function.derived:
            types = [*function.param_types, *chosen(function.result_types, weighted)]
            with transforming:
                function.derived[key] = build(f"{function.name}.vjp", types, pull_back)
        pullback = StagedCallee(function.derived[key], self._backend)
        return scattered(pullback([*inputs, *compact(cotangents)]), active)

    def has_forward_mode(self) -> bool:
        return all(has_forward_mode(x.primitive, x.attrs) for x in all_nodes(self.function))

    def suits_forward_mode(self) -> bool:
        return suits_forward_mode(self.function)

    def repeats(self) -> bool:
        return repeats(self.function)

    def results_fed_by(self, position: int) -> Sequence[bool]:
        with transforming:
            return results_fed_by(self.function, position)

    def vjp_to_result(self, op: Op, cotangents: Derivatives, position: int) -> Tensor:
        derived, key = self.function.derived, ("perturbed", position, present(cotangents))
        with transforming:
            if key not in derived:
                derived[key] = perturbed(self.function, position, present(cotangents))
        zero, wanted = zeros_like(op.outputs[position]), [*[False] * len(op.inputs), True]
        callee = StagedCallee(derived[key], self._backend)
        return compact(callee.vjp([*op.inputs, zero], cotangents, wanted))[0]


def apply_control(primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
    """Add a control node to the function being traced, in view of any tape or accumulator."""
    if chain.get() is chain.get().base:
        return apply(primitive, inputs, attrs)
    types = [tensor.type for tensor in inputs]
    return StagedCallee(build(primitive.name, types, lambda *x: apply(primitive, x, attrs)))(inputs)
