"""`custom_gradient`, eagerly, staged and batched."""

from functools import partial

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg

MODES = [None, *BACKENDS]


def staged(f, backend):
    return tg.function(f, backend=backend) if backend else f


@tg.custom_gradient
def softplus(x):
    e = tg.exp(x)
    return tg.log1p(e), lambda upstream: upstream * (1 - 1 / (1 + e))


@tg.custom_gradient
def clip_gradient(x, limit):
    def backward(upstream):
        if abs(upstream) > limit:
            return tg.sign(upstream) * limit, None
        return upstream, None

    return x, backward


def in_loop(x):
    y = x
    while y < 10:
        y = clip_gradient(y, 1.5) * 2 + softplus(x)
    return y


def in_recursion(x):
    if x > 10:
        return x
    return in_recursion(clip_gradient(x * 2, 1.5)) * 3 + softplus(x)


@pytest.mark.parametrize("backend", MODES)
def test_the_rule_replaces_the_derivative(backend):
    assert_close(staged(tg.grad(softplus), backend)(np.array(1000.0)), 1.0)
    assert_close(tg.grad(staged(softplus, backend))(np.array(1000.0)), 1.0)
    assert_close(staged(softplus, backend)(np.array(0.0)), np.log(2))


def test_the_rule_holds_at_each_level_of_a_recursion():
    # The cotangent that reaches the clip is at least 3, so the slope is 1.5 * 2, plus softplus's.
    assert_close(tg.grad(in_recursion)(1.0), 3 + 1 / (1 + np.exp(-1.0)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [in_loop, in_recursion])
def test_loops_recursion_and_batches(f, backend):
    xs = np.array([0.5, 1.0, 4.0, 11.0, 2.5])
    expected = one_by_one(tg.grad(f), xs)
    assert_close(tg.batch(tg.grad(f), backend=backend)(xs), expected)
    assert_close(tg.grad(lambda xs: tg.batch(f, backend=backend)(xs).sum())(xs), expected)


@tg.custom_gradient
def polar(point, *, scale=1.0):
    x, y = point["x"], point["y"]
    values = {"sum": (x + y) * scale, "product": x * y, "sign": x > 0}
    return values, lambda a, b, _: {"x": 10 * a + b * y, "y": None}


@pytest.mark.parametrize("backend", MODES)
def test_nested_arguments_and_results(backend):
    def f(point):
        values = polar(point, scale=2.0)
        return values["sum"] + values["product"] if values["sign"] else values["product"]

    gradient = staged(tg.grad(f), backend)
    assert_close(gradient({"x": np.array(1.0), "y": np.array(3.0)}), {"x": 13.0, "y": 0.0})
    assert_close(gradient({"x": np.array(-1.0), "y": np.array(3.0)}), {"x": 3.0, "y": 0.0})


class Layer:
    def __init__(self):
        self.weight = tg.Variable(3.0)

    @tg.custom_gradient
    def __call__(self, x):
        def backward(upstream, variables):
            return upstream * variables[0], [upstream * x * 100]

        return x * self.weight, backward


@pytest.mark.parametrize("backend", MODES)
def test_methods_and_variables(backend):
    layer, x = Layer(), tg.asarray(2.0)
    with tg.GradientTape() as tape:
        tape.watch(x)
        y = staged(lambda x: layer(x), backend)(x)
    assert_close(tape.gradient(y, [x, layer.weight]), [3.0, 200.0])


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_what_the_rule_does_not_cover_is_not_dropped(backend):
    def f(x, w):
        return tg.custom_gradient(lambda x: (x * w, lambda g: g * w))(x)

    x, w = np.array(2.0), np.array(3.0)
    assert_close(tg.grad(staged(f, backend))(x, w), 3.0)
    with pytest.raises(TypeError, match="does not cover"):
        tg.grad(staged(f, backend), 1)(x, w)
    v = tg.Variable(3.0)
    with tg.GradientTape() as tape:
        y = staged(f, backend)(x, v)
    with pytest.raises(TypeError, match="`variables` parameter"):
        tape.gradient(y, v)


@pytest.mark.parametrize("backend", MODES)
def test_second_derivatives_of_straight_code_are_right(backend):
    s = 1 / (1 + np.exp(-0.5))
    second = tg.grad(tg.grad(lambda x: softplus(x) ** 2))
    expected = 2 * s * s + 2 * np.log1p(np.exp(0.5)) * s * (1 - s)
    assert_close(staged(second, backend)(np.array(0.5)), expected)


@tg.custom_gradient
def opaque_exp(x):
    y = tg.exp(tg.stop_gradient(x))
    return y, lambda upstream: upstream * y


@tg.custom_gradient
def own_exp(x):
    return tg.exp(x), lambda upstream: upstream * own_exp(x)


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_derivatives_that_could_be_wrong_raise(backend):
    x = np.array(0.5)
    for f in (opaque_exp, own_exp):
        assert_close(staged(tg.grad(f), backend)(x), np.exp(0.5))
    with pytest.raises(NotImplementedError, match="custom gradient of `opaque_exp`"):
        staged(tg.grad(tg.grad(opaque_exp)), backend)(x)
    f = staged(in_recursion, backend)
    for _ in range(2):  # A failed transform must leave nothing behind.
        with pytest.raises(NotImplementedError, match="forward mode"):
            tg.jvp(f, (x,), (1.0,))


def test_second_derivatives_of_a_staged_rule_that_is_not_linear_raise():
    gradient = tg.function(tg.grad(in_loop), backend="numpy")
    for second in (tg.grad(gradient), lambda x: tg.jvp(gradient, (x,), (1.0,))):
        with pytest.raises(NotImplementedError, match="custom gradient"):
            second(np.array(0.5))


@pytest.mark.parametrize("backend", BACKENDS)
def test_dimensions_may_be_open(backend):
    def f(x):
        while x.sum() < 10:
            x = softplus(x) * 2
        return x.sum()

    gradient = tg.function(tg.grad(f), [tg.TensorSpec([None])], backend=backend)
    for x in (np.ones(2), np.arange(3.0)):
        assert_close(gradient(x), tg.grad(f)(x))


@pytest.mark.parametrize(
    ("error", "message", "f"),
    [
        (TypeError, "must return a pair", lambda x: x),
        (ValueError, "for each positional argument", lambda x: (x, lambda g: (g, g))),
        (ValueError, r"is float64\[2\]", lambda x: (x, lambda g: tg.stack([g, g]))),
    ],
)
def test_errors(error, message, f):
    with pytest.raises(error, match=message):
        tg.grad(tg.custom_gradient(f))(1.0)


@tg.custom_gradient
def newton_root(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x, lambda upstream: upstream / (2 * x)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_function_may_loop(backend):
    squares = np.array([4.0, 9.0, 1.0, 16.0, 25.0])
    slopes = tg.grad(lambda a: tg.batch(newton_root, backend=backend)(a).sum())(squares)
    assert_close(slopes, 0.5 * squares**-0.5)
    curvatures = tg.batch(tg.grad(tg.grad(newton_root)), backend=backend)(squares)
    assert_close(curvatures, -0.25 * squares**-1.5)


def test_the_value_keeps_its_rule_inside_the_gradient():
    assert_close(tg.grad(tg.grad(tg.grad(newton_root)))(4.0), 0.375 * 4**-2.5)
    # With no trip the value is the argument, and nobody can tell which the rule means.
    with pytest.raises(NotImplementedError, match="both an input and the value"):
        tg.grad(tg.grad(newton_root))(1.0)


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_the_rule_runs_when_the_tape_asks(backend):
    v = tg.Variable(2.0, trainable=False)

    def f(x):
        factor = 1.0
        with tg.GradientTape() as tape:
            tape.watch(x)
            y = tg.custom_gradient(lambda x: (x, lambda g: g * v * factor))(x)
        v.assign(3.0)
        factor = 5.0
        return tape.gradient(y, x)

    assert_close(staged(f, backend)(tg.asarray(1.0)), 15.0)


def test_a_staged_rule_is_guarded():
    settings = {"factor": 2.0}
    f = tg.custom_gradient(lambda x: (x, lambda g: g * settings["factor"]))
    gradient = tg.grad(tg.function(f, backend="numpy"))
    assert_close(gradient(1.0), 2.0)
    settings["factor"] = 5.0
    assert_close(gradient(1.0), 5.0)


class Settings:
    def __init__(self):
        self.factor, self.steps = 2.0, 0

    def scaled(self, g):
        return g * self.factor


def _state(kind):
    """A rule, a change to what it reads, and a change to something beside that."""
    v, other = tg.Variable(2.0, trainable=False), tg.Variable(0.0)
    table, settings, array, factor = {"factor": 2.0, "steps": 0}, Settings(), np.array([2.0]), 2.0

    def rebind(new):
        nonlocal factor
        factor = new

    def store(key):
        table[key] = 5.0

    return {
        "variable": (lambda g: g * v, lambda: v.assign(5.0), lambda: other.assign(v.assign(2.0))),
        "item": (lambda g: g * table["factor"], lambda: store("factor"), lambda: store("steps")),
        "attribute": (
            lambda g: settings.scaled(g),
            lambda: setattr(settings, "factor", 5.0),
            lambda: setattr(settings, "steps", 1),
        ),
        "closure": (lambda g: g * factor, lambda: rebind(5.0), lambda: rebind(1.0 + 1.0)),
        "array": (lambda g: g * array[0], lambda: array.fill(5), lambda: array.fill(2)),
    }[kind]


def _slope(f, between):
    x = tg.asarray(1.0)
    with tg.GradientTape() as tape:
        tape.watch(x)
        y = f(x)
    between()
    return tape.gradient(y, x)


@pytest.mark.parametrize("kind", ["variable", "item", "attribute", "closure", "array"])
def test_a_change_after_a_staged_call_raises_only_if_the_rule_reads_it(kind):
    rule, change, harmless = _state(kind)
    f = tg.function(tg.custom_gradient(lambda x: (x, rule)), backend="numpy")
    assert_close(_slope(f, harmless), 2.0)
    with pytest.raises(tg.StagingError, match="has changed since"):
        _slope(f, change)
    assert_close(_slope(f, lambda: None), 5.0)


@pytest.mark.parametrize("kind", ["variable", "item", "attribute", "closure"])
@pytest.mark.parametrize("tape_inside", [False, True])
def test_a_change_within_a_staged_call_gives_the_eager_answer(kind, tape_inside):
    rule, change, _ = _state(kind)
    op = tg.custom_gradient(lambda x: (x, rule))

    def branch(x):
        return op(x) if x > 0 else x

    def changing(x):
        y = branch(x)
        change()
        return y

    if tape_inside:
        assert_close(tg.function(lambda: _slope(branch, change), backend="numpy")(), 5.0)
    else:
        assert_close(_slope(tg.function(changing, backend="numpy"), lambda: None), 5.0)


def test_a_rule_sees_the_last_value_that_a_loop_gives_its_closure():
    def f(x):
        factor = 0.0
        while x < 4:
            factor = factor + 1
            x = tg.custom_gradient(lambda x: (x + 1, lambda g: g * factor))(x)  # noqa: B023
        return x

    for g in (tg.grad(tg.function(f, backend="numpy")), tg.function(tg.grad(f), backend="numpy")):
        assert_close(g(tg.asarray(1.0)), 27.0)


def test_an_update_after_the_gradient_stays_compiled():
    v, runs = tg.Variable(2.0, trainable=False), []
    op = tg.custom_gradient(lambda x: (x, lambda g: g * v))

    @tg.function(backend="numpy")
    def step(x):
        v.assign_add(tg.grad(lambda x: op(x) if x > 0 else x)(x))

    for _ in range(2):
        step(tg.asarray(1.0))
        runs.append(step.trace_count)
    assert (float(v), runs) == (8.0, [1, 1])


def test_a_change_to_an_argument_that_the_rule_reads_raises():
    @tg.function(backend="numpy")
    def f(x, settings):
        return tg.custom_gradient(lambda x: (x, lambda g: g * settings["factor"]))(x)

    for settings in ({"factor": 2.0}, {"factor": 2.0}):
        assert_close(_slope(partial(f, settings=settings), dict), 2.0)
        with pytest.raises(tg.StagingError, match="has changed since"):
            _slope(partial(f, settings=settings), partial(settings.update, factor=5.0))
