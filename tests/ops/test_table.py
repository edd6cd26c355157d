"""Takes every op through every way of running it.

Rows are staged and batched in groups, as one function each, since compiling is what takes time.
`TIGON_EXHAUSTIVE=1` adds the slower combinations: see `choose`.
"""

import inspect
import os
import warnings

import numpy as np
import pytest
from ops import array_rows, learning_rows, science_rows
from ops.cases import LAYOUTS

import tigon as tg
from tigon.backends.native.lower.kernels.table import LOWERINGS
from tigon.core import tree
from tigon.core.primitive import PRIMITIVES

ROWS = array_rows.ROWS + science_rows.ROWS + learning_rows.ROWS
# These reach every native kernel that depends on shapes. The other rows are written over them.
BASIC = array_rows.ROWS + science_rows.PRODUCTS
MEMBERS = 5  # Not a whole gang, so that some lanes are idle.

each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def choose(names, *, basic, others, slower):
    """Parametrise over groups of rows, and over the settings that each kind of row usually gets."""
    if os.environ.get("TIGON_EXHAUSTIVE") == "1":
        basic = others = list(dict.fromkeys(basic + others + slower))
    groups = [
        pytest.param(rows[n : n + 12], *setting, id="-".join(map(str, [rows[n].name, *setting])))
        for rows, settings in ((BASIC, basic), (ROWS[len(BASIC) :], others))
        for n in range(0, len(rows), 12)
        for setting in settings
    ]
    return pytest.mark.parametrize(f"rows, {names}", groups)


def leaves(result):
    return tree.flatten(result)[0]


def assert_same(got, expected, what, tolerance=1e-10):
    for a, b in zip(leaves(got), leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), what
        if b.dtype.kind not in "fc":
            np.testing.assert_array_equal(a, b, err_msg=what)
            continue
        error = max(tolerance, 100 * np.finfo(b.dtype).eps)
        np.testing.assert_allclose(a, b, rtol=error, atol=error, err_msg=what)


def eagerly(f, args):
    return f(*map(tg.asarray, args))


@each_row
def test_value(row):
    for layout in row.layouts if row.reference else ():
        args = row.arguments(layout)
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = row.reference(*args)
        except (ValueError, IndexError) as error:
            assert layout not in ("small", "large")
            with pytest.raises(type(error)):
                eagerly(row.ours, args)
        else:
            assert_same(eagerly(row.ours, args), expected, layout)


def has_derivative(x):
    return x.dtype.kind in "fc"


def is_differentiable(row):
    return row.order > 0 and any(map(has_derivative, row.arguments("small")))


def of_floats(f, args):
    """`f` from its floating-point arguments to its floating-point results, and those arguments."""

    def restricted(*floats):
        remaining = iter(floats)
        results = f(*[next(remaining) if has_derivative(x) else x for x in args])
        return [y for y in leaves(results) if has_derivative(y)]

    return restricted, [x for x in args if has_derivative(x)]


def pattern(x, phase):
    """Arbitrary values of the type of `x`, made by code that can be staged."""
    # The product is exact, so a fused multiply-add gives staged code the same angles as eager.
    angles = tg.reshape(tg.arange(x.size), x.shape) * 2.375 + phase
    return tg.astype(
        tg.cos(angles) + (1j * tg.sin(3 * angles) if x.dtype.kind == "c" else 0), x.dtype
    )


def patterns(xs, phase):
    return [pattern(x, phase + number) for number, x in enumerate(xs)]


def pairing(cotangents, tangents):
    terms = [tg.real(tg.sum(c * t)) for c, t in zip(cotangents, tangents, strict=True)]
    return sum(terms, tg.zeros(()))


def forward(f):
    return lambda *xs: tg.jvp(f, xs, patterns(xs, 0.3))[1]


def backward(f):
    def weighed(*xs):
        ys = f(*xs)
        return pairing(patterns(ys, 0.7), ys)

    return lambda *xs: list(tg.grad(weighed, range(len(xs)))(*xs))


