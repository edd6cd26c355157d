"""What Keras asks of a back end. `keras.backend` takes these names as its own."""

import contextlib

from keras.src.backend.common.name_scope import name_scope

import tigon as tg
from keras_tigon.src import ops, patches, random, rnn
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


patches.patch_configuration()
