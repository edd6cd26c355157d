"""`save` and `load`: a function's IR, its interface and its variables, as one file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tigon.backends import check_backend
from tigon.core import tree
from tigon.core.dispatch import EAGER, handled_by, is_staging
from tigon.core.dtypes import Array
from tigon.core.errors import staging_error
from tigon.core.portable import NotPortable, expect
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.export import container
from tigon.export.function_library import Concrete, as_graph_function
from tigon.export.graph_function import GraphFunction
from tigon.export.interface import Interface, Parameter
from tigon.export.migration import oldest_version
from tigon.export.size_checks import with_size_checks
from tigon.export.validation import ValidatingReader, bare_name
from tigon.formats import AttrValue, FormatError, tensors
from tigon.formats.graphs import GraphWriter
from tigon.formats.values import AttrWriter
from tigon.formats.wire import parse, serialize
from tigon.graph.ir import Function, all_nodes
from tigon.ops.base.conversion import asarray
from tigon.ops.random import prng
from tigon.staging.control.raising import Raise
from tigon.staging.dispatch.traced import Bindings
from tigon.staging.trace.templates import Gap, Hole, Rows, holes


def save(concrete_function: Concrete, path: str | os.PathLike[str]) -> None:
    """Write a concrete function to one file, with its signature and its variables' values.

    The file is replaced atomically. It holds only data, so a function that needs Python code when
    it runs, such as your own op, raises a `StagingError` that names the line.
    """
    function, target = as_graph_function(concrete_function, "save", "concrete_function"), Path(path)
    refuse_while_staging("save")
    writer = _FileWriter()
    with handled_by(EAGER):
        message = writer.graph(function._traced_ir, _interface_as_data(function))
    graph, version = serialize(message), oldest_version(writer.functions)
    try:  # No file is written that `load` would refuse.
        container.check_sizes(len(graph), sum(map(len, writer.arrays)))
        _DryReader(parse(graph), memoryview(b""), version).entry()
    except FormatError as error:
        raise FormatError(f"cannot save `{function.name}`: {error}") from None
    container.write_atomically(target, container.file_parts(graph, writer.arrays, version))


def load(path: str | os.PathLike[str], *, backend: str = "native") -> GraphFunction | Any:
    """Read a function that `save` wrote, with new variables that hold the saved values.

    A directory is read as a SavedModel of TensorFlow's, and gives its root object.

    No code from the file runs as Python. A file that is truncated, corrupt, too new, too large or
    not well typed raises `formats.FormatError`, a ValueError, before anything is compiled.
    """
    check_backend(backend)
    refuse_while_staging("load")
    if os.path.isdir(path):
        from tigon.export.importing.object_graph import load_saved_model  # It is slow to import.

        return load_saved_model(os.fspath(path), backend)
    try:
        graph, arrays, version = container.read_file(Path(path))
        with handled_by(EAGER):
            traced, data = ValidatingReader(parse(graph), arrays, version).entry()
            try:
                interface = _interface_from_data(**data)
                _check_interface(traced, interface)
                checked = with_size_checks(traced)
            except (TypeError, ValueError, LookupError) as error:
                raise FormatError(f"its parts do not fit together: {error}") from None
    except FormatError as error:
        raise FormatError(f"cannot load {os.fspath(path)}: {error}") from None
    except RecursionError:
        raise FormatError(f"cannot load {os.fspath(path)}: it is nested too deeply") from None
    return GraphFunction(checked, interface, backend, traced)


def refuse_while_staging(name: str) -> None:
    if is_staging():
        raise staging_error(
            f"`{name}` is called in a staged function",
            cause="it would use the file only once, while the function is traced",
            fix="call it outside the staged function",
        )


class _FileWriter(GraphWriter):
    """Keeps the arrays' elements out of the graph, since a protocol buffer holds 2 GiB at most."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[memoryview] = []

    def array(self, message: Any, array: Array) -> None:
        tensors.write_array_type(message, array)
        self.arrays.append(tensors.little_endian(array).reshape(-1).view(np.uint8).data)

    def file_name(self, path: str) -> str:
        return bare_name(path)


class _DryReader(ValidatingReader):
    """Checks a graph without its arrays, which it takes for zeros."""

    def array(self, message: Any) -> Array:
        dtype, shape = tensors.read_array_type(message)
        return np.broadcast_to(np.zeros((), dtype), shape)


class _PortabilityCheck(AttrWriter):
    """Finds out whether a value is data."""

    def array(self, message: Any, array: Array) -> None:
        pass


def refuse_stores(function: GraphFunction, verb: str) -> None:
    for store in function._interface.bindings.stores:
        raise staging_error(
            f"cannot {verb} `{function.name}`, which {store.change}",
            cause="that is Python state, which a file cannot hold",
            fix="return the value, or keep it in a tigon.Variable",
            location=store.location,
        )


