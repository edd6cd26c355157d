"""Draws from NumPy's and Python's generators that compiled code has to make.

A draw that is outside tensor control, takes no tensor and changes no array joins the prelude, like
other library calls. Any other is staged, and so is every later draw from the same generator.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import SUPPORTED
from tigon.core.errors import staging_error
from tigon.ops.random.stream_methods import STREAMS
from tigon.ops.random.streams import kind_of
from tigon.staging.arrays.computing import as_numpy, as_tensors
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.libraries.call_templates import label_of, owner_of
from tigon.staging.trace.prelude import PreludeCall
from tigon.staging.trace.refusals import run_eagerly, under_tensor_control
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.values.operations import set_item
from tigon.staging.values.random_states import OuterGenerator, global_generators
from tigon.staging.values.streams import Staged, staged_state

# The functions of `numpy.random` that are not methods of its global generator.
_WRAPPERS = {"seed": "seed", "ranf": "random_sample", "sample": "random_sample"}


def _generator_and_method(function: Any) -> tuple[Any, str]:
    name = getattr(function, "__name__", "")
    if name in _WRAPPERS and function is getattr(sys.modules.get("numpy.random"), name, None):
        return global_generators()[-1], _WRAPPERS[name]
    return owner_of(function), name


def stage_draw(call: PreludeCall, takes_tensors: bool) -> Any:
    """NotImplemented if the call is no draw that has to be staged, or none that can be."""
    region, (generator, name) = current_region(), _generator_and_method(call.function)
    if (kind := kind_of(generator)) is None:
        return NotImplemented
    is_at_home = region is (region.heap.site(generator) or region.trace.root)
    is_shuffle = (
        name == "shuffle" and kind.interface != "Random" and any(map(is_numpy, call.args[:1]))
    )
    is_staged = takes_tensors or is_shuffle or region.heap.state(generator, Staged) is not None
    if is_at_home and not is_staged:
        return NotImplemented
    method = getattr(STREAMS[kind.interface], "permutation" if is_shuffle else name, None)
    if method is None or not _accepts(method, call):
        return NotImplemented
    _require_one_order(generator, label_of(call), region)
    # If that loop is unrolled after all, the whole function must be traced again.
    region.trace.took_chances |= any(each.is_optional for each in region.ancestry())
    variable = staged_state(generator)
    write = functools.partial(region.assign, region.trace.place_of(variable))
    stream = STREAMS[kind.interface](kind, functools.partial(region.read, variable), write)
    options = {name: as_tensors(value) for name, value in call.kwargs.items()}
    drawn = method(stream, *as_tensors(tuple(call.args)), **options)
    return set_item(call.args[0], slice(None), drawn) if is_shuffle else as_numpy(drawn, True)


def _accepts(method: Callable[..., Any], call: PreludeCall) -> bool:
    """It lacks some options, such as `out`, and takes nothing but numbers."""
    try:
        inspect.signature(method).bind(None, *call.args, **call.kwargs)
    except TypeError:
        return False
    leaves = tree.flatten((call.args, dict(call.kwargs)))[0]
    if method.__name__ == "seed":
        return all(map(_is_numeric, leaves))
    return all(
        x is None or isinstance(x, type | np.dtype | range) or _is_numeric(x) for x in leaves
    )


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "dtype", None) in SUPPORTED


def _require_one_order(generator: Any, label: str, region: Region) -> None:
    """The stream gives its numbers in program order, so that must be one that compiled code has."""
    site = region.heap.site(generator)
    between = itertools.takewhile(lambda each: each is not site, region.ancestry())
    if any(each.kind == "batch" for each in between):
        raise staging_error(
            f"{label} draws random numbers in a batch",
            cause="its generator has one stream, and the members run side by side",
            fix="draw from tigon.random",
        )
    outer = region.heap.state(generator, OuterGenerator)
    if outer is not None and outer.may_be_new_in_each_run:
        raise under_tensor_control(f"{label} draws random numbers from a generator that is made")
    if region.trace.has_library_effects and site is None:
        problem = f"{label} is called after compiled code has had an effect, which may draw too"
        raise run_eagerly(problem, "move that call out of the staged function")
