"""LLVM takes quadratic time over a basic block, so a very long one is cut."""

import re

import numpy as np

import tigon as tg
from tests.native.compared import generate_for_host
from tigon.graph.builder import build


def total(*terms):
    return [sum(term.sum() for term in terms)]


def test_many_arguments_give_short_blocks():
    terms = [tg.arange(3.0) * n for n in range(300)]
    unit = generate_for_host(build("total", [term.type for term in terms], total))
    blocks = re.split(r"^\w+:$", str(unit.module), flags=re.MULTILINE)
    lengths = [block.count("\n") for block in blocks]
    assert sum(lengths) > 2000 and max(lengths) < 600
    assert tg.function(total)(*terms) == [np.sum([term.numpy() for term in terms])]
