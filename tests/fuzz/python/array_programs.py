"""Writes NumPy programs that update arrays in place, through views, aliases and overlaps.

Every vector has the length `n` and every matrix is `n` by `n`, so that any can take the place of
another. Numbers are multiples of a power of two, so no rounding can flip a branch.
"""

import random
import textwrap

from .filling import Filler

_SETUP = """
import types
import numpy as np

def grid(seed, *shape):
    return np.random.default_rng(seed).integers(-16, 17, shape) / 4

def scribble(result):
    for value in result if isinstance(result, tuple | list) else ():
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value += 1
        scribble(value)

def bump(x, amount):
    x += amount

def tail(x):
    return x[1:]

def same(x):
    return x

def reverse(x):
    if len(x) > 1:
        x[0], x[-1] = x[-1], x[0]
        reverse(x[1:-1])

def spread(x, k):
    if k > 0:
        x[k % len(x)] += x[0]
        spread(x, k - 1)
    return x

G, LARGE, LOG = grid(1, 8), grid(2, 40), []
state = types.SimpleNamespace(buffer=grid(3, 8), last=None)
"""

_HOLES = {
    "name": ["u", "v", "w"],
    "view": [
        *["$name"] * 8,
        *("$matrix[$index]", "$matrix[:, $index]", "$matrix[$index, :]", "$view[::-1]"),
        *("$matrix.reshape(-1)[n : 2 * n]", "$matrix.ravel()[::n]", "np.flip($view)"),
        *("G[:n]", "LARGE[k % 9 :][:n]", "LARGE[: 2 * n : 2]", "state.buffer[-n:]"),
        *("$view[:]", "$view[None][0]", "$view[:, None][:, 0]", "$view.reshape(1, -1)[0]"),
        *("same($view)", "np.asarray($view)", "($view if $test else $view)", "$view[...]"),
    ],
    "vector": [
        *["$view"] * 6,
        *("$view + $view", "$view * 0.5", "$view.copy()", "-$view", "$scalar - $view"),
        *("np.zeros(n)", "np.ones_like($view)", "np.arange(n) * 0.5", "np.array($view)"),
        *("$view[np.arange(n)[::-1]]", "np.where($view > 0, $view, $scalar)", "np.roll($view, 1)"),
        *("$matrix.sum(axis=<<0|1>>)", "np.maximum($view, $view)", "np.diag($matrix).copy()"),
    ],
    "matrix": [*["A", "B"] * 4, "$matrix.T", "$matrix[::-1]", "$matrix[:, ::-1]", "$matrix[:]"],
    "scalar": ["s", "0.25", "-1.5", "$view[$index]", "$matrix[$index, $index]", "$view.max()"],
    "index": ["0", "-1", "1", "k % n", "i % n", "-1 - i % n"],
    "slice": ["1:", ":-1", "::2", ":$index", "$index:", "$index::k % 2 + 1", "$index::-1"],
    "test": ["$scalar > $scalar", "$view[0] < 1", "k > 1", "$view.sum() > 0", "i % 2 == 0"],
    "op": ["+=", "-=", "="],
    "simple": [
        *["$name = $vector"] * 5,
        *["$view[$index] $op $scalar"] * 4,
        *("$matrix[$index, $index] $op $scalar", "$matrix[$index][$index] $op $scalar"),
        *("$view[$slice] $op $scalar", "$view[:] $op $vector", "$name += $vector", "$name *= 0.5"),
        *("$view[1:] $op $view[:-1]", "$matrix[$index] $op $vector", "$matrix[:] $op $matrix"),
        *(
            "$matrix[$slice, $slice] $op $scalar",
            "$matrix[1:, :] $op $vector",
            "s = np.float64($scalar)",
        ),
        *(
            "$view[$view > 0] $op $scalar",
            "$view[[0, 0, 1]] $op $scalar",
            "s += $view[$slice].sum()",
        ),
        *("u, v = v, u", "v, w = w, v", "A, B = B, A", "B = $matrix<<.copy()| * 0.5|>>"),
        *("np.add($view, $view, out=$view)", "np.negative($view, $view)", "$view.sort()"),
        *(
            "np.add.at($view, [0, 0, k % n], $scalar)",
            "$view.fill($scalar)",
            "bump($view, $scalar)",
        ),
        *("np.copyto($view, $vector, where=$view > 0)", "np.fill_diagonal($matrix, $scalar)"),
        *("tail($view)[0] $op $scalar", "$matrix.flat[k % n] = $scalar", "i += 1"),
        *("state.last = $vector", "state.buffer += 0.25", "kept = [$vector, $vector]"),
        *("kept[<<0|1>>][$index] $op $scalar", "$name = kept[<<0|1>>]", "s += $view is $view"),
        "<<reverse($view)|$name = spread($view, k)|LOG.append($vector)|$view[k] = 1>>",
    ],
    "compound": [
        "if $test:\n$block",
        "if $test:\n$block\nelse:\n$block",
        "for _ in range(<<k|2|n|40>>):\n$block",
        "for i in range(<<k|n>>):\n$block\n    if $test:\n        <<break|continue>>",
        "for row in $matrix:\n    row[$index] $op $scalar\n$block",
        "for item in $view:\n    s = item\n$block",
        "if $test:\n    return $result",
    ],
    "result": ["(s, $vector, $vector)", "(s, $name, $name)"],
}
_HEAD = """n, i, s = len(u), 0, u[0]
w, B = <<np.zeros(n)|u * 0.5|np.ones(n)|v[::-1]>>, <<np.eye(n)|A * 2|A.T|np.zeros_like(A)>>
kept = [w, u]
"""
_ARGUMENTS = [
    *["grid($seed, n), grid($seed, n), grid($seed, n, n)"] * 6,
    "x := grid($seed, n), x, grid($seed, n, n)",
    "(x := grid($seed, n + 1))[1:], x[:-1], grid($seed, n, n)",
    "(x := grid($seed, n, n))[0], x[:, 1], x",
    "(x := grid($seed, 2 * n))[::2], x[1::2], grid($seed, n, n).T",
    "G[:n], LARGE[3 : 3 + n], np.asfortranarray(grid($seed, n, n))",
    "grid($seed, n), np.broadcast_to(1.0, n), grid($seed, 2 * n, n)[::2]",
]


def random_program(seed):
    rng = random.Random(seed)
    filler = Filler(_HOLES, rng)
    body = filler.body(_HEAD)
    decorator = rng.choice(["jit", "jit", "jit", "function"])
    lines = [_SETUP, f"@{decorator}\ndef main(u, v, A, k):", textwrap.indent(body, " " * 4)]
    usual, size, varies = rng.choice(_ARGUMENTS), rng.randrange(3, 6), rng.random() < 0.3
    for _ in range(4 if varies else 3):
        arguments = filler.filled(usual if rng.random() < 0.8 else rng.choice(_ARGUMENTS))
        size = rng.randrange(2, 8) if varies else size
        k = rng.randrange(5)
        call = f"call(main, {arguments}, {k if decorator == 'jit' else f'np.int64({k})'})"
        lines.append(f"n = {size}\n{f'scribble({call})' if decorator == 'jit' else call}")
    return "\n".join(lines) + "\n"
