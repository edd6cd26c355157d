"""Cuts a function into pieces that each run on one device.

    a = sin(x)                      a, c = piece_0(x) on CPU:0
    b = exp(a) on GPU:0     =>      b = piece_1(a) on GPU:0
    c = cos(x)                      y = piece_2(b, c) on CPU:0
    y = b + c

What is left is a *driver*. Each of its nodes that has a device is a `call` of a piece, or a `batch`
that the workers share. The others are constants, ops on stacks, and the branches, loops and calls
that span devices, whose functions are drivers too.

No stack passes between devices. So the function is cut before its gradients are expanded, with each
piece as one op whose derivative is another piece on the same device, and is then cut again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tigon.core.devices import CPU, find_device
from tigon.core.dispatch import apply
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build, derived_from, fill
from tigon.graph.ir import Function, Node, Value, const_p, reachable
from tigon.ops.base.checks import check_p
from tigon.transforms.batching.removal import remove_batches
from tigon.transforms.dependence import derivative
from tigon.transforms.effects import without_effects
from tigon.transforms.forward import forward
from tigon.transforms.replay import Rewriter, compact, present, reapply, replay_nodes, scattered
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify

ALL_WORKERS = "/job:worker"
"""The device of a sharded batch. A worker's name begins with it."""


def cut(function: Function, device: str | None, shard: bool, opaque: bool) -> Function:
    """The driver of the function. With `opaque`, each piece is one op and not a `call`.

    A node without a device goes to `device`. If that is None it stays on the CPU, except that
    with `shard` an outermost batch goes to all the workers.
    """
    return _Cutter(shard, opaque).driver(function, device)


def reopen_pieces(driver: Function) -> Function:
    """Turn each opaque piece back into a call of its body."""
    return _Reopener().function(driver)


def sole_device(function: Function, device: str | None, shard: bool) -> str | None:
    """The one device that runs all of the function, if it needs no cutting."""
    used = _Placer(shard).used(function, device) or {device or CPU}
    return None if len(used) > 1 or ALL_WORKERS in used else min(used)


def within(node: Node) -> Iterator[Node]:
    """The node, and all that it may run."""
    yield node
    yield from (inner for function in reachable(node.functions) for inner in function.nodes)


def has_checks(node: Node) -> bool:
    """Whether it runs a `check`. Later ops on its device may rely on that to stay in bounds."""
    return any(inner.primitive is check_p for inner in within(node))


class _Placer:
    """Finds devices. `inherited` is that of the node that runs a function, for its own nodes."""

    def __init__(self, shard: bool) -> None:
        self._shard = shard
        self._used: dict[tuple[Function, str | None], set[str]] = {}

    @staticmethod
    def requested(node: Node, inherited: str | None) -> str | None:
        return inherited if node.device is None else find_device("a staged function", node.device)

    def device_inside(self, node: Node, inherited: str | None) -> str | None:
        """The device that the nodes of this node's functions inherit."""
        requested = self.requested(node, inherited)
        if node.primitive is control.batch_p:
            return requested or CPU  # Never None, so that only an outermost batch is sharded.
        return requested

    def _own(self, node: Node, inherited: str | None) -> str | None:
        """The node's device. None for a constant, or if its functions' nodes decide."""
        requested = self.requested(node, inherited)
        if node.primitive is const_p:
            return None
        if not node.functions:
            device = requested or CPU
            # The user's Python code is not sent to workers.
            return CPU if node.primitive.foreign and device.startswith(ALL_WORKERS) else device
        if self._shard and requested is None and node.primitive is control.batch_p:
            stays = any(inner.device or inner.primitive.foreign for inner in within(node))
            return None if stays else ALL_WORKERS
        return None

    def used(self, function: Function, inherited: str | None) -> set[str]:
        """The devices of all the nodes that the function may run."""
        if (function, inherited) not in self._used:
            found, queue = set(), [(function, inherited)]
            seen = set(queue)
            for each, device in queue:
                for node in each.nodes:
                    if (own := self._own(node, device)) is not None:
                        found.add(own)
                        continue
                    callees = {(f, self.device_inside(node, device)) for f in node.functions} - seen
                    queue += callees
                    seen |= callees
            self._used[function, inherited] = found
        return self._used[function, inherited]

    def device(self, node: Node, inherited: str | None) -> str | None:
        """Where the whole node runs. None leaves it to the driver."""
        if any(value.type.linear for value in (*node.inputs, *node.outputs)):
            return None
        if (own := self._own(node, inherited)) is not None:
            return own
        inner = self.device_inside(node, inherited)
        used = set().union(*[self.used(f, inner) for f in node.functions]) or {inner or CPU}
        return None if len(used) > 1 or ALL_WORKERS in used else used.pop()


