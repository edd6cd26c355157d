"""The smallest program for each fault of a kind that random programs look for."""

import bisect
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg

each_backend = pytest.mark.parametrize("backend", BACKENDS)
each_strategy = pytest.mark.parametrize("stackless", [True, False])


@each_backend
@each_strategy
def test_members_choose_between_an_array_and_its_update(backend, stackless):
    def propose(x, i, is_accepted):
        changed = x.at[i].set(9.0)
        return changed if is_accepted else x

    columns = np.zeros((2, 6)), [1, 2], [True, False]
    got = tg.batch(propose, backend=backend, stackless=stackless)(*columns)
    assert_close(got, one_by_one(propose, *columns))


@each_backend
@pytest.mark.parametrize("xs", [[1.0, 2.0], [1.0, -2.0]])
def test_a_batch_moves_the_generator_on_only_if_a_member_draws(backend, xs):
    f, draws = tg.batch(lambda x: x if x > 0 else tg.random.normal(), backend=backend), []
    for batched in (f, f.with_options(dry_run=True)):
        tg.random.seed(0)
        draws.append((batched(xs), tg.random.normal()))
    assert_close(*draws)


@each_backend
def test_a_custom_gradient_of_a_shared_value_applies_to_each_member(backend):
    @tg.custom_gradient
    def clipped(w):
        return w * 1, lambda upstream: tg.clip(upstream, -1, 1)

    def loss(w):
        return tg.batch(lambda x: clipped(w) * x, backend=backend)([0.5, 3.0, 4.0]).sum()

    assert tg.grad(loss)(2.0) == 2.5


def test_a_reduction_whose_last_vector_has_one_lane():
    x = np.arange(5 * 33).reshape(5, 33) % 33 // 32
    assert_close(tg.function(lambda x: tg.any(x, axis=0))(x), x.any(0))


def test_a_transposition_of_nothing_writes_nothing(tmp_path):
    (tmp_path / "empty.py").write_text(
        "import tigon as tg\n"
        "f = tg.grad(lambda y: tg.batch(lambda row: tg.sum(row, axis=0)[1])(y)[0])\n"
        "assert tg.function(f)(tg.ones((7, 0, 2))).shape == (7, 0, 2)\n"
    )
    checking = {**os.environ, "TIGON_CHECK_MEMORY": "end"}
    subprocess.run([sys.executable, tmp_path / "empty.py"], env=checking, check=True)


@each_backend
def test_a_local_variable_with_a_run_time_dimension(backend):
    def f(x):
        return tg.Variable(x).assign(tg.ones(3)) + x

    staged = tg.function(f, [tg.TensorSpec([None])], backend=backend)
    assert staged(np.ones(3)).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="cannot store"):
        staged(np.ones(1))


@each_backend
@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_signed_and_unsigned_numbers_of_the_same_bits_stay_apart(backend, bits):
    def f(x, n):
        signed = tg.where(x > 0, tg.asarray(-1, dtype=n.dtype), n)
        unsigned = tg.where(x > 1, 2**bits - 1, tg.astype(n, f"uint{bits}"))
        return tg.astype(signed, tg.float64) + tg.astype(unsigned, tg.float64)

    args = tg.arange(300.0) % 3, tg.asarray(-2, dtype=f"int{bits}")
    assert_close(tg.function(f, backend=backend)(*args), f(*args))


def test_a_run_time_dimension_is_named_when_python_needs_it():
    def f(x):
        return [(lambda: 2)() * row for row in x]

    with pytest.raises(tg.StagingError, match="a dimension that is known only at run time"):
        tg.function(f, [tg.TensorSpec([None])])(np.ones(3))


@each_backend
@pytest.mark.parametrize("size", [3, 16, 300])
def test_a_zero_derivative_has_one_sign(backend, size):
    def f(x):
        return 1 / tg.jvp(lambda a: a * tg.floor(x), (x,), (-x,))[1]

    x = tg.full(size, 0.5)
    assert_close(tg.function(f, backend=backend)(x), f(x))


def raises_on_both_sides(x):
    if x > 0:
        raise KeyError("positive")
    else:
        raise ValueError("not positive")


def raises_before_a_certain_error(x):
    if x > 0:
        raise KeyError("positive")
    return math.sqrt(-1.0)


@each_backend
@each_strategy
@pytest.mark.parametrize("f", [raises_on_both_sides, raises_before_a_certain_error])
def test_members_that_never_return_raise_the_error_of_the_first(backend, stackless, f):
    batched = tg.batch(f, backend=backend, stackless=stackless)
    with pytest.raises(KeyError, match="in member 0"):
        batched(np.array([1.0, -1.0]))
    with pytest.raises(ValueError, match="in member 0"):
        batched(np.array([-1.0, 1.0]))
    with pytest.raises(KeyError):
        tg.batch(batched, backend=backend)(np.ones((2, 3)))
    with pytest.raises(ValueError, match="no members"):
        batched(np.ones(0))


