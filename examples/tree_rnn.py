"""Train a recursive neural network on the syntax trees of Python's standard library.

Given an expression alone, it learns where the expression stood: as the test of an `if`, or as the
value of an assignment or a `return`. The network is written for one tree, with plain recursion.
The trees are data, so one compilation serves them all.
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


def add_subtree(node, rows):
    """Append a binary tree as rows of (left, right, word), children first. Gives its root."""
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    rows.append((-1, -1, zlib.crc32(f"{type(node).__name__} {name}".encode()) % WORDS))
    root = len(rows) - 1
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr_context):
            rows.append((root, add_subtree(child, rows), 0))
            root = len(rows) - 1
    return root


def read_trees(paths):
    """Padded tables of nodes, the root of each, and the number of its place."""
    examples = []
    for path in paths:
        for statement in ast.walk(ast.parse(path.read_bytes())):
            if expression := getattr(statement, PLACES.get(type(statement), ""), None):
                rows = []
                root = add_subtree(expression, rows)
                if 3 <= len(rows) <= MAX_NODES:
                    table = np.pad(rows, [(0, MAX_NODES - len(rows)), (0, 0)])
                    examples.append((table, root, list(PLACES).index(type(statement))))
    return [np.array(column) for column in zip(*examples, strict=True)]


def encode(weights, table, node):
    left, right, word = table[node]
    if left < 0:
        return weights["words"][word]
    children = tg.concat([encode(weights, table, left), encode(weights, table, right)])
    return tg.tanh(children @ weights["join"] + weights["bias"])


def judge(weights, table, root, place):
    scores = tg.nn.log_softmax(encode(weights, table, root) @ weights["read"])
    return -scores[place], tg.argmax(scores) == place


judge_all = tg.batch(judge, in_axes=(None, 0, 0, 0))


@tg.function
def train_step(weights, squares, *trees):
    """One step of Adagrad."""
    slopes = tg.grad(lambda weights: judge_all(weights, *trees)[0].mean())(weights)
    squares = {name: squares[name] + slopes[name] ** 2 for name in weights}
    return {
        name: weights[name] - 0.05 * slopes[name] / tg.sqrt(squares[name] + 1e-8)
        for name in weights
    }, squares


def train(trees, steps):
    tg.random.seed(0)
    shapes = {"words": (WORDS, HIDDEN), "join": (2 * HIDDEN, HIDDEN), "bias": (HIDDEN,)}
    shapes["read"] = HIDDEN, len(PLACES)
    weights = {name: tg.random.normal(x, std=0.1, dtype=tg.float32) for name, x in shapes.items()}
    squares = {name: tg.zeros_like(x) for name, x in weights.items()}
    for picked in np.random.default_rng(0).integers(0, len(trees[0]), (steps, BATCH)):
        weights, squares = train_step(weights, squares, *[column[picked] for column in trees])
    return weights


def main(files=None, steps=600):
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:files]
    held_out = read_trees(paths[::5])
    trees = read_trees(path for number, path in enumerate(paths) if number % 5)
    began = time.perf_counter()
    weights = train(trees, steps)
    seconds = time.perf_counter() - began
    accuracy = float(judge_all(weights, *held_out)[1].mean())
    guessing = np.bincount(held_out[2]).max() / len(held_out[2])
    print(
        f"{steps * BATCH} draws from {len(trees[0])} trees in {seconds:.1f} s, compilation included"
    )
    print(f"right on {accuracy:.1%} of the trees of other files; guessing gets {guessing:.1%}")
    return accuracy, guessing


if __name__ == "__main__":
    main()
