"""The few places where Keras's back-end interface has no hook, and Keras itself is adjusted."""

from __future__ import annotations

import sys
import types
from typing import Any

from keras.src import activations, api_export
from keras.src.utils import rng_utils

import tigon as tg
from keras_tigon.src import datasets, staging
from tigon import tf
from tigon.staging.trace.annotations import Annotation
from tigon.tf.imports import detach_keras_from_tensorflow

# Those of `tf.nn` that are the same function, with the same defaults, in `keras.activations`.
_ACTIVATIONS = """elu gelu leaky_relu log_softmax relu relu6 selu sigmoid silu softmax softplus
softsign tanh"""


def _set_seed(seed: int) -> None:
    tg.random.seed(seed)
    if (tensorflow := sys.modules.get("tensorflow")) is not None:
        tensorflow.random.set_seed(seed)


def _activation(identifier: Any, get: Any = activations.get) -> Any:
    """Keras's own functions keep their logits for the loss, as TensorFlow's do in a graph."""
    is_tied = identifier is tf.nn.softmax or identifier is tf.nn.sigmoid
    return get(identifier.__name__ if is_tied else identifier)


def install() -> None:
    """Called as Keras imports the trainer, when the classes that this needs exist."""
    staging.install()
    datasets.install()
    activations.get = _activation
    for name in ("_keras_mask", "_keras_logits"):  # Programs read and delete these too.
        setattr(tg.Tensor, name, Annotation(name))
    if sys.modules.get("tensorflow") is tf:
        detach_keras_from_tensorflow()
    # `keras.utils.set_random_seed` seeds the framework under Keras too.
    seeding = types.SimpleNamespace(set_seed=_set_seed)
    rng_utils.tf = types.SimpleNamespace(available=True, random=seeding)
    for name in _ACTIVATIONS.split():  # Saved by Keras's name, so that any back end loads them.
        api_export.REGISTERED_OBJS_TO_NAMES[getattr(tf.nn, name)] = f"keras.activations.{name}"
    # Keras's optimisers ask every variable for one.
    tg.Variable.constraint = None  # type: ignore[attr-defined]
