"""`model.export` and `keras.export.ExportArchive`, which write SavedModels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor

from keras_tigon.src.output_specs import compute_output_spec
from tigon import tf
from tigon.staging.python.calls import resolve


def _spec(spec: Any) -> Any:
    """From one of Keras's `InputSpec`s or symbolic tensors, or a TensorSpec."""
    return spec and tf.TensorSpec(tuple(spec.shape), spec.dtype, getattr(spec, "name", None))


def _symbolic(spec: Any) -> Any:
    return spec and KerasTensor(tuple(spec.shape), spec.dtype.name)


class SavedModelExportArchive:
    """The methods are documented by Keras, on `keras.export.ExportArchive`."""

    def __init__(self) -> None:
        self._root, self._endpoints = tf.Module(), dict[str, Any]()
        self._variables: dict[int, Any] = {}

    @property
    def variables(self) -> list[Any]:
        return list(self._variables.values())

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if not variable.trainable]

    def track(self, resource: Any) -> None:
        if not getattr(resource, "built", True):
            raise ValueError("a layer must be built before it is exported; call it once")
        self._variables |= {id(x): x for x in getattr(resource, "variables", [resource])}

    def add_endpoint(self, name: str, fn: Callable[..., Any], input_signature: Any = None) -> Any:
        if name in self._endpoints:
            raise ValueError(f"there is already an endpoint named {name!r}")
        if input_signature is not None:
            fn = serving(fn, input_signature)
        elif not hasattr(fn, "get_concrete_function"):
            raise ValueError(f"the endpoint {name!r} needs an `input_signature`")
        self._endpoints[name] = vars(self._root)[name] = fn
        return fn

    def track_and_add_endpoint(self, name: str, resource: Any, input_signature: Any) -> Any:
        self.track(resource)
        return self.add_endpoint(name, resource, input_signature)

    def add_variable_collection(self, name: str, variables: Any) -> None:
        vars(self._root)[name] = list(variables)

    def write_out(self, filepath: Any, options: Any = None, verbose: bool = True) -> None:
        if not self._endpoints:
            raise ValueError("write_out: there must be an endpoint")
        for name in ("variables", "trainable_variables", "non_trainable_variables"):
            self.add_variable_collection(name, getattr(self, name))
        signatures = {name: f for name, f in self._endpoints.items() if f._declared_call()}
        if signatures:
            signatures.setdefault("serving_default", next(iter(signatures.values())))
        tf.saved_model.save(self._root, filepath, signatures, options)
        if verbose:
            print(f"Saved artifact at '{filepath}', with the endpoints {list(self._endpoints)}.")


def serving(fn: Callable[..., Any], input_signature: Any) -> Any:
    """A `tf.function` of just these arguments, without a layer's others such as `training`."""
    specs = tree.map_structure(_spec, input_signature)
    # A recurrent layer's first call sets attributes, which a saved function cannot.
    compute_output_spec(fn, *tree.map_structure(_symbolic, specs))
    return tf.function(lambda *args: resolve(fn)(*args), specs)
