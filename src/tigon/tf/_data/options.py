"""`tf.data.Options`. They tune TensorFlow's runtime, and change no element here."""

from __future__ import annotations

import enum
from types import SimpleNamespace


class AutoShardPolicy(enum.IntEnum):
    """How a dataset is shared among replicas. There is only one."""

    OFF, AUTO, FILE, DATA, HINT = range(-1, 4)


class Options:
    """Settings for `with_options`. Elements always come in order, whatever `deterministic` is."""

    def __init__(self) -> None:
        self.deterministic = self.experimental_deterministic = None
        self.autotune, self.threading = SimpleNamespace(), SimpleNamespace()
        self.experimental_distribute = SimpleNamespace(auto_shard_policy=AutoShardPolicy.AUTO)
        self.experimental_optimization = SimpleNamespace()
