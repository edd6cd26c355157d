"""Only a structural zero absorbs an infinity, in every op, mode and back end."""

import numpy as np
import pytest
from ops.test_table import ROWS, is_differentiable, of_floats, pairing, patterns
from support import ALL_BACKENDS, BACKENDS, assert_close, one_by_one

import tigon as tg

DIFFERENTIABLE = [row for row in ROWS if is_differentiable(row)]
INF = np.inf


def ways(f, backends=BACKENDS):
    return [f, *[tg.function(f, backend=backend) for backend in backends]]


def steep(x):
    """The value of `x`, with an infinite slope."""
    return x + tg.sqrt(tg.real(x - tg.stop_gradient(x)))


def forward_slope(f):
    return lambda x: tg.jvp(f, [x], [tg.ones_like(x)])[1]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=lambda row: row.name)
def test_every_op_keeps_both_kinds_of_zero(row):
    f, xs = of_floats(row.ours, list(map(tg.asarray, row.arguments("small"))))
    everything, ones = range(len(xs)), list(map(tg.ones_like, xs))

    def backward(weigh, inner=steep):
        def loss(*xs):
            ys = f(*map(inner, xs))
            return weigh(pairing(patterns(ys, 0.7), ys))

        return tg.grad(loss, everything)(*xs)

    def forward(weigh, outer=steep):
        return tg.jvp(lambda *xs: [outer(y) for y in f(*map(weigh, xs))], xs, patterns(ones, 0.3))[
            1
        ]

    def unchosen(x):
        return tg.where(False, x, tg.stop_gradient(x))

    def flattened(x):
        return tg.stop_gradient(x) + -0.0 * x

    for mode in (backward, forward):
        for got in mode(unchosen):
            assert not np.any(got.numpy()) and not np.signbit(got.numpy().real).any()
        for got, ordinary in zip(mode(flattened), mode(tg.positive, tg.positive), strict=True):
            assert np.isnan(got.numpy()[abs(ordinary.numpy()) > 1e-9]).all()


W = np.array([[1.0, INF, 2.0], [3.0, 4.0, 5.0], [6.0, 7.0, np.nan]])
SPOILERS = {
    "matmul": lambda x: W @ x + x @ W,
    "outer": lambda x: tg.matmul(W[:, 1:2], x[None]),
    "prod": lambda x: tg.prod(x * W[0]),
    "cumulative_prod": lambda x: tg.cumulative_prod(x * W[0]),
    "cumulative_sum": lambda x: tg.cumulative_sum(x) * W[0],
    "divide": lambda x: 1 / (x - x),
    "negative": lambda x: -tg.sqrt(-x),
    "index": lambda x: tg.sqrt(-x)[1:] + tg.sqrt(-x)[np.array([0, 0])],
    "broadcast": lambda x: tg.sqrt(-x)[:, None] + tg.sqrt(-x),
    "max": lambda x: tg.max(tg.sqrt(x - x)),
    "fft": lambda x: tg.abs(tg.fft.fft(tg.sqrt(-x))),
    "det": lambda x: tg.linalg.det(x * W),
    "solve": lambda x: tg.linalg.solve(tg.eye(3) + x, W[0] * x),
    "eigh": lambda x: tg.linalg.eigh(tg.eye(3) * x[0])[1],
}


@pytest.mark.parametrize("backend", ALL_BACKENDS)
def test_what_only_an_untaken_branch_uses_has_no_derivative(backend):
    """Eager code computes nothing for it, and staged code carries zeros through it."""
    names = [name for name in SPOILERS if (name, backend) != ("eigh", "tensorflow")]

    def f(x, n):
        unused = [SPOILERS[name](x) for name in names]
        y = (x * x * x).sum()
        for _ in range(n):
            y = y + sum(each.sum() for each in unused)
        return y

    def derivatives(x, n):
        return tg.grad(f)(x, n), forward_slope(lambda x: tg.grad(f)(x, n))(x)

    x = tg.asarray([1.0, 2.0, 3.0])
    assert_close(tg.function(derivatives, backend=backend)(x, tg.asarray(0)), (3 * x * x, 6 * x))


