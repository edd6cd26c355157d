import pytest

import tigon as tg
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Library, Value
from tigon.graph.printer import format_library
from tigon.graph.stacks import Stack
from tigon.graph.verifier import VerificationError, verify
from tigon.transforms.simplify import simplify

SCALAR = TensorType(tg.float64)


def listing(function):
    return [
        line.partition("#")[0].rstrip() for line in format_library(Library(function)).split("\n")
    ]


def halving():
    def body(x):
        return control.while_loop(x > 1, lambda y: [y / 2 > 1, y / 2], [x])

    return build("halve", [SCALAR], body)


def test_printer():
    function = halving()
    verify(Library(function))
    assert listing(simplify(function)) == [
        "def halve(%0: float64[]):",
        "    %1: bool[] = less(1.0, %0)",
        "    %2: float64[] = while[loop](%1, %0)",
        "    return %2",
        "",
        "def loop(%0: float64[]):",
        "    %1: float64[] = multiply(%0, 0.5)",
        "    %2: bool[] = less(1.0, %1)",
        "    return %2, %1",
    ]


def test_transforms_keep_the_source_line():
    assert {node.location.function for node in simplify(halving()).nodes} == {"body"}


def test_dead_code_goes_but_what_may_raise_stays():
    def body(x, i):
        tg.sin(x) * tg.sin(x)
        x[i]
        return [i]

    function = simplify(build("f", [TensorType(tg.float64, (3,)), TensorType(tg.int64)], body))
    assert [node.primitive.name for node in function.nodes] == ["const", "gather"]


def test_verifier_finds_a_use_before_definition():
    function = halving()
    function.nodes = function.nodes[::-1]
    with pytest.raises(VerificationError, match="not defined before"):
        verify(Library(function))


def test_verifier_finds_a_wrong_type():
    function = halving()
    function.nodes[-1].outputs[0].type = TensorType(tg.float32)
    with pytest.raises(VerificationError, match="do not have the types"):
        verify(Library(function))


def test_verifier_finds_an_undefined_result_or_function():
    function = halving()
    function.results = [Value(SCALAR)]
    with pytest.raises(VerificationError, match="result is not defined"):
        verify(Library(function))
    caller = build("f", [], lambda: control.call(Function("g", [], []), []))
    with pytest.raises(VerificationError, match="in g: the function has no body"):
        verify(Library(caller))


def test_verifier_finds_a_stack_that_is_used_twice():
    def body(x):
        stack = Stack.empty()
        return [stack.push([x]).words, stack.push([x]).words]

    with pytest.raises(VerificationError, match="linear value that has been updated"):
        verify(Library(build("f", [SCALAR], body)))