@dataclass(eq=False)
class _Piece:
    """Nodes that run together on one device. Without a device, one node that the driver runs."""

    device: str | None
    stage: int
    """How many times values move between devices on their way to it."""
    position: int
    nodes: list[Node] = field(default_factory=list)


def _may_fail(node: Node) -> bool:
    """Whether it may raise, perform an effect or loop for ever. Such nodes keep their order."""
    return any(
        inner.may_raise
        or (inner.primitive is control.while_p and inner.functions[0].results[0].constant)
        for inner in within(node)
    )


def _needed(function: Function) -> list[Node]:
    """The nodes that lead to a result or may fail, without the constants."""
    live, nodes = set(function.results), []
    for node in reversed(function.nodes):
        if node.primitive is not const_p and (live.intersection(node.outputs) or _may_fail(node)):
            live.update(node.inputs)
            nodes.append(node)
    return nodes[::-1]


def _group(nodes: Sequence[Node], devices: Sequence[str | None]) -> list[_Piece]:
    """Put each node in a piece, and give the pieces in an order in which they can run.

    A node joins the latest piece of its device and stage. It starts a new piece if that one runs
    before something that the node must follow: an operand, a check, or an earlier error.
    """
    pieces: list[_Piece] = []
    producers: dict[Value, _Piece] = {}
    latest: dict[tuple[str | None, int], _Piece] = {}
    checks: dict[str | None, _Piece] = {}
    last_to_fail = 0
    for node, device in zip(nodes, devices, strict=True):
        is_alone, may_fail = device in (None, ALL_WORKERS), _may_fail(node)
        before = [producers[x] for x in node.inputs if x in producers] + compact(
            [checks.get(device)]
        )
        stage = max((p.stage + (p.device != device) for p in before), default=0)
        earliest = max((p.position for p in before), default=0)
        if may_fail:
            earliest = max(earliest, last_to_fail)
        piece = None if is_alone else latest.get((device, stage))
        if piece is None or piece.position < earliest:
            pieces.append(piece := _Piece(device, stage, len(pieces)))
            latest[device, stage] = piece
        piece.nodes.append(node)
        producers.update(dict.fromkeys(node.outputs, piece))
        if may_fail:
            last_to_fail = piece.position
        if has_checks(node):
            checks[device] = piece
    return pieces


