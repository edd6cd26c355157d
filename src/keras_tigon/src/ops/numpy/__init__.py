"""Keras's NumPy-like ops. For those that are not here, Keras has fallbacks over these."""

from keras_tigon.src.ops.numpy.arranging import *  # noqa: F403
from keras_tigon.src.ops.numpy.creation import *  # noqa: F403
from keras_tigon.src.ops.numpy.elementwise import *  # noqa: F403
from keras_tigon.src.ops.numpy.products import *  # noqa: F403
from keras_tigon.src.ops.numpy.reductions import *  # noqa: F403
