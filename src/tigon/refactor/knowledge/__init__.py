"""What we know of Python's library, NumPy, TensorFlow, Keras and Tigon, as tables.

A name without a row is unknown, and a function that calls one is never changed.
"""

import functools

from tigon.refactor.knowledge import keras, numpy, python, tensorflow, tigon
from tigon.refactor.knowledge.api import Api, Effect, Openness

__all__ = [
    "Api",
    "Effect",
    "Openness",
    "canonical",
    "fully_canonical",
    "is_known_package",
    "lookup",
]

TABLE = python.TABLE | numpy.TABLE | tensorflow.TABLE | keras.TABLE | tigon.TABLE

_ALIASES = {
    "tensorflow": "tf",
    "tf.compat.v1": "tf",
    "tf.compat.v2": "tf",
    "tf.keras": "keras",
    "tf.python.keras": "keras",
    "tf.losses": "keras.losses",
    "tf.metrics": "keras.metrics",
    "tf.optimizers": "keras.optimizers",
    "tf.initializers": "keras.initializers",
    "tf_keras": "keras",
    "keras.optimizers.legacy": "keras.optimizers",
    "keras.optimizers.experimental": "keras.optimizers",
    "keras.layers.experimental.preprocessing": "keras.layers",
    "typing_extensions": "typing",
    "tf": "tf (not TensorFlow)",
}
_PACKAGES = {name.partition(".")[0] for name in (*TABLE, *_ALIASES)} - {"tf"}


def is_known_package(name: str) -> bool:
    return name in _PACKAGES


def canonical(name: str) -> str:
    """The tables' spelling of a name whose parent is already spelled their way."""
    return _ALIASES.get(name, name)


@functools.lru_cache(maxsize=8192)
def lookup(name: str) -> Api | None:
    if name.startswith("tigon.tf.") and name not in TABLE:
        return lookup(fully_canonical("tensorflow" + name.removeprefix("tigon.tf")))
    if api := TABLE.get(name):
        return api
    space, _, last = name.rpartition(".")
    if name.startswith(("tf.python.", "keras.src.")):  # private paths to public things
        owner = space.rpartition(".")[2]
        public = f"{owner}.{last}" if owner[:1].isupper() else last
        return lookup(f"{name.partition('.')[0]}.{public}")
    if last[:1].isupper() and (api := TABLE.get(f"{space}.<Class>")):
        return api
    if space == "tf" and last.islower():
        return tensorflow.OPS.get(last, tensorflow.OP)
    while space:
        if api := TABLE.get(f"{space}.*"):
            return tensorflow.OPS.get(last, api) if api == tensorflow.OP else api
        space = space.rpartition(".")[0]
    return None


def fully_canonical(name: str) -> str:
    first, *rest = name.split(".")
    return functools.reduce(lambda a, b: canonical(f"{a}.{b}"), rest, canonical(first))
