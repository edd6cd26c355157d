"""Long chains of branches, jumps and operators, as generated code has them."""

import runpy

import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.graph.ir import all_nodes
from tigon.staging.syntax.chains import LONGEST_NEST


def lines(template, n, start=0):
    return "".join(template.format(i=i) + "\n" for i in range(start, n))


def in_loop(body):
    return f" total = x * 0\n for k in tg.arange(3.0):\n{body}  total += 1000\n return total"


CHAINS = {
    "returns": lambda n: lines(" if x < {i}: return x * {i}", n) + " return -x",
    "returns with state": lambda n: (
        (" y = x\n" + lines(" y = y + x\n axis = 0\n if x < {i}: return y[None].sum(axis)", n))
        + " return -y"
    ),
    "elif": lambda n: (
        " if x < 0: y = x\n" + lines(" elif x < {i}: y = x * {i}", n) + " else: y = -x\n return y"
    ),
    "elif returns": lambda n: (
        " if x < 0: return x\n" + lines(" elif x < {i}: return x * {i}", n) + " else: return -x"
    ),
    "elif mixed": lambda n: (
        " y = x\n if x < 0: y = 2 * x\n" + lines(" elif x < {i}: return x * {i}", n) + " return y"
    ),
    "continue": lambda n: in_loop(lines("  if x + k < {i}: total += x * {i}; continue", n)),
    "break": lambda n: in_loop(lines("  if x - k < {i}: total += x * {i}; break", n)),
    "match": lambda n: (
        " match x // 1:\n" + lines("  case {i}: y = x * {i}", n) + "  case _: y = -x\n return y"
    ),
    "sum": lambda n: " return x" + "".join(f" {'+-'[i % 2]} x * {i}" for i in range(n)),
    "or": lambda n: f" return x if {' or '.join(f'x // 1 == {i}' for i in range(n))} else -x",
    "and": lambda n: f" return x if {' and '.join(f'x // 1 != {i}' for i in range(n))} else -x",
}


def defined(tmp_path, body):
    path = tmp_path / f"chain{len(body)}.py"
    path.write_text(f"import tigon as tg\ndef f(x):\n{body}\n")
    return runpy.run_path(str(path))["f"]


def points(n):
    return tg.asarray([-1.5, 0.5, 14.5, 15.5, 16.5, n / 2 + 0.25, n - 1.5, n + 5.5])


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize(("backend", "n"), list(zip(BACKENDS, (120, 50), strict=True)))
def test_a_long_chain(tmp_path, kind, backend, n):
    f = defined(tmp_path, CHAINS[kind](n))
    staged = tg.function(f, backend=backend)
    for x in points(n):
        assert_close(staged(x), f(x))


@pytest.mark.parametrize(("kind", "n"), [("returns", LONGEST_NEST), ("elif", LONGEST_NEST + 1)])
def test_batched_gradients_of_a_chain(tmp_path, kind, n):
    slope = tg.grad(defined(tmp_path, CHAINS[kind](n)))
    assert_close(tg.batch(slope, backend="numpy")(points(n)), one_by_one(slope, points(n)))


@pytest.mark.parametrize("kind", ["returns", "elif"])
def test_the_graph_grows_linearly(tmp_path, kind):
    def size(n):
        staged = tg.function(defined(tmp_path, CHAINS[kind](n)), backend="numpy")
        function = staged.get_concrete_function(tg.asarray(1.0))._traced.callee.function
        return sum(1 + len(node.inputs) for node in all_nodes(function))

    assert size(192) < 3.3 * size(64)


def test_a_long_chain_in_a_generator(tmp_path):
    chain = "  if n < 0: yield 0\n" + lines("  elif n == {i}: yield {i}", 400)
    f = defined(tmp_path, f" def g(n):\n{chain} return x * sum(g(399))")
    assert tg.function(f, backend="numpy")(tg.asarray(2)) == 798


@pytest.mark.parametrize(
    "expression",
    ["".join(f"{i} if x < {i} else " for i in range(170)) + "x", "x" + ".sum()" * 1200],
    ids=["conditional", "methods"],
)
def test_what_is_too_deep_is_refused(tmp_path, expression):
    f = defined(tmp_path, f" return {expression}")
    with pytest.raises(tg.StagingError, match=r"nested too deeply(.|\n)*chain\d+\.py:[23]"):
        tg.function(f, backend="numpy")(tg.asarray(1.0))
