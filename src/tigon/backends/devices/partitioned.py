"""Runs a function on the devices that its nodes and the enclosing blocks ask for.

A piece starts as soon as its inputs are ready, but its outcome counts only when all before it have
finished. So errors and effects come in program order, whatever runs at the same time.
"""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tigon.backends.devices.device import FunctionDevice
from tigon.backends.devices.local import derive, run_here
from tigon.backends.interface import Arrays, unshared
from tigon.backends.interpreter import Frame, compute_node, run_frames
from tigon.backends.passes import EXPAND_GRADIENTS, EXPAND_WITHOUT_CHECKPOINTS, Pass, Pipeline
from tigon.core.cancellation import CancellationToken, raise_if_cancelled
from tigon.core.devices import CPU, look_up
from tigon.core.dtypes import Array
from tigon.core.observers import active
from tigon.core.placement import placement
from tigon.core.tensor import Tensor, computed_on
from tigon.graph import control
from tigon.graph.ir import Function, Library, Node, Value
from tigon.ops.base.effects import effect_p
from tigon.transforms.partition import (
    ALL_WORKERS,
    cut,
    has_checks,
    reopen_pieces,
    sole_device,
    within,
)

_POLL_SECONDS = 0.1


class Partitioned:
    """An executable. What it is cut into depends on the blocks around each call."""

    host_calls: Sequence[str] = ()

    def __init__(self, function: Function, backend: str) -> None:
        self._function, self._backend = function, backend
        self.library = Library(function)

    def _plan(self) -> _Partitioning:
        function, where = self._function, placement.get()
        request = where.device, where.cluster is not None
        return derive(function, ("plan", *request), lambda: _plan(function, *request))

    def try_call(self, args: tuple[Any, ...]) -> Any:
        return NotImplemented

    def __call__(self, args: Arrays) -> Arrays:
        plan, backend = self._plan(), placement.get().backend or self._backend
        # Look them all up first, so that nothing has happened if one is missing.
        runners = {name: _runner(name, backend) for name in plan.devices}
        if plan.is_whole:
            return runners[plan.devices[0]](plan.function, args)
        results = _DriverRun(runners).call(plan.function, args)
        return unshared(results, args)

    def tensors(self, args: Arrays) -> list[Tensor]:
        """The results, each marked with the device that computed it."""
        return list(map(computed_on, self._plan().origins, self(args)))


class _Partitioning(NamedTuple):
    function: Function
    is_whole: bool
    """Whether one device runs the function as it is. If not, the function is a driver."""
    devices: Sequence[str]
    origins: Sequence[str]
    """The device that computes each result."""


def pipeline_for(device: str | None, shard: bool) -> Pipeline:
    """The passes that leave a driver. Each piece then goes through those of its own device."""
    cut_here = partial(cut, device=device, shard=shard)
    return Pipeline(
        f"devices from {device or CPU}{' in a cluster' if shard else ''}",
        [
            Pass("cut_opaque_pieces", partial(cut_here, opaque=True)),
            # Between pieces, whose effects it cannot see. The gradient of a piece is another piece.
            EXPAND_WITHOUT_CHECKPOINTS,
            Pass("reopen_pieces", reopen_pieces),
            EXPAND_GRADIENTS,  # Inside pieces.
            Pass("cut_pieces", partial(cut_here, opaque=False)),
        ],
    )


def _plan(function: Function, device: str | None, shard: bool) -> _Partitioning:
    if (sole := sole_device(function, device, shard)) is not None:
        return _Partitioning(function, True, [sole], [sole] * len(function.results))
    driver = pipeline_for(device, shard).compile(function).function
    drivers, devices = [driver], set[str]()
    for each in drivers:
        devices.update(node.device for node in each.nodes if node.device)
        inner = {f for node in each.nodes if not node.device for f in node.functions}
        drivers += inner.difference(drivers)
    return _Partitioning(driver, False, sorted(devices), [_origin(y, []) for y in driver.results])


def _origin(value: Value, callers: list[Function]) -> str:
    """The device that computed a driver's value. What the driver itself makes is the CPU's."""
    node = value.made_by(control.call_p)
    if node is None or node.functions[0] in callers:
        return CPU
    (function,) = node.functions
    return node.device or _origin(function.results[node.outputs.index(value)], [*callers, function])


Runner: TypeAlias = Callable[[Any, Arrays], Arrays]
"""Takes a function, or for the workers together a `batch` node."""