def _interface_as_data(function: GraphFunction) -> dict[str, Any]:
    """Each input is an argument's number, a variable's record or a tensor."""
    refuse_stores(function, "save")
    interface = function._interface
    bindings, parameters = interface.bindings, list(interface.parameters())
    places = [f"the argument `{name}`" for name in interface.names]
    for place, value in zip(
        [*places, "the result"], [*interface.arguments, bindings.result], strict=True
    ):
        try:
            _PortabilityCheck(str).write(AttrValue(), (value,))
        except NotPortable as error:
            raise staging_error(
                f"cannot save `{function.name}`: {place} holds {error}",
                cause="a file holds only data, and no Python objects",
                fix="pass and return tensors, numbers and strings, and close over anything else",
            ) from None

    def record(x: Any) -> Any:
        if isinstance(x, Parameter):
            return parameters.index(x)
        if x is prng.generator:
            return "generator"
        if isinstance(x, Variable):
            return [None if x.name is None else str(x.name), bool(x.trainable), x.value()]
        return asarray(x)

    positions = {id(x): number for number, x in enumerate(bindings.inputs)}
    return {
        "names": tuple(interface.names),
        "positional": interface.positional,
        "arguments": tuple(interface.arguments),
        "inputs": list(map(record, bindings.inputs)),
        "variables": tuple(positions[id(x)] for x in bindings.variables),
        "written": tuple(positions[id(x)] for x in bindings.written),
        "result": bindings.result,
    }


def _interface_from_data(
    names: Any,
    positional: Any,
    arguments: Any,
    inputs: Any,
    variables: Any,
    written: Any,
    result: Any,
) -> Interface:
    """The inverse of `_interface_as_data`, for untrusted data. It makes new variables."""
    expect("the list of names", names, tuple, str)
    expect("the list of arguments", arguments, tuple)
    expect("a count", positional, int)
    are_distinct = len(set(names)) == len(names)
    if not (are_distinct and 0 <= positional <= len(names) == len(arguments)):
        raise ValueError("the arguments and their names do not match")
    parameters = [leaf for leaf in tree.flatten(arguments)[0] if isinstance(leaf, Parameter)]

    def source(record: Any) -> Any:
        if type(record) is int:
            return parameters[record]
        if type(record) is list:
            name, trainable, value = record
            name, trainable = expect("a name", name, str | None), expect("a flag", trainable, bool)
            return Variable(expect("a variable", value, Tensor), trainable=trainable, name=name)
        is_generator = type(record) is str and record == "generator"
        return prng.generator if is_generator else expect("an input", record, Tensor)

    sources = list(map(source, expect("the list of inputs", inputs, list)))
    state, targets = (
        [sources[number] for number in expect("a list of variables", numbers, tuple, int)]
        for numbers in (variables, written)
    )
    return Interface(names, positional, arguments, Bindings(sources, state, result, (), targets))


def _check_interface(function: Function, interface: Interface) -> None:
    """The interface gives the function what it takes, and has a place for all that it gives."""
    inputs, variables, result, _, written = interface.bindings
    if [x.type for x in inputs] != list(function.param_types):
        raise TypeError("the inputs do not have the types of the function's parameters")
    if not all(
        isinstance(x, Variable) or getattr(x, "is_variable", 0) for x in (*variables, *written)
    ):
        raise TypeError("something that is no variable is listed as one")
    count, types = len(holes(result)), function.result_types
    if count + len(written) != len(types) or not _assignable(written, types[count:]):
        raise TypeError("the result and the assignments do not match the function's outputs")
    _check_ranks(result, iter(types), 0)
    for node in all_nodes(function):
        if isinstance(action := node.attrs.get("action"), Raise):
            targets = [variables[number] for number in action.variables]
            if not _assignable(targets, [value.type for value in node.inputs[1:]]):
                raise TypeError("the assignments before an error do not match the variables")


def _check_ranks(template: Any, types: Iterator[TensorType], lists: int) -> None:
    """An output has an axis for each staged list around it, and no more if it is a number."""
    for leaf in tree.flatten(template)[0]:
        if isinstance(leaf, Hole):
            rank = len(next(types).shape) - lists
            if rank < 0 or (rank and leaf.weak):
                raise TypeError("the result does not match the ranks of the function's outputs")
        elif isinstance(leaf, Gap):
            inner_lists = lists + 1 if isinstance(leaf, Rows) else lists
            _check_ranks(list(leaf.fields()), types, inner_lists)


def _assignable(variables: Sequence[Any], types: Sequence[TensorType]) -> bool:
    return all(x.type == type for x, type in zip(variables, types, strict=False))
