"""Arrays that staged code updates in place: arguments, outer ones, and those that it makes."""

import tracemalloc
import types

import numpy as np
import pytest
from staging.arrays.plain import BOTH, grid, history, like_plain

import tigon as tg
from tigon.staging.dispatch import search


@like_plain(backends=BOTH)
def test_update_of_an_argument():
    def advance(position, velocity, dt):
        position += velocity * dt

    position = np.zeros(3)
    return advance, [(position, np.ones(3), dt) for dt in (0.1, 0.2, 0.3, 0.4)]


@like_plain(backends=BOTH)
def test_second_name_sees_the_update():
    def f(x):
        y = x * 2
        z = y
        y += 1
        return z

    return f, [(grid(4),)]


@like_plain(plain_calls=1, backends=BOTH)
def test_views_write_through():
    def f(a, i):
        row, column, flat = a[i], a.T[1], a.reshape(-1)
        row *= 2
        column[::-1] += np.arange(len(column))
        flat[0] = row.sum()
        picked = a[[0, 1]]  # A copy.
        picked[:] = 0
        return a

    return f, [(grid(3, 4), np.int64(i)) for i in (0, 2, -1, 3)]


@like_plain(backends=BOTH)
def test_right_side_overlaps_left():
    def f(a):
        a[1:] += a[:-1]
        a[:] = a[::-1]

    return f, [(grid(n),) for n in (5, 300, 7, 9)]


@like_plain(backends=BOTH)
def test_arguments_share_memory():
    def shift(out, source):
        for i in range(len(out)):
            out[i] = source[i] + 1

    a, b = np.zeros(6), np.zeros(6)
    return shift, [(np.zeros(5), np.zeros(5)), (a[1:], a[:-1]), (b[:5], b[:5])]


@like_plain(backends=BOTH)
def test_strided_and_fortran_arguments():
    def f(a):
        a[0, :] = a[1, :] ** 2

    return f, [(grid(4, 6)[::2, ::2],), (np.asfortranarray(grid(2, 3)),)]


@like_plain(backends=BOTH)
def test_buffers_swap_in_a_loop():
    def diffuse(u, spare, tolerance):
        change = np.float64(1)
        while change > tolerance:
            spare[1:-1] = (u[2:] + u[:-2]) / 2
            change = np.abs(spare[1:-1] - u[1:-1]).max()
            u, spare = spare, u
        return change

    return diffuse, [
        (np.arange(9.0) ** 2, np.arange(9.0) ** 2, np.float64(t)) for t in (3, 0.7, 0.1)
    ]


@like_plain(backends=BOTH)
def test_array_chosen_by_a_branch():
    def f(left, right, x):
        side = left if x < 0 else right
        side[0] += x

    left, right = np.zeros(2), np.zeros(2)
    return f, [(left, right, np.float64(x)) for x in (-1, 2, -3)]


@like_plain(backends=BOTH)
def test_recursion_updates_a_slice():
    def quicksort(a):
        if len(a) < 2:
            return
        last = 0
        for i in range(1, len(a)):
            if a[i] < a[0]:
                last += 1
                a[i], a[last] = a[last], a[i]
        a[0], a[last] = a[last], a[0]
        quicksort(a[:last])
        quicksort(a[last + 1 :])

    return quicksort, [(grid(40),)]


@like_plain(backends=BOTH)
def test_out_and_at():
    def f(x, index, out):
        np.multiply(x, 2, out=out)
        np.add.at(out, index, 1.0)
        out[index] += 1  # Once for an index that repeats.
        out[out > 2] = 2
        out.sort()

    return f, [(grid(6), np.array([0, 0, 3]), np.empty(6))]


@like_plain(plain_calls=1, backends=BOTH)
def test_assignment_casts():
    def f(counts, x):
        counts[:] = x * 10
        counts += x  # NumPy refuses this cast.

    return f, [(np.zeros(3, np.int32), grid(3))]


@like_plain(plain_calls=1, backends=BOTH)
def test_writes_before_an_error_stay():
    def f(a, index):
        for i in index:
            a[i] = 1

    return f, [(np.zeros(4), np.array([0, 2, 9, 1]))]


@like_plain(backends=BOTH)
def test_read_only_argument():
    def f(a):
        a[0] = 1

    return f, [(np.zeros(3),), (np.broadcast_to(0.0, (3,)),)]


@like_plain(backends=BOTH)
def test_arrays_of_an_object():
    class Particles:
        def __init__(self):
            self.position, self.velocity = grid(5, 2), grid(5, 2)[::-1].copy()

        def step(self, dt):
            self.position += dt * self.velocity
            self.velocity[np.abs(self.position) > 1] *= -1

    particles = Particles()
    return Particles.step, [(particles, 0.5)] * 3


