"""Which results share memory with their operands, against NumPy."""

import runpy

import numpy as np
import pytest
from staging.arrays.plain import grid, history, like_plain

import tigon as tg

VIEWS = """
    a[1] ; a[i] ; a[:, -1] ; a[..., None] ; a[None, i, ::-2] ; a[i:, : i + 1] ; a[1:][i - 1][1:]
    a[i, 0, ...] ; a.T ; a.T[1:, i] ; a.swapaxes(0, 1) ; a.mT ; np.moveaxis(a[None], 0, -1)
    np.flip(a, 1) ; np.rot90(a) ; np.expand_dims(a, 1) ; a[:1].squeeze() ; np.atleast_3d(a)
    a.reshape(2, -1) ; a.reshape(i + 1, -1)[1] ; a.ravel()[::5] ; a[1:].ravel() ; a[:, 1:].ravel()
    a.T.ravel() ; a.T.reshape(-1) ; a[:, ::2].reshape(-1) ; a[:, 1:].reshape(-1) ; a.flatten()
    np.asarray(a) ; np.asarray(a, np.float32) ; np.array(a) ; np.ascontiguousarray(a.T) ; a.copy()
    a.astype(float, copy=False) ; a.astype(float) ; a.real ; a.conj() ; a.view() ; +a ; a[[0, 1]]
    a[a > 0] ; a[np.array(1)] ; a.flat[1:3] ; np.split(a, 3)[1] ; np.array(a, copy=None)
    np.einsum("ij->ji", a) ; (a.T * 2).T.ravel() ; a.ravel("F") ; np.diff(a, 0)
"""


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("text", [x.strip() for x in VIEWS.strip().replace("\n", ";").split(";")])
def test_a_write_reaches_just_what_it_does_in_numpy(text, layout, tmp_path):
    (path := tmp_path / "view.py").write_text(f"import numpy as np\ndef view(a, i): return {text}")
    view = runpy.run_path(str(path))["view"]

    def case():
        def f(a, i):
            v = view(a, i)
            v += 1
            before = v.copy()
            a *= 2
            return before, v

        return f, [(np.array(grid(3, 4), order=layout), np.int64(1))]

    assert history(case, tg.jit(backend="numpy")) == history(case, lambda f: f)


@like_plain()
def test_results_that_are_views_of_each_other():
    def f(x):
        made, constant = x * 2, np.zeros((2, 2))
        return made, made[::-1], constant, constant.T[1], x[1:]

    return f, [(grid(3),), (grid(3),)]


@like_plain()
def test_a_view_of_a_small_outer_array_that_a_branch_chooses():
    table = grid(4)

    def f(x):
        return table[:2] if x[0] > 0 else x * 2, table.sum()

    return f, [(np.ones(2),), (-np.ones(2),), (np.ones(2),)]


@like_plain()
def test_the_shape_is_assigned():
    def f(x):
        y = x * 2
        y.shape = 2, -1
        return y[1]

    return f, [(grid(4),)]


@like_plain()
def test_a_loop_leaves_a_name_on_a_row_that_it_writes():
    def f(u, table, trips):
        table = table * 2
        for _ in range(trips):
            for row in table:
                row[-1] += 1
                u = table[0]
        return u + table[1]

    return f, [(grid(3), grid(3, 3), np.int64(trips)) for trips in (0, 2)]
