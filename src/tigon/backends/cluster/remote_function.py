"""A function on its way to a worker, and what comes back.

Effects and the user's exceptions stay on the client, and the worker knows them by number. It notes
each effect that it reaches, and the client performs them when the task has finished. So they happen
once, however often the task has to run.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tigon.backends.interface import Arrays
from tigon.backends.passes import EXPAND_GRADIENTS, Pass, Pipeline
from tigon.core.dispatch import apply
from tigon.core.errors import located
from tigon.core.tensor import Tensor
from tigon.formats.graphs import decode, encode
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.base.checks import check_p
from tigon.ops.base.effects import effect_p
from tigon.transforms.effects import is_raise
from tigon.transforms.replay import Rewriter


class WorkerReply(NamedTuple):
    results: Arrays
    effects: Sequence[tuple[int, Arrays]]
    error: Exception | None


class _Relayed(Exception):
    """Its arguments are the number of a `check` or `raise`, and the values that it takes."""


class RemoteFunction(Rewriter):
    """A function encoded for workers, with a number in place of each effect and check."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._kept: list[Node] = []
        # A custom gradient is Python code until it is expanded. The worker runs the other passes.
        pipeline = Pipeline("cluster", [EXPAND_GRADIENTS, Pass("number_effects", self.function)])
        self.data = encode(pipeline.compile(function).function)
        self.digest = hashlib.sha256(self.data).hexdigest()

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is effect_p:
            attrs: dict[str, Any] = {"action": (len(self._kept), is_raise(node))}
        elif node.primitive is check_p and type(node.attrs["error"]) is not RecursionError:
            attrs = {"error": len(self._kept)}
        else:
            return super().node(node, inputs)
        self._kept.append(node)
        return apply(node.primitive, inputs, attrs)

    def deliver(self, outcome: WorkerReply) -> Arrays:
        """On the client: perform the effects, then give the results or raise the error."""
        for number, values in outcome.effects:
            self._kept[number].attrs["action"](values)
        if isinstance(outcome.error, _Relayed):
            raise self._restored(outcome.error)
        if outcome.error is not None:
            raise outcome.error
        return outcome.results

    def _restored(self, relayed: _Relayed) -> BaseException:
        """The user's own exception, for the number that a worker has relayed."""
        number, values = relayed.args
        node = self._kept[number]
        try:
            if node.primitive is effect_p:
                node.attrs["action"](values)
            raise node.attrs["error"]
        except Exception as raised:
            error = located(raised, node.location)
        # The first note is the line again, without its text if the worker lacks the file.
        notes = getattr(relayed, "__notes__", ())
        for note in notes if node.location is None else notes[1:]:
            error.add_note(note)
        return error


class _LoggedEffect:
    """On a worker, the action of an effect: it notes the values for the client."""

    def __init__(self, number: int, effects: list[tuple[int, Arrays]]) -> None:
        self._number, self._effects = number, effects

    def __call__(self, values: Arrays) -> None:
        self._effects.append((self._number, values))


class _RelayedRaise:
    """On a worker, the action of a `raise`."""

    def __init__(self, number: int) -> None:
        self.error = _Relayed(number, ())

    def __call__(self, values: Arrays) -> None:
        raise _Relayed(self.error.args[0], values)


def unpack(data: bytes) -> tuple[Function, list[tuple[int, Arrays]] | None]:
    """On the worker: the function, and the list in which it notes its effects, if it has any."""
    function, has_effects = decode(data), False
    effects: list[tuple[int, Arrays]] = []
    for node in all_nodes(function):
        if node.primitive is effect_p:
            number, raises = node.attrs["action"]
            node.attrs = {
                "action": _RelayedRaise(number) if raises else _LoggedEffect(number, effects)
            }
            has_effects |= not raises
        elif node.primitive is check_p and isinstance(node.attrs["error"], int):
            node.attrs = {"error": _Relayed(node.attrs["error"], ())}
    return function, effects if has_effects else None