class _Cutter:
    """Makes a driver for each function and inherited device, once."""

    def __init__(self, shard: bool, opaque: bool) -> None:
        self._placer, self._opaque = _Placer(shard), opaque
        self._drivers: dict[tuple[Function, str | None], Function] = {}

    def driver(self, function: Function, inherited: str | None) -> Function:
        key = function, inherited
        if key not in self._drivers:
            self._drivers[key] = Function(
                function.name, function.param_types, function.result_types
            )
            fill(self._drivers[key], lambda *args: self._body(function, inherited, args))
        return self._drivers[key]

    def _body(
        self, function: Function, inherited: str | None, args: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Emit a driver's nodes: a call of each piece, and the control flow between them."""
        nodes = _needed(function)
        pieces = _group(nodes, [self._placer.device(node, inherited) for node in nodes])
        reads = [_inputs(piece.nodes) for piece in pieces]
        leaving = set(function.results).union(*reads)
        env = dict(zip(function.params, args, strict=True))
        for piece, inputs in zip(pieces, reads, strict=True):
            first = piece.nodes[0]
            with derived_from(replace(first, device=piece.device)):
                if piece.device is None:
                    outputs = first.outputs
                    results = self._spanning(first, inherited, _values(first.inputs, env))
                elif piece.device == ALL_WORKERS and not self._opaque:
                    outputs, results = first.outputs, reapply(first, _values(first.inputs, env))
                else:
                    outputs = [y for node in piece.nodes for y in node.outputs if y in leaving]
                    body = _extract(function.name, piece.nodes, inputs, outputs)
                    results = self._run(body, _values(inputs, env))
            env.update(zip(outputs, results, strict=True))
        return _values(function.results, env)

    def _run(self, body: Function, args: Sequence[Tensor]) -> Sequence[Tensor]:
        return _run_opaque(body, args) if self._opaque else control.call(body, args)

    def _spanning(
        self, node: Node, inherited: str | None, inputs: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Emit a node that the driver runs itself, with drivers in place of its functions."""
        inner, functions = self._placer.device_inside(node, inherited), node.functions
        if node.primitive is control.batch_p and not self._opaque:
            # All members go through each piece together. Stackless batching keeps calls as calls.
            attrs = {**node.attrs, "stackless": True}
            whole = _extract("batch", [replace(node, attrs=attrs)], node.inputs, node.outputs)
            return control.call(self.driver(remove_batches(whole), inner), inputs)
        if node.primitive is control.gradient_p:
            functions = (without_effects(functions[0]),)  # An opaque piece would hide them.
        drivers = {"functions": tuple(self.driver(f, inner) for f in functions)}
        return apply(node.primitive, inputs, {**node.attrs, **(drivers if functions else {})})


def _inputs(nodes: Sequence[Node]) -> list[Value]:
    """What these nodes take from outside, but for constants, of which each piece has its own."""
    made = {y for node in nodes for y in node.outputs}
    used = dict.fromkeys(x for node in nodes for x in node.inputs)
    return [x for x in used if x not in made and x.constant is None]


def _values(values: Sequence[Value], env: dict[Value, Tensor]) -> list[Tensor]:
    """Their tensors in the function that is being built. A constant is made on its first use."""
    for value in values:
        if value not in env:
            env[value] = apply(const_p, (), {"value": value.constant})[0]
    return [env[value] for value in values]


def _extract(
    name: str, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]
) -> Function:
    """The nodes as a function from `inputs` to `outputs`."""

    def body(*args: Tensor) -> Sequence[Tensor]:
        env = dict(zip(inputs, args, strict=True))
        for node in nodes:
            _values(node.inputs, env)
            replay_nodes([node], env, reapply)
        return _values(outputs, env)

    return build(name, [value.type for value in inputs], body)


class _Opaque(Primitive):
    """A piece as one op. A transform that meets it gives the new nodes its device."""

    foreign = True  # So that a backward pass saves its results, and does not run it again.

    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        body, active = op.attrs["body"], present(tangents)
        flags = zip(derivative.results(body, active), body.result_types, strict=True)
        varying = [flag and type.differentiable for flag, type in flags]
        outputs = _run_opaque(forward(body, active, varying), [*op.inputs, *compact(tangents)])
        return scattered(outputs[len(varying) :], varying)

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        body, weighted, count = op.attrs["body"], present(cotangents), len(op.inputs)
        active = [a and b for a, b in zip(wanted, derivative.sources(body, weighted), strict=True)]
        if not any(active):
            return [None] * count

        def pull_back(*args: Tensor) -> Sequence[Tensor]:
            weights = scattered(args[count:], weighted)
            return compact(control.gradient(body, args[:count], weights, active))

        args = [*op.inputs, *compact(cotangents)]
        backward = build(f"{body.name}.vjp", [x.type for x in args], pull_back)
        return scattered(_run_opaque(backward, args), active)


_piece_p = _Opaque("piece", infer=lambda *types, body: body.result_types, raises=True)


def _run_opaque(body: Function, args: Sequence[Tensor]) -> Sequence[Tensor]:
    attrs: Attrs = {"body": body}
    return apply(_piece_p, args, attrs)


class _Reopener(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not _piece_p:
            return super().node(node, inputs)
        if node.device != ALL_WORKERS:
            return control.call(node.attrs["body"], inputs)
        # Expanding a batch's gradient leaves the forward batch unused. Simplifying drops it, so
        # that the workers do not run it.
        with derived_from(node, keep_device=False):
            return control.call(simplify(expand_gradients(node.attrs["body"])), inputs)
