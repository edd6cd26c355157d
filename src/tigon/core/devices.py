"""The names of devices, in TensorFlow's spelling, and the blocks that choose one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from tigon.core.dispatch import is_staging
from tigon.core.observers import Observer
from tigon.core.placement import Device, Placement, open_placements, placement

CPU = "CPU:0"

sources: list[Callable[[], Mapping[str, Device]]] = []
"""Each gives some devices by name. The back ends register themselves here."""

_NAME = re.compile(
    r"(?:/?job:(\w+))?(?:/?replica:(\d+))?(?:/?task:(\d+))?"
    r"(?:/?(?:device:)?([a-z_]+)(?::(?:(\d+)|\*))?)?/?",
    re.IGNORECASE,
)
_DEFAULT_PARTS = ("localhost", "0", "0", "cpu", "0")


def _matches(pattern: str, name: str) -> bool:
    """Any part of the pattern may be left out, and then matches anything."""
    wanted, full = _NAME.fullmatch(pattern), _NAME.fullmatch(name)
    if wanted is None or full is None:
        return False
    parts = zip(wanted.groups(), full.groups(), _DEFAULT_PARTS, strict=True)
    return all(a is None or a.lower() == (b or usual).lower() for a, b, usual in parts)


def is_local_cpu(name: str) -> bool:
    return name == CPU or _matches(name, CPU)


def is_cpu(name: str) -> bool:
    """Here or on a worker. XLA runs all the other devices."""
    return _matches("cpu", name)


def _others() -> Iterator[Device]:
    """The devices other than the local CPU. Lazy, since asking a source loads its back end."""
    yield from (placement.get().cluster or {}).values()
    for source in sources:
        yield from source().values()


def look_up(caller: str, name: object) -> Device | None:
    """The first device that fits the name. None is the local CPU."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"{caller}: a device's name is a string, got {type(name).__name__}")
    if name is None or is_local_cpu(name):
        return None
    known = [CPU]
    for other in _others():
        if _matches(name, other.name):
            return other
        known.append(other.name)
    names = ", ".join(map(repr, known))
    message = f"{caller}: unknown device {name!r}; the known devices are: {names}"
    if "job:worker" in name and placement.get().cluster is None:
        message += "; workers are devices only in a `with tigon.cluster(client)` block"
    raise ValueError(message)


def find_device(caller: str, name: object) -> str:
    """The one spelling of a device's name."""
    found = look_up(caller, name)
    return CPU if found is None else found.name


@contextmanager
def placed(where: Placement) -> Iterator[None]:
    """In this block, ops run as `where` says."""
    token = placement.set(where._replace())  # A builder tells blocks apart by their identity.
    try:
        if where.is_plain or is_staging():
            yield
            return
        open_placements.append(token)
        try:
            with Observer():  # A link in the chain turns the operators' fast path off.
                yield
        finally:
            open_placements.remove(token)
    finally:
        placement.reset(token)


_entered: ContextVar[tuple[AbstractContextManager[None], ...]] = ContextVar(
    "tigon.device_blocks", default=()
)


class _DeviceBlock(AbstractContextManager[str]):
    """It may be entered many times, and by many threads."""

    def __init__(self, runner: Device | None) -> None:
        self._name, self._runner = CPU if runner is None else runner.name, runner

    def __enter__(self) -> str:
        block = placed(placement.get()._replace(device=self._name, runner=self._runner))
        block.__enter__()
        _entered.set((*_entered.get(), block))
        return self._name

    def __exit__(self, *exception: object) -> None:
        *others, block = _entered.get()
        _entered.set(tuple(others))
        block.__exit__(None, None, None)


def device(name: str | None) -> AbstractContextManager[str]:
    """Run the ops in this `with` block on the named device, eagerly or in a staged function.

    The devices are the local CPU, "CPU:0"; those that JAX finds, such as "GPU:0" and "XLA_CPU:0";
    and in a `cluster` block its workers, such as "/job:worker/task:1/device:CPU:0". Any part of a
    name may be left out, and None is the local CPU. An unknown name is a ValueError.
    """
    return _DeviceBlock(look_up("device", name))
