"""Linked structures, lists and dicts from outside, which each call flattens."""

import functools
import gc
import math
import weakref
from dataclasses import dataclass

import numpy as np
from staging.dynamic.plain import BOTH, integers, like_plain

import tigon as tg
from tigon.staging.values.dynamic.encoding import Encoder


class Node:
    def __init__(self, value, left=None, right=None):
        self.value, self.left, self.right, self.note = value, left, right, object.__name__


@dataclass
class Branch:
    weight: float
    children: list


def tree(size, rng):
    left = int(rng.integers(size)) if size else 0
    return Node(rng.normal(), tree(left, rng), tree(size - 1 - left, rng)) if size else None


def bush(size, rng):
    return Branch(rng.normal(), [bush(size // 3, rng) for _ in range(size and rng.integers(1, 4))])


def nest(depth, rng):
    return [nest(depth - 1, rng) if depth and n else int(rng.integers(9)) for n in range(3)]


def samples(make, sizes):
    return [(make(size, np.random.default_rng(size)),) for size in sizes]


def total(node):
    return 0.0 if node is None else node.value + total(node.left) - total(node.right) / 2


@like_plain(samples(tree, (9, 30, 14, 200, 1, 0)), backends=BOTH, traces=2)
def test_trees(root):
    return total(root)


@like_plain(samples(tree, (9, 30, 14)), traces=1)
def test_a_node_that_is_found_is_the_callers_own(root):
    best, stack = root, [root]
    while stack:
        node = stack.pop()
        best = node if node.value > best.value else best
        stack.extend(child for child in (node.left, node.right) if child)
    return best, best is root


@like_plain(samples(bush, (9, 30, 100)), traces=1)
def test_dataclasses_with_lists_of_children(root):
    def weight(branch):
        return branch.weight + sum(weight(child) for child in branch.children)

    return weight(root)


@like_plain(samples(nest, (1, 4, 2)), traces=1)
def test_lists_of_uneven_depth(items):
    def deep(item, depth):
        if isinstance(item, list):
            return sum(deep(inner, depth + 1) for inner in item)
        return item * depth

    return deep(items, 0)


def graph(size):
    return [integers(node % 4, size, node).tolist() for node in range(size)]


@like_plain([(graph(size), np.int64(1)) for size in (6, 50, 9)], traces=1)
def test_adjacency_lists(edges, start):
    order, seen = [start], {start}
    for node in order:
        for other in edges[node]:
            if other not in seen:
                seen.add(other)
                order.append(other)
    return order


def test_an_outer_dict_follows_its_changes():
    roads = {(0, 0): {1: 2.5}, (1, 0): {0: 1.0, 2: 0.5}}

    def cost(stops):
        return sum(roads.get((a, 0), roads[0, 0]).get(a + 1, 9.0) for a in stops)

    staged = tg.jit(cost, backend="numpy")
    for stop in range(2, 6):
        assert staged(np.arange(6)) == cost(np.arange(6))
        roads[stop, 0] = {stop + 1: stop / 4}
    assert staged.trace_count == 1


def test_a_tree_that_is_changed_is_traced_as_it_is():
    def double(node):
        if node is not None:
            node.value *= 2
            double(node.left)
            double(node.right)

    ((root,),) = samples(tree, [9])
    before = total(root)
    tg.jit(double, backend="numpy")(root)
    assert np.isclose(total(root), 2 * before)


def test_a_field_that_no_column_can_hold():
    ((root,),) = samples(tree, [9])
    root.left.value = 2**70
    assert np.isclose(tg.jit(total, backend="numpy")(root), total(root))


def test_a_batch_of_trees_and_its_gradient():
    def score(weight, node):
        if node is None:
            return weight * 0
        return np.tanh(node.value + weight * score(weight, node.left) + score(weight, node.right))

    scores = tg.batch(score, in_axes=(None, 0))
    slope = tg.function(tg.grad(lambda weight, trees: scores(weight, trees).sum()))
    weight, step = np.float64(0.5), 1e-6
    for sizes in ((5, 8, 1), (9, 2, 30, 4)):
        trees = [root for (root,) in samples(tree, sizes)]
        up, down = (sum(score(weight + d, x) for x in trees) for d in (step, -step))
        np.testing.assert_allclose(scores(weight, trees), [score(weight, x) for x in trees])
        np.testing.assert_allclose(slope(weight, trees), (up - down) / (2 * step), 1e-6)
    assert scores.trace_count == slope.trace_count == 1
    dry = scores.with_options(dry_run=True)(weight, trees)
    np.testing.assert_allclose(dry, scores(weight, trees))


class Other(Node):
    pass


def signs(node):
    if node is None:
        return 0.0
    own = math.copysign(2, node.value) + node.value + isinstance(node, Other)
    return own + hasattr(node, "mark") + signs(node.left) - signs(node.right) / 2


def swap_children(node):
    node.left, node.right = node.right, node.left


def replace_child(node):
    node.left = None  # The new one is likely to get the address of the old.
    node.left = Node(4.5)


def replace_number(node):
    node.value = None
    node.value = len(vars(node)) / 8


CHANGES = [
    swap_children,
    replace_child,
    replace_number,
    lambda node: setattr(node, "value", -0.0),
    lambda node: setattr(node, "right", node.left),
    lambda node: setattr(node, "mark", 1),
    lambda node: vars(node).update(mark=vars(node).pop("note")),
    lambda node: setattr(node, "__class__", Other),
    lambda node: setattr(node, "__dict__", {**vars(node), "value": 3.0}),
]


def test_a_change_is_seen_after_many_calls_without_one(monkeypatch):
    searches, find = [], Encoder._find_objects
    monkeypatch.setattr(Encoder, "_find_objects", lambda *x: searches.append(1) or find(*x))
    for change in CHANGES:
        staged = tg.jit(signs, backend="numpy")
        root = Node(1.0, Node(float("0"), Node(2.0), Node(-3.0)), Node(5.0))
        for _ in range(4):
            searches.clear()
            assert staged(root) == signs(root)
        assert not searches
        change(root.left)
        assert staged(root) == signs(root)


def test_calls_keep_no_object_alive():
    ((root,),) = samples(tree, [9])
    staged = tg.jit(total, backend="numpy")
    for _ in range(4):
        assert np.isclose(staged(root), total(root))
    gc.collect()
    child, whole = weakref.ref(root.left), weakref.ref(root)
    root.left = None
    assert child() is None
    del root
    assert whole() is None


def test_an_array_in_a_structure_is_read_on_each_call():
    root = Node(np.ones(2), Node(np.ones(2), Node(np.zeros(2))))

    def first(node):
        return 0.0 if node is None else node.value[0] + first(node.left)

    staged = tg.jit(first, backend="numpy")
    for step in (0, 0, 0, 0, 1):
        root.left.value[0] += step
        assert staged(root) == first(root)


class Cell:
    __slots__ = ("pair", "rest", "spare")

    def __init__(self, pair, rest):
        self.pair, self.rest = pair, rest


class FullCell(Cell):
    __slots__ = ()

    def __init__(self, pair, rest):
        self.pair, self.rest, self.spare = pair, rest, 0


def cells(kind, count):
    return functools.reduce(lambda rest, n: kind((n, "ab"[n % 2]), rest), range(count), None)


def test_chains_of_instances_with_slots():
    def count(cell):
        found = 0
        while cell is not None:
            found += cell.pair[0] if cell.pair[1] == "a" else 1
            cell = cell.rest
        return found

    for kind in (Cell, FullCell):
        staged = tg.jit(count, backend="numpy")
        for size in (5, 40, 40, 9):
            assert staged(cells(kind, size)) == count(cells(kind, size))
        assert staged.trace_count == 1


def test_a_list_that_fields_of_two_names_share():
    def weight(branch):
        return len(branch.weight) + sum(weight(child) for child in branch.children)

    leaf = Branch(shared := [], shared)
    root = Branch([1.0], [leaf, Branch([2.0, 3.0], [leaf])])
    assert tg.jit(weight, backend="numpy")(root) == weight(root)


def test_a_large_integer_beside_floats_is_not_rounded():
    def count(values):
        for value in values:
            table[value / 2] = table.get(value / 2, 0) + 1

    results = []
    for f in (count, tg.jit(count, backend="numpy")):
        table = {0.5: 1, 2**62 + 5: 2}
        f(integers(7))
        results.append(table)
    assert results[0] == results[1]
