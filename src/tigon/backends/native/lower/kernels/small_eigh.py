"""The eigenvalues and eigenvectors of small symmetric matrices, by LAPACK's own steps.

Reflections make the matrix tridiagonal, and QL sweeps with Wilkinson's shift make that diagonal.
Other methods would be shorter, but would give the vectors other signs. Every choice that decides a
sign is in doubt where it is close, as `small_matrices.py` describes.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from tigon.backends.native.emit.vecmath.floats import muladd
from tigon.backends.native.lower.kernels.small_matrices import (
    FLAG,
    NOISE,
    Reflections,
    any_not_finite,
    exchange,
    identity,
    is_extreme,
)
from tigon.backends.native.lower.kernels.unrolled import Elements, Unrolled
from tigon.backends.native.toolchain.ir_builder import Val

_EPSILON = 2.0**-53
_MAX_SWEEPS = 10  # For one eigenvalue. Two or three are usual.
_NEAR = 1.1  # A converging element is known only roughly, so its test has a wide margin.


def _length(a: Val, b: Val) -> Val:
    return muladd(a, a, b * b).intrinsic("sqrt")


def _rotate(c: Val, s: Val, left: Elements, right: Elements) -> None:
    for i, (x, y) in enumerate(zip(left, right, strict=True)):
        left[i], right[i] = muladd(c, x, s * y), muladd(c, y, -s * x)


class _Tridiagonal:
    """The diagonal `d` and the elements `e` beside it, and the rotations `z` that led to them."""

    def __init__(self, d: Elements, e: Elements, z: Elements, doubt: Val) -> None:
        self.d, self.e, self.z, self.doubt = d, e, z, doubt
        self._noise: Val = functools.reduce(operator.add, abs(np.concatenate([d, e]))) * NOISE
        self.is_diagonal = functools.reduce(operator.and_, [x.eq(0) for x in e])
        self._doubt_if(is_extreme(self._noise))

    def _doubt_if(self, condition: Val) -> None:
        self.doubt |= condition & ~self.is_diagonal

    def _is_noise(self, x: Val) -> Val:
        return ~(abs(x) > self._noise)

    def _is_negligible(self, i: int, margin: float = 1.0) -> Val:
        limit: Val = abs(self.d[i] * self.d[i + 1]) * (_EPSILON**2 * margin)
        return limit >= limit.like(self.e[i] * self.e[i])

    def _mirror(self, where: Val) -> None:
        for array in (self.d[:, None], self.e[:, None], self.z.T):
            for i in range(len(array) // 2):
                exchange(where, array[i], array[-1 - i])

    def diagonalise(self) -> None:
        """The sweeps go towards the smaller end. A QR sweep is a QL sweep in the mirror."""
        d, e = self.d, self.e
        is_mirrored = (abs(d[-1]) < abs(d[0])) & ~self.is_diagonal
        for x in e:
            self._doubt_if(self._is_noise(x))
        if len(d) > 2:
            self._doubt_if(self._is_noise(abs(d[-1]) - abs(d[0])))
        self._mirror(is_mirrored)
        for first in range(len(d) - 2):
            self._converge(first)
        self._last_pair(is_mirrored)
        self._mirror(is_mirrored)

    def _converge(self, first: int) -> None:
        """Sweep until `d[first]` is an eigenvalue in every lane."""
        code, state = self.doubt.code, [self.d[first:], self.e[first:], self.z[:, first:]]
        variables = [[code.local(x) for x in array.flat] for array in state]
        doubt, sweeps = code.local(self.doubt), code.local(code.word(0))

        def read() -> None:
            self.doubt = doubt.get()
            for array, own in zip(state, variables, strict=True):
                array.flat[:] = [variable.get() for variable in own]

        with code.loop() as continue_if:
            read()
            is_active = ~(self._is_negligible(first) | self.doubt)
            continue_if(is_active.any())
            before = [array.copy() for array in state]
            self._sweep(first, is_active)
            for array, old, own in zip(state, before, variables, strict=True):
                for new, kept, variable in zip(array.flat, old.flat, own, strict=True):
                    variable.set(is_active.select(new, kept))
            sweeps.set(sweeps.get() + 1)
            doubt.set(self.doubt | (is_active & (sweeps.get() > _MAX_SWEEPS)))
        read()
        self._doubt_if(~self._is_negligible(first, 1 / _NEAR))

    def _sweep(self, first: int, is_active: Val) -> None:
        d, e, last = self.d, self.e, len(self.d) - 1
        unclear = [self._is_negligible(i, _NEAR) for i in range(first, last)]
        unclear.append(self._is_noise(d[first + 1] - d[first]))
        g = (d[first + 1] - d[first]) / (2 * e[first])
        g = d[last] - d[first] + e[first] / (g + _length(g, g.like(1)).intrinsic("copysign", g))
        c, s, p = g.like(1), g.like(1), g.like(0)
        for i in reversed(range(first, last)):
            f, b = s * e[i], c * e[i]
            r = _length(f, g).intrinsic("copysign", g)
            unclear.append(self._is_noise(g))
            c, s = g / r, f / r
            if i + 1 < last:
                e[i + 1] = r
            g = d[i + 1] - p
            r = muladd(d[i] - g, s, 2 * c * b)
            p = s * r
            d[i + 1], g = g + p, muladd(c, r, -b)
            _rotate(c, -s, self.z[:, i], self.z[:, i + 1])
        d[first], e[first] = d[first] - p, g
        self._doubt_if(is_active & functools.reduce(operator.or_, unclear))

    def _last_pair(self, is_mirrored: Val) -> None:
        """A block of two has a closed form, which LAPACK does not mirror."""
        pair = [self.d[-2:, None], self.z.T[-2:]]
        is_done = self._is_negligible(len(self.e) - 1)
        self._doubt_if(self._is_negligible(len(self.e) - 1, _NEAR))
        for first, second in pair:
            exchange(is_mirrored, first, second)
        a, b, c = self.d[-2], self.e[-1], self.d[-1]
        total, gap, twice = a + c, a - c, b + b
        if len(self.d) > 2:
            self._doubt_if(self._is_noise(total) | self._is_noise(gap))
        root = _length(gap, twice)
        larger = (total + (total < 0).select(-root, root)) * 0.5
        smaller = a / larger * c - b / larger * b
        side = gap + (gap >= 0).select(root, -root)
        # Of the cosine and the sine, the one that is larger in size is positive.
        is_steep = abs(side) > abs(twice)
        ratio = -is_steep.select(twice, side) / is_steep.select(side, twice)
        main = 1 / _length(ratio, ratio.like(1))
        cos, sin = is_steep.select(ratio * main, main), is_steep.select(main, ratio * main)
        is_turned = (total < 0).ne(gap >= 0)
        cos, sin = is_turned.select(-sin, cos), is_turned.select(cos, sin)
        self.d[-2:] = is_done.select(a, larger), is_done.select(c, smaller)
        _rotate(is_done.select(1, cos), is_done.select(0, sin), self.z[:, -2], self.z[:, -1])
        for first, second in pair:
            exchange(is_mirrored, first, second)

    def sort(self) -> None:
        """By selection, which decides the order of the vectors where the values are equal."""
        d = self.d
        for i in range(len(d) - 1):
            place, least = d[i].like(i), d[i]
            for j in range(i + 1, len(d)):
                place, least = (d[j] < least).select(j, place), (d[j] < least).select(d[j], least)
            for j, array in itertools.product(range(i + 1, len(d)), (d[:, None], self.z.T)):
                exchange(place.eq(j), array[i], array[j])
        for low, high in itertools.pairwise(d):
            self._doubt_if(self._is_noise(high - low))


def _decompose(a: Elements, has_vectors: bool) -> tuple[Elements, Elements, Val]:
    size, reflections = len(a), Reflections(a[0, 0])
    for i, j in itertools.combinations(range(size), 2):
        a[i, j] = a[j, i]
    is_not_finite = any_not_finite(a[np.tril_indices(size)])
    for k in range(size - 2):
        a[k + 1, k], scale, v = reflections.add(a[k + 1 :, k], a[: k + 1, k])
        rest = a[k + 1 :, k + 1 :]
        reflections.reflect(scale, v, rest)
        reflections.reflect(scale, v, rest.T)
    z = identity(a[0, 0], size, size)[: size if has_vectors else 0]
    doubt = reflections.doubt | is_not_finite
    matrix = _Tridiagonal(a.diagonal().copy(), a.diagonal(-1).copy(), z, doubt)
    matrix.diagonalise()
    matrix.sort()
    if has_vectors:
        reflections.apply_all(z)
    return matrix.d, z, matrix.doubt


def _eigenvalues(a: Elements) -> Sequence[object]:
    values, _, doubt = _decompose(a, has_vectors=False)
    return values, doubt


eigh_p = Unrolled(
    "small_eigh",
    functools.partial(_decompose, has_vectors=True),
    [2],
    lambda a: [a.with_shape(a.shape[:1]), a, FLAG],
)
eigvalsh_p = Unrolled(
    "small_eigvalsh", _eigenvalues, [2], lambda a: [a.with_shape(a.shape[:1]), FLAG]
)
