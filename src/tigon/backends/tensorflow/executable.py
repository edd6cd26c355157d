"""Runs a function in a TensorFlow session of its own."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.backends.interface import check_arguments, unshared
from tigon.backends.tensorflow.emitter import FunctionEmitter
from tigon.backends.tensorflow.errors import raise_if, reported
from tigon.backends.tensorflow.graph_writer import Edge, Graph, GraphBody
from tigon.backends.tensorflow.pipeline import PIPELINE
from tigon.core.cancellation import CancellationToken, raise_if_cancelled
from tigon.core.dtypes import Array, int64
from tigon.core.errors import located
from tigon.core.observers import active
from tigon.graph.ir import Function, Library, Node
from tigon.ops.linalg.factorisations import Factorisation

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'backend="tensorflow" needs TensorFlow; install it with `pip install "tensorflow>=2.20"`',
        name=error.name,
    ) from error


class _HostError(Exception):
    """Stands for whatever a node that ran in Python has raised. Its detail is that error's key."""


class _Host:
    """Runs in Python the nodes that have no lowering."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.errors: dict[int, BaseException] = {}
        self._keys = itertools.count(1)
        # TensorFlow knows a Python function by a token, for as long as a graph that uses it lives.
        self._graph = tf.Graph()
        with self._graph.as_default():
            self._token = tf.numpy_function(self._serve, [], []).get_attr("token").decode()

    def emit(
        self, scope: GraphBody, node: Node, inputs: Sequence[Edge], reason: str
    ) -> Sequence[Edge]:
        self.nodes.append(node)
        args = [scope.scalar(len(self.nodes) - 1), *inputs]
        dtypes = [int64, *[y.type.dtype for y in node.outputs]]
        types = {"Tin": [x.dtype for x in args], "Tout": dtypes}
        key, *outputs = scope.run("PyFunc", args, dtypes, token=self._token, **types)
        raise_if(key.ne(0), _HostError("{}"), [key])
        return list(map(scope.after_effects, outputs))

    def _serve(self, number: Any, *inputs: Any) -> list[Array]:
        node = self.nodes[int(number)]
        try:
            with np.errstate(all="ignore"):
                outputs = node.compute(list(map(np.array, inputs)))
            return [np.array(0), *[np.array(y, order="C") for y in outputs]]
        except BaseException as error:  # It must not pass through TensorFlow, which loses its type.
            key = next(self._keys)
            self.errors[key] = located(error, node.location)
            return [np.array(key), *[np.zeros((), y.type.dtype) for y in node.outputs]]


class Executable:
    def __init__(self, function: Function) -> None:
        self._function = PIPELINE.compile(function).function
        self.library = Library(self._function)
        self._graph, self._host = Graph(), _Host()
        scope, types = self._graph.scope, self._function.param_types
        args = [
            scope.op("Placeholder", result=t.dtype, dtype=t.dtype, shape=t.shape) for t in types
        ]
        results = FunctionEmitter(self._graph, self._host.emit).call(self._function, args)
        self._feeds = [x.name for x in args]
        self._fetches = [scope.last_effect, *[y.name for y in results]]
        self.host_calls = sorted({f"{n.primitive} at {n.location}" for n in self._host.nodes})
        self._session = _session(self._graph.message.SerializeToString())
        weakref.finalize(self, self._session.close)

    def try_call(self, args: tuple[Any, ...]) -> Any:
        return NotImplemented

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        check_arguments(args, self._function.param_types)
        raise_if_cancelled(tokens := active(CancellationToken))
        try:
            outputs = self._session.run(self._fetches, dict(zip(self._feeds, args, strict=True)))
        except tf.errors.OpError as error:
            raise self._translated(error) from None
        raise_if_cancelled(tokens)
        results = list(map(np.asarray, outputs[1:]))
        return unshared(results, args)

    def _translated(self, error: Any) -> BaseException:
        """The error that the other back ends raise for what TensorFlow has reported."""
        message = error.message
        if (report := reported(message)) is not None:
            (known, location), details = self._graph.sites[report[0]], report[1]
            if isinstance(known, _HostError):
                return self._host.errors.pop(details[0])
            return located(type(known)(str(known).format(*details)) if details else known, location)
        node = self._graph.origin_named_in(message)
        kind: type[Exception] = RuntimeError
        if isinstance(error, tf.errors.ResourceExhaustedError):
            kind = MemoryError
        elif isinstance(error, tf.errors.InvalidArgumentError):
            is_algebra = node is not None and isinstance(node.primitive, Factorisation)
            kind = np.linalg.LinAlgError if is_algebra else ValueError
        return located(kind(f"in TensorFlow: {message}"), node and node.location)


def _session(serialized: bytes) -> Any:
    graph, config = tf.Graph(), tf.compat.v1.ConfigProto(allow_soft_placement=True)
    with graph.as_default():
        tf.graph_util.import_graph_def(tf.compat.v1.GraphDef.FromString(serialized), name="")
    # Its rewrites treat floats as real numbers, and take longer than most calls.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return tf.compat.v1.Session(graph=graph, config=config)
