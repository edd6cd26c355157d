"""`jit` returns what the plain function does, and takes numbers and outer arrays as inputs."""

import pickle
import sys
import types

import numpy as np
import pytest
from staging.arrays.plain import grid, like_plain

import tigon as tg
from tigon.backends.interpreter import pipeline_for
from tigon.graph.ir import all_nodes


@like_plain()
def test_each_result_has_its_plain_type():
    def f(x, n):
        kinds = isinstance(x * 2, np.ndarray), isinstance(x[0], np.float64), np.isscalar(x.sum())
        scalars = x[0], x.argmax(), x[0] > 0, float(x[0]), n + 1, np.sqrt(n), round(x[1] / 3, 2)
        return x * n, np.where(n > 0, 1.0, 2.0), [x[i] for i in range(n)], kinds, *scalars

    return f, [(grid(3), 2), (grid(3), 0)]


@like_plain()
def test_a_numpy_integer_repeats_a_list():
    return lambda x: [1.0] * (x > 0).sum(), [(np.ones(3),), (-np.ones(3),)]


@pytest.mark.parametrize("stage", [tg.jit, tg.function])
def test_what_is_stored_or_appended_stays_numpys(stage):
    log = []

    def f(state, x):
        state.mean = x.mean()
        if x[0] > 0:
            state.last = x * 2
            log.append((x.sum(), x + 1))

    state = types.SimpleNamespace(last=np.zeros(2))
    stage(f, backend="numpy")(state, np.ones(2))
    kinds = [type(value) for value in (state.mean, state.last, *log[0])]
    assert kinds == [np.float64, np.ndarray] * 2 and state.last.flags.writeable


@like_plain(plain_calls=1)
def test_numpy_is_asked_to_raise():
    def f(x):
        with np.errstate(invalid="raise"):
            return np.log(x)

    return f, [(np.ones(2),), (-np.ones(2),)]


def test_numpy_is_asked_to_raise_around_the_call():
    f = tg.jit(lambda x: 1 / x, backend="numpy")
    assert np.isinf(f(np.zeros(1)))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        f(np.zeros(1))


def test_a_tensor_gives_a_tensor():
    assert type(tg.jit(lambda x, y: x + y, backend="numpy")(tg.ones(2), np.ones(2))) is tg.Tensor


def test_numbers_are_inputs_unless_their_values_are_needed():
    f = tg.jit(lambda x, axis, keep, scale, n: x.sum(axis)[: n + keep] * scale, backend="numpy")
    for n in range(5):
        assert np.array_equal(f(grid(3, 4), 1, True, n / 2, n), grid(3, 4).sum(1)[: n + 1] * n / 2)
    assert f.trace_count == 1
    assert f(grid(3, 4), 0, True, 1.0, 9).shape == (4,)


def test_a_large_outer_array_is_an_input_and_a_loop_over_it_a_loop():
    observations = grid(1000)

    def total(x):
        result = 0.0
        for y in observations:
            result += (y - x) ** 2
        return result

    f = tg.jit(total, backend="numpy")
    for _ in range(3):
        observations += 1
        assert np.isclose(f(0.5), total(0.5))
    assert f.trace_count == 1 and len(f.explain()) < 10_000


def test_an_outer_array_whose_values_python_needs():
    order, names = np.arange(40), [str(n) for n in range(40)]
    f = tg.jit(lambda x: (names[order[3]], x + 1), backend="numpy")
    assert f(1) == ("3", 2)
    order[3] = 7
    assert f(1) == ("7", 2)


def test_code_that_was_written_for_numba(monkeypatch):
    class Dispatcher:
        def __init__(self, f):
            self.py_func = f

    numba = types.ModuleType("numba")
    numba.prange, numba.core = type("prange", (), {}), types.SimpleNamespace()
    numba.core.dispatcher = types.SimpleNamespace(Dispatcher=Dispatcher)
    monkeypatch.setitem(sys.modules, "numba", numba)

    @Dispatcher
    def double(a, i):
        a[i] *= 2

    @Dispatcher
    def f(a):
        for i in numba.prange(len(a)):
            double(a, i)

    array = np.ones(3)
    tg.jit(f, backend="numpy")(array)
    assert array.tolist() == [2, 2, 2]


def test_numbas_scalar_types_are_dtypes(monkeypatch):
    integer = type("Integer", (), {"__module__": "numba.core.types.scalars", "name": "int16"})()
    monkeypatch.setitem(sys.modules, "numba", types.ModuleType("numba"))

    def f(a):
        made = np.ones(2, integer), np.zeros_like(a, dtype=integer)
        return *made, a.astype(integer), np.ones(2).astype(integer)

    assert [each.dtype for each in tg.jit(f, backend="numpy")(np.ones(3))] == [np.int16] * 4


