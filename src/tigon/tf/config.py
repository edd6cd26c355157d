"""`tf.config`. The one device is the CPU."""

from __future__ import annotations

from typing import NamedTuple

from tigon import run_functions_eagerly
from tigon.staging.api import function
from tigon.tf._compat.namespaces import Namespace


class PhysicalDevice(NamedTuple):
    """A device's name and kind."""

    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of this kind: the CPU, or none."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_logical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The same devices, by the names that `device` takes."""
    return [cpu._replace(name="/device:CPU:0") for cpu in list_physical_devices(device_type)]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """`list_physical_devices`."""
    return list_physical_devices(device_type)


def set_visible_devices(devices: object, device_type: str | None = None) -> None:
    """There is no accelerator to hide, so this changes nothing."""


def functions_run_eagerly() -> bool:
    """Whether `run_functions_eagerly` is on."""
    return function._run_eagerly


def set_soft_device_placement(enabled: bool) -> None:
    """The CPU always stands in for a GPU, so this changes nothing."""


def _enable_op_determinism() -> None:
    """Results never depend on the number of threads, so this changes nothing."""


def _set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Memory is always taken as it is needed, so this changes nothing."""


def _set_threads(num_threads: int) -> None:
    """A hint for speed, which changes nothing: Tigon has its own setting."""


def _set_jit(enabled: bool | str) -> None:
    """Staged functions are always compiled, so this changes nothing."""


optimizer = Namespace("tf.config.optimizer", set_jit=_set_jit)
threading = Namespace(
    "tf.config.threading",
    set_inter_op_parallelism_threads=_set_threads,
    set_intra_op_parallelism_threads=_set_threads,
)
experimental = Namespace(
    "tf.config.experimental",
    enable_op_determinism=_enable_op_determinism,
    get_visible_devices=get_visible_devices,
    list_logical_devices=list_logical_devices,
    list_physical_devices=list_physical_devices,
    set_memory_growth=_set_memory_growth,
    set_visible_devices=set_visible_devices,
)


__all__ = [
    "PhysicalDevice",
    "experimental",
    "functions_run_eagerly",
    "get_visible_devices",
    "list_logical_devices",
    "list_physical_devices",
    "optimizer",
    "run_functions_eagerly",
    "set_soft_device_placement",
    "set_visible_devices",
    "threading",
]
