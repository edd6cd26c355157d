"""Compiles a function for each set of shapes, and runs it until its stacks are large enough."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import numpy as np

try:
    import jax
except ModuleNotFoundError as error:
    raise ImportError(
        'the XLA back end needs JAX; install it with `pip install "jax>=0.10"`'
    ) from error

from tigon.backends.interface import check_arguments, unshared
from tigon.backends.optimism import is_optimistic
from tigon.backends.xla.host import HostSession
from tigon.backends.xla.jax_function import HALT_BYTES, FailurePoint, JaxFunction, is_host_call
from tigon.backends.xla.pipeline import pipeline_for
from tigon.backends.xla.stacks import MAX_STACK_BYTES, Capacities, is_over_limit
from tigon.core.cancellation import CancellationToken, on_cancel, raise_if_cancelled
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.observers import active
from tigon.core.types import Shape, TensorType
from tigon.graph.control import while_p
from tigon.graph.ir import Function, Library, all_nodes, reachable
from tigon.graph.stacks import OVER_LIMIT, reserve_p
from tigon.ops.array.gather_scatter import OUT_OF_BOUNDS
from tigon.ops.base.checks import check_p
from tigon.transforms.replay import transforming

_ALIGNMENT = 64  # Enough for XLA's CPU client to read an argument in place.
_POLL_SECONDS = 0.1

_OPTIONS = {
    # The first treats floats as real numbers: it makes `log(exp(x))` into `x`, and `(x + c) - c`
    # too. The second would remove our barriers before they had stopped any fusion.
    "xla_disable_hlo_passes": "algsimp,cse_barrier_expander",
    # Without this, some stacks are copied on each trip of a loop.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # YNNPACK's fused reductions get `x + x.sum(0)` wrong for some shapes. It keeps lone products.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


class Executable:
    """Holds a `StaticExecutable` for each set of shapes that the function is called with."""

    def __init__(self, function: Function, device: Any = None) -> None:
        """`device` is one of JAX's. None leaves the choice to JAX."""
        self._function, self._device = function, device
        self._static: dict[tuple[Shape, ...], StaticExecutable] = {}
        self.library = Library(function)
        self.host_calls: Sequence[str] = ()
        if all(type.size is not None for type in function.param_types):
            self.for_shapes(tuple(type.shape for type in function.param_types))

    def for_shapes(self, shapes: tuple[Shape, ...]) -> StaticExecutable:
        if shapes not in self._static:
            with transforming:
                if shapes not in self._static:
                    static = self._static[shapes] = StaticExecutable(
                        self._function, shapes, self._device
                    )
                    self.library = Library(static.function)
                    self.host_calls = sorted({*self.host_calls, *static.host_calls})
        return self._static[shapes]

    def try_call(self, args: tuple[Any, ...]) -> Any:
        return NotImplemented

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        check_arguments(args, self._function.param_types)
        results = self.for_shapes(tuple(arg.shape for arg in args))(args)
        return unshared(results, args)


