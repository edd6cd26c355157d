import dataclasses
import logging
import sys
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tigon.backends import compile_function
from tigon.formats import AttrValue, FormatError, GraphDef
from tigon.formats.graphs import decode, encode
from tigon.formats.values import AttrReader, AttrWriter
from tigon.graph.ir import Library, all_nodes
from tigon.graph.printer import format_library
from tigon.staging.control.raising import PendingWrites
from tigon.transforms.batching.removal import remove_batches
from tigon.transforms.reverse import expand_gradients


def ir_of(f, *args):
    return tg.function(f).get_concrete_function(*args)._traced.callee.function


def run(function, *args):
    return list(compile_function(function, "numpy")(list(map(np.asarray, args))))


def through_bytes(f, *args):
    return decode(encode(ir_of(f, *map(np.asarray, args))))


def power(x, n):
    if n == 0:
        return x * 0 + 1
    return x * power(x, n - 1)


def test_recursion_batches_gradients_and_stacks():
    args = np.array([1.5, 2.0]), np.array([3, 1])
    traced = ir_of(tg.batch(tg.grad(power)), *args)
    for function in (traced, remove_batches(expand_gradients(traced))):
        copy = decode(data := encode(function))
        assert encode(copy) == data
        assert_close(run(copy, *args), [np.array([6.75, 1.0])])
        assert [n.location for n in all_nodes(copy)] == [n.location for n in all_nodes(function)]
    assert any(y.type.linear for node in all_nodes(copy) for y in node.outputs)


def test_devices_are_kept():
    function = ir_of(lambda x: tg.sin(x) + 1, np.ones(2))
    function.nodes[0].device = "/job:worker/task:1/device:CPU:0"
    copy = decode(encode(function))
    assert [node.device for node in copy.nodes] == [node.device for node in function.nodes]
    assert format_library(Library(copy)) == format_library(Library(function))


Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Box:
    content: object


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 0, -(2**63), 2**80, -0.0, 0.1, float("nan"), 1 + 2j, "", "é\udc80", b"\0"),
        *((), (1, 2), (True, False), (None, 3), ((1,), (), (2, 3)), [], [1], np.dtype("uint8")),
        *({1: "a", "b": [None]}, OrderedDict(z=1, a=2), Pair(1, (2.0,)), Box(Box(3))),
        *(np.float32(2), np.eye(2), tg.ones(2), KeyError("k"), np.linalg.LinAlgError("bad", 1)),
    ],
    ids=ascii,
)
def test_any_data_can_be_an_attribute(value):
    AttrWriter(str).write(message := AttrValue(), value)
    copy = AttrReader(None).read(AttrValue.FromString(message.SerializeToString()))
    assert (type(copy).__name__, repr(copy)) == (type(value).__name__, repr(value))


def test_prints_and_logs_are_data(capsys, caplog):
    def talk(x, n):
        print(f"x={x:.2f}", "%d" % n, "{:03}".format(n) + "!", [x], sep="|")  # noqa: UP031, UP032
        print(str(n), file=sys.stderr)
        logging.getLogger("talk").warning("n is %s", n)

    run(decode(encode(through_bytes(talk, 1.0, 7))), 1.5, 7)
    staged = capsys.readouterr(), caplog.messages[:]
    caplog.clear()
    talk(tg.asarray(1.5), tg.asarray(7))
    assert staged == (capsys.readouterr(), caplog.messages)


def test_errors_are_data():
    def picky(x):
        if x < 0:
            raise KeyError("negative")
        if x > 9:
            raise ValueError(f"{x} is too much")
        return x

    function = through_bytes(picky, 1.0)
    with pytest.raises(KeyError, match="negative"):
        run(function, -1.0)
    with pytest.raises(PendingWrites) as raised:
        run(function, 10.0)
    assert repr(raised.value.commit([])) == "ValueError('10.0 is too much')"


def test_a_custom_gradient_travels_as_a_function():
    @tg.custom_gradient
    def odd(x):
        y = tg.sin(x)
        return y, lambda g: g * y * 10

    def looped(x):
        while x > 0.9:
            x = odd(x)
        return x

    assert_close(run(through_bytes(tg.grad(looped), 1.0), 1.0), [10 * np.sin(1.0)])


class Mine(Exception):
    pass


mine = tg.define_op("graphs_test_op", np.sin, lambda x: x)
seen = []


def raises_own_class(x):
    if x > 0:
        raise Mine("no")


def uses_own_op(x):
    return mine(x)


def appends(x):
    if x > 0:
        seen.append(x + 1)


def appends_argument(x):
    if x > 0:
        seen.append(x)  # The caller's own array, which only plain Python can hand on.


def reads_attribute(x):
    print("{0.dtype}".format(x))  # noqa: UP030, UP032


@pytest.mark.parametrize(
    "f, what, line",
    [
        (raises_own_class, "the exception class Mine", 'raise Mine("no")'),
        (uses_own_op, "the op `graphs_test_op`", "return mine(x)"),
        (appends, "`append` on a list", "seen.append(x + 1)"),
        (appends_argument, "something from outside", "seen.append(x)"),
        (reads_attribute, "reads an attribute", "0.dtype"),
    ],
)
def test_python_code_is_refused_with_its_line(f, what, line):
    with pytest.raises(tg.StagingError) as raised:
        through_bytes(f, 1.0)
    assert what in str(raised.value) and line in str(raised.value).splitlines()[2]


def test_an_append_that_each_call_commits_is_refused_with_its_line(tmp_path):
    concrete = tg.function(lambda x: seen.append(x)).get_concrete_function(tg.asarray(1.0))
    with pytest.raises(tg.StagingError, match="`append` on a list") as raised:
        tg.save(concrete, tmp_path / "f.tigon")
    assert "seen.append(x)" in str(raised.value).splitlines()[2]


def test_damage_is_named():
    with pytest.raises(FormatError, match="protocol buffer"):
        decode(b"\xff\xff")
    graph = GraphDef.FromString(encode(ir_of(tg.sin, np.ones(2))))
    graph.library.function[0].node_def[0].op = "Launch"
    with pytest.raises(FormatError, match=r"'sin': node 0 \(Launch\): unknown op"):
        decode(graph.SerializeToString())
