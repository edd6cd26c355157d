"""The table's rows for `tigon.nn` and `tigon.random`."""

import numpy as np
import scipy
from ops.array_rows import ORDINARY, SOME
from ops.cases import case, definite, index, positive, real, whole


def _standardised(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def _tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def _sigmoid_loss(z, p):
    return -p * scipy.special.log_expit(z) - (1 - p) * scipy.special.log_expit(-z)


LAYERS = [
    case("nn.relu", real(), like=lambda x: np.maximum(x, 0)),
    case("nn.leaky_relu", real(), real(""), like=lambda x, slope: np.where(x > 0, x, slope * x)),
    case("nn.elu", real(), like=lambda x: np.where(x > 0, x, np.expm1(x))),
    case("nn.sigmoid", real(), like=scipy.special.expit),
    case("nn.log_sigmoid", real("mn", -30, 30), like=scipy.special.log_expit),
    case("nn.softplus", real("mn", -30, 30), like=scipy.special.softplus),
    case("nn.silu", real(), like=lambda x: x * scipy.special.expit(x)),
    case("nn.gelu", real(), like=lambda x: x * scipy.special.ndtr(x)),
    case("nn.gelu by tanh", real(), approximate=True, like=_tanh_gelu),
    case("nn.softmax", real(), like=lambda x: scipy.special.softmax(x, -1), only=SOME),
    case(
        "nn.log_softmax", real(), axis=0, like=lambda x: scipy.special.log_softmax(x, 0), only=SOME
    ),
    case(
        "nn.softmax_cross_entropy",
        *(real(), real("mn", 0, 1)),
        like=lambda z, p: -(p * scipy.special.log_softmax(z, -1)).sum(-1),
        only=SOME,
    ),
    case(
        "nn.sparse_softmax_cross_entropy",
        *(real(), index("m", "n", negative=False)),
        like=lambda z, k: -scipy.special.log_softmax(z, -1)[np.arange(len(k)), k],
        only=SOME,
    ),
    case("nn.sigmoid_cross_entropy", real(), real("mn", 0, 1), like=_sigmoid_loss),
    case(
        "nn.layer_norm",
        real(),
        real("n"),
        real("n"),
        like=lambda x, a, b: _standardised(x, -1) * a + b,
    ),
    case("nn.batch_norm", real("kmn"), real("n"), like=lambda x, a: _standardised(x, (0, 1)) * a),
    case(
        "nn.batch_norm given",
        *(real(), real("n"), positive("n")),
        call=lambda f, x, mean, variance: f(x, mean=mean, variance=variance),
        like=lambda x, mean, variance: (x - mean) / np.sqrt(variance + 1e-5),
    ),
    case("nn.rms_norm", real(), like=lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)),
    case("nn.embedding", real(), index("k2", "m", negative=False), like=lambda t, i: t[i]),
    case("nn.one_hot", whole("mn", -1, 5), num_classes=4, like=lambda i: np.eye(5)[i, :4]),
]


def _windows(x, spans, strides, widths, fill):
    """`(batch, *positions, channels, *taps)`."""
    padded = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, spans, range(1, 1 + len(spans)))
    return views[:, *[slice(None, None, stride) for stride in strides]]


def _same(x, spans, strides):
    sizes = zip(x.shape[1:], spans, strides, strict=False)
    totals = [max((-(-n // stride) - 1) * stride + span - n, 0) for n, span, stride in sizes]
    return [(total // 2, total - total // 2) for total in totals]


def _strided_conv(x, kernel):
    windows = _windows(x, (3, 2), (2, 1), _same(x, (3, 2), (2, 1)), 0)
    return np.einsum("bhwcij,ijco->bhwo", windows, kernel)


def _grouped_conv(x, kernel):
    windows = _windows(x[None], (3,), (1,), [(1, 2)], 0)[0, ..., ::2]
    halves = zip(np.split(windows, 2, 1), np.split(kernel, 2, 2), strict=True)
    return np.concatenate([np.einsum("wci,ico->wo", *half) for half in halves], -1)


def _transposed_conv(x, kernel):
    full = np.zeros((x.shape[0], 2 * x.shape[1] + 2, kernel.shape[1]))
    for position in range(x.shape[1]):
        full[:, 2 * position : 2 * position + 4] += np.einsum("bo,ico->bic", x[:, position], kernel)
    return full, full[:, 1:-1]


def _avg_pool(x):
    return np.nanmean(_windows(x, (3,), (2,), _same(x, (3,), (2,)), np.nan), -1)


WINDOWS = [
    case(
        "nn.conv",
        real("2mnk"),
        real("32k3"),
        stride=(2, 1),
        padding="same",
        like=_strided_conv,
        only=ORDINARY,
    ),
    case(
        "nn.conv grouped",
        real("n4"),
        real("226"),
        padding=[(1, 2)],
        dilation=2,
        groups=2,
        like=_grouped_conv,
        only=ORDINARY,
    ),
    case(
        "nn.conv_transpose",
        *(real("2nk"), real("43k")),
        call=lambda f, x, kernel: (f(x, kernel, 2), f(x, kernel, 2, "same")),
        like=_transposed_conv,
        only=ORDINARY,
    ),
    case(
        "nn.max_pool",
        real("2mnk"),
        window=(2, 3),
        padding=1,
        like=lambda x: _windows(x, (2, 3), (2, 3), [(1, 1)] * 2, -np.inf).max((-2, -1)),
        only=SOME,
    ),
    case(
        "nn.avg_pool", real("mnk"), window=(3,), stride=2, padding="same", like=_avg_pool, only=SOME
    ),
]

_KEY = whole("", 0, 2**62, "uint64")


def _drawn(name, *parameters, **options):
    """The first argument gives only its shape."""
    return case(
        f"random.{name}",
        *(whole("mn"), _KEY, *parameters),
        call=lambda f, x, key, *parameters: f(x.shape, *parameters, key=key),
        like=None,
        **options,
    )


RANDOM = [
    *[
        _drawn(f, real("n"), positive(""))
        for f in ("uniform", "normal", "laplace", "gumbel", "cauchy")
    ],
    _drawn("exponential", positive("n")),
    _drawn("truncated_normal", real("n", -3, 5), real("", 6, 7)),
    _drawn("multivariate_normal", real("k"), definite(real("kk"))),
    _drawn("integers", whole("n"), whole("", 10, 99)),
    _drawn("bernoulli", real("n", 0, 1)),
    _drawn("binomial", whole("n", 0, 99), real("", 0, 1)),
    _drawn("poisson", positive("n")),
    _drawn("categorical", real("nk")),
    _drawn("choice", real("k2")),
    # A nudge to a parameter may change what is rejected, so the derivatives have their own test.
    *[_drawn(f, positive("n"), positive(""), order=0) for f in ("gamma", "beta")],
    *[_drawn(f, positive("n"), order=0, only=SOME) for f in ("dirichlet", "student_t")],
    case(
        "random.choice weighted",
        *(real("n"), positive("n"), _KEY),
        call=lambda f, x, p, key: [f(2, x, replace=r, p=p, key=key) for r in (True, False)],
        like=None,
        only=ORDINARY,
    ),
    case(
        "random.permutation", real(), _KEY, call=lambda f, x, key: f(x, axis=1, key=key), like=None
    ),
    case("nn.dropout", real(), _KEY, call=lambda f, x, key: f(x, 0.25, key=key), like=None),
    case("random.key", whole(""), like=None),
    case("random.split", _KEY, like=None),
    case("random.fold_in", _KEY, whole(""), like=None),
]

ROWS = LAYERS + WINDOWS + RANDOM