@like_plain(backends=BOTH)
def test_arrays_made_inside():
    def edit_distance(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
        table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                diagonal = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
                table[i, j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, diagonal)
        return table[-1, -1], np.array([table.max(), table.min()])

    return edit_distance, [(np.arange(n) % 3, np.arange(n + 2) % 4) for n in (3, 9, 30, 31)]


@like_plain()
def test_a_step_that_is_known_only_at_run_time():
    def sieve(n):
        is_prime = np.ones(n, bool)
        is_prime[:2] = False
        for p in range(2, n):
            if is_prime[p]:
                is_prime[p * p :: p] = False
        return is_prime, is_prime[::-n]

    return sieve, [(30,), (7,)]


@like_plain()
def test_an_array_that_is_replaced_on_some_paths():
    def f(u, n):
        for _ in range(n):
            u[0] += 1  # The caller's, on the first trip only.
            u = u * 2
        u[1] = 5
        return u

    return f, [(grid(3), n) for n in (0, 1, 3)]


@like_plain()
def test_a_constant_that_is_chosen_and_then_written():
    def f(x):
        array = np.zeros(2)
        chosen = array if x > 0 else np.ones(2)
        array[0] = 5
        return chosen

    return f, [(1.0,), (-1.0,)]


@like_plain()
def test_a_branch_that_returns_an_argument_which_it_has_written():
    def f(u):
        if u[0] > 0:
            return u * 2
        u[1] = 9
        return u

    return f, [(np.ones(2),), (-np.ones(2),)]


@like_plain(plain_calls=2)
def test_two_names_that_a_loop_gives_one_new_array():
    def f(x, n):
        a, b = x * 2, x * 3
        for _ in range(n):
            a[0] += b[0]
            a = b = a + 1
        return a.sum() + b.sum()

    return f, [(grid(3), np.int64(n)) for n in (0, 3)]


@like_plain(plain_calls=1)
def test_a_list_that_holds_one_array_many_times():
    def f(x):
        states = []
        while x[0] < 3:
            x += 1
            states.append(x)
        return np.array(states)

    return f, [(np.zeros(2),)]


@like_plain()
def test_functions_that_write():
    def f(a, b, index):
        np.fill_diagonal(a, b[:2])
        np.copyto(b, a[1], where=a[0] > 0)
        np.put(a, index, [7, 8])
        np.putmask(b, b < 0, [1, 2, 3])
        np.place(a, a < -1, b)
        np.put_along_axis(a, index[:, None] % 3, -1, axis=1)
        np.subtract.at(b, index % 3, 0.5)
        np.maximum.at(a, (index % 3, 0), b)
        np.sum(a, axis=0, out=b)
        np.negative(a, a, where=a > 1)
        np.nan_to_num(b, copy=False)
        a.flat[::4] = 0
        b[:1].fill(a.max())
        return np.clip(a, 0, 1, out=a)

    return f, [(grid(3, 3), grid(3, seed=1), np.array([1, 1, 5]))]


@like_plain(plain_calls=3)
def test_scalars_are_checked_as_they_are_stored():
    def f(a, x):
        a[0] = x[0]

    values = (2.7, 300.0, np.nan, 300)
    return f, [(np.zeros(1, np.int8), np.array([value])) for value in values]


@like_plain()
def test_outer_arrays():
    small, large = np.zeros(3), np.zeros(100)
    state = types.SimpleNamespace(rows={"a": large[10:13]})

    def f(x):
        small[0] += x
        large[::10] += small[0]
        state.rows["a"] *= 2
        return large[9:14].copy(), small

    return f, [(1.0,), (2.0,), (3.0,)]


@like_plain()
def test_one_array_under_two_names():
    def f(a, b):
        a += 1
        return b.sum(), a is b

    same = np.zeros(3)
    return f, [(np.zeros(3), np.zeros(3)), (same, same), (np.zeros(3), same)]


def test_function_makes_the_same_updates_and_gives_tensors():
    @tg.function(backend="numpy")
    def f(x):
        x += 1
        return x, x.at[0].set(5)

    array, tensor = np.zeros(2), tg.zeros(2)
    for x in (tensor, array, tensor, array):
        results = f(x)
        assert all(type(result) is tg.Tensor for result in results)
    assert (array.tolist(), tensor.tolist(), results[1].tolist()) == ([2, 2], [0, 0], [5, 2])


def test_an_input_signature_leaves_an_array_mutable():
    def f(x):
        x += 1

    array = np.zeros(2)
    tg.function(f, [tg.TensorSpec([None])], backend="numpy")(array)
    assert array.tolist() == [1, 1]


def test_one_element_of_a_large_array_needs_no_copy():
    @tg.jit(backend="numpy")
    def store(a, i, x):
        a[i] += x

    large = np.zeros(1 << 22)
    store(large, 1, 1.0)
    tracemalloc.start()
    try:
        store(large, -1, 2.0)
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 100
    finally:
        tracemalloc.stop()
    assert (large[1], large[-1], large.sum()) == (1, 2, 3)


def test_a_library_sees_what_the_function_has_written():
    pandas, values = pytest.importorskip("pandas"), np.zeros(40)
    series = pandas.Series(values, copy=False)

    @tg.jit(backend="numpy")
    def f(x):
        values[0] += x
        return series.sum()

    assert [f(1.0), f(2.0)] == [1, 3]


def test_a_function_that_updates_an_outer_array_cannot_be_saved(tmp_path):
    outer = np.zeros(2)

    def f(x):
        outer[:] = x

    with pytest.raises(tg.StagingError, match="updates a NumPy array from outside"):
        tg.save(tg.function(f).get_concrete_function(np.zeros(2)), tmp_path / "f.tigon")


@like_plain(plain_calls=1)
def test_a_ufunc_at_on_a_read_only_array():
    frozen = np.ones(3)
    frozen.flags.writeable = False
    return lambda a: np.add.at(a, 0, 1.5), [(frozen,)]


@like_plain(plain_calls=2)
def test_an_update_of_what_may_be_read_only():
    def f(u, v):
        (u if u[0] > 0 else v).fill(2)

    return f, [(np.full(3, sign), np.broadcast_to(1.0, 3)) for sign in (1.0, -1.0)]


@like_plain(plain_calls=1)
def test_an_argument_is_appended_in_a_loop():
    log = []

    def f(u, trips):
        for _ in range(trips):
            log.append(u)
        return u, log

    return f, [(grid(3), np.int64(2))]


@like_plain()
def test_a_recursion_writes_through_a_view_with_run_time_bounds():
    def spread(x, k):
        if k > 0:
            x[k % len(x)] += x[0]
            spread(x, k - 1)

    return lambda a, k: spread(a[k % 3 :][:4], k), [(grid(9), np.int64(k)) for k in (5, 1)]


@like_plain(plain_calls=3)
def test_numpy_reads_what_it_has_overwritten():
    def f(a, row, column):
        a[row, :] = a[:, column]
        a[3, row:] = a[row:, 3][: 4 - row] * 1
        a.ravel()[column:12:2][:4] = a[2][::-1]

    pairs = [(1, 2), (2, 2), (0, 1), (3, 0), (1, 1)]
    return f, [(grid(4, 4), np.int64(row), np.int64(column)) for row, column in pairs]


def test_a_refused_cast_names_its_ufunc():
    def centre(x):
        x -= x.mean()

    for f in (centre, lambda x: np.subtract(x, 0.5, out=x)):
        with pytest.raises(TypeError, match="ufunc 'subtract'"):
            tg.jit(f, backend="numpy")(np.arange(4))


@like_plain(backends=BOTH)
def test_scalars_of_two_dtypes_keep_their_own():
    def f(cells):
        new, n = np.zeros_like(cells), len(cells)
        for i in range(n):
            around = cells[i - 1] + cells[(i + 1) % n]
            new[i] = around == 2 or (cells[i] and around == 1)
        middle = cells[0] if new[1] else (cells[0] - cells[1]) / 2
        return new, middle * 3

    rows = np.random.default_rng(0).integers(0, 2, (6, 400), np.int8)
    return f, [(row,) for row in rows]


@like_plain(backends=BOTH)
def test_a_tensor_picks_one_of_several_arrays_of_different_lengths():
    def walk(links, node):
        neighbours, total = [np.flatnonzero(row > 0) for row in links], 0
        for _ in range(100):
            for other in neighbours[node]:
                total += other
            node = total % len(links) - 2
        return total, [links[0, :1], links[1], links[2, :2]][total % 3].sum()

    return walk, [(grid(4, 4, seed=n), n) for n in (0, 1, 4)]


def test_a_write_reaches_the_array_that_a_tensor_has_picked():
    def case():
        def f(a, b, i):
            [a, b][i[0]][-1] = 9
            return a.sum()

        return f, [(grid(2), grid(3), np.array([i])) for i in (0, 1, 2)]

    assert history(case, tg.jit(backend="numpy")) == history(case, lambda f: f)


def test_a_loop_over_arrays_of_known_sizes_keeps_those():
    def network(weights, x):
        for i in range(len(weights)):
            x = np.tanh(np.sin(weights[i] @ x) + np.cos(weights[i] @ x))
        return x

    weights, f = [grid(n + 2, n + 1) for n in range(70)], tg.jit(network, backend="numpy")
    assert np.allclose(f(weights, grid(1)), network(weights, grid(1)))
    assert "cond" not in f.explain()


def test_many_new_arrays_take_few_traces(monkeypatch):
    def powers(x):
        a = np.empty(50)
        b = np.empty(50)
        c = np.zeros(50)
        d = np.ones(50)
        a[0], b[1], c[2], d[3] = x, x**2, x**3, x**4
        return a[0] + b[1] + c.sum() + d.sum()

    traces, trace_once = [], search.trace_once
    monkeypatch.setattr(search, "trace_once", lambda *x: traces.append(1) or trace_once(*x))
    assert tg.jit(powers, backend="numpy")(2.0) == powers(2.0) and len(traces) == 2


@like_plain()
def test_a_new_array_whose_values_python_needs_stays_a_constant():
    def f(a):
        out = np.zeros(2)
        axes = np.zeros(50, int)
        out[0], axes[7] = a[0, 0], 1
        return out, a.sum(axis=axes[7])

    return f, [(grid(2, 3),)]
