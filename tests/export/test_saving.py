import dataclasses
import inspect
import os
import struct
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from export.programs import (
    COUNT,
    ORBITS,
    SCALAR,
    VECTOR,
    campaign,
    checked_root,
    concrete,
    factorise,
    fib,
    kepler,
    reporter,
    sampler,
    steep,
)
from support import assert_close, finite_difference, one_by_one

import tigon as tg
from tigon import tf
from tigon.core.portable import KINDS
from tigon.core.primitive import PRIMITIVES
from tigon.export import container, interface, validation  # noqa: F401  (it adds to KINDS)
from tigon.export.vocabulary import OPS
from tigon.formats import FormatError, GraphDef, values

HERE = Path(__file__).parent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "f.tigon"


@pytest.fixture
def reloaded(path):
    def reloaded(f, *args, backend="numpy", **kwargs):
        tg.save(concrete(f, *args, **kwargs), path)
        return tg.load(path, backend=backend)

    return reloaded


def test_a_loaded_function_is_called_staged_batched_and_differentiated(reloaded):
    assert reloaded(fib, COUNT, backend="native")(20) == 6765
    f = reloaded(kepler, SCALAR, SCALAR, backend="native")
    assert repr(f) == "<GraphFunction kepler(mean: float64[], eccentricity: float64[])>"
    assert_close(f(eccentricity=0.3, mean=1.0), kepler(tg.asarray(1.0), 0.3))
    assert_close(tg.function(lambda x: f(x, 0.3) * 2)(1.0), f(1.0, 0.3) * 2)
    assert_close(tg.batch(f)(*ORBITS), one_by_one(kepler, *ORBITS))
    slope = 1 / (1 - 0.3 * np.cos(f(1.0, 0.3)))
    assert_close(tg.grad(f)(1.0, 0.3), slope)
    assert_close(tg.symbolic_gradient(f, [1.0, 0.3], 2.0)[0], 2 * slope)
    assert_close(tg.hessian(f)(1.0, 0.3), finite_difference(lambda x: tg.grad(f)(x, 0.3), 1), 1e-6)
    assert_close(tg.batch(tg.grad(f))(*ORBITS), one_by_one(tg.grad(kepler), *ORBITS))


