"""What Keras asks of a back end. `keras.backend` takes these names as its own."""

import contextlib

from keras.src.backend import config
from keras.src.backend.common.name_scope import name_scope

import tigon as tg
from keras_tigon.src import ops, random, rnn
from keras_tigon.src.output_specs import compute_output_spec
from keras_tigon.src.variables import Variable

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]

# Keras would otherwise run callbacks in other threads, which take cores from the compiled step.
IS_THREAD_SAFE = False
SUPPORTS_COMPLEX_DTYPES = SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = SUPPORTS_SPARSE_TENSORS = False
distribution_lib = None


def device_scope(device_name: str) -> contextlib.AbstractContextManager[str]:
    """`tigon.device`."""
    return tg.device(device_name)


# Keras looks the back end up again later, when the variables that chose it may be unset.
config.PLUGGABLE_BACKENDS |= {"tigon"}
# As on TensorFlow, a 64-bit input gives a 64-bit result.
config._X64_BACKENDS |= {"tigon"}
config.set_x64_mode("explicit_x64")
