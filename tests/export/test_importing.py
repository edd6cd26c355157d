import sys

import numpy as np
import pytest
import tensorflow as tf
from export.programs import campaign
from google.protobuf import text_format
from support import assert_close

import tigon as tg
from tigon.export.importing.array_ops import save_for_gradient
from tigon.export.importing.table import OPS
from tigon.formats import FormatError, GraphDef

rng = np.random.default_rng(0)


def graph_of(f, *args):
    args = [x if isinstance(x, tf.TensorSpec) else tf.constant(x) for x in args]
    return tf.function(f).get_concrete_function(*args).graph.as_graph_def()


def imported(f, *args):
    return tg.import_graph_def(graph_of(f, *args), backend="numpy")


def test_an_mlp_with_a_loop_gives_tensorflows_values_and_gradients(tmp_path):
    weights = [tf.Variable(rng.normal(size=shape)) for shape in ([4, 8], [8], [8, 4])]

    @tf.function
    def layers(x):
        return tf.tanh(tf.nn.relu(tf.nn.bias_add(x @ weights[0], weights[1])) @ weights[2])

    @tf.function
    def model(x, steps):
        for i in tf.range(steps):
            x = layers(x) if i % 2 == 0 else x * tf.reduce_mean(x)
        return tf.reduce_sum(x**2)

    traced = model.get_concrete_function(
        tf.TensorSpec([None, 4], tf.float64), tf.TensorSpec([], tf.int32)
    )
    x = rng.normal(size=(3, 4))
    with tf.GradientTape() as tape:
        tape.watch(theirs := tf.constant(x))
        y = traced(theirs, tf.constant(5))
    expected = [g.numpy() for g in (y, *tape.gradient(y, [theirs, *weights]))]
    f = tg.import_graph_def(traced)  # The gradient has added what it saves to the graph.
    with tg.GradientTape() as tape:
        tape.watch(x := tg.asarray(x))
        y = f(x, 5)
    assert_close([y, *tape.gradient(y, [x, *f.variables])], expected)
    specs = tg.TensorSpec([None, 4]), tg.TensorSpec([], "int32")
    tg.save(f.get_concrete_function(*specs), tmp_path / "mlp")
    assert_close(tg.load(tmp_path / "mlp", backend="numpy")(x, 5), y)
    # The GraphDef alone takes the variables as arguments.
    bare = tg.import_graph_def(traced.graph.as_graph_def().SerializeToString())
    batched = tg.batch(lambda n: bare(x, n, *f.variables), backend="numpy")(np.int32([5, 0]))
    assert_close(batched, np.array([y, (x**2).sum()]))


def elementwise(x, n):
    raw, y = tf.raw_ops, x[::-1] + 3
    names = """Neg Abs Sign Square Round Rint Floor Ceil Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Atan
        Asinh Erf Erfc Sigmoid IsNan IsInf IsFinite ZerosLike OnesLike"""
    results = [getattr(raw, name)(x=x) for name in names.split()]
    names = "Relu Relu6 Elu Selu Softsign Softplus LeakyRelu"
    results += [getattr(raw, name)(features=4 * x) for name in names.split()]
    results += [
        getattr(raw, name)(x=y)
        for name in ["Sqrt", "Rsqrt", "Log", "Log1p", "Acosh", "Reciprocal", "Inv"]
    ]
    results += [getattr(raw, name)(x=x / 3) for name in ("Asin", "Acos", "Atanh", "Erfinv")]
    names = """Add AddV2 Sub Mul RealDiv FloorDiv FloorMod DivNoNan SquaredDifference Atan2 Equal
        NotEqual Less LessEqual Greater GreaterEqual MulNoNan Xdivy Xlogy Xlog1py"""
    results += [getattr(raw, name)(x=x, y=y) for name in names.split()]
    names = "Div FloorDiv FloorMod BitwiseAnd BitwiseOr BitwiseXor"
    results += [getattr(raw, name)(x=n - 2, y=-2) for name in names.split()]
    z, flag = tf.complex(x, y), x > 0
    return [
        *results,
        *(tf.maximum(x, 0), tf.minimum(x, 0), y**x, tf.add_n([x, y, x]), tf.stop_gradient(x) * x),
        *(tf.math.real(z), tf.math.imag(tf.math.conj(z)), tf.abs(z), tf.cast(x * 3, tf.int32)),
        tf.compat.v1.placeholder_with_default(x, None),
        *(~flag & flag[::-1] | (y > 3), ~n, tf.where(flag, x, y), tf.where(flag)),
        raw.Select(condition=flag[:, 0], x=x, y=y),
        tf.debugging.check_numerics(x, "x"),
        raw.Snapshot(input=n),
    ]