def check_both_modes(f, xs, what):
    directions, step = patterns(xs, 0.3), 1e-6
    above, below = (
        f(*[x + sign * step * d for x, d in zip(xs, directions, strict=True)]) for sign in (1, -1)
    )
    slopes = [(a - b) / (2 * step) for a, b in zip(above, below, strict=True)]
    tangents = forward(f)(*xs)
    assert_same(tangents, slopes, f"forward mode, {what}", 2e-6)
    expected = pairing(patterns(slopes, 0.7), tangents)
    assert_same(pairing(backward(f)(*xs), directions), expected, f"reverse mode, {what}", 1e-9)


@pytest.mark.parametrize("row", [*filter(is_differentiable, ROWS)], ids=lambda row: row.name)
def test_derivatives(row):
    f, xs = of_floats(row.ours, list(map(tg.asarray, row.arguments("small"))))
    check_both_modes(f, xs, "first order")
    if row.order > 1:
        check_both_modes(forward(f), xs, "of forward mode")
        check_both_modes(backward(f), xs, "of reverse mode")


def with_derivatives(row):
    def run(*args):
        f, xs = of_floats(row.ours, args)
        return row.ours(*args), forward(f)(*xs), backward(f)(*xs)

    return run if is_differentiable(row) else row.ours


def together(functions, counts):
    """One function of all the rows' arguments."""

    def run(*args):
        remaining = iter(args)
        return [
            f(*[next(remaining) for _ in range(n)]) for f, n in zip(functions, counts, strict=True)
        ]

    return run


def runnable(row, layout):
    if layout not in row.layouts:
        return False
    try:
        eagerly(row.ours, row.arguments(layout))
    except (ValueError, IndexError):
        return False  # So does the reference, as `test_value` shows.
    return True


def check_staged(rows, functions, layout, staged):
    args = [row.arguments(layout) for row in rows]
    results = staged(*[x for own in args for x in own])
    for row, f, own, got in zip(rows, functions, args, results, strict=True):
        assert_same(got, eagerly(f, own), f"{row.name}, {layout}")


@choose(
    "backend, layout, derivatives",
    basic=[("numpy", "small", True), ("native", "small", False)],
    others=[("numpy", "small", True), ("native", "small", False)],
    slower=[("native", "small", True), ("native", "large", True), ("native", "no rows", False)],
)
def test_staged(rows, backend, layout, derivatives):
    rows = [row for row in rows if runnable(row, layout)]
    functions = [with_derivatives(row) if derivatives else row.ours for row in rows]
    run = together(functions, [len(row.args) for row in rows])
    check_staged(rows, functions, layout, tg.function(run, backend=backend))


def open_signature(row):
    for arg, x in zip(row.args, row.arguments("small"), strict=True):
        dims = [None if c.isalpha() else int(c) for c in arg.letters]
        yield tg.TensorSpec(dims, x.dtype)


@choose(
    "backend, derivatives",
    basic=[("native", False)],
    others=[("numpy", False)],
    slower=[("numpy", True)],
)
def test_run_time_dimensions(rows, backend, derivatives):
    """One trace takes every layout: large, ragged and empty ones too."""
    functions = [with_derivatives(row) if derivatives else row.ours for row in rows]
    signature = [spec for row in rows for spec in open_signature(row)]
    run = together(functions, [len(row.args) for row in rows])
    staged = tg.function(run, signature, backend=backend)
    for layout in LAYOUTS:
        layouts = [layout if runnable(row, layout) else "small" for row in rows]
        args = [row.arguments(own) for row, own in zip(rows, layouts, strict=True)]
        results = staged(*[x for own in args for x in own])
        for row, f, own, got in zip(rows, functions, args, results, strict=True):
            assert_same(got, eagerly(f, own), f"{row.name}, {layout}", 1e-8)
    assert staged.trace_count == 1


def summarised(f):
    """For a ragged op: something of a fixed shape that depends on every element and its place."""
    return lambda *args: [tg.sum(y * pattern(y + 0.0, 0.1)) for y in leaves(f(*args))]


