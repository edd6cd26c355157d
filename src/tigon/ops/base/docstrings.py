"""Gives an elementwise primitive what users expect of a function: help text and a signature."""

from __future__ import annotations

import inspect
from typing import TypeVar

from tigon.ops.base.elementwise import Elementwise

E = TypeVar("E", bound=Elementwise)


def _documented(primitive: E, text: str, *names: str) -> E:
    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(name, kind, annotation="ArrayLike") for name in names]
    signature = inspect.Signature(parameters, return_annotation="Tensor")
    vars(primitive).update(__doc__=text, __name__=primitive.name, __signature__=signature)
    return primitive


def unary(text: str, primitive: E) -> E:
    return _documented(primitive, text, "x")


def binary(text: str, primitive: E) -> E:
    return _documented(primitive, text, "x1", "x2")