def folds(x, n):
    reductions = tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean
    images, kernel = (
        tf.reshape(tf.concat([x, x * x, x], 0), [1, 6, 3, 2]),
        tf.ones([2, 2, 2, 3], x.dtype),
    )
    return [
        *[f(x, -1, keepdims=True) for f in reductions],
        *[f(n - 3) for f in reductions],
        *(
            tf.reduce_any(x > 1, 0),
            tf.reduce_all(x > -1, 0),
            tf.argmax(x, 1),
            tf.argmin(x, 0, "int32"),
        ),
        *(
            tf.cumsum(x, 1, True, True),
            tf.math.cumprod(x),
            tf.nn.l2_loss(x),
            tf.einsum("ij,kj", x, x),
        ),
        *(tf.matmul(x, x, True), tf.matmul(x[None], x, adjoint_b=True), tf.nn.softmax(x)),
        tf.raw_ops.BatchMatMul(x=x[None], y=x[None], adj_x=True),
        tf.nn.log_softmax(x),
        tf.nn.softmax_cross_entropy_with_logits(x[::-1] ** 2, x),
        tf.nn.sparse_softmax_cross_entropy_with_logits(n, x),
        tf.nn.bias_add(tf.nn.conv2d(images, kernel, 2, "SAME"), x[0, :3]),
        tf.nn.max_pool(tf.cast(tf.round(images), tf.float32), 2, 1, "SAME"),
        tf.nn.avg_pool(images, 2, 2, "VALID"),
    ]


def shapes(x, n):
    rows, column = tf.shape(x)[0], n[:, None] % 3
    return [
        *(tf.reshape(x, [rows, -1, 2]), tf.transpose(x), tf.size(x), tf.raw_ops.Rank(input=x)),
        *(tf.fill([rows], x[0, 0]), tf.broadcast_to(x[0], [rows, 4]), tf.tile(x, [2, 1])),
        *(
            tf.reverse(x, [1]),
            tf.pad(x, [[1, 0], [0, 2]]),
            tf.pad(x[0], [[1, 1]], constant_values=7),
        ),
        *(tf.squeeze(tf.expand_dims(x, 1), 1), tf.stack([x, -x], 1), tf.range(1, rows * 3, 2)),
        *(
            *tf.unstack(x, axis=1),
            *tf.split(x, 2, 1),
            *tf.split(x, [1, -1], 1),
            *tf.identity_n([x]),
        ),
        *(tf.slice(x, [1, n[0]], [-1, 2]), x[n[1] - 2, None, ::-2], x[..., n[0] :], x[:, -1]),
        x[None][0, :, None, n[0]],
        *(tf.gather(x, n, axis=1), tf.gather_nd(x, column), tf.one_hot(n - 1, 3, axis=0)),
        tf.tensor_scatter_nd_add(x, column, x),
        tf.tensor_scatter_nd_update(x, column[:2], x[1:]),
        tf.ensure_shape(x, [3, None]),
        *(tf.roll(x, n[0], 1), tf.linalg.band_part(x, -1, 0), tf.scatter_nd(column, x, [4, 4])),
        *(
            tf.pad(x, [[0, 0], [2, 1]], "REFLECT"),
            tf.reverse_sequence(x, n, 1),
            *tf.shape_n([x, x[0]]),
        ),
        *(*tf.nn.top_k(x, 2), tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 1])),
        *(tf.bitwise.left_shift(n, n * 20), tf.bitwise.right_shift(-n, n)),
        *(tf.math.lgamma(x + 3), tf.math.digamma(x + 3)),
    ]


def control(x, n):
    total, rows = x[0] * 0, tf.TensorArray(x.dtype, size=3)
    for row in x:
        total += row if row[0] > 0 else -2 * row
    for i in tf.range(3):
        rows = rows.write(i, tf.sin(x[i] * total))
    grown = tf.while_loop(
        lambda v: tf.size(v) < 9, lambda v: [tf.concat([v, v], 0)], [n], [tf.TensorShape([None])]
    )
    chosen = [tf.switch_case(i, [lambda: x, lambda: x * x, lambda: -x]) for i in (n[0], n[2])]
    items = tf.raw_ops.TensorListFromTensor(tensor=n, element_shape=tf.zeros([0], tf.int32))
    length = tf.raw_ops.TensorListLength(input_handle=items)
    nested = tf.function(tf.sin)(x)
    return [total, rows.stack(), length, *grown, *chosen, tf.map_fn(tf.cumsum, x), nested]


