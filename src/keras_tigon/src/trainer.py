"""`fit`, `evaluate` and `predict`. Each step is a staged function, which subclasses may write."""

from __future__ import annotations

import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src import callbacks as keras_callbacks
from keras.src import tree
from keras.src.backend import config
from keras.src.backend.common.masking import set_keras_mask
from keras.src.trainers.data_adapters import array_slicing
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.trainer import BaseTrainer
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

import tigon as tg
from keras_tigon.src import patches
from keras_tigon.src.export import serving
from keras_tigon.src.feeding import Batches, as_tensors, weighted
from keras_tigon.src.ops.core import convert_to_numpy
from tigon import tf
from tigon.core.tensor import shape_of


def _step(model: Any, kind: str, data: Any) -> Any:
    """Taking the method from the model here, in the trace, converts it if it is the user's."""
    result = getattr(model, f"{kind}_step")(data)
    for leaf in tree.flatten(result):
        if isinstance(leaf, tg.Tensor):
            set_keras_mask(leaf, None)
    return tree.map_structure(lambda x: tg.asarray(x) if isinstance(x, tg.Variable) else x, result)


def _concatenated(batches: list[Any]) -> Any:
    def join(*parts: Any) -> Any:
        return None if parts[0] is None else np.concatenate([np.atleast_1d(x) for x in parts])

    return tree.map_structure(join, *batches)


def _filtered(method: Callable[..., Any]) -> Callable[..., Any]:
    return filter_traceback(method)  # type: ignore[no-any-return]