class StaticExecutable:
    """The function for one set of shapes."""

    def __init__(self, source: Function, shapes: Sequence[Shape], device: Any) -> None:
        self.function = pipeline_for(shapes, is_optimistic(source)).compile(source).function
        self._recursive = [f.name for f in reachable([source]) if f.is_recursive()]
        nodes = list(all_nodes(self.function))
        self.host_calls = {f"{n.primitive} at {n.location}" for n in nodes if is_host_call(n)}
        self._has_loops = any(node.primitive is while_p for node in nodes)
        self._has_stacks = any(node.primitive is reserve_p for node in nodes)
        self._capacities, self._device = Capacities(self.function), device
        self._compiled: tuple[Callable[..., Any], Sequence[FailurePoint]] | None = None
        self._compiling = threading.Lock()

    def traceable(self) -> tuple[JaxFunction, list[Any]]:
        """The JAX function and its arguments' types, for use under `jax.enable_x64(True)`."""
        on_device = jax.sharding.make_single_device_sharding
        where = None if self._device is None else on_device(self._device)
        types = [TensorType(np.dtype("int32")), TensorType(np.dtype("uint8"), (HALT_BYTES,))]
        types += self.function.param_types
        specs = [jax.ShapeDtypeStruct(type.shape, type.dtype, sharding=where) for type in types]
        return JaxFunction(self.function, self._capacities), specs

    def _code(self) -> tuple[Callable[..., Any], Sequence[FailurePoint]]:
        with self._compiling:
            if self._compiled is None:
                program, types = self.traceable()
                with _own_settings():
                    code = _compile(jax.jit(program).lower(*types))
                self._compiled = code, program.sites
            return self._compiled

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        """Run the code, and raise what its status says. A full stack is grown, for a rerun."""
        call = HostSession(repeatable=self._has_stacks)
        while True:
            code, sites = self._code()
            with call.attempt():
                (site, detail), *results = self._attempt(code, call, args)
            if not site:
                return results
            node, size = sites[site - 1]
            if call.error is not None:
                raise call.error
            if node.primitive is check_p:
                raise located(node.attrs["error"], node.location)
            if node.primitive is not reserve_p:
                raise located(IndexError(OUT_OF_BOUNDS.format(detail, size)), node.location)
            if is_over_limit(node, int(detail)):
                raise MemoryError(OVER_LIMIT)
            with self._compiling:
                if not self._capacities.grow(node, int(detail)):
                    raise located(self._too_deep(), node.location)
                self._compiled = None

    def _too_deep(self) -> Exception:
        limit = f"a stack of over {MAX_STACK_BYTES >> 30} GiB"
        if self._recursive:
            return RecursionError(f"the depth of recursion in {self._recursive[0]} needs {limit}")
        return MemoryError(f"the gradient of a loop in {self.function.name} needs {limit}")

    def _attempt(
        self, code: Callable[..., Any], call: HostSession, args: Sequence[Array]
    ) -> list[Array]:
        """One run of the code, which Ctrl-C and cancellation can stop. The status is first."""
        halt = _shared_bytes()

        def run() -> list[Array]:
            with _own_settings():
                status, results = code(call.number, halt, *args)
                return [np.asarray(y) for y in (status, *results)]

        def stop() -> None:
            call.abandoned = True
            halt.fill(1)

        tokens = active(CancellationToken)
        with on_cancel(tokens, stop):
            outputs = _interruptibly(run, stop) if self._has_loops else run()
        raise_if_cancelled(tokens)
        return outputs


@contextmanager
def _own_settings() -> Iterator[None]:
    """Fix JAX's settings in this thread, whatever the user has chosen for their own code."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.disable_jit(False),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.check_tracer_leaks(False),
    ):
        yield


def _compile(lowered: Any) -> Any:
    try:
        return lowered.compile(_OPTIONS)
    except jax.errors.JaxRuntimeError as error:
        if "opt-barrier" not in str(error):
            raise
    # A loop with a barrier has turned out small enough for XLA to make it into one kernel.
    disabled = f"{_OPTIONS['xla_disable_hlo_passes']},small-while-loop-hoisting"
    return lowered.compile({**_OPTIONS, "xla_disable_hlo_passes": disabled})


def _shared_bytes() -> Array:
    """Zeros, aligned so that XLA's CPU client reads them where they are, and sees them change."""
    memory = np.zeros(HALT_BYTES + _ALIGNMENT, np.uint8)
    start = -memory.__array_interface__["data"][0] % _ALIGNMENT
    return memory[start : start + HALT_BYTES]


def _interruptibly(run: Callable[[], list[Array]], stop: Callable[[], None]) -> list[Array]:
    """Run on another thread, since XLA blocks its caller and only the main one sees Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        return run()
    outcome: Future[list[Array]] = Future()

    def work() -> None:
        try:
            outcome.set_result(run())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name="tigon-xla", daemon=True)
    try:
        thread.start()
        while thread.is_alive():
            thread.join(_POLL_SECONDS)  # The signal may have gone to another thread.
    except BaseException:
        stop()
        raise
    return outcome.result()