X, N = np.round(rng.uniform(-2, 2, (3, 4)), 2), np.int32([1, 0, 3])
X[0, 1] = 0  # Where `relu` and `maximum` have a corner.


def images(x, n):
    """The ops that TensorFlow has only for float32 are rounded before they are compared."""
    picture = tf.reshape(tf.tile(x, [4, 2]), [-1, 4, 4, 2])
    kernel = tf.constant(np.random.default_rng(1).normal(size=(2, 3, 2, 2)))
    shape = tf.stack([tf.shape(picture)[0], 7, 8, 2])
    results = [
        tf.nn.depthwise_conv2d(picture, kernel, [1, 2, 2, 1], "SAME"),
        tf.nn.depthwise_conv2d(picture, kernel, [1] * 4, "SAME", dilations=[2, 3]),
        tf.nn.conv2d_transpose(picture, kernel, shape, 2),
        tf.image.resize(picture, [3, 7], "nearest"),
        tf.nn.depth_to_space(tf.sin(tf.nn.space_to_depth(picture, 2)[:, ::-1]), 2),
        tf.image.extract_patches(picture, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        tf.nn.conv3d(picture[None], kernel[None], [1, 1, 2, 1, 1], "SAME"),
    ]
    text = tf.strings.join(["at ", tf.strings.format("{}", n)])
    tf.Assert(tf.size(n) > 0, [text])
    results.append(tf.stop_gradient(tf.raw_ops.PreventGradient(input=x)))
    narrow, ones = tf.stop_gradient(tf.cast(picture, tf.float32)), tf.constant([1.0, 2.0])
    rounded = [tf.image.resize(narrow, [3, 7], method) for method in ("bilinear", "bicubic")]
    rounded += [pool(narrow[None], 2, 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)]
    for is_training, share in ((False, 1.0), (True, 1.0), (True, 0.25)):
        moments = {"mean": ones, "variance": ones, "exponential_avg_factor": share}
        rounded += tf.raw_ops.FusedBatchNormV3(
            x=narrow, scale=ones, offset=-ones, is_training=is_training, **moments
        )[:3]
    return results + [tf.cast(tf.round(97.3 * y), tf.int32) for y in rounded]


def matrices(x, n):
    raw, square = tf.raw_ops, tf.matmul(x, x, transpose_a=True) + np.eye(4)
    skew, waves = square + x[:1], tf.complex(x, x[::-1])
    s, u, v = tf.linalg.svd(x)
    e, vectors = tf.linalg.eigh(square + np.diag([0.0, 1, 2, 3]))
    ids, fixed = tf.stack([n[0] * 0 + 1, -1, 1]), tf.stop_gradient(x)
    return [
        *(tf.linalg.cholesky(square), tf.linalg.det(skew), tf.linalg.inv(skew, adjoint=True)),
        *(*tf.linalg.slogdet(skew), tf.linalg.solve(skew, square), *tf.linalg.qr(skew)),
        tf.linalg.triangular_solve(skew, square, lower=False, adjoint=True),
        *(s, u * u, v * v, tf.linalg.svd(x, compute_uv=False)),
        *(e, vectors * vectors, tf.linalg.eigvalsh(square)),
        *(tf.math.real(tf.signal.fft(waves)), tf.math.imag(tf.signal.ifft(waves))),
        *raw.Unique(x=tf.concat([n[::-1], n], 0)),
        *(
            tf.searchsorted([[-1.0, 0.0, 1.0]] * np.ones((3, 1)), fixed, s)
            for s in ("left", "right")
        ),
        tf.maximum(tf.math.unsorted_segment_max(x, ids, 2), -9),
        *(
            tf.bitcast(fixed, tf.int64),
            raw.Mod(x=fixed, y=fixed[::-1] + 3),
            tf.math.nextafter(x, -x),
        ),
    ]


GROUPS = [elementwise, folds, shapes, control, images, matrices]


@pytest.mark.parametrize(
    "f, rows", [*[(f, 3) for f in GROUPS], (shapes, None)], ids=lambda x: getattr(x, "__name__", x)
)
def test_values_and_gradients_of_the_common_ops(f, rows):
    def total(results, xp):
        return sum(xp.sin(y).sum() for y in results if y.dtype == "float64")

    graph, x = graph_of(f, tf.TensorSpec([rows, 4], tf.float64), N), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        expected = f(x, tf.constant(N))
        y = sum(tf.reduce_sum(tf.sin(y)) for y in expected if y.dtype == tf.float64)
    specs = tg.TensorSpec([rows, 4]), tg.TensorSpec([3], "int32")
    ours = tg.import_graph_def(graph, backend="numpy").get_concrete_function(*specs)
    for number, (a, b) in enumerate(zip(ours(X, N), expected, strict=True)):
        np.testing.assert_allclose(
            a.numpy(), np.asarray(b), 1e-9, 1e-12, err_msg=number, strict=True
        )
    slope = tf.convert_to_tensor(tape.gradient(y, x)).numpy()
    assert_close(tg.grad(lambda x: total(ours(x, N), tg))(X), slope, 1e-8, 1e-10)


def draws(x, n):
    size, seed = [4000], n[:2]
    return [
        *(tf.random.uniform(size, 2, 4), tf.random.stateless_uniform(size, seed, 2, 4)),
        *(tf.random.normal(size, 3), tf.random.stateless_normal(size, seed, 3)),
        *(tf.random.truncated_normal(size), tf.random.stateless_truncated_normal(size, seed)),
        tf.random.uniform(size, 1, 6, tf.int32),
        tf.random.stateless_uniform(size, seed, 1, 6, tf.int32),
    ]


def test_draws_have_tensorflows_distributions_and_only_stateless_ones_repeat():
    tg.random.seed(0), tf.random.set_seed(0)
    ours = imported(draws, X, N)
    calls = zip(ours(X, N), ours(X, N), ours(X, N + 1), draws(X, N), strict=True)
    for number, (first, again, other, theirs) in enumerate(calls):
        assert first.dtype == theirs.numpy().dtype
        assert_close([first.mean(), first.std()], [np.mean(theirs), np.std(theirs)], 0, 0.1)
        assert (first == again).all() == number % 2 and (first != other).any()


def test_ops_with_one_seed_draw_alike_in_a_call_and_anew_on_each_trip():
    def draw(_=None):
        return tf.random.uniform([], 0, 2**30, tf.int32, seed=1)

    def f(n):
        return draw(), tf.function(draw)(), tf.map_fn(draw, n)

    ours = imported(f, N)
    (first, second, trips), later = ours(N), ours(N)[0]
    assert first == second != later and len(set(trips.tolist())) == 3


def test_the_groups_cover_the_table():
    graphs = [graph_of(f, tf.TensorSpec([None, 4], tf.float64), N) for f in (*GROUPS, draws)]
    nodes = [
        n
        for g in graphs
        for f in (g, *g.library.function)
        for n in getattr(f, "node", None) or f.node_def
    ]
    elsewhere = {
        "Assert",
        "Case",
        "If",
        "While",
        "StatefulPartitionedCall",
        "ResourceGather",
        "NoOp",
        "PrintV2",
    }
    elsewhere |= {op for op in OPS if OPS[op].compute is save_for_gradient}
    assert {op for op in OPS.keys() - {n.op for n in nodes} if "Variable" not in op} <= elsewhere


def test_a_gather_with_batch_axes():
    def f(x):
        return tf.gather(x, [[2, 0], [1, 1]], batch_dims=1)

    x = rng.normal(size=(2, 3, 2))
    assert_close(imported(f, x := tf.constant(x))(x.numpy()), f(x).numpy())


def test_assignments_and_assertions():
    v = tf.Variable([1.0, 2.0])

    def step(x):
        tf.debugging.assert_positive(x, message="x must be positive")
        while x > 1:
            v.assign_add([x, x])
            x /= 2
        v.assign(v * 2)
        v.assign_sub([1.0, 0.0])
        return tf.gather(v, 1)

    f, ours = imported(step, 4.0), tg.Variable(v.numpy())
    assert f(4.0, ours) == step(tf.constant(4.0)).numpy() and ours.tolist() == v.numpy().tolist()
    with pytest.raises(AssertionError, match="x must be positive"):
        f(-1.0, ours)
    with pytest.raises(TypeError, match=r"pass a tigon\.Variable of float32"):
        f(4.0, ours.numpy())
    with pytest.raises(TypeError, match="`x` does not match its signature"):
        f(np.float64(4), ours)


def test_tensorflows_errors_stay_errors():
    f = imported(lambda x, i: tf.gather(x, i) // i, np.int32([4, 6]), 1)
    assert f([4, 6], i=1) == 6
    for i, error in [(-1, IndexError), (2, IndexError), (0, ZeroDivisionError)]:
        with pytest.raises(error):
            f([4, 6], i)


def test_a_tensor_from_outside_a_trace_is_not_taken_for_a_constant():
    f, state = imported(lambda n: n + 1, 0), {"n": tg.asarray(1, "int32")}
    staged = tg.function(lambda: f(state["n"]), backend="numpy")
    assert staged() == 2
    state["n"] = tg.asarray(5, "int32")
    assert staged() == 6


def test_a_custom_gradient_is_not_silently_replaced():
    graph = graph_of(lambda x: tf.custom_gradient(lambda x: (x * 2, lambda g: g))(x), 1.0)
    f = tg.import_graph_def(graph, backend="numpy")
    assert f(3.0) == 6
    with pytest.raises(NotImplementedError, match="not in the GraphDef"):
        tg.grad(f)(np.float32(3))
    f = tg.import_graph_def(graph, backend="numpy", ignore_custom_gradients=True)
    assert tg.grad(f)(np.float32(3)) == 2
    around_tanh = tf.custom_gradient(lambda x: (tf.tanh(x), lambda g: g))
    with pytest.raises(NotImplementedError, match="not in the GraphDef"):
        tg.grad(imported(lambda x: around_tanh(x), np.float64(1)))(1.0)


def test_every_form_of_a_graph_and_named_tensors(tmp_path):
    graph = graph_of(lambda x, y: (tf.exp(x, name="inner") + 1, tf.math.zeta(y, y)), 0.0, 2.0)
    text = text_format.MessageToString(graph)
    (tmp_path / "g.pbtxt").write_text(text, "utf-16", newline="\r\n")
    binary = graph.SerializeToString()
    for form in (binary, GraphDef.FromString(binary), text.encode(), tmp_path / "g.pbtxt"):
        assert tg.import_graph_def(form, ["x:0"], ["inner:0", "Identity"], backend="numpy")(
            0.0
        ) == (1, 2)
    for args, message in [
        ([graph], r"node 'Zeta' \(Zeta\): this op is not supported"),
        ([graph, ["y"], ["inner"]], "'x' .* not among the `inputs`"),
        ([graph, ["z"]], "there are: 'x', 'y'"),
        ([graph, None, ["outer"]], "no node named 'outer'"),
        ([binary[:-9]], "truncated|not a GraphDef"),
        ([b""], "no nodes"),
    ]:
        with pytest.raises(FormatError, match=message):
            tg.import_graph_def(*args)


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: tf.nn.max_pool(x, 1, 1, "SAME", "NCHW"), "`data_format` is 'NCHW'"),
        (lambda x: tf.raw_ops.Cast(x=x, DstT=tf.float32, Truncate=True), "`Truncate` is True"),
        (lambda x: tf.cast(x, tf.float16), "the dtype DT_HALF is not supported"),
        (
            lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: x, lambda: tf.linalg.sqrtm(x)),
            "MatrixSquareRoot",
        ),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(f, message):
    with pytest.raises(FormatError, match=message):
        imported(f, np.ones((1, 1, 1, 1), "float32"))


