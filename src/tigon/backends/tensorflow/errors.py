"""Errors as `Assert` nodes, whose messages say which error they stand for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tigon.backends.tensorflow.graph_writer import Edge, GraphBody
from tigon.core.dtypes import bool_

_REPORT = re.compile(r"assertion failed: \[tigon error (\d+)\] ((?:\[-?\d+\] )*)")


class Unsupported(Exception):
    """TensorFlow's standard ops cannot compute this. The message says why."""


def raise_if(
    failed: Edge, error: BaseException, details: Sequence[Edge] = (), message: Edge | None = None
) -> None:
    """Stop if any element is true. The error's text is a template for the integer `details`."""
    scope, sites = failed.scope, failed.scope.graph.sites
    location = scope.origin and scope.origin.location
    sites.append((error, location))
    if message is None:
        message = _message(scope, error, details)
    where = [scope.text(f"at {location}")] if location else []
    data = [scope.text(f"tigon error {len(sites) - 1}"), *details, message, *where]
    holds = ~failed.reshape(-1).then("Any", 0, result=bool_)
    scope.node("Assert", [holds, *data], {"T": [x.dtype for x in data]}, ordered=True)


def _message(scope: GraphBody, error: BaseException, details: Sequence[Edge]) -> Edge:
    text = f"{type(error).__name__}: {error}"
    return formatted(scope, text.split("{}"), details) if details else scope.text(text)


def formatted(scope: GraphBody, texts: Sequence[str], values: Sequence[Edge]) -> Edge:
    """The string that has the values between the texts."""
    parts = [scope.text(texts[0])]
    for value, text in zip(values, texts[1:], strict=True):
        attrs = {"T": [value.dtype], "template": "{}", "placeholder": "{}"}
        parts += [value.then("StringFormat", result=parts[0].dtype, **attrs), scope.text(text)]
    return scope.op("StringJoin", *parts, N=len(parts)) if values else parts[0]


def reported(message: str) -> tuple[int, list[int]] | None:
    """The number of the error and its details, from TensorFlow's message."""
    if (found := _REPORT.search(message)) is None:
        return None
    return int(found[1]), [int(number) for number in re.findall(r"-?\d+", found[2])]