@each_backend
def test_a_batch_that_never_returns_raises_only_if_it_is_reached(backend):
    def f(x):
        return tg.batch(raises_on_both_sides)(x) if x[0] > 0 else x

    staged = tg.function(f, backend=backend)
    assert_close(staged(-np.ones(2)), -np.ones(2))
    with pytest.raises(KeyError):
        staged(np.ones(2))


@pytest.mark.parametrize("backend", [*BACKENDS, "xla"])
@pytest.mark.parametrize("signature", [None, [tg.TensorSpec([None], tg.int64)]])
def test_the_program_counter_takes_a_batch_with_no_members(backend, signature):
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    f = tg.function(tg.batch(fib, backend=backend, stackless=False), signature, backend=backend)
    assert_close(f(np.arange(0)), np.arange(0))
    assert_close(f(np.arange(7)), np.array([0, 1, 1, 2, 3, 5, 8]))


@pytest.mark.parametrize("backend", [*BACKENDS, "xla"])
@each_strategy
def test_the_gradient_of_a_loop_takes_a_batch_with_no_members(backend, stackless):
    def halved(x):
        while x > 1:
            x = x / 2
        return x * x

    f = tg.batch(tg.grad(halved), backend=backend, stackless=stackless)
    assert_close(f(np.ones(0)), np.ones(0))
    assert_close(f(np.array([0.5, 3.0])), np.array([1.0, 0.375]))


def shrinking_rows(row, extra):
    while row.sum() > 1:
        row = row / 2
    return row[1:], tg.outer(row, tg.ones(extra)), row.sum()


@pytest.mark.parametrize("backend", [*BACKENDS, "xla", "tensorflow"])
def test_a_batch_with_no_members_has_the_same_shapes_however_it_was_traced(backend):
    f = tg.batch(shrinking_rows, (0, None), backend=backend)
    for members, width, extra in [(1, 2, 1), (2, 3, 2), (3, 4, 3), (0, 5, 4), (2, 6, 5)]:
        shapes = [y.shape for y in f(np.ones((members, width)), extra)]
        assert shapes == [(members, width - 1), (members, width, extra), (members,)]


@each_backend
def test_a_batch_that_a_mask_has_emptied_keeps_its_shapes(backend):
    def f(x, w):
        slope = tg.grad(lambda row: shrinking_rows(row * w, 2)[2])
        return tg.batch(slope)(x[x[:, 0] > 0]).sum(axis=0)

    staged = tg.function(f, [tg.TensorSpec([None, None]), tg.TensorSpec([None])], backend=backend)
    assert_close(staged(-np.ones((3, 4)), np.ones(4)), np.zeros(4))
    assert_close(staged(np.ones((3, 4)), np.ones(4)), np.full(4, 0.75))
    assert_close(tg.grad(lambda w: staged(-np.ones((3, 4)), w).sum())(np.ones(4)), np.zeros(4))


@each_backend
@pytest.mark.parametrize("shape", [(2, 0, 5), (0, 2, 5), (0, 0, 5)])
def test_nested_batches_with_no_members_keep_their_shapes(backend, shape):
    f = tg.function(tg.batch(tg.batch(tg.sin)), [tg.TensorSpec([None] * 3)], backend=backend)
    assert f(np.ones(shape)).shape == shape


@each_backend
@each_strategy
@pytest.mark.parametrize("depth", [1, 2])
def test_members_draw_their_own_numbers_on_a_path_that_raises(backend, stackless, depth):
    def member(x):
        if x > 0:
            raise KeyError(tg.random.integers((), 0, 2**62).item())
        return x

    def never_returns(x):
        raise KeyError(member(x))

    for f in (member, never_returns):
        for _ in range(depth):
            f = tg.batch(f, backend=backend, stackless=stackless)
        drawn = []
        for batched in (f, f.with_options(dry_run=True)):
            tg.random.seed(0)
            with pytest.raises(KeyError) as caught:
                batched(np.ones((2,) * depth))
            drawn.append(caught.value.args)
        assert drawn[0] == drawn[1]


@each_backend
@pytest.mark.parametrize("join", [tg.stack, tg.concat])
def test_joining_a_list_that_has_stayed_empty_raises(backend, join):
    def f(x, count):
        return join([x * i for i in range(count)])

    staged, x = tg.function(f, backend=backend), tg.ones(3)
    assert_close(staged(x, tg.asarray(2)), f(x, 2))
    for run in (f, staged):
        with pytest.raises(ValueError, match="need at least one array"):
            run(x, tg.asarray(0))


