"""What Tigon's staging must know of Keras, so that a staged step gives the eager answer."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from typing import Any

from keras.src.backend import config
from keras.src.backend.common import global_state
from keras.src.backend.common.autocast_scope import get_autocast_scope
from keras.src.backend.common.masking import get_keras_mask
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.constraints.constraints import Constraint
from keras.src.dtype_policies.dtype_policy import DTypePolicy, dtype_policy
from keras.src.initializers.initializer import Initializer
from keras.src.layers import layer
from keras.src.losses.loss import Loss
from keras.src.metrics.metric import Metric
from keras.src.optimizers.base_optimizer import BaseOptimizer
from keras.src.optimizers.schedules.learning_rate_schedule import LearningRateSchedule
from keras.src.random import seed_generator
from keras.src.regularizers.regularizers import Regularizer
from keras.src.utils.tracking import Tracker

from keras_tigon.src.tensors import StagedSeed
from keras_tigon.src.variables import Variable
from tigon import Tensor
from tigon.core.dispatch import is_staging
from tigon.staging.libraries import registered
from tigon.staging.trace.places import Field, Place
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace

# The parts of Keras that test for None in a shape. The trainers are left out: they weigh each
# output's loss by `shape[0]`, and so need the size itself.
_NONE_FOR_OPEN_SIZES = "activations backend layers losses metrics models ops utils"


class _Losses(Field):
    """The list to which `add_loss` appends. It stays the same list, since guards hold it."""

    def setter(self) -> Callable[[Any, Any], None]:
        return lambda owner, losses: list.__setitem__(owner._losses, slice(None), losses)


class _CallContext(Place):
    """The arguments, such as `training`, that the layer being called hands down to others."""

    owner, name = None, "the call context"

    def get(self) -> dict[str, Any]:
        context = global_state.get_global_attribute("current_call_ctx")
        handed = {} if context is None else vars(context)
        return {name: value for name, value in handed.items() if name != "entry_layer"}

    def set(self, value: dict[str, Any]) -> None:
        context = vars(global_state.get_global_attribute("current_call_ctx"))
        for name in self.get():
            del context[name]
        context.update(value)


class _Keras(registered.RegisteredLibrary):
    name = "Keras"
    classes = (
        *(layer.Layer, Metric, Loss, BaseOptimizer, LearningRateSchedule, Variable, Tracker),
        *(Constraint, Initializer, Regularizer, DTypePolicy, seed_generator.SeedGenerator),
    )
    modules = tuple(f"keras.src.{name}." for name in _NONE_FOR_OPEN_SIZES.split())
    entry_points = ("__call__", "update_state", "result")
    bookkeeping = frozenset({"_called", "_loss_ids", "_parent_path", "_path"})

    def ambient(self) -> tuple[Any, ...]:
        handed, autocast = _CallContext().get(), get_autocast_scope()
        return (
            *(config.floatx(), config.epsilon(), config.image_data_format(), dtype_policy().name),
            *(in_stateless_scope(), autocast and autocast.dtype),
            global_state.get_global_attribute(seed_generator.GLOBAL_SEED_GENERATOR),
            global_state.get_global_attribute("current_call_ctx") is None,
            *(len(handed), *handed, *handed.values()),
        )

    def annotates(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor) and get_keras_mask(tensor) is not None

    def begin(self) -> Callable[[Trace], None]:
        context, was_stateless = _CallContext(), in_stateless_scope()
        before = context.get()

        def end(trace: Trace) -> None:
            if was_stateless:
                raise run_eagerly("Keras is used in a StatelessScope", "enter the scope inside")
            if list(map(id, context.get().values())) != list(map(id, before.values())):
                registered.store_after_calls(trace, context, lambda: context.set(before))

        return end

    def will_read(self, owner: Any, name: str) -> None:
        if name in ("build", "add_to_store"):
            raise run_eagerly(
                "a layer, metric or optimiser makes its variables inside a staged function",
                "build it beforehand, or call it once",
            )
        # Keras changes this list in place, so it gets a copy of its own each time.
        holds_losses = name == "_losses" and (
            vars(owner).get(name) or registered.is_stored(owner, name)
        )
        if holds_losses or (name == "add_loss" and not in_stateless_scope()):
            registered.will_store(losses := _Losses(owner, "_losses"))
            losses.set(list(losses.get()))


def default_seed(low: int, high: int) -> int:
    """A layer that a staged function makes gets new weights in each call, as it does eagerly."""
    if not is_staging():
        return random.randint(low, high)
    seed = StagedSeed(low)
    seed.tensor = registered.fresh_integer(functools.partial(random.randint, low, high), "a seed")
    return seed


def register() -> None:
    registered.register(_Keras())
