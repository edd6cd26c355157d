"""A type rule is the one check of a node, so it must hold whatever it is given."""

import inspect

import numpy as np
import pytest

import tigon as tg
from tigon.core.primitive import PRIMITIVES
from tigon.core.types import TensorType
from tigon.export.vocabulary import OPS
from tigon.graph.ir import Function, Node, Value
from tigon.graph.verifier import VerificationError, verify

MATRIX, VECTOR = TensorType(tg.float64, (4, 3)), TensorType(tg.float64, (3,))
SIZE, FLAG, KEY = TensorType(tg.int64), TensorType(tg.bool), TensorType(tg.uint64)
DOUBLE = Function("double", [VECTOR], [VECTOR])

WELL_TYPED = [
    ("sum", [MATRIX], {"axes": (0, 1)}),
    ("transpose", [MATRIX], {"axes": (1, 0)}),
    ("reshape", [MATRIX, SIZE], {"sizes": (None, 2)}),
    ("slice", [MATRIX], {"axis": 0, "sizes": (3, 2), "step": -2}),
    ("pad", [VECTOR], {"axis": 0, "sizes": (1, 6), "step": 2}),
    ("concat", [MATRIX, MATRIX], {"axis": 1}),
    ("dot", [MATRIX, VECTOR], {"labels": ((0, 1), (1,), (0,))}),
    ("gather", [MATRIX, FLAG, SIZE], {"axes": (None, 0), "rank": 1}),
    ("scatter", [MATRIX, VECTOR, FLAG, SIZE], {"axes": (None, 0), "rank": 1, "add": True}),
    ("sort", [MATRIX], {"axis": 1}),
    ("draw", [KEY, VECTOR], {"method": "poisson"}),
    ("batch", [MATRIX], {"functions": (DOUBLE,), "mapped": (True,), "summed": (False,)}),
    ("gradient", [VECTOR, VECTOR], {"functions": (DOUBLE,), "wrt": (0,), "of": (0,)}),
]
JUNK = [None, 1.0, "text", [0], {}, np.ones(2), (1.0,), ((),), (-1, -1), (0, 0, 0), MATRIX]

ILL_TYPED = [
    ("add", [VECTOR], {}, "wrong operands or attributes"),
    ("add", [VECTOR, SIZE], {}, "add is not defined for"),
    ("threefry", [TensorType(tg.uint8)] * 2, {}, "threefry is not defined for"),
    ("any", [VECTOR], {"axes": (0,)}, "any is not defined for"),
    ("sum", [MATRIX], {"axes": (1, 0)}, "`axes` is ill-typed"),
    ("sum", [], {"x": MATRIX, "axes": (0,)}, "wrong operands or attributes"),
    ("reshape", [MATRIX], {"sizes": (None, 2)}, "not defined for no operands"),
    ("reshape", [MATRIX, KEY], {"sizes": (None, 2)}, "not defined for uint64"),
    ("slice", [MATRIX], {"axis": 0, "sizes": (1, 2), "step": -2}, "outside an axis of size 4"),
    ("pad", [VECTOR], {"axis": 0, "sizes": (1, 5), "step": 2}, "outside an axis of size 5"),
    ("dot", [MATRIX, VECTOR], {"labels": ((0, 1), (1,), ())}, "`labels` is ill-typed"),
    ("dot", [MATRIX, VECTOR], {"labels": ((0, 1), (0,), (1,))}, "do not match"),
    ("gather", [MATRIX, FLAG], {"axes": (None, 0), "rank": 1}, "`axes` is ill-typed"),
    ("gather", [MATRIX, FLAG, KEY], {"axes": (None, 0), "rank": 1}, "gather is not defined for"),
    ("gather", [MATRIX, FLAG, SIZE], {"axes": (None, 0), "rank": 2**62}, "`rank` is ill-typed"),
    ("qr", [VECTOR], {}, "qr is not defined for"),
    ("eigh", [MATRIX], {}, "expected square matrices"),
    ("cond", [FLAG, VECTOR], {"functions": (DOUBLE,)}, "`functions` is ill-typed"),
]


@pytest.mark.parametrize("name, types, attrs", WELL_TYPED, ids=[row[0] for row in WELL_TYPED])
def test_any_attribute_may_be_junk(name, types, attrs):
    assert PRIMITIVES[name].infer(types, attrs)
    for attribute in attrs:
        for junk in JUNK:
            with pytest.raises((TypeError, ValueError), match=name):
                PRIMITIVES[name].infer(types, attrs | {attribute: junk})


@pytest.mark.parametrize("name, types, attrs, message", ILL_TYPED)
def test_the_verifier_holds_a_node_to_its_type_rule(name, types, attrs, message):
    function, params = Function("f", types, []), list(map(Value, types))
    function.define(params, [Node(PRIMITIVES[name], params, attrs, (), None)], [])
    with pytest.raises(VerificationError, match=message):
        verify({"f": function})


def test_no_attribute_can_pose_as_an_operand():
    for name in OPS:
        parameters = inspect.signature(PRIMITIVES[name].type_rule).parameters.values()
        assert {p.kind for p in parameters} <= {
            inspect.Parameter.POSITIONAL_ONLY,
            inspect.Parameter.VAR_POSITIONAL,
            inspect.Parameter.KEYWORD_ONLY,
        }, name


def test_an_op_that_is_run_by_name_is_checked():
    assert tg.execute("transpose", [np.ones((2, 3))], {"axes": [1, 0]})[0].shape == (3, 2)
    with pytest.raises(ValueError, match="slice reaches outside an axis of size 2"):
        tg.execute("slice", [np.ones(2)], {"axis": 0, "sizes": (1, 2), "step": 1})
