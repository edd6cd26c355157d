"""What stands for a value in a trace must never show, in a text or in an error."""

import logging
import re
import warnings
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest

import tigon as tg
from tigon.staging.trace import models
from tigon.staging.trace.unprintable import Unprintable


@dataclass
class Box:
    content: object


def grown(x):
    kept = []
    for v in x:
        if v > 0:
            kept.append(v)
    return kept


def queue(x):
    kept = deque()
    for v in x:
        if v > 0:
            kept.append(v)
    return kept


def counts(x):
    return {int(v): 1 for v in x}


def positive(x):
    for v in x:
        if v > 0:
            yield v


VALUES = {
    "list": grown,
    "list in a tuple": lambda x: (grown(x), 1),
    "list in a dataclass": lambda x: Box(grown(x)),
    "deque": queue,
    "keys": lambda x: counts(x).keys(),
    "range": lambda x: range(int(x[0])),
    "zip": lambda x: zip(x, x, strict=True),
    "choice": lambda x: ["up" if x[0] > 0 else "down"],
    "optional": lambda x: [x[0] if x[0] > 0 else None],
    "text": lambda x: [f"{x[0]}"],
    "array in a deque": lambda x: deque([x]),
}


def fail(value):
    raise ValueError(value)


def caught(value):
    try:
        return value()
    except TypeError as error:
        return str(error)


USES = [
    print,
    str,
    ascii,
    lambda value: f"{value} {value!r}",
    lambda value: "%s" % (value,),  # noqa: UP031
    lambda value: "{}".format(value),  # noqa: UP032
    lambda value: logging.getLogger("stand-ins").warning("%s", value),
    lambda value: warnings.warn(UserWarning(value), stacklevel=1),
    fail,
    lambda value: value - 1,
    lambda value: value.missing,
    caught,
]


@pytest.mark.parametrize("name", VALUES)
def test_every_use_shows_the_real_value(name, capsys, caplog, recwarn):
    warnings.simplefilter("always")

    def shown(f):
        try:
            result = f(np.array([2.0, -1.0]))
        except (TypeError, ValueError, AttributeError) as error:
            result = error
        said = [str(each.message) for each in recwarn], caplog.messages, capsys.readouterr().out
        recwarn.clear()
        caplog.clear()
        return re.sub("0x[0-9a-f]+", "", repr((result, said)))

    make = VALUES[name]
    for use in USES:

        def f(x, use=use):
            return use(make(x))

        assert shown(tg.jit(f, backend="numpy")) == shown(f), USES.index(use)


def test_every_stand_in_is_unprintable():
    kinds = [kind for model in models._models for kind in model.types]
    own = [kind for kind in kinds if kind.__module__.startswith("tigon.staging")]
    others = [kind for kind in own if not issubclass(kind, Unprintable)]
    assert own and all(hasattr(kind, "dtype") for kind in others), others


class Node:
    def __init__(self, left=None, right=None):
        self.left, self.right, self.weights = left, right, np.zeros(2)


def walk(node, x):
    while node.left is not None:
        node = node.left if x[0] < 0 else node.right
    return node.weights


def descend(node, x):
    if node.left is None:
        return node.weights[:]
    return descend(node.left if x[0] < 0 else node.right, x)


def via_list(node, x):
    found = deque()
    for v in x:
        if v > 0:
            found.append(walk(node, x))
    return found[0]


@pytest.mark.parametrize("find", [walk, descend, via_list])
def test_an_array_that_the_data_choose_is_the_callers_own(find):
    root = Node(Node(), Node(Node(), Node()))
    tg.jit(find, backend="numpy")(root, np.ones(1))[0] = 5
    assert root.right.right.weights.tolist() == [5, 0]
    assert root.left.weights.tolist() == [0, 0]
