"""Programs of the kind that a newcomer writes, each against plain NumPy or Python."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from support import BACKENDS, assert_close

import tigon as tg


@dataclass
class Sphere:
    centre: np.ndarray
    radius: float
    shade: float

    def distance(self, point):
        return np.linalg.norm(point - self.centre) - self.radius


def march(spheres, direction):
    """The brightness of one pixel. It runs on NumPy's arrays as it does on tensors."""
    direction, travelled = direction / np.sqrt(direction.dot(direction)), 0.0
    for _ in range(200):
        gap, shade = math.inf, None
        for sphere in spheres:
            if (distance := sphere.distance(travelled * direction)) < gap:
                gap, shade = distance, sphere.shade
        if gap < 1e-9:
            return shade / travelled
        travelled += gap
        if travelled > 20:
            break
    return 0.0


def test_a_ray_marcher_is_fitted_to_an_image():
    rays = np.array([[u, v, 1.0] for u in (-0.4, -0.2, 0.0, 0.3, 0.9) for v in (-0.05, 0.1)])
    truth = [Sphere(np.array([-1.0, 0, 4]), 1.2, 3.0), Sphere(np.array([1.5, 0, 5]), 1.0, 2.0)]
    image = np.array([march(truth, ray) for ray in rays])

    def loss(spheres):
        return ((tg.batch(march, in_axes=(None, 0))(spheres, rays) - image) ** 2).sum()

    def plain_loss(spheres):
        return sum((march(spheres, ray) - y) ** 2 for ray, y in zip(rays, image, strict=True))

    @tg.function
    def step(spheres):
        value, slopes = tg.value_and_grad(loss)(spheres)
        length = tg.sqrt(sum((slope**2).sum() for slope in tg.tree_leaves(slopes)))
        return value, length, tg.tree_map(lambda x, slope: x - 0.2 * slope, spheres, slopes)

    start = tg.tree_map(lambda x: np.asarray(x + 0.05), truth)
    value, length, spheres = step(start)
    downhill = tg.tree_map(lambda new, old: 5 * (new.numpy() - old), spheres, start)
    ends = [tg.tree_map(lambda x, d, h=h: x + h * d, start, downhill) for h in (-1e-4, 1e-4)]
    assert_close(value, plain_loss(start), rtol=1e-7)
    assert_close(length**2, (plain_loss(ends[0]) - plain_loss(ends[1])) / 2e-4, rtol=1e-3)
    for _ in range(50):
        spheres = step(spheres)[2]
    assert step(spheres)[0] < value / 10


def test_tree_map_stages_its_function_and_sees_outer_containers_change():
    weights = {"a": tg.asarray(-1.0), "b": (tg.asarray(2.0), None), "c": 3}

    @tg.function
    def rectified():
        result = tg.tree_map(lambda x: x if x > 0 else 0 * x, weights)
        result["count"] = len(tg.tree_leaves(weights))
        return result

    assert_close(rectified(), {"a": 0.0, "b": (2.0, None), "c": 3, "count": 3})
    weights.update(a=tg.asarray(5.0), c=[4, -4])
    assert_close(rectified(), {"a": 5.0, "b": (2.0, None), "c": [4, 0], "count": 4})


LINES = np.array([[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 4, 8], [2, 4, 6]])
LINES = np.concatenate([LINES, LINES[:3].T])


def winner(board):
    sums = board[LINES].sum(axis=1)
    return 1 if (sums == 3).any() else -1 if (sums == -3).any() else 0


def is_over(board):
    return winner(board) != 0 or (board != 0).all()


def minimax(board, player):
    if is_over(board):
        return winner(board) * player
    children = board + player * np.eye(9, dtype=int)[board == 0]
    return max(-minimax(child, -player) for child in children)


def alpha_beta(board, player, alpha=-math.inf, beta=math.inf):
    if is_over(board):
        return winner(board) * player
    best = -math.inf
    for move in range(9):
        if board[move] != 0:
            continue
        child = board.at[move].set(player)
        best = max(best, -alpha_beta(child, -player, -beta, -max(alpha, best)))
        if best >= beta:
            break
    return best


def test_alpha_beta_finds_the_minimax_values():
    boards = np.random.default_rng(0).permuted(np.tile([1, -1] * 2 + [0] * 5, (12, 1)), axis=1)
    expected = [minimax(board, 1) for board in boards]
    assert tg.batch(alpha_beta, in_axes=(0, None))(boards, 1).tolist() == expected
    assert len(set(expected)) > 1


class Tree(NamedTuple):
    parent: tg.Tensor
    value: tg.Tensor


def back_up(tree, node, result):
    if node < 0:
        return tree
    tree = tree._replace(value=tree.value.at[node].add(result * node))
    return back_up(tree, tree.parent[node], result)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_recursion_computes_with_a_staged_python_number_that_it_passes_on(backend):
    def credit(leaf):
        tree = Tree(tg.asarray([-1, 0, 1, 0]), tg.zeros(4))
        return back_up(tree, leaf, 1 if leaf > 2 else -1).value

    got = tg.batch(credit, backend=backend)([2, 3])
    assert got.tolist() == [[0, -1, -2, 0], [0, 0, 0, 3]]