@pytest.mark.parametrize("name", SPOILERS)
def test_the_side_not_chosen_has_no_derivative_of_either_order(name):
    def f(x):
        return (x**3).sum() + tg.where(x[0] > 9, SPOILERS[name](x).sum(), 0.0)

    def derivatives(x):
        modes = tg.jacfwd, tg.jacrev
        return [mode(f)(x) for mode in modes], [a(b(f))(x) for a in modes for b in modes]

    x = np.array([1.0, 2.0, 3.0])
    for run in ways(derivatives, ["numpy"]):
        assert_close(run(tg.asarray(x)), ([3 * x * x] * 2, [np.diag(6 * x)] * 4))


@pytest.mark.parametrize("backend", [None, *ALL_BACKENDS])
def test_a_zero_that_arithmetic_made_gives_nan(backend):
    ones = np.ones((2, 2), np.float32)
    functions = [
        lambda x: (tg.sqrt(x) ** 2).sum(),
        lambda x: -(tg.sqrt(x) ** 2).sum(),
        lambda x: tg.log(1 + tg.exp(x + 90)).sum(),
        lambda x: ((tg.sqrt(x) @ -ones) ** 2).sum(),
        lambda x: ((1 + (root := tg.sqrt(x))) ** 2 - 2 * root).sum(),
        lambda x: tg.sqrt(x**4).sum() + tg.sqrt(x).prod(),
        lambda x: (tg.sqrt(x) * (x + 1e-30) * (x - 1e-30)).sum() + tg.sqrt(x * 0).sum(),
    ]

    def derivatives(x):
        first = [mode(f)(x) for f in functions for mode in (tg.grad, tg.jacfwd)]
        lengths = tg.linalg.vector_norm, tg.std, lambda x: tg.hypot(x[0], x[1])
        return first, [tg.hessian(lambda x, f=f: f(x) ** 2)(x)[0, 0] for f in lengths]

    run = derivatives if backend is None else tg.function(derivatives, backend=backend)
    first, second = run(tg.zeros(2, tg.float32))
    assert [n for n, x in enumerate([*first, *second]) if not tg.isnan(x).all()] == []


def test_single_elements_are_absorbed():
    rows = np.array([[0.0, 0.0], [1.0, 4.0]])

    def derivatives(x):
        return (
            tg.grad(lambda x: tg.where(x > 0, tg.sqrt(x), 0.0).sum())(x),
            tg.grad(lambda x: tg.max(tg.sqrt(x)) + tg.maximum(tg.sqrt(x), 0.5).sum())(x),
            tg.grad(lambda x: (tg.sqrt(x) @ np.ones((2, 2)))[1].sum())(x),
            tg.grad(lambda x: tg.cumulative_prod(tg.sqrt(x[::-1]), 0)[0].sum())(x),
            tg.jacfwd(tg.sqrt)(x[:, 0]),
            tg.jacrev(tg.sqrt)(x[:, 0]),
        )

    slopes, diagonal = np.array([[0, 0], [0.5, 0.25]]), np.diag([INF, 0.5])
    expected = slopes, slopes * [1, 2], 2 * slopes, slopes, diagonal, diagonal
    for run in ways(derivatives, ALL_BACKENDS):
        assert_close(run(tg.asarray(rows)), expected)