@choose(
    "backend, shared",
    basic=[("native", None), ("numpy", 0), ("numpy", -1)],
    others=[("numpy", None), ("numpy", 0), ("numpy", -1)],
    slower=[("native", 0), ("native", -1)],
)
def test_batched(rows, backend, shared):
    """`shared` is the argument of each row that all members have in common, if any."""
    rows = [row for row in rows if shared is None or len(row.args) > 1]
    # One ragged op makes all that is batched with it run member by member.
    for kind in (False, True):
        if chosen := [row for row in rows if row.ragged == kind]:
            check_batched(chosen, shared, backend)


def check_batched(rows, shared, backend):
    functions = [summarised(row.ours) if row.ragged else row.ours for row in rows]
    members, stacked, axes = [], [], []
    for row in rows:
        args = [row.arguments("small", member) for member in range(MEMBERS)]
        for number in range(len(row.args)):
            is_shared = shared is not None and number == shared % len(row.args)
            for own in args if is_shared else ():
                own[number] = args[0][number]
            stacked.append(
                args[0][number] if is_shared else np.stack([own[number] for own in args])
            )
            axes.append(None if is_shared else 0)
        members.append(args)
    run = together(functions, [len(row.args) for row in rows])
    results = tg.batch(run, tuple(axes), backend=backend)(*stacked)
    for row, f, args, got in zip(rows, functions, members, results, strict=True):
        columns = zip(*[leaves(eagerly(f, own)) for own in args], strict=True)
        assert_same(got, [np.stack(column) for column in columns], row.name)


def public_functions():
    for prefix in ("", "linalg.", "fft.", "special.", "nn.", "random."):
        module = getattr(tg, prefix[:-1]) if prefix else tg
        for name in module.__all__:
            value = getattr(module, name)
            home = getattr(value, "__module__", "")
            if callable(value) and not inspect.isclass(value) and (prefix or "tigon.ops" in home):
                yield prefix + name, value


# These compute no tensor, or run other ops. They have tests of their own.
NOT_OPS = {"broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type"}
NOT_OPS |= {"__array_namespace_info__", "random.seed", "execute", "list_ops"}
NOT_OPS |= {"tree_leaves", "tree_map"}


def test_every_function_has_a_row():
    assert set(dict(public_functions())) - {row.name.split()[0] for row in ROWS} == NOT_OPS


def test_every_function_has_its_own_docstring():
    functions = public_functions()
    assert [name for name, f in functions if f.__doc__ in (None, type(f).__doc__)] == []


def array_primitives():
    """Those with a kernel, but for the ops that users define."""
    return {name: p for name, p in PRIMITIVES.items() if p.numpy is not None and not p.foreign}


# Only staging and the transforms make these, and their tests cover them.
IR_ONLY = {
    "const",
    "dim",
    "loosen",
    "effect",
    "assigned",
    "new_stack",
    "reserve",
    "bitcast",
}


def test_the_rows_reach_every_primitive():
    reached = {"gamma_slope"}  # In test_random.py.
    with tg.op_callback(lambda name, *_: reached.add(name)):
        for row in ROWS:
            f, xs = of_floats(row.ours, list(map(tg.asarray, row.arguments("small"))))
            (forward(forward(f)) if is_differentiable(row) and row.order > 1 else f)(*xs)
    assert set(array_primitives()) - reached == IR_ONLY


HOST_CALLS = {"effect", "gamma_slope", "complete_singular_basis"}
EXPANDED = {"cofactors", "pinv"}


def test_every_primitive_is_compiled_or_is_a_host_call_on_purpose():
    without_kernel = {name for name, p in array_primitives().items() if p not in LOWERINGS}
    assert without_kernel == HOST_CALLS | EXPANDED


def test_every_primitive_can_be_batched():
    assert {name for name, p in array_primitives().items() if p.batch is None} == {"const", "dim"}