def test_numbas_typed_containers_are_left_to_python(monkeypatch):
    typed = types.ModuleType("numba.typed")
    typed.List = type("List", (list,), {"__module__": "numba.typed.typedlist"})
    monkeypatch.setitem(sys.modules, "numba.typed", typed)
    f = tg.jit(lambda a: len(typed.List(a)), backend="numpy")
    with pytest.warns(tg.RetracingWarning, match="typed containers"):
        assert [f(np.ones(3)) for _ in range(8)] == [3] * 8


def test_numpys_functions_cost_no_guards():
    f = tg.jit(lambda a: np.sum(np.cumsum(a)), backend="numpy")
    assert f(np.ones(3)) == 6 and "__doc__" not in f.explain()


def test_a_loop_that_writes_many_elements_is_not_unrolled():
    def spread(a, x):
        for i in range(60):
            a[i] = x

    array, f = np.zeros(60), tg.jit(spread, backend="numpy")
    f(array, 2.0)
    assert (array == 2).all() and f.explain().count("= scatter") <= 2


def test_it_pickles():
    assert pickle.loads(pickle.dumps(tg.jit(np.cumsum, backend="numpy")))(np.ones(2))[1] == 2


def test_deep_nests_of_short_loops_are_traced_a_few_times():
    def nest(a):
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    for m in range(3):
                        for n in range(3):
                            for p in range(3):
                                a[i + j, k + m] += a[n, p] * 0.001

    staged, plain, f = grid(5, 5), grid(5, 5), tg.jit(nest, backend="numpy")
    f(staged)
    nest(plain)
    assert np.allclose(staged, plain) and f.explain().count("scatter") < 3**6 / 2


def through_a_view(x):
    a = x.copy()
    inner = a[1:]
    inner += 1
    return a


def through_a_helper(x):
    def halve(v):
        v *= 0.5

    halve(a := x * 3)
    return a


def through_rows(x):
    for row in (a := x.reshape(-1, 1) * 2):
        row -= 1
    return a


@pytest.mark.parametrize("f", [through_a_view, through_a_helper, through_rows])
def test_an_update_that_a_tensor_would_lose_is_refused(f):
    compiled, x = tg.jit(f, backend="numpy"), np.arange(3.0)
    np.testing.assert_array_equal(compiled(x), f(x))
    with pytest.raises(tg.StagingError, match=r"(?s)would be lost.*np\.array\(x\)"):
        compiled(tg.asarray(x))


def test_an_update_of_a_tensor_that_is_read_later_is_kept():
    def f(x):
        total, count = x, x.sum()
        for _ in range(3):
            x = total * 2
            total += x
        count += 1
        return x

    x = tg.arange(3.0)
    np.testing.assert_array_equal(tg.jit(f, backend="numpy")(x), f(x))


@pytest.mark.parametrize(
    "use",
    [
        np.array,
        np.stack,
        np.mean,
        lambda xs: np.array(xs, np.float32),
        lambda xs: np.array(xs[7:-3]),
        lambda xs: np.convolve(xs, [1.0, 2.0]),
    ],
)
@pytest.mark.parametrize("is_slope", [False, True])
def test_an_array_of_what_a_long_loop_appends_compiles_in_a_fixed_size(use, is_slope):
    def nodes_for(trips):
        def f(rate):
            x, xs = np.float64(0.3), []
            for _ in range(trips):
                x = rate[0] * x * (1 - x)
                xs.append(x)
            return np.sum(use(xs) ** 2)

        compiled, rate = tg.jit(tg.grad(f) if is_slope else f, backend="numpy"), np.array([2.5])
        slope = (f(rate + 1e-2) - f(rate - 1e-2)) / 2e-2
        np.testing.assert_allclose(compiled(rate), slope if is_slope else f(rate), 1e-3)
        traced = compiled.get_concrete_function(rate)._traced.callee.function
        return len(list(all_nodes(pipeline_for(False).run(traced))))

    assert nodes_for(600) == nodes_for(300)


@pytest.mark.parametrize(
    "change",
    [list.reverse, lambda xs: xs.pop(40), lambda xs: xs[40].fill(9), lambda xs: xs.append(xs[0])],
)
def test_an_array_of_such_a_list_shows_later_changes(change):
    def f(x):
        xs = []
        for _ in range(100):
            x = np.sin(x) + 0.1
            xs.append(x)
        change(xs)
        return np.array(xs)

    x = np.array([0.5, 2.0])
    np.testing.assert_allclose(tg.jit(f, backend="numpy")(x), f(x))