def test_kinks_and_limits_keep_their_slopes():
    def derivatives(x):
        impossible = tg.special.logsumexp(x - INF)
        return (
            tg.grad(tg.linalg.vector_norm)(x),
            tg.grad(lambda x: tg.linalg.vector_norm(x, ord=3) + tg.std(x))(x),
            tg.grad(lambda x: tg.logaddexp(x[0], tg.special.logsumexp(x - INF)))(x),
            tg.hessian(lambda x: (x ** np.arange(4.0)).sum())(x[0]),
            tg.hessian(lambda b: x[0] ** b)(x[0] + 2),
            impossible,
        )

    for run in ways(derivatives):
        assert_close(run(tg.zeros(2)), (np.zeros(2), np.zeros(2), np.array([1, 0]), 2, 0, -INF))


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sum_over_members_keeps_structural_zeros(backend, size):
    """The gradient of a large shared value is pooled, and that of a small one is not."""

    def member(w, x):
        return tg.tanh(x @ w)[0] if x[0] > 0 else x[1]

    batched = tg.batch(member, (None, 0), backend=backend)

    def loss(w, xs):
        return batched(tg.sqrt(w), xs).sum()

    w = tg.asarray(np.eye(size)[0] * np.ones((size, 1)))
    xs = np.random.default_rng(0).normal(size=(21, size)) / size
    for members in (xs, -abs(xs), xs[:0]):
        expected = tg.grad(lambda w, xs: sum((member(tg.sqrt(w), x) for x in xs), tg.zeros(())))(
            w, tg.asarray(members)
        )
        assert np.isfinite(expected).all()
        for run in ways(tg.grad(loss), [backend]):
            assert_close(run(w, tg.asarray(members)), expected)


def test_members_and_idle_lanes_agree_with_eager_code():
    def f(x):
        y = tg.sqrt(x)
        while y > 0.5:
            y = y * y / 4
        return y * y if x >= 0 else x

    xs = np.array([0.0, 1.0, -1.0, 9.0, 0.1])
    for order in (tg.grad(f), forward_slope(f), tg.grad(tg.grad(f))):
        expected = one_by_one(order, xs)
        assert np.isnan(expected[0]) and np.isfinite(expected[1:]).all()
        for backend in BACKENDS:
            assert_close(tg.batch(order, backend=backend)(xs), expected)


def test_a_tangent_with_zeros_can_be_differentiated_after_the_tape_has_ended():
    def product(x, u):
        accumulator = tg.ForwardAccumulator(x, u)
        with tg.GradientTape() as tape:
            tape.watch([x, u])
            with accumulator:
                y = x * x
        return tape.gradient(accumulator.jvp(y), [x, u])

    for run in ways(product):
        x, u = tg.asarray([0.0, 3.0]), tg.asarray([1.0, 0.0])
        assert_close(run(x, u), [2 * u, 2 * x])


def test_a_zero_from_the_user_is_a_number():
    """Its sign means nothing, and it can be differentiated."""
    x = tg.asarray([0.0, 4.0])
    _, pull_back = tg.vjp(tg.sqrt, x)
    for zero in (0.0, -0.0):
        weights = tg.asarray([zero, 1.0])
        assert_close(pull_back(weights)[0], np.array([np.nan, 0.25]))
        assert_close(tg.jvp(tg.sqrt, [x], [weights])[1], np.array([np.nan, 0.25]))
        assert tg.grad(lambda c: tg.vjp(tg.sin, 0.0)[1](c)[0])(zero) == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sum_over_trips_keeps_its_zeros_only_where_they_are_read(backend):
    def loss(w, xs):
        total = tg.asarray(0.0)
        for x in xs:
            total += (x @ w)[:, 0].sum()
        return total

    w, xs = tg.ones((40, 2)), tg.ones((3, 50, 40))
    expected = np.tile([150.0, 0.0], (40, 1))
    plain = tg.function(tg.grad(loss), backend=backend)(w, xs)
    assert_close(plain, expected)
    assert not np.signbit(plain.numpy()).any()
    at_a_pole = tg.function(tg.grad(lambda w, xs: loss(steep(w), xs)), backend=backend)(w, xs)
    np.testing.assert_array_equal(at_a_pole, np.where(expected, INF, 0))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("rows", [2, 40])
def test_a_product_that_is_not_chosen_hides_an_infinite_operand(backend, rows):
    def loss(w, x, is_chosen):
        return tg.where(is_chosen, (x @ w).reshape(-1), 0).sum()

    w, x = tg.ones((200, 100)), tg.full((rows, 200), INF)
    for gradient in ways(tg.grad(loss), [backend]):
        np.testing.assert_array_equal(gradient(w, x, tg.asarray(False)), np.zeros((200, 100)))
        np.testing.assert_array_equal(gradient(w, x, tg.asarray(True)), np.full((200, 100), INF))