def _runner(name: str, backend: str) -> Runner:
    if name == ALL_WORKERS:
        return partial(placement.get().cluster.run_batch, backend=backend)  # type: ignore[union-attr]
    device = look_up("a staged function", name)
    return partial(device.run if isinstance(device, FunctionDevice) else run_here, backend=backend)


def _prerequisites(driver: Function) -> dict[Node, set[Node] | None]:
    """What must have finished before each piece may start. None stands for all before it."""
    found: dict[Node, set[Node] | None] = {}
    checking: list[Node] = []
    for node in driver.nodes:
        acts = any(n.primitive is effect_p or n.primitive.foreign for n in within(node))
        sources = {x.producer for x in node.inputs if x.producer and x.constant is None}
        guards = {earlier for earlier in checking if earlier.device in (None, node.device)}
        found[node] = None if acts or node.device is None else sources | guards
        if has_checks(node):
            checking.append(node)
    return found


def _succeeded(outcome: Future[Arrays] | None) -> bool:
    return outcome is not None and outcome.done() and outcome.exception() is None


class _DriverRun:
    """One call of a driver."""

    def __init__(self, runners: dict[str, Runner]) -> None:
        self._runners = runners
        self._tokens, self._abandoned = active(CancellationToken), CancellationToken()
        self._running: set[Future[Arrays]] = set()

    def call(self, driver: Function, args: Arrays) -> Arrays:
        try:
            return run_frames(self._frame, driver, args)
        finally:
            self._abandoned.cancel()  # After an error, later pieces may still be running.

    def _frame(self, driver: Function, args: Arrays) -> Frame:
        """Take the driver's nodes in order, while later pieces that are ready run on threads.

        A piece runs on this thread if no other is running.
        """
        raise_if_cancelled(self._tokens)
        needs = derive(driver, "prerequisites", lambda: _prerequisites(driver))
        env = dict(zip(driver.params, args, strict=True))
        started: dict[Node, Future[Arrays]] = {}
        finished: set[Node] = set()

        def value(x: Value) -> Array:
            if x in env:
                return env[x]
            assert x.producer is not None
            if x.constant is not None:
                return x.constant
            return started[x.producer].result()[x.producer.outputs.index(x)]

        def start_later_pieces(position: int) -> None:
            for node in driver.nodes[position + 1 :]:
                if node in started or (earlier := needs[node]) is None:
                    continue
                if all(n in finished or _succeeded(started.get(n)) for n in earlier):
                    self._start(node, list(map(value, node.inputs)), started)

        for position, node in enumerate(driver.nodes):
            inputs = list(map(value, node.inputs))
            if node.device or node.functions:
                start_later_pieces(position)
            # With no other piece running, nothing can start until this one has finished.
            if node.device is not None and node not in started and self._running:
                self._start(node, inputs, started)
            if node.device is None:
                outputs = yield from self._drive(node, inputs)
            elif node not in started:
                outputs = self._run_piece(node, inputs)
            else:
                while not started[node].done():
                    self._running = wait(self._running, _POLL_SECONDS, FIRST_COMPLETED).not_done
                    raise_if_cancelled(self._tokens)
                    start_later_pieces(position)
                self._running.discard(started[node])
                outputs = started[node].result()
            env.update(zip(node.outputs, outputs, strict=True))
            finished.add(node)
        return list(map(value, driver.results))

    def _run_piece(self, node: Node, args: Arrays) -> Arrays:
        assert node.device is not None
        piece = node if node.device == ALL_WORKERS else node.functions[0]
        return self._runners[node.device](piece, args)

    def _start(self, node: Node, args: Arrays, started: dict[Node, Future[Arrays]]) -> None:
        """Run a piece on a new thread. If none can be started, it runs later, in its turn."""
        outcome: Future[Arrays] = Future()

        def work() -> None:
            try:
                with self._abandoned:
                    outcome.set_result(self._run_piece(node, args))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
        with suppress(RuntimeError):
            thread.start()
            started[node] = outcome
            self._running.add(outcome)

    def _drive(self, node: Node, inputs: Arrays) -> Frame:
        """Run a node that has no device: a constant, an op on a stack, or control flow."""
        if not node.functions:
            with np.errstate(all="ignore"):
                return compute_node(node, inputs)
        if node.primitive is control.call_p:
            return (yield node.functions[0], inputs)
        if node.primitive is control.cond_p:
            branch = control.branch_taken(node, int(inputs[0]))
            return (yield from self._frame(branch, inputs[1:]))
        go, *args = inputs
        carried, fixed = args[: len(node.outputs)], args[len(node.outputs) :]
        while go:
            go, *carried = yield from self._frame(node.functions[0], [*carried, *fixed])
        return carried
