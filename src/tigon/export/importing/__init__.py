"""`import_graph_def`."""

from __future__ import annotations

import inspect
import keyword
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tigon.core import tree
from tigon.core.dtypes import DType
from tigon.core.types import Shape, TensorType
from tigon.core.variable import Variable
from tigon.export.importing.reading import Body, Reader, read_graph, reference, traced_results
from tigon.export.importing.running import refuse_saved, run
from tigon.formats import FormatError, tensors
from tigon.formats.messages import DATA_TYPES
from tigon.ops.base.conversion import asarray
from tigon.staging.api.function import StagedFunction
from tigon.staging.dispatch.signatures import fit, from_tensorflow


def import_graph_def(
    graph_def: Any,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    *,
    backend: str = "native",
    ignore_custom_gradients: bool = False,
) -> StagedFunction[..., Any]:
    """A staged function that computes what a TensorFlow graph does. It needs no TensorFlow.

    `graph_def` is a GraphDef, its bytes, or the path of a file, binary or text. The function takes
    the placeholders that `inputs` names and gives the tensors that `outputs` names: one tensor, or
    a tuple of several. By default they are the arguments, the captured variables and the results of
    the `tf.function` that made the graph. An op or an attribute that is not supported raises
    `formats.FormatError`, a ValueError.

    It may also be one of TensorFlow's concrete functions. What that captures is then copied, and
    its variables are in the result's `variables`.

    A GraphDef does not hold custom gradients. Differentiating through one raises, unless
    `ignore_custom_gradients` asks for the true derivative in its place.
    """
    for name, names in ("inputs", inputs), ("outputs", outputs):
        is_list = isinstance(names, list | tuple) and all(isinstance(x, str) for x in names)
        if names is not None and not is_list:
            raise TypeError(
                f"import_graph_def: `{name}` must be a list of names, got {names!r:.60}"
            )
    where = os.fspath(graph_def) if isinstance(graph_def, str | os.PathLike) else "the graph"
    whole, captured = outputs is None, []
    if hasattr(graph_def, "captured_inputs"):  # One of TensorFlow's concrete functions.
        traced, graph_def = graph_def, graph_def.graph.as_graph_def()
        if inputs is None:
            inputs, captured = [x.name for x in traced.inputs], _captured(traced)
        if outputs is None:  # Taking a gradient adds further outputs after these.
            count = sum(y is not None for y in tree.flatten(traced.structured_outputs)[0])
            outputs = [y.name for y in traced.outputs[:count]]
    try:
        graph = read_graph(graph_def)
        nodes, reader = list(graph.node), Reader(graph, ignore_custom_gradients)
        placeholders = _placeholders(nodes, inputs)
        results = traced_results(nodes) if outputs is None else outputs
        body = reader.body(nodes, list(placeholders), results, whole)
    except FormatError as error:
        raise FormatError(f"cannot import {where}: {error}") from None
    except RecursionError:
        raise FormatError(f"cannot import {where}: it is nested too deeply") from None
    return _ImportedFunction(body, list(placeholders.values()), captured, backend)


def _captured(traced: Any) -> list[Any]:
    """Copies of the variables and tensors that a concrete function takes after its arguments."""
    variables = {id(variable.handle): variable for variable in traced.variables}

    def copy(x: Any) -> Any:
        if (variable := variables.get(id(x))) is None:
            return asarray(x.numpy())
        return Variable(variable.numpy(), trainable=variable.trainable, name=variable.name)

    return list(map(copy, traced.captured_inputs))


class _Placeholder(NamedTuple):
    dtype: DType | None
    """None for a resource."""
    shape: Shape | None

    def accept(self, value: Any, name: str) -> Any:
        if self.dtype is None:
            return value if isinstance(value, Variable) else asarray(value)
        shape = (None,) * asarray(value).ndim if self.shape is None else self.shape
        return fit(value, TensorType(self.dtype, shape), f"`{name}`")


def _placeholders(nodes: Sequence[Any], names: Sequence[str] | None) -> dict[str, _Placeholder]:
    """The type of each named placeholder, or by default of all, in order."""
    present = {node.name: node for node in nodes if node.op == "Placeholder"}
    found = {}
    for name in present if names is None else [reference(text).node for text in names]:
        if name not in present or name in found:
            known = ", ".join(map(repr, present)) or "none"
            raise FormatError(
                f"`inputs` must name placeholders, once each; there are: {known:.400}"
            )
        attr = present[name].attr
        try:
            is_resource = attr["dtype"].type == DATA_TYPES["DT_RESOURCE"]
            has_rank = "shape" in attr and not attr["shape"].shape.unknown_rank
            found[name] = _Placeholder(
                None if is_resource else tensors.read_dtype(attr["dtype"].type),
                tensors.read_shape(attr["shape"].shape) if has_rank else None,
            )
        except ValueError as error:
            raise FormatError(f"node {name!r:.80} (Placeholder): {error}") from None
    return found


def _identifiers(names: Sequence[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        word = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        while word in found or keyword.iskeyword(word):
            word += "_"
        found.append(word)
    return found


class _ImportedFunction(StagedFunction[..., Any]):
    def __init__(
        self,
        body: Body,
        placeholders: Sequence[_Placeholder],
        captured: Sequence[Any],
        backend: str,
    ) -> None:
        names = _identifiers(body.params[: len(body.params) - len(captured)])
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])

        def accepted(args: Any, kwargs: Any) -> tuple[Any, ...]:
            given = from_tensorflow(signature.bind(*args, **kwargs).args)
            return tuple(map(_Placeholder.accept, placeholders, given, names))

        def imported(*args: Any) -> Any:
            results = run(body, [*accepted(args, {}), *captured])
            refuse_saved(results, "the result")
            return results[0] if len(results) == 1 else results or None

        imported.__signature__ = signature  # type: ignore[attr-defined]
        super().__init__(imported, None, backend)
        self._accepted = accepted
        self.variables = [x for x in captured if isinstance(x, Variable)]
        """The copies of the variables that a concrete function had captured."""

    def _normalised(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        return self._accepted(args, kwargs), {}
