"""Every name of Keras's that is replaced, for want of a hook in its back-end interface.

They are applied at three moments, since the back end is imported before most of Keras is.
"""

from __future__ import annotations

import functools
import importlib.util
import pkgutil
import sys
import types
from collections.abc import Callable
from typing import Any

from keras.src.backend import config

import tigon as tg
from tigon import tf
from tigon.staging.trace.annotations import Annotation
from tigon.tf._compat import imports
from tigon.tf._ops.string_tensors import is_string_dtype

# Those of `tf.nn` that are the same function, with the same defaults, in `keras.activations`.
_ACTIVATIONS = """elu gelu leaky_relu log_softmax relu relu6 selu sigmoid silu softmax softplus
softsign tanh"""
# Keras writes these old names with parts of TensorFlow that Tigon does not have.
_LEGACY_OPS = ("concatenate", "dot", "mean", "softmax", "std", "var")

# Their layers are written in TensorFlow's ops.
_LOOKUP_MODULES = ("hashing", "integer_lookup", "string_lookup", "text_vectorization")

applied: dict[tuple[str, str], Any] = {}
"""What has been put in place, by its owner and its name."""


def _patch(owner: str, name: str, replace: Callable[[Any], Any]) -> None:
    """Set an attribute to `replace(its value)`, once. A Keras that lacks it is refused."""
    if (owner, name) in applied:
        return
    try:
        original = getattr(holder := pkgutil.resolve_name(owner), name)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"this version of Keras has no `{owner}.{name}`, which Tigon's back end needs; "
            'run `pip install "keras~=3.16.0"`'
        ) from error
    applied[owner, name] = replace(original)
    setattr(holder, name, applied[owner, name])


def _set(owner: str, name: str, value: Any) -> None:
    _patch(owner, name, lambda _: value)


def patch_configuration() -> None:
    """Called as Keras imports the back end."""
    # Keras looks the back end up again later, when the variables that chose it may be unset.
    _patch("keras.src.backend.config", "PLUGGABLE_BACKENDS", lambda names: names | {"tigon"})
    # As on TensorFlow, a 64-bit input gives a 64-bit result.
    _patch("keras.src.backend.config", "_X64_BACKENDS", lambda names: names | {"tigon"})
    config.set_x64_mode("explicit_x64")


def patch_library() -> None:
    """Called as Keras imports the trainer, when the layers and the utilities exist."""
    from keras_tigon.src import datasets, staging
    from keras_tigon.src.tensors import LOGITS

    staging.register()
    seeds = types.SimpleNamespace(randint=staging.default_seed)
    _set("keras.src.random.seed_generator", "python_random", seeds)
    # `keras.utils.set_random_seed` seeds the framework under Keras too.
    framework = types.SimpleNamespace(available=True, random=types.SimpleNamespace(set_seed=_seed))
    _set("keras.src.utils.rng_utils", "tf", framework)
    _patch("keras.src.activations", "get", _keeping_logits)
    _patch("keras.src.api_export", "REGISTERED_OBJS_TO_NAMES", _with_activation_names)
    _patch("keras.src.utils.dataset_utils", "is_tf_dataset", _accepting_our_datasets)
    _patch(
        "keras.src.utils.image_dataset_utils",
        "_paths_and_labels_to_dataset_tf",
        functools.partial(_unless_on_tensorflow, datasets.image_dataset),
    )
    _patch("keras.src.trainers.data_adapters.array_slicing", "is_float_dtype", _accepting_strings)
    # As on TensorFlow, whose `clip_by_norm` keeps IndexedSlices.
    _set("keras.src.optimizers.base_optimizer:BaseOptimizer", "_clip_by_norm", _clip_by_norm)
    for annotation in (Annotation("_keras_mask"), LOGITS):  # Programs read and delete these too.
        setattr(tg.Tensor, annotation.name, annotation)
    # Keras's optimisers ask every variable for one.
    tg.Variable.constraint = None  # type: ignore[attr-defined]
    is_missing = "tensorflow" not in sys.modules and not importlib.util.find_spec("tensorflow")
    if is_missing or sys.modules.get("tensorflow") is tf:
        _detach_from_tensorflow()
    imports.keras_hooks.append(_patch_tf_keras)


def _patch_tf_keras() -> None:
    """Called when Keras is loaded as `tf.keras`."""
    if sys.modules.get("tensorflow", tf) is tf:
        _detach_from_tensorflow()
    ops = pkgutil.resolve_name("keras.ops")
    for name in _LEGACY_OPS:
        _set("keras._tf_keras.keras.backend", name, getattr(ops, name))
    _set("keras._tf_keras.keras.backend", "eval", ops.convert_to_numpy)


def _detach_from_tensorflow() -> None:
    """Stop Keras from importing TensorFlow to ask about types. Its old names then use ours."""
    _set("keras.src.utils.module_utils:tensorflow", "module", tf)
    _set("keras.src.utils.module_utils:tensorflow", "_available", False)
    for module in _LOOKUP_MODULES:
        _set(f"keras.src.layers.preprocessing.{module}", "tf", _ForLookups())


class _ForLookups:
    """`tigon.tf`, for the layers that refuse to be made unless TensorFlow is available."""

    @property
    def available(self) -> bool:
        _patch_for_lookups()
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(tf, name)


@functools.cache
def _patch_for_lookups() -> None:
    """Called as the first such layer is made. It reads `x.shape.rank` and `dtype.max`."""
    from keras_tigon.src import lookups, ops
    from tigon.tf._compat.dtype_attributes import patch_dtypes
    from tigon.tf._compat.patches import patch_shapes

    patch_dtypes()
    patch_shapes()
    _set("keras.src.utils.tf_utils", "dense_bincount", lookups.count_bins)
    # They import this back end by name, and test that name.
    backend = types.SimpleNamespace(__name__="tensorflow", ops=ops)
    vars(pkgutil.resolve_name("keras.src.backend"))["tensorflow"] = backend


def _clip_by_norm(optimizer: Any, values: Any, axes: Any = None) -> Any:
    return tf.clip_by_norm(values, optimizer.clipnorm, axes)


def _seed(seed: int) -> None:
    tg.random.seed(seed)
    if (tensorflow := sys.modules.get("tensorflow")) is not None:
        tensorflow.random.set_seed(seed)


def _keeping_logits(get: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Keras's own functions keep their logits for the loss, as TensorFlow's do in a graph."""

    def activation(identifier: Any) -> Any:
        has_logits = identifier is tf.nn.softmax or identifier is tf.nn.sigmoid
        return get(identifier.__name__ if has_logits else identifier)

    return activation


def _with_activation_names(names: dict[Any, str]) -> dict[Any, str]:
    """Those of `tf.nn` are saved by Keras's names, so that any back end loads them."""
    for name in _ACTIVATIONS.split():
        names[getattr(tf.nn, name)] = f"keras.activations.{name}"
    return names


def _accepting_our_datasets(is_dataset: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda x: isinstance(x, tf.data.Dataset) or is_dataset(x)


def _accepting_strings(is_float: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Strings reach the trainer as arrays of objects, a dtype that Keras does not know."""
    return lambda dtype: not is_string_dtype(dtype) and is_float(dtype)


def _unless_on_tensorflow(ours: Callable[..., Any], theirs: Callable[..., Any]) -> Any:
    def chosen(**arguments: Any) -> Any:
        tensorflow = pkgutil.resolve_name("keras.src.utils.module_utils:tensorflow")
        return (ours if tensorflow.module is tf else theirs)(**arguments)

    return chosen