@each_backend
def test_the_angle_of_a_point_at_infinity_has_no_slope(backend):
    def angle(y, x):
        return tg.atan2(y, x).sum()

    y, x = tg.asarray([1.25, np.inf, -np.inf]), tg.asarray([-np.inf, 2.0, np.inf])
    for f in (angle, tg.function(angle, backend=backend)):
        slopes, curvatures = tg.jvp(tg.grad(f, (0, 1)), (y, x), (tg.ones_like(y), tg.ones_like(x)))
        np.testing.assert_array_equal([*slopes, *curvatures], np.zeros((4, 3)))


@each_backend
@pytest.mark.parametrize(
    "name", ["multiply", "divide", "remainder", "maximum", "hypot", "pow", "logaddexp", "atan2"]
)
def test_mixed_second_derivatives_at_special_values(backend, name):
    def f(a, b):
        return getattr(tg, name)(a, b).sum()

    def mixed(f):
        return tg.jvp(lambda b: tg.grad(f)(a, b), (b,), (tg.ones_like(b),))[1]

    values = [np.nan, np.inf, -np.inf, 0, 1, -1, 1.25]
    pairs = [(a, b) for a in values for b in values if a or b or name != "atan2"]  # Its pole.
    a, b = map(tg.asarray, np.transpose(pairs))
    assert_close(mixed(tg.function(f, backend=backend)), mixed(f))


LEVEL = tg.asarray(3)


@each_backend
@pytest.mark.parametrize(
    "test",
    [
        lambda: LEVEL in (0, 3),
        lambda: LEVEL not in [0, 3],
        lambda: 3 in [0, LEVEL],
        lambda: (LEVEL, 1) in [(3, 0), (3, 1)],
        lambda: LEVEL in range(5),
        lambda: (LEVEL, 1) == (3, 1),
        lambda: [LEVEL, 1] < [3, 0],
        lambda: bisect.bisect([1, 2, 5], LEVEL) == 2,
        lambda: [1, 3, 3].count(LEVEL) == 2,
        lambda: [1, 3, 3].index(LEVEL) == 1,
    ],
)
def test_a_container_compares_a_global_tensor(backend, test):
    def f(x):
        return x + 1 if test() else x - 1

    x = tg.asarray([1.0, 2.0])
    assert_close(tg.function(f, backend=backend)(x), f(x))
    assert_close(tg.batch(f, backend=backend)(x), f(x))


@each_backend
def test_a_stack_is_read_after_a_loop_that_only_reads_it(backend):
    swaps, weights = tg.Variable(0), tg.ones(8, tg.float32)

    def f(x, y, count):
        if swaps.value():
            x = y
        for _ in range(count):
            tg.broadcast_to(y, 8) @ weights  # Dead, but it keeps the gradient in reverse mode.
            x = tg.minimum(y, x)
        return x

    def member(x, y, count):
        return tg.grad(lambda x: (0, f(x, y, count)), has_aux=True)(x)[1]

    x, y = tg.asarray([[1.0, 3.0], [2.0, 2.0]], tg.float32)
    batched = tg.batch(member, (0, 0, None), backend=backend, stackless=False)
    with tg.GradientTape() as tape:
        tape.watch(x)
        result = batched(x, y, tg.asarray(2))
    assert_close(tape.gradient(result, x), np.float32([1, 0]))


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "bool"])
def test_a_staged_number_is_looked_for_in_a_range(dtype):
    def f(x, bounds):
        staged = range(bounds[0], bounds[1], bounds[2])
        return x[0] in staged, x[0] not in range(-300, 7, 3), 4 in staged, x.item() in range(0)

    compiled = tg.function(f, backend="numpy")
    for bounds in np.array([[0, 5, 1], [7, -3, -3], [4, 4, 1], [-1000, 1000, 4]]):
        for x in np.array([[0], [1], [3], [4], [4.5], [6], [7]]).astype(dtype):
            assert compiled(x, bounds) == f(x, bounds)


@each_backend
def test_a_rule_that_is_linear_on_the_path_taken_keeps_structural_zeros(backend):
    @tg.custom_gradient
    def scaled(a, way):
        def rule(weight):
            if way > 0:
                return tg.tanh(weight) * a, None
            return (weight * a if way < 0 else weight**3 * a), None

        return a, rule

    slope, x = tg.grad(lambda x, way: scaled(x, way)[0]), tg.asarray([2.0, np.inf])
    staged = tg.function(tg.grad(tg.function(lambda x, way: scaled(x, way)[0])), backend=backend)
    assert slope(x, tg.asarray(-1)).tolist() == [2, 0]
    for way in map(tg.asarray, (-1, 0, 1)):
        for f in (staged, tg.function(slope, backend=backend)):
            assert_close(f(x, way), slope(x, way))


@each_backend
def test_a_jump_that_nothing_reaches(backend):
    def f(x, count):
        for _ in range(count):
            for _ in range(count % 2):
                raise KeyError
                return x
            x *= x
        return x

    assert tg.function(f, backend=backend)(tg.asarray(2), tg.asarray(2)) == 16