class Trainer(BaseTrainer):  # type: ignore[misc]
    """The methods' arguments are documented by Keras, on `keras.Model`."""

    predict_function: Any

    def __init__(self) -> None:
        super().__init__()
        self.train_function = self.test_function = self.predict_function = None

    def _forward(self, x: Any, training: bool) -> Any:
        model: Any = self
        return model(x, training=training) if self._call_has_training_arg else model(x)

    def _track_loss(self, loss: Any, x: Any) -> None:
        first = next(leaf for leaf in tree.flatten(x) if leaf is not None)
        self._loss_tracker.update_state(loss, sample_weight=shape_of(first)[0])

    def train_step(self, data: Any) -> Any:
        x, y, weights = unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            prediction = self._forward(x, training=True)
            loss = self._compute_loss(x, y, prediction, weights, training=True)
            scaled = loss if self.optimizer is None else self.optimizer.scale_loss(loss)
        self._track_loss(loss, x)
        if trainable := self.trainable_weights:
            self.optimizer.apply(tape.gradient(scaled, trainable), trainable)
        else:
            warnings.warn("the model has no trainable weights", stacklevel=1)
        return self.compute_metrics(x, y, prediction, sample_weight=weights)

    def test_step(self, data: Any) -> Any:
        x, y, weights = unpack_x_y_sample_weight(data)
        prediction = self._forward(x, training=False)
        self._track_loss(self._compute_loss(x, y, prediction, weights, training=False), x)
        return self.compute_metrics(x, y, prediction, sample_weight=weights)

    def predict_step(self, data: Any) -> Any:
        return self._forward(unpack_x_y_sample_weight(data)[0], training=False)

    def compiled_loss(
        self, y: Any, y_pred: Any, sample_weight: Any = None, regularization_losses: Any = None
    ) -> Any:
        """Keras 2's name. As on TensorFlow, the model's own losses are always added."""
        loss = self.compute_loss(y=y, y_pred=y_pred, sample_weight=sample_weight)
        self._track_loss(loss, y_pred)
        return loss

    @property
    def compiled_metrics(self) -> Any:
        """Keras 2's name for what `update_state` is called on."""
        return self._compile_metrics or types.SimpleNamespace(update_state=lambda *_, **__: None)

    def _serving_function(self) -> Any:
        """The default signature for `tf.saved_model.save`."""
        from keras.src.export.export_utils import get_input_signature  # It imports the models.

        return serving(self, get_input_signature(self))

    def _make_function(self, kind: str, force: bool) -> None:
        """It takes the batches of one execution, and gives the result of each."""
        if force or getattr(self, f"{kind}_function") is None:
            staged = tg.function(_step)
            staged._name = staged._cache._name = f"{kind}_step"

            def run(batches: list[Any]) -> list[Any]:
                return [(_step if self.run_eagerly else staged)(self, kind, x) for x in batches]

            vars(run)["staged"] = staged
            setattr(self, f"{kind}_function", run)

    def make_train_function(self, force: bool = False) -> None:
        self._make_function("train", force)

    def make_test_function(self, force: bool = False) -> None:
        self._make_function("test", force)

    def make_predict_function(self, force: bool = False) -> None:
        self._make_function("predict", force)

    def _callbacks(self, given: Any, verbose: Any, batches: Batches, **options: Any) -> Any:
        if isinstance(given, keras_callbacks.CallbackList):
            return given
        return keras_callbacks.CallbackList(
            given,
            add_progbar=verbose != 0,
            verbose=verbose,
            steps=batches.num_batches,
            model=self,
            **options,
        )

    def _batches(self, *data: Any, batch_size: Any, steps: Any, **options: Any) -> Batches:
        each = self.steps_per_execution
        return Batches(
            *data, batch_size=batch_size, steps_per_epoch=steps, steps_per_execution=each, **options
        )

    def _pass(self, kind: str, batches: Batches, callbacks: Any, stop: str) -> dict[str, Any]:
        """One pass of training or testing. Gives its logs."""
        self._make_function(kind, force=False)
        self.reset_metrics()
        logs = {}
        for first, last, data in batches:
            getattr(callbacks, f"on_{kind}_batch_begin")(first)
            logs = getattr(self, f"{kind}_function")(data)[-1]
            getattr(callbacks, f"on_{kind}_batch_end")(last, logs)
            if getattr(self, stop):
                break
        return pythonify_logs(self._get_metrics_result_or_logs(logs))  # type: ignore[no-any-return]

    @_filtered
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        """Train for so many epochs, each a pass of staged steps and then any validation."""
        self._assert_compile_called("fit")
        epochs = min(epochs, config.max_epochs() or epochs)
        data = x, y, sample_weight
        if validation_split and validation_data is None:
            data, validation_data = array_slicing.train_validation_split(data, validation_split)
        batches = self._batches(
            *data,
            batch_size=batch_size,
            steps=steps_per_epoch,
            shuffle=shuffle,
            class_weight=class_weight,
        )
        held_out = None
        if validation_data is not None:
            held_out = self._batches(
                *unpack_x_y_sample_weight(validation_data),
                batch_size=validation_batch_size or batch_size,
                steps=validation_steps,
            )
        callbacks = self._callbacks(callbacks, verbose, batches, add_history=True, epochs=epochs)
        self.stop_training, logs = False, {}
        callbacks.on_train_begin()
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            callbacks.on_epoch_begin(epoch)
            logs = self._pass("train", batches, callbacks, "stop_training")
            if held_out is not None and self._should_eval(epoch, validation_freq):
                results = self.evaluate(held_out, callbacks=callbacks, return_dict=True)
                logs.update({f"val_{name}": value for name, value in results.items()})
            callbacks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        if getattr(self.optimizer, "built", False):
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs)
        return self.history

    @_filtered
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("evaluate")
        is_ready = isinstance(x, Batches)
        batches = (
            x
            if is_ready
            else self._batches(x, y, sample_weight, batch_size=batch_size, steps=steps)
        )
        callbacks = self._callbacks(callbacks, verbose, batches, epochs=1)
        self.stop_evaluating = False
        callbacks.on_test_begin()
        logs = self._pass("test", batches, callbacks, "stop_evaluating")
        callbacks.on_test_end(logs)
        if is_ready and batches.steps_per_epoch:  # Each validation sees the same first batches.
            batches.reset()
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @_filtered
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches, outputs = self._batches(x, batch_size=batch_size, steps=steps), []
        callbacks = self._callbacks(callbacks, verbose, batches, epochs=1)
        self.make_predict_function()
        self.stop_predicting = False
        callbacks.on_predict_begin()
        for first, last, data in batches:
            callbacks.on_predict_batch_begin(first)
            outputs.append(_concatenated(self.predict_function(data)))
            callbacks.on_predict_batch_end(last, {"outputs": outputs[-1]})
            if self.stop_predicting:
                break
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("predict: there is no data")
        return _concatenated(outputs)

    def _on_batch(self, kind: str, batch: Any, return_dict: bool) -> Any:
        self._assert_compile_called(f"{kind}_on_batch")
        self._make_function(kind, force=False)
        self.reset_metrics()
        logs = pythonify_logs(getattr(self, f"{kind}_function")([as_tensors(batch)])[0])
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        return self._on_batch("train", weighted((x, y, sample_weight), class_weight), return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        return self._on_batch("test", (x, y, sample_weight), return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        self.make_predict_function()
        return tree.map_structure(convert_to_numpy, self.predict_function([as_tensors((x,))])[0])


patches.patch_library()
