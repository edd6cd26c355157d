"""Registers the devices that JAX finds. JAX is loaded only when one is asked for."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Mapping

from tigon.core import devices
from tigon.core.placement import Device


@functools.cache
def _xla_devices() -> Mapping[str, Device]:
    if importlib.util.find_spec("jax") is None:
        return {}
    from tigon.backends.devices.xla import found_by_jax

    return {device.name: device for device in found_by_jax()}


devices.sources.append(_xla_devices)
