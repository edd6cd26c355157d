"""Call ops and layers on real TensorFlow, eagerly and staged, and print what differs as JSON.

Usage: python tracing_ops.py NAME... Each op gets the first of `ARGUMENTS` that it takes eagerly.
"""

import itertools
import json
import operator
import sys

import keras
import numpy as np
import tensorflow as tf


def floats(*shape):
    return tf.random.stateless_uniform(shape, [len(shape), 1], 0.1, 0.9)


F, V, IMAGE = floats(3, 3) / 4 + tf.eye(3) / 2, floats(3), floats(1, 4, 4, 3)
F = (F + tf.transpose(F)) / 2
IDS, MASK, TEXT = tf.constant([0, 1, 1]), V > 0.5, tf.constant(["1", "2"])
PLACES, SEED = tf.constant([[0], [2], [1]]), tf.constant([1, 2])
ARGUMENTS = [
    *[(F,), (F, F), (F, F, F), ([F, F],), (V,), (V, V), (IMAGE,), (IDS,), (IDS, IDS), (MASK,)],
    *[(MASK, MASK), (F, 1), (F, 0, 1), ([F, F], 0), (F, IDS), (IDS, F), (IDS, 3), (F, V), (3,)],
    *[(F, "float32"), (F, [3, 3]), (F, [[1, 1], [1, 1]]), (F, MASK), (F, PLACES), (F, IDS, 2)],
    *[
        (F, PLACES, F),
        (PLACES, F, [3, 3]),
        (F, [0, 0], [1, 1]),
        (F, F, 1),
        (IDS, F, 1),
        (F, IDS, 1),
    ],
    *[
        ([2], 1.0),
        ([2],),
        ([2], SEED),
        (0.0, 1.0, 3),
        ("ij,jk", F, F),
        (TEXT,),
        (TEXT, 4),
        (F, [1, 0]),
    ],
    *[(IMAGE, [2, 2]), (IMAGE, 0.5), (IMAGE, 2), (IMAGE, 2, 2), (IMAGE, 0, 0, 4, 4), (F, 1, SEED)],
    *[(IMAGE, 2, 2, "SAME"), (IMAGE, floats(2, 2, 3, 3), 1, "SAME"), (F, F, V), ([F, F], 1.0)],
    *[(IMAGE, floats(2, 2, 3, 3), [1] * 4, "SAME"), (IMAGE, floats(2, 2, 3, 3), IMAGE.shape, 1)],
    *[(IMAGE[0], floats(2, 3, 3), 1, "SAME"), (IMAGE[0], 2, 2, "SAME"), (F, V, V, V, V, 0.1)],
    *[
        (tf.complex(F, F),),
        (F[None, None, None], 1, 1, "SAME"),
        (MASK, F, F),
        (floats(1, 4, 4, 1),),
    ],
    *[(floats(1, 2, 2, 4), 2), (floats(1, 12, 12, 1),) * 2 + (1.0,), (F, 0.5, SEED), (F, 1, 0)],
]
# Where the first that is taken would not be a usual call.
USUAL = {
    "where": (MASK, F, F),
    "split": (F, 3),
    "cast": (F, "float64"),
    "stack": ([F, F],),
    "concat": ([F, F], 0),
    "concatenate": ([F, F],),
    "add_n": ([F, F],),
    "constant": ([1.0],),
    "reshape": (F, [9]),
    "tile": (F, [2, 1]),
    "one_hot": (IDS, 3),
    "top_k": (F, 2),
    "clip_by_global_norm": ([F, F], 1.0),
    "moments": (F, [0]),
    "repeat": (F, 2),
    "pad": (F, [[1, 1], [1, 1]]),
    "sparse_categorical_crossentropy": (IDS, F),
    "sparse_categorical_accuracy": (IDS, F),
}


# What a layer is made with, where it needs something.
LAYER_OPTIONS = [
    *[(), (2,), (2, 2), (4, 2), ("tanh",), ((2, 1),), ((-1,),), (tf.tanh,)],
    *[(keras.layers.GRU(2),), (keras.layers.GRUCell(2),), (keras.layers.Dense(2),)],
]
USUAL_OPTIONS = {
    **dict.fromkeys(("Dropout", "SpatialDropout1D", "SpatialDropout2D"), (0.5,)),
    **dict.fromkeys(("GaussianDropout", "GaussianNoise"), (0.5,)),
    **{"GroupNormalization": (1,), "Activation": ("tanh",), "Lambda": (tf.tanh,)},
}
LAYER_INPUTS = [
    *[(IMAGE,), (IMAGE[0],), (F,), ([IMAGE[0]] * 2,), (IMAGE[0], IMAGE[0])],
    *[(F, [F[:, :2]] * 2), (floats(1, 2, 2, 2, 2),)],
]


def outcome(function, tensors):
    """The results, and their gradients under a tape outside the function."""
    with tf.GradientTape() as tape:
        tape.watch(sources := [t for t in tensors if t.dtype.is_floating])
        results = [tf.convert_to_tensor(r) for r in tf.nest.flatten(function(*tensors))]
    targets = [result for result in results if result.dtype.is_floating]
    slopes = tape.gradient(targets, sources, unconnected_gradients="zero") if targets else []
    return [tf.convert_to_tensor(value).numpy() for value in results + slopes]


def try_op(op, arguments):
    """None if the op does not take these arguments; otherwise, what staging changes."""
    leaves, static = tf.nest.flatten(arguments), []

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if tf.is_tensor(leaf) else leaf for leaf in leaves]
        result = op(*tf.nest.pack_sequence_as(arguments, filled))
        static[:] = [part.shape.is_fully_defined() for part in tf.nest.flatten(result)]
        return result

    tensors = list(filter(tf.is_tensor, leaves))
    try:
        call(*tensors)
    except Exception:
        return None
    try:
        eager, staged = outcome(call, tensors), outcome(tf.function(call, autograph=False), tensors)
        for a, b in zip(eager, staged, strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if np.asarray(a).dtype.kind in "fc":
                np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)
            else:
                np.testing.assert_array_equal(a, b)
    except Exception as error:
        return type(error).__name__
    return "nothing" if all(static) else "a size is open"


def builds_in_a_trace(kind, options, inputs):
    """Whether a layer that a trace has built can then be called outside that trace."""
    layer = kind(*options)
    try:
        tf.function(lambda: layer(*inputs), autograph=False)()
        layer(*inputs)
    except Exception:
        return False
    return True


def try_layer(kind):
    """Like `try_op`, for the first options and inputs that the layer takes."""
    usual = USUAL_OPTIONS.get(kind.__name__)
    for options, inputs in itertools.product([usual] if usual else LAYER_OPTIONS, LAYER_INPUTS):
        try:
            layer = kind(*options)
        except Exception:
            continue
        if change := try_op(layer, inputs):
            return change if builds_in_a_trace(kind, options, inputs) else "it cannot be built"
    return "no arguments fit"


def changed_by_staging(name):
    if name[0].isupper():
        return try_layer(getattr(keras.layers, name))
    try:
        op = operator.attrgetter(name.removeprefix("tf."))(tf)
    except AttributeError:  # `tf.keras` lacks a few names of `keras`
        op = operator.attrgetter(name.removeprefix("keras."))(keras)
    usual = USUAL.get(name.rpartition(".")[2])
    tries = (try_op(op, arguments) for arguments in [usual] * bool(usual) + ARGUMENTS)
    return next(filter(None, tries), "no arguments fit")


if __name__ == "__main__":
    print(json.dumps({name: changed_by_staging(name) for name in sys.argv[1:]}))
