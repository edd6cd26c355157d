"""Bad input names the op and what came, in an error of the class that NumPy would raise."""

import numpy as np
import pytest
from numpy.exceptions import AxisError
from numpy.linalg import LinAlgError
from support import BACKENDS

import tigon as tg

M = np.ones((2, 3))

BAD_CALLS = [
    (lambda x: tg.sum(x, axis=2), AxisError, "sum: axis 2 is out of bounds"),
    (lambda x: tg.flip(x, (0, -2)), ValueError, r"flip: the axes must differ, got \(0, -2\)"),
    (lambda x: tg.sort(x, 0.5), TypeError, "sort: `axis` must be an integer, got 0.5"),
    (lambda x: tg.cumulative_sum(x), ValueError, "cumulative_sum: `axis` is required"),
    (lambda x: tg.argmax(x[:0], 0), ValueError, "argmax: axis 0 .* is empty"),
    (lambda x: tg.max(x * 1j), TypeError, "max: expected real numbers, got complex128"),
    (lambda x: tg.floor(x * 1j), TypeError, "floor: expected real numbers"),
    (lambda x: tg.stack([x, x.T]), ValueError, r"stack: expected one shape, got \(2, 3\) and"),
    (lambda x: tg.take(x, [0.5]), TypeError, "take: `indices` must be integers"),
    (lambda x: tg.repeat(x, [1, -1], axis=0), ValueError, "repeat: `repeats` must not be"),
    (lambda x: tg.pad(x, 2, constant_values=(1, 2)), ValueError, "pad: `constant_values` must"),
    (lambda x: tg.zeros(2, device="gpu"), ValueError, "unknown device 'gpu'"),
    (lambda x: tg.einsum("ij,ij->k", x, x), ValueError, "einsum: the result 'k'"),
    (lambda x: tg.tensordot(x, x, 1), ValueError, "tensordot: axes .* do not match"),
    (lambda x: x[tg.asarray([0, 2])], IndexError, "index 2 is out of bounds"),
    (lambda x: x.at[:, [-4]].add(1), IndexError, "index -4 is out of bounds"),
    (lambda x: x[x[0] > 0], IndexError, r"a mask of shape \(3,\) does not match"),
    (lambda x: x.at[x[:1] > 0].set(0), IndexError, r"a mask of shape \(1, 3\) does not match"),
    (lambda x: x.at[0][1].set(9), TypeError, r"write `x.at\[i, j\]`"),
    (lambda x: tg.sin(x, x), TypeError, "sin: expected 1 operand"),
    (lambda x: tg.maximum(x, 2 * x, x), TypeError, "maximum: expected 2 operand"),
    (lambda x: tg.less(x, x, x > 0), TypeError, "less: expected 2 operand"),
    (lambda x: tg.abs(x, x), TypeError, "absolute: expected 1 operand"),
    (lambda x: tg.random.normal(tg.random.key(0), (3,)), TypeError, "pass a key as `key=`"),
    (lambda x: tg.tree_map(tg.add, [x, x], [x]), ValueError, "tree_map: expected the structure"),
    (lambda x: x[0, 0, 0], IndexError, "too many indices"),
    (lambda x: x.at[0].set(1j), TypeError, "cannot store complex128 in float64"),
    (lambda x: tg.linalg.inv(x), LinAlgError, "inv: expected square matrices"),
    (lambda x: tg.linalg.inv(x[:, :2]), LinAlgError, "Singular"),
    (lambda x: tg.linalg.qr(x, mode="r"), ValueError, "qr: `mode` must be one of"),
    (lambda x: tg.fft.fft(x, n=0), ValueError, "fft: a transform needs at least one point"),
    (lambda x: tg.fft.rfft(x * 1j), TypeError, "rfft: expected real numbers"),
    (lambda x: tg.nn.conv(x, tg.ones((1, 2, 4))), ValueError, "conv: a kernel of .* does not fit"),
    (lambda x: tg.nn.max_pool(x, (3,)), ValueError, "max_pool: a window of 3 does not fit"),
    (lambda x: tg.nn.embedding(x, [-1]), IndexError, "embedding: `indices` must not be"),
    (lambda x: tg.nn.sigmoid_cross_entropy(x, x[0]), ValueError, "`labels` of .* do not fit"),
    (lambda x: tg.nn.sparse_softmax_cross_entropy(x, [0, -1]), IndexError, "not a class"),
    (lambda x: tg.random.gamma((), -x), ValueError, "gamma: a concentration must be positive"),
    (lambda x: tg.random.integers(2, 0, 300, dtype=tg.int8), ValueError, "out of bounds for int8"),
]


@pytest.mark.parametrize("backend", [None, *BACKENDS])
@pytest.mark.parametrize("f, kind, message", BAD_CALLS, ids=[row[2] for row in BAD_CALLS])
def test_bad_input(f, kind, message, backend):
    with pytest.raises(kind, match=message):
        (tg.function(f, backend=backend) if backend else f)(tg.asarray(M))


def test_item_assignment_says_what_to_write():
    with pytest.raises(TypeError, match=r"x\.at\[index\]\.set"):
        tg.zeros(2)[0] = 1
