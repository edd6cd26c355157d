"""Train a recursive neural network on the syntax trees of Python's standard library.

Given an expression alone, it learns where the expression stood: as the test of an `if`, or as the
value of an assignment or a `return`. The network is written for one tree, with plain recursion.
The trees are ordinary objects, and one compilation serves them all.
"""

import ast
import sysconfig
import time
import zlib
from pathlib import Path

import numpy as np

import tigon as tg

PLACES = {ast.If: "test", ast.Assign: "value", ast.Return: "value"}
WORDS, HIDDEN, MAX_NODES, BATCH = 2048, 32, 63, 256


class Node:
    """A leaf has a word, and any other node has two children."""

    def __init__(self, word=0, left=None, right=None):
        self.word, self.left, self.right = word, left, right
        self.size = 1 + left.size + right.size if left else 1


def binary_tree(syntax):
    name = getattr(syntax, "id", None) or getattr(syntax, "attr", "")
    tree = Node(zlib.crc32(f"{type(syntax).__name__} {name}".encode()) % WORDS)
    for child in ast.iter_child_nodes(syntax):
        if not isinstance(child, ast.expr_context):
            tree = Node(left=tree, right=binary_tree(child))
    return tree


def read_trees(paths):
    """The trees, and the number of the place of each."""
    trees, places = [], []
    for path in paths:
        for statement in ast.walk(ast.parse(path.read_bytes())):
            expression = getattr(statement, PLACES.get(type(statement), ""), None)
            if expression and 3 <= (tree := binary_tree(expression)).size <= MAX_NODES:
                trees.append(tree)
                places.append(list(PLACES).index(type(statement)))
    return trees, np.array(places)


def encode(weights, node):
    if node.left is None:
        return weights["words"][node.word]
    children = tg.concat([encode(weights, node.left), encode(weights, node.right)])
    return tg.tanh(children @ weights["join"] + weights["bias"])


def judge(weights, tree, place):
    scores = tg.nn.log_softmax(encode(weights, tree) @ weights["read"])
    return -scores[place], tg.argmax(scores) == place


judge_all = tg.batch(judge, in_axes=(None, 0, 0))


@tg.function
def train_step(weights, squares, trees, places):
    """One step of Adagrad."""
    slopes = tg.grad(lambda weights: judge_all(weights, trees, places)[0].mean())(weights)
    squares = {name: squares[name] + slopes[name] ** 2 for name in weights}
    return {
        name: weights[name] - 0.05 * slopes[name] / tg.sqrt(squares[name] + 1e-8)
        for name in weights
    }, squares


def train(trees, places, steps):
    tg.random.seed(0)
    shapes = {"words": (WORDS, HIDDEN), "join": (2 * HIDDEN, HIDDEN), "bias": (HIDDEN,)}
    shapes["read"] = HIDDEN, len(PLACES)
    weights = {name: tg.random.normal(x, std=0.1, dtype=tg.float32) for name, x in shapes.items()}
    squares = {name: tg.zeros_like(x) for name, x in weights.items()}
    for picked in np.random.default_rng(0).integers(0, len(trees), (steps, BATCH)):
        weights, squares = train_step(weights, squares, [trees[n] for n in picked], places[picked])
    return weights


def main(files=None, steps=600):
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:files]
    held_out = read_trees(paths[::5])
    trees, places = read_trees(path for number, path in enumerate(paths) if number % 5)
    began = time.perf_counter()
    weights = train(trees, places, steps)
    seconds = time.perf_counter() - began
    accuracy = float(judge_all(weights, *held_out)[1].mean())
    guessing = np.bincount(held_out[1]).max() / len(held_out[1])
    print(f"{steps * BATCH} draws from {len(trees)} trees in {seconds:.1f} s, compilation included")
    print(f"right on {accuracy:.1%} of the trees of other files; guessing gets {guessing:.1%}")
    return accuracy, guessing, train_step.trace_count


if __name__ == "__main__":
    main()
