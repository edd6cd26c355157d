"""Every op goes into a file and comes back."""

import importlib

from export.op_rows import covering_rows, seeded, traced
from ops.test_table import assert_same, with_derivatives

import tigon as tg
from tigon.core.primitive import PRIMITIVES
from tigon.export.contracts import CONTRACTS
from tigon.graph.ir import all_nodes

# Only the compiler makes these, after a function has been traced.
COMPILERS_OWN = {"invoke", "new_stack", "reserve", "bitcast", "gangs", "accumulate"}
# The rows are straight-line code. Other tests save programs with these.
NOT_IN_ROWS = {"call", "cond", "while", "batch", "gradient", "custom", "effect", "assigned"}
NOT_IN_ROWS |= {"loosen", "gamma_slope"}


def test_every_primitive_has_a_contract_or_is_the_compilers_own():
    importlib.import_module("tigon.backends.native.pipeline")
    ours = {name for name, primitive in PRIMITIVES.items() if not primitive.foreign}
    assert ours - CONTRACTS.keys() == COMPILERS_OWN
    assert CONTRACTS.keys() <= ours


def test_every_op_and_its_derivatives_round_trip(tmp_path):
    reached = set()
    for number, row in enumerate(covering_rows()):
        tg.save(traced(row, dynamic=number % 2), tmp_path / "op.tigon")
        loaded, args = tg.load(tmp_path / "op.tigon", backend="numpy"), row.arguments("small")
        assert_same(seeded(loaded, args), seeded(with_derivatives(row), args), row.name)
        reached.update(node.primitive.name for node in all_nodes(loaded._ir))
    assert CONTRACTS.keys() - reached <= NOT_IN_ROWS


def test_the_slope_of_a_gamma_draw_round_trips(tmp_path):
    slope = tg.grad(lambda a: tg.random.gamma([], a))
    tg.save(tg.function(slope).get_concrete_function(tg.TensorSpec([])), tmp_path / "op.tigon")
    loaded = tg.load(tmp_path / "op.tigon", backend="numpy")
    assert_same(seeded(loaded, [2.0]), seeded(slope, [2.0]), "gamma")
