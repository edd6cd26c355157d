"""What a row of the table of ops is, and how its arguments are made."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tigon as tg

# A shape is written with these letters and with digits. Each layout gives the letters sizes.
LAYOUTS = {
    "small": {"k": 2, "m": 3, "n": 4},  # Kept in registers.
    "large": {"k": 5, "m": 19, "n": 37},  # Kept in memory, with ragged vector tails.
    "single": {"k": 1, "m": 1, "n": 1},
    "no rows": {"k": 2, "m": 0, "n": 4},
    "no columns": {"k": 2, "m": 3, "n": 0},
}


class Arg(NamedTuple):
    letters: str
    fill: Callable
    """Takes a generator, the shape and the layout's sizes."""

    def make(self, rng, sizes):
        shape = tuple(sizes[c] if c.isalpha() else int(c) for c in self.letters)
        return np.asarray(self.fill(rng, shape, sizes))


def real(letters="mn", low=-2.0, high=2.0, dtype="float64"):
    return Arg(letters, lambda rng, shape, _: rng.uniform(low, high, shape).astype(dtype))


def positive(letters="mn"):
    return real(letters, 0.3, 3)


def cplx(letters="mn", dtype="complex128"):
    return Arg(
        letters, lambda rng, shape, _: (rng.uniform(-2, 2, (*shape, 2)) @ [1, 1j]).astype(dtype)
    )


def whole(letters="mn", low=-9, high=10, dtype="int64"):
    return Arg(letters, lambda rng, shape, _: rng.integers(low, high, shape).astype(dtype))


def flags(letters="mn"):
    return whole(letters, 0, 2, "bool")


def index(letters, into, negative=True):
    """Indices into the axis whose letter is `into`."""

    def fill(rng, shape, sizes):
        return rng.integers(-sizes[into] * negative, max(sizes[into], 1), shape)

    return Arg(letters, fill)


def changed(arg, change):
    return Arg(arg.letters, lambda *args: change(arg.fill(*args)))


def invertible(arg):
    return changed(arg, lambda a: a / max(a.shape[-1], 1) ** 0.5 + 3 * np.eye(a.shape[-1]))


def definite(arg):
    return changed(arg, lambda a: a @ a.mT.conj() / max(a.shape[-1], 1) + np.eye(a.shape[-1]))


class Case(NamedTuple):
    name: str
    """The public name of the op, then perhaps a space and what is special about this row."""
    ours: Callable
    reference: Callable | None
    """None for random draws, whose distribution is tested elsewhere."""
    args: tuple[Arg, ...]
    order: int
    """The highest derivative that is checked."""
    ragged: bool
    """Whether the shape of the result depends on values."""
    layouts: tuple[str, ...]

    def arguments(self, layout, member=0):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), member])
        return [arg.make(rng, LAYOUTS[layout]) for arg in self.args]


def lookup(root, name):
    for part in name.split()[0].split("."):
        root = getattr(root, part)
    return root


def case(name, *args, call=None, like=np, order=2, ragged=False, only=LAYOUTS, **options):
    """A row for the function `name`, called as `call(f, *args)` or else as `f(*args, **options)`.

    `like` is the module that has the reference under the same name, or the reference itself.
    """

    def calling(f):
        return lambda *xs: f(*xs, **options) if call is None else call(f, *xs)

    is_module = isinstance(like, type(np))
    reference = calling(lookup(like, name)) if is_module else like
    return Case(name, calling(lookup(tg, name)), reference, args, order, ragged, tuple(only))


def expression(name, f, *args, like=None, order=2, ragged=False, only=LAYOUTS):
    """A row for code that means the same on tensors and on arrays, unless `like` says otherwise."""
    return Case(name, f, like or f, args, order, ragged, tuple(only))
