"""The building blocks of neural networks, as functions. Channels are the last axis.

Convolution and pooling take `(*batch, *spatial, channels)`. Their `padding` is "valid" for none,
"same" for as much as makes the result `ceil(size / stride)` long, a width, or a pair
`(before, after)` for each axis.
"""

from tigon.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from tigon.nn.convolution import conv, conv_transpose
from tigon.nn.layers import batch_norm, dropout, embedding, layer_norm, one_hot, rms_norm
from tigon.nn.losses import (
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    sparse_softmax_cross_entropy,
)
from tigon.nn.pooling import avg_pool, max_pool

__all__ = [
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "max_pool",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "sigmoid_cross_entropy",
    "silu",
    "softmax",
    "softmax_cross_entropy",
    "softplus",
    "sparse_softmax_cross_entropy",
]
