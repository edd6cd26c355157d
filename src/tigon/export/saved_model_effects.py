"""`print` and `raise` as TensorFlow's ops. The text is kept, and TensorFlow spells the tensors."""

from __future__ import annotations

import operator
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from tigon.backends.tensorflow.errors import formatted, raise_if
from tigon.backends.tensorflow.graph_writer import Edge, GraphBody
from tigon.core import tree
from tigon.core.dtypes import bool_, int64
from tigon.core.portable import NotPortable
from tigon.graph.ir import Node
from tigon.staging.control.raising import Raise
from tigon.staging.trace.templates import Hole
from tigon.staging.values.output import Output
from tigon.staging.values.text import StagedText

_NUMERIC_FIELD = re.compile(r"(%%)|(%(?:\(\w*\))?)[-+ #0]*\d*(?:\.\d*)?[diouxXeEfFgGcs]")


class _TensorInText:
    """Stands for a tensor while a text is written out, whatever its format."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def __format__(self, spec: str) -> str:
        return self._text


def _written(value: Any) -> Any:
    """The value, with each staged text in it written out as a string."""

    def write(leaf: Any) -> Any:
        if not isinstance(leaf, StagedText):
            return leaf
        args = _written(leaf.args)
        if leaf.write is operator.mod:  # `%.2f` would refuse a placeholder, or cut it short.
            args = _NUMERIC_FIELD.sub(lambda found: found[1] or f"{found[2]}s", args[0]), args[1]
        return leaf.write(*args, **_written(leaf.options))

    leaves, structure = tree.flatten(value, lambda leaf: isinstance(leaf, StagedText))
    return structure.build(map(write, leaves))


def _string(
    scope: GraphBody, template: Any, values: Sequence[Edge], spell: Callable[..., str]
) -> Edge:
    """`spell(*template)`, with the values in the template's holes.

    Python writes the text with a unique placeholder in each hole, and it is split at those:

        print("x is", hole)  gives  "x is <fence>0<fence>"  and then  format("x is {}", values[0])
    """
    fence, numbers = secrets.token_hex(8), iter(range(len(values)))

    def marked(leaf: Any) -> Any:
        return _TensorInText(f"{fence}{next(numbers)}{fence}") if isinstance(leaf, Hole) else leaf

    pieces = spell(*_written(tree.map_leaves(marked, template))).split(fence)
    return formatted(scope, pieces[::2], [values[int(number)] for number in pieces[1::2]])


def _printed(args: Sequence[Any], options: dict[str, Any]) -> str:
    sep, end = options.get("sep"), options.get("end")
    return (" " if sep is None else sep).join(map(str, args)) + ("\n" if end is None else end)


def export_effect(scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> bool:
    """Add the nodes for a `print` or a `raise`. Gives False for any other effect."""
    action, (mask, *values) = node.attrs["action"], inputs
    members = len(node.inputs[0].type.shape)
    if members:  # In a batch, each value is shown for all the members that are here.
        places = mask.reshape(-1).then("Where", result=int64).reshape(-1)
        values = [
            x.reshape(*x.dims(v.type.shape)[:-members], mask.size()).take(places, -1)
            for x, v in zip(values, node.inputs[1:], strict=True)
        ]
    if isinstance(action, Raise):
        kind = type(action.error).__name__

        def spell(args: Sequence[Any], attributes: Any) -> str:
            return f"{kind}: {args[0] if len(args) == 1 else args or ''}"

        message = _string(scope, action.args.template(), values[len(action.variables) :], spell)
        raise_if(mask, action.error, message=message)
        return True
    if not isinstance(action, Output):
        return False
    try:
        logger, stream, *call = action.fields()
    except NotPortable:
        return False
    if logger is not None:
        return False
    is_reached = mask.reshape(-1).then("Any", 0, result=bool_)
    text = is_reached.select(_string(scope, call, values, _printed), scope.text(""))
    scope.run("PrintV2", [text], [], output_stream=stream, end="")
    return True