def test_saving_what_was_loaded_gives_the_same_file(reloaded, path, tmp_path):
    f = reloaded(tg.batch(tg.grad(kepler)), VECTOR, VECTOR)
    assert_close(f(*ORBITS), one_by_one(tg.grad(kepler), *ORBITS))
    tg.save(f, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    assert os.fsencode(HERE) not in path.read_bytes()


class Model:
    def __init__(self):
        self.w, self.calls = tg.Variable([1.0, 2.0], name="w"), tg.Variable(0, trainable=False)
        self.offset = tg.asarray(0.5)

    @tg.function(backend="numpy")
    def __call__(self, x):
        self.calls.assign_add(1)
        return tg.sum(self.w * checked_root(x)) + self.offset


def test_variables_are_saved_with_their_latest_values(path):
    model = Model()
    traced = model.__call__.get_concrete_function(SCALAR)
    model.w.assign([3.0, 4.0])
    model.offset = tg.asarray(1.0)
    tg.save(traced, path)
    f = tg.load(path, backend="numpy")
    calls, w = f.variables
    assert (w.name, w.trainable, calls.trainable) == ("w", True, False)
    with tg.GradientTape() as tape:
        y = f(4.0)
    assert_close((y, tape.gradient(y, w)), (15.0, np.array([2.0, 2.0])))
    with pytest.raises(ValueError, match=r"no root of -1\.0") as raised:
        f(-1.0)
    assert "<programs.py>" in raised.value.__notes__[0]
    assert (calls, model.calls) == (2, 0)
    other = tg.Variable(0.0)
    twice = tg.function(lambda x: other.assign(f(x) + f(x)).value(), backend="numpy")
    assert twice(4.0) == 30 and calls == 4
    with pytest.raises(ValueError, match="no root"):
        twice(-1.0)
    assert (calls, other) == (4, 30)


def test_a_variable_argument_stays_an_argument(reloaded):
    def move(source, target):
        target.assign_add(source)

    f = reloaded(move, tg.Variable(0.0), tg.Variable(0.0))
    a, b = tg.Variable(1.0), tg.Variable(2.0)
    assert f(a, b) is None and b == 3 and not f.variables
    with pytest.raises(TypeError, match=r"`target`.*expected variable float64\[\], got float"):
        f(a, 1.0)
    with pytest.raises(ValueError, match="given twice"):
        f(a, a)
    with pytest.raises(ValueError, match="`source` also reaches `move` another way"):
        reloaded(move, a, a)


def test_one_example_for_two_arguments_does_not_tie_them(reloaded):
    def both(x, y):
        return tg.grad(lambda x: x * y)(x) + (x is y)

    assert reloaded(both, *[tg.asarray(1.0)] * 2)(2.0, 3.0) == 3


def test_random_draws_come_from_the_global_generator(reloaded):
    f = reloaded(lambda: tg.random.normal([2]))
    tg.random.seed(5)
    got = [f(), f()]
    tg.random.seed(5)
    assert_close(got, [tg.random.normal([2]), tg.random.normal([2])])


Point = namedtuple("Point", "x y")


@dataclasses.dataclass
class Options:
    weights: list
    mode: str


def root_or_none(x):
    if x >= 0:
        return tg.sqrt(x)


def test_structure_and_constants(reloaded):
    def describe(point, options, scale=2, *, extra):
        steps, x = [], point.x
        while x < point.y:
            steps.append((x, len(steps)))
            x = x + options.weights[0]
        return {"steps": steps, "end": x * scale, 3: Point(extra["n"], len(steps)), "o": options}

    f = reloaded(describe, Point(SCALAR, SCALAR), Options([SCALAR], "up"), 3, extra={"n": COUNT})
    assert f.signature["options"].weights == [SCALAR] and f.signature["scale"] == 3
    got = f(Point(1.0, 4.0), Options([2.0], "up"), extra={"n": 7})
    assert got["steps"] == [(1, 0), (3, 1)] and type(got["steps"][0][1]) is int
    assert got["end"] == 15 and (got[3].x, got[3].y, got["o"].mode) == (7, 2, "up")
    assert f((1.0, 6.0), {"weights": [9.0], "mode": "up"}, 3, extra={"n": 7})["end"] == 30
    maybe = reloaded(root_or_none, SCALAR)
    assert maybe(4.0) == 2 and maybe(-1.0) is None
    good = {"point": (1.0, 2.0), "options": Options([2.0], "up"), "extra": {"n": 1}}
    for change, message in [
        ({"scale": 4}, "`scale` was 3"),
        ({"options": Options([2.0], "down")}, r"`options\['mode'\]` was 'up'"),
        ({"point": (1.0,)}, "`point` does not match"),
        ({"extra": {"n": 1.5}}, "expected int64"),
        ({"colour": 1}, "unexpected argument `colour`"),
    ]:
        with pytest.raises(TypeError, match=message):
            f(**good | change)
    with pytest.raises(TypeError, match="missing the argument `options`"):
        f((1.0, 2.0))


def test_a_custom_gradient_is_kept(reloaded):
    x = np.array([0.1, 0.7])
    f = reloaded(lambda x: tg.sum(steep(x)), VECTOR)
    assert_close(tg.grad(f)(x), 2 + np.tanh(x))


def test_a_custom_gradient_keeps_its_variables_and_its_limits(reloaded):
    w = tg.Variable(3.0)

    def scaled(x, uncovered):
        @tg.custom_gradient
        def f(x):
            return x * w * uncovered, lambda g, variables: (g * 5, [g * x])

        return f(x)

    f = reloaded(scaled, SCALAR, SCALAR)
    with tg.GradientTape() as tape:
        tape.watch(x := tg.asarray(2.0))
        y = f(x, 1.0)
    assert_close(tape.gradient(y, [x, *f.variables]), [5.0, 2.0])
    with pytest.raises(TypeError, match="its gradient does not cover"):
        tg.grad(f, 1)(2.0, 1.0)


def test_tigons_own_exception_classes_are_kept(reloaded):
    f = reloaded(lambda x, i: tf.TensorArray("float64", 2).write(i, x).stack(), SCALAR, COUNT)
    with pytest.raises(tf.errors.InvalidArgumentError):
        f(1.0, 2)


def test_nesting_has_a_limit(reloaded):
    spec, value = VECTOR, np.ones(1)
    for _ in range(20):
        spec, value = [spec], [value]
    assert_close(reloaded(lambda x: x, spec)(value), value)
    with pytest.raises(tg.StagingError, match="the argument `x` holds a value that is nested"):
        reloaded(lambda x: x, [spec])


def test_pure_python_protobuf_writes_the_same_graph_however_deep(path):
    """Its own serializer would take hours over this."""
    program = (
        "import functools, sys, tigon as tg;"
        "spec = functools.reduce(lambda x, _: [x, None], range(20), tg.TensorSpec([None]));"
        "tg.save(tg.function(tg.tree_leaves).get_concrete_function(spec), sys.argv[1])"
    )
    graphs = []
    for parser in ("python", "upb"):
        environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": parser}
        command = [sys.executable, "-c", program, path]
        subprocess.run(command, env=environment, check=True, timeout=120)
        graphs.append(GraphDef.FromString(container.read_file(path)[0]))
    assert graphs[0] == graphs[1]


def test_what_is_not_data_is_refused_and_the_old_file_stays(reloaded, path, monkeypatch):
    state, own = {}, tg.define_op("saving_test_op", np.sin, lambda x: x)
    reloaded(fib, COUNT)
    before = path.read_bytes()

    def stores(x):
        state["last"] = x

    for f, args, message in [
        (lambda x: own(x), [SCALAR], "the op `saving_test_op`"),
        (stores, [SCALAR], "assigns to"),
        (lambda f, x: f(x), [checked_root, SCALAR], "argument `f` holds the"),
        (lambda: Model, [], "the result holds the type `Model`"),
    ]:
        with pytest.raises(tg.StagingError, match=message):
            reloaded(f, *args)
    with pytest.raises(TypeError, match=r"`concrete_function`.*call its `get_concrete_function`"):
        tg.save(tg.function(fib), path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*f\.tigon"):
        reloaded(kepler, SCALAR, SCALAR)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_damaged_files_are_refused_by_name(reloaded, path):
    reloaded(kepler, SCALAR, SCALAR)
    good = path.read_bytes()
    cases = [(good[:size], "truncated") for size in (0, 5, 30, 100, len(good) - 1)] + [
        (good + b"\n", "corrupt: it has"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (good.replace(b"\r\n", b"\n"), "as if it were text"),
        (b"PK\3\4" + bytes(99), "not a file that `tigon.save` wrote"),
        (good[:8] + struct.pack("<I", 3) + good[12:], "format version 3.*upgrade"),
        (good[:8] + struct.pack("<I", 3), "format version 3.*upgrade"),
        (good[:12] + struct.pack("<Q", 2**40) + good[20:], "limit of 32 MiB"),
        (good[:20] + struct.pack("<Q", 2**40) + good[28:], "limit of 64 GiB"),
        (b"".join(container.file_parts(b"\xff", [], 1)), "protocol buffer"),
    ]
    for data, message in cases:
        path.write_bytes(data)
        with pytest.raises(FormatError, match=rf"cannot load .*f\.tigon: .*{message}"):
            tg.load(path)


def tampered(path, op, edit):
    """Change the first node of this op, and mend the checksum."""
    serialized, arrays, version = container.read_file(path)
    graph = GraphDef.FromString(serialized)
    edit(next(n for f in graph.library.function for n in f.node_def if n.op == op))
    path.write_bytes(b"".join(container.file_parts(graph.SerializeToString(), [arrays], version)))
    return tg.load(path)


def numbers(name, *values):
    return lambda node: node.attr[name].list.i.__setitem__(slice(None), values)


def op_named(name):
    return lambda node: setattr(node, "op", name)


def input_named(position, name):
    return lambda node: node.input.__setitem__(position, name)


def sample(x, i):
    while i > 0:
        i = i - 2
    return tg.sum(x[1:3].T, 0), tg.sin(x)[i], tg.random.poisson([], 1.0)


@pytest.mark.parametrize(
    "op, edit, message",
    [
        ("sin", op_named("system"), r"node \d+ \(system\): unknown op; a newer Tigon may"),
        ("sin", op_named("reserve"), "the compiler's own"),
        ("sin", op_named("add"), "wrong operands or attributes"),
        ("sin", input_named(0, "p1"), "sin is not defined for int64"),
        ("sin", input_named(0, "n99:output:0"), "not defined before its use"),
        ("sum", numbers("axes", 2), "`axes` is ill-typed or out of range"),
        ("transpose", numbers("axes", 0, 0), "`axes` is ill-typed or out of range"),
        ("slice", numbers("sizes", 3, 2), "does not verify.*outside an axis of size 4"),
        ("gather", input_named(2, "p0"), "not defined for"),
        ("draw", lambda node: setattr(node.attr["method"], "s", b"__init__"), "`method`"),
    ],
)
def test_a_graph_that_tracing_could_not_make_is_refused(reloaded, path, op, edit, message):
    reloaded(sample, tg.TensorSpec([4, 3]), COUNT)
    with pytest.raises(FormatError, match=message):
        tampered(path, op, edit)


def test_sizes_that_a_file_fails_to_check_are_checked(reloaded, path):
    def slopes(x, y):
        return tg.jvp(tg.cumulative_prod, [x], [x])[1], y

    reloaded(slopes, VECTOR, VECTOR)
    with pytest.raises(ValueError, match="operands of recurrence differ in size"):
        tampered(path, "recurrence", input_named(0, "p1"))(np.ones(5000), np.ones(1))


def test_a_result_that_cannot_be_made_of_the_outputs_is_refused(reloaded, path):
    reloaded(tg.sin, VECTOR)
    graph = GraphDef.FromString(container.read_file(path)[0])
    graph.node[0].attr["result"].func.attr["0"].b = True  # It is to be a Python number.
    path.write_bytes(b"".join(container.file_parts(graph.SerializeToString(), [], 1)))
    with pytest.raises(FormatError, match="does not match the ranks"):
        tg.load(path)


def test_counts_have_limits(reloaded, path, monkeypatch):
    reloaded(kepler, SCALAR, SCALAR)
    monkeypatch.setattr(validation, "MAX_NODES", 10)
    with pytest.raises(FormatError, match="nodes, over the limit of 10"):
        tg.load(path)
    with pytest.raises(FormatError, match="cannot save `kepler`"):
        reloaded(kepler, SCALAR, SCALAR)


@pytest.mark.skipif(os.name != "posix", reason="it fences arrays with mprotect")
def test_mutated_files_never_make_native_code_misbehave(tmp_path):
    assert min(campaign("mutations", tmp_path, 120)) >= 3


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory and fences arrays")
def test_files_damaged_anywhere_are_refused_or_run(path):
    """With protobuf's pure-Python parser, whose errors are not those of the usual one."""
    tg.save(reporter(), path)
    parser = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    refused, _, ran = campaign("damaging", path.parent, 40, **parser)
    assert refused > 3 and ran > 3


def test_the_vocabulary_of_format_version_1_stays():
    """Saved files hold these names. Lines may be added to the list, and never changed."""
    ops = [f"{name} {' '.join(attributes(PRIMITIVES[name]))}".strip() for name in OPS]
    kinds = [f"tigon.{tag}" for tag in (*KINDS, *values._MAKERS)]
    assert sorted(ops + kinds) == (HERE / "version_1.txt").read_text().splitlines()


def attributes(primitive):
    parameters = inspect.signature(primitive.type_rule).parameters.values()
    return sorted(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


def test_a_file_of_format_version_1_loads(capsys):
    f, original = tg.load(HERE / "version_1.tigon"), sampler()[0]

    def outcome(f):
        orbit = {"means": tg.asarray(ORBITS[0]), "squared": tg.asarray(0.25)}
        return f(orbit, tg.asarray(10), label="run"), capsys.readouterr().out

    assert_close(outcome(f), outcome(original))
    steps, weights = f.variables
    assert steps == 1 and weights.name == "weights"
    with pytest.raises(ValueError, match=r"no root of -4\.0"):
        f({"means": [1.0, 2.0], "squared": -4.0}, 1)
    assert steps == 2


@pytest.fixture
def _null_vectors_by_qr(monkeypatch):
    """Those of a full `svd` are not unique, and a file keeps the ones that its Tigon chose."""
    by_qr = PRIMITIVES["complete_basis"].numpy
    monkeypatch.setattr(PRIMITIVES["complete_singular_basis"], "numpy", lambda u, a: by_qr(u))


@pytest.mark.usefixtures("_null_vectors_by_qr")
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_factorisations_of_format_version_1_load_and_differentiate(backend):
    f = tg.load(HERE / "version_1_factorisations.tigon", backend=backend)
    rng = np.random.default_rng(0)
    for rows in (3, 5):  # The file leaves this size open.
        a, stack = tg.asarray(rng.normal(size=(rows, 3))), tg.asarray(rng.normal(size=(2, 2, 4)))
        assert_close(f(a, stack), factorise(a, stack), atol=1e-10)

    def total(a):
        results = f(a, stack)
        return tg.sum(results["qr"][0][1]) + tg.sum(results["svd"][0][1] ** 3)

    assert_close(tg.grad(total)(a), finite_difference(total, a), rtol=1e-5, atol=1e-7)


def test_a_file_has_the_oldest_version_that_can_hold_it(reloaded, path):
    @tg.custom_gradient
    def only_in_the_gradient(a):
        return a, lambda g: tg.linalg.qr(g).Q

    for f, version in [
        (tg.linalg.det, 1),
        (tg.linalg.svdvals, 1),
        (tg.linalg.slogdet, 2),
        (only_in_the_gradient, 2),
    ]:
        reloaded(f, tg.TensorSpec([2, 2]))
        assert container.read_file(path)[2] == version


@pytest.mark.usefixtures("_null_vectors_by_qr")
def test_a_migrated_file_is_saved_with_the_results_apart(path):
    old = tg.load(HERE / "version_1_factorisations.tigon", backend="numpy")
    tg.save(old, path)
    assert container.read_file(path)[2] == 2
    rng = np.random.default_rng(1)
    a, stack = tg.asarray(rng.normal(size=(4, 3))), tg.asarray(rng.normal(size=(2, 2, 4)))
    assert_close(tg.load(path, backend="numpy")(a, stack), factorise(a, stack), atol=1e-10)


def test_version_1_has_no_second_result(reloaded, path):
    reloaded(tg.linalg.qr, tg.TensorSpec([3, 2]))
    good = path.read_bytes()
    path.write_bytes(good[:8] + struct.pack("<I", 1) + good[12:])
    with pytest.raises(FormatError, match="output:1' is not defined"):
        tg.load(path)


def updates_a_view(x, scale):
    doubled = x * 2
    inner = doubled[1:]
    inner += scale
    return doubled


def updates_in_a_helper(x, scale):
    def halve(v):
        v *= 0.5

    halve(x)
    return x * scale


def assigns_under_a_branch(x, scale):
    for t in range(3):
        if x.sum() > scale:
            x[t] = -7
    return x + 1


@pytest.mark.parametrize("f", [updates_a_view, updates_in_a_helper, assigns_under_a_branch])
@pytest.mark.parametrize(
    "transform", [lambda f: f, lambda f: tg.grad(lambda *x: np.sum(f(*x) ** 2))]
)
@pytest.mark.parametrize(
    ("stage", "examples"),
    [
        (tg.function, (np.ones(3), np.float64(1))),
        (tg.jit, (np.ones(3), np.float64(1))),
        (tg.jit, (tg.TensorSpec([None]), tg.TensorSpec([]))),
    ],
)
def test_a_saved_function_keeps_its_updates_in_place(f, transform, stage, examples, tmp_path):
    tg.save(stage(transform(f)).get_concrete_function(*examples), tmp_path / "f.tigon")
    x, scale = np.array([1.0, 2.0, 4.0]), np.float64(-2)
    got = tg.load(tmp_path / "f.tigon", backend="numpy")(x, scale)
    assert x.tolist() == [1, 2, 4]
    np.testing.assert_allclose(got, transform(f)(x, scale))


def test_an_update_that_was_meant_for_the_caller_is_not_saved(tmp_path):
    def f(x):
        x[0] = 1

    with pytest.raises(tg.StagingError, match="updates an argument that nothing then reads"):
        tg.save(tg.jit(f).get_concrete_function(np.zeros(3)), tmp_path / "f.tigon")