CONSTANT = """node {
    name: "c" op: "Const"
    attr { key: "dtype" value { type: DT_INT32 } }
    attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 0 } } }
}"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory and fences arrays")
def test_damaged_graphs_are_refused_or_run(tmp_path):
    for f in (shapes, control):
        graph = graph_of(f, tf.TensorSpec([None, 4], tf.float64), N)
        (tmp_path / f"{f.__name__}.pb").write_bytes(graph.SerializeToString())
    refused, _, ran = campaign("damaging", tmp_path, 30)
    assert refused > 3 and ran > 3


def test_hostile_graphs_are_refused():
    for text, message in [
        ('node { name: "a" op: "Neg" input: "a" }', "cycle"),
        (CONSTANT + 'node { name: "a" op: "Elu" input: ["c", "c"] }', "wrong inputs"),
        (
            CONSTANT + 'node { name: "a" op: "Sum" input: ["c", "c"] '
            'attr { key: "keep_dims" value { s: "false" } } }',
            "`keep_dims` has a type that is not supported",
        ),
        (
            CONSTANT + 'node { name: "a" op: "Case" input: "c" '
            'attr { key: "branches" value { list {} } } }',
            "branches are missing",
        ),
        ('node { name: "a" op: "NoOp" attr { key: "new" value { i: 1 } } }', "attribute `new`"),
        (
            'node { name: "a" op: "f" } library { function { signature { name: "f" }'
            'node_def { name: "b" op: "f" } } }',
            "calls itself",
        ),
        (
            'node { name: "a" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT '
            "tensor_shape { dim { size: 99999999999 } } float_val: 1 } } } }",
            "leaves out more than",
        ),
    ]:
        with pytest.raises(FormatError, match=message):
            tg.import_graph_def(text.encode(), outputs=["a"])
