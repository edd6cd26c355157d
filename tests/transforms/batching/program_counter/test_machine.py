"""The program-counter machine, and the totals that shared gradients go to."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.backends import compile_function
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import fill
from tigon.graph.ir import Function, Library, all_nodes
from tigon.graph.verifier import verify
from tigon.transforms.batching import program_counter as pc
from tigon.transforms.batching.removal import remove_batches_and_recursion
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify

rng = np.random.default_rng(0)


def power_by_hand():
    real, count = TensorType(tg.float64), TensorType(tg.int64)
    power = Function("power", [real, count], [real])

    def body(x, n):
        def recur():
            return [control.call(power, [x, n - 1])[0] * (x + n)]

        return control.cond(n > 0, [lambda: [x], recur])

    return fill(power, body)


@pytest.mark.parametrize("backend", [*BACKENDS, "xla"])
def test_a_program_built_by_hand_runs_step_by_step(backend):
    program = pc.schedule(pc.allocate(pc.lower(power_by_hand(), [True, True])))
    stacked = [value.type for value, kind in program.storage.items() if kind is pc.Storage.STACK]
    assert sorted(map(str, stacked)) == ["int32[]", "int64[]"]  # `x` never changes.
    run = compile_function(pc.machine_function(program, 3), backend)
    assert_close(run([np.array([1.0, 2, 3]), np.array([3, 0, 1])]), [np.array([24.0, 2, 12])])


def library_of(f, *args):
    return f.get_concrete_function(*args)._traced.callee.function


def run_flat(f, *args):
    function = remove_batches_and_recursion(simplify(expand_gradients(library_of(f, *args))))
    verify(Library(simplify(function)))
    assert not any(each.is_recursive() for each in Library(function).values())
    return compile_function(function, "numpy")([np.asarray(x) for x in args])


def nest(x, n):
    if n == 0:
        return x
    return tg.sin(nest(x * 1.1, n - 1)) * nest(x, n // 2)


def test_recursion_outside_a_batch_becomes_a_loop():
    f, args = tg.value_and_grad(lambda x, n: nest(x, n).sum()), (rng.normal(size=40), np.array(4))
    assert_close(run_flat(tg.function(f), *args), f(*map(tg.asarray, args)))


def slope_inside_recursion(x, n):
    """Each level has a stack of its own in use while the same functions push to another."""
    if n == 0:
        return x
    value, pull_back = tg.vjp(lambda x: nest(x, n), x)
    return pull_back(slope_inside_recursion(value, n - 1))[0] + tg.grad(nest)(x, n)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "f", [slope_inside_recursion, tg.grad(tg.grad(nest))], ids=["in recursion", "second"]
)
def test_gradients_keep_their_stacks_apart(f, backend):
    columns = rng.uniform(0.5, 1.5, 5), np.array([3, 0, 1, 2, 3])
    assert_close(tg.batch(f, stackless=False, backend=backend)(*columns), one_by_one(f, *columns))


@pytest.mark.parametrize("outer", [True, False])
@pytest.mark.parametrize("inner", [True, False])
def test_batches_of_both_kinds_nest(inner, outer):
    def row(xs, n, **options):
        total = tg.batch(nest, (0, None), **options)(xs, n).sum() if n > 0 else xs[0]
        return total * tg.batch(nest, **options)(xs, tg.arange(3) + n % 2)

    def loss(xs, outer, inner):
        return tg.batch(lambda *x: row(*x, **inner), **outer)(xs, [2, 0, 3, 1]).sum()

    xs, dry = rng.uniform(0.5, 1.5, (4, 3)), {"dry_run": True}
    options = [{"stackless": flag, "backend": "numpy"} for flag in (outer, inner)]
    assert_close(tg.value_and_grad(loss)(xs, *options), tg.value_and_grad(loss)(xs, dry, dry))


WEIGHTS = {
    "w": rng.normal(size=(37, 37)) / 6,
    "b": rng.normal(size=37),
    "e": rng.normal(size=(9, 37)),
}


def through_recursion(p, n):
    if n <= 0:
        return p["e"][n + 3]
    return tg.tanh(through_recursion(p, n - 1) @ p["w"].T + through_recursion(p, n - 3) * p["b"])


def through_a_loop(p, n):
    h = p["b"]
    for i in range(n):
        # The logarithm is NaN in the members that have left.
        h = tg.tanh(tg.exp(p["w"] / 2)[::-1] @ h / 37 + p["e"][i] * tg.log(n - i + 0.5))
    return h


def through_a_branch(p, n):
    return (p["w"] * p["w"]).sum(axis=0) * n if n % 2 else p["w"][n] + p["w"].T @ p["b"]


def straight(p, n):
    return tg.sin(p["w"] @ (p["b"] * n)) @ p["w"]


def shared_gradient(f, **options):
    batched = tg.batch(f, (None, 0), **options)
    return tg.value_and_grad(lambda p, ns: batched(p, ns).mean())


@pytest.mark.parametrize("stackless", [True, False])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [through_recursion, through_a_loop, through_a_branch, straight])
def test_members_add_to_one_total(f, backend, stackless):
    ns = np.arange(19) % 6
    staged = tg.function(shared_gradient(f, stackless=stackless), backend=backend)
    assert_close(staged(WEIGHTS, ns), shared_gradient(f, dry_run=True)(WEIGHTS, ns))
    if f is not through_a_branch:
        entry = compile_function(library_of(staged, WEIGHTS, ns), "numpy").library.entry
        assert max(y.type.size or 0 for n in all_nodes(entry) for y in n.outputs) <= 37 * 37


def test_a_long_dense_batch_runs_in_gangs():
    f = tg.function(shared_gradient(straight))
    for size in (1030, 5, 7, 1100):  # The last two share code with a run-time size.
        ns = np.arange(size) % 6
        assert_close(
            f(WEIGHTS, ns), tg.function(shared_gradient(straight), backend="numpy")(WEIGHTS, ns)
        )


def test_new_trees_cost_no_compilation():
    f = tg.function(shared_gradient(through_recursion))
    for _ in range(3):
        f(WEIGHTS, rng.integers(0, 6, 12))
    assert f.trace_count == 1


@pytest.mark.parametrize("f", [through_a_loop, through_recursion])
@pytest.mark.parametrize("in_batch", [False, True])
def test_a_value_and_its_gradient_share_a_forward_pass(f, in_batch):
    calls = []

    def count(x):
        calls.append(1)
        return x

    counted = tg.define_op(
        f"counted_{f.__name__}_{in_batch}", count, lambda x: x, vjp=lambda g, y, x: [g]
    )

    def member(p, n):
        return counted(f(p, n)).sum() if n > 0 else p["b"][0]

    loss = (lambda p, n: tg.batch(member, (None, 0))(p, n[None]).sum()) if in_batch else member
    value, _ = tg.function(tg.value_and_grad(loss), backend="numpy")(WEIGHTS, tg.asarray(3))
    assert len(calls) == 1
    assert_close(value, f(tg.core.tree.map_leaves(tg.asarray, WEIGHTS), tg.asarray(3)).sum())


@pytest.mark.parametrize("stackless", [True, False])
def test_a_loop_that_fills_an_array_does_not_copy_it(stackless):
    def squares(n):
        table = tg.zeros(50, int)
        for i in range(n):
            table = table.at[i].set(i * i + n)
        return table

    f, ns = tg.batch(squares, stackless=stackless, backend="numpy"), np.array([3, 50, 0])
    assert_close(f(ns), one_by_one(squares, ns))
    entry = compile_function(library_of(f, ns), "numpy").library.entry
    scatter = next(node for node in all_nodes(entry) if node.primitive.name == "scatter")
    users = [node for node in all_nodes(entry) if scatter.outputs[0] in node.inputs]
    assert not any(node.primitive.name == "where" for node in users)


def scaled_leaves(scale, n):
    return (
        scale[n] if n < 2 else scaled_leaves(scale, n - 1) * scale[0] + scaled_leaves(scale, n - 2)
    )


def rescaling(scale, n):
    return scale[0] if n < 1 else rescaled(scale, n - 1) + rescaling(scale, n - 1) * scale[1]


def rescaled(scale, n):
    return rescaling(scale * 0.5, n)


@pytest.mark.parametrize(("recursion", "is_pushed"), [(scaled_leaves, False), (rescaling, True)])
def test_a_parameter_is_pushed_only_if_the_recursion_may_change_it(recursion, is_pushed):
    def member(scale, n):
        for i in range(n):
            scale = tg.sin(scale + recursion(scale, i))
        return scale

    columns = rng.uniform(0.5, 1, (5, 3)), np.array([4, 0, 1, 5, 3])
    function = library_of(tg.function(member), *[tg.asarray(x[0]) for x in columns])
    program = pc.compile_program(simplify(function), [True, True])
    stacked = [value.type for value, kind in program.storage.items() if kind is pc.Storage.STACK]
    assert any(type.shape == (3,) for type in stacked) == is_pushed
    assert_close(tg.batch(member, stackless=False)(*columns), one_by_one(member, *columns))
