"""Every op goes into a file and comes back."""

from export.op_rows import EXHAUSTIVE, covering_rows, primitive_names, seeded, traced
from ops.test_table import assert_same

import tigon as tg
from tigon.export.vocabulary import OPS
from tigon.graph.ir import all_nodes

# Only the compiler makes these, after a function has been traced.
COMPILERS_OWN = {"invoke", "new_stack", "reserve", "bitcast", "accumulate"}
# The rows are straight-line code. Other tests save programs with these.
NOT_IN_ROWS = {"call", "cond", "while", "batch", "gradient", "custom", "effect", "assigned"}
NOT_IN_ROWS |= {"loosen", "gamma_slope"}


def test_every_primitive_can_be_saved_or_is_the_compilers_own():
    assert primitive_names() == OPS ^ COMPILERS_OWN


def test_every_op_and_its_derivatives_round_trip(tmp_path):
    reached = set()
    rows = covering_rows()
    cases = [(row, False) for row in rows] + [
        (row, True) for row in rows[:: 1 if EXHAUSTIVE else 5]
    ]
    for row, dynamic in cases:
        f, concrete = traced(row, args := row.arguments("small"), dynamic)
        tg.save(concrete, tmp_path / "op.tigon")
        loaded = tg.load(tmp_path / "op.tigon", backend="numpy")
        assert_same(seeded(loaded, args), seeded(f, args), row.name)
        reached.update(node.primitive.name for node in all_nodes(loaded._ir))
    assert OPS - reached <= NOT_IN_ROWS


def test_the_slope_of_a_gamma_draw_round_trips(tmp_path):
    slope = tg.grad(lambda a: tg.random.gamma([], a))
    tg.save(tg.function(slope).get_concrete_function(tg.TensorSpec([])), tmp_path / "op.tigon")
    loaded = tg.load(tmp_path / "op.tigon", backend="numpy")
    assert_same(seeded(loaded, [2.0]), seeded(slope, [2.0]), "gamma")
