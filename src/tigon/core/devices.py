"""The names of devices. There is one, the local CPU, and it has TensorFlow's many spellings."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext

CPU = "CPU:0"

# Every part may be left out, and what is left out matches anything.
_LOCAL_CPU = r"(/?job:localhost)?(/?replica:0)?(/?task:0)?(/?(device:)?cpu(:[0*])?)?/?"


def find_device(caller: str, name: object) -> str:
    """The one spelling of a device's name."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"{caller}: a device's name is a string, got {type(name).__name__}")
    if name is not None and not re.fullmatch(_LOCAL_CPU, name, re.IGNORECASE):
        raise ValueError(f"{caller}: unknown device {name!r}; the known devices are: {CPU!r}")
    return CPU


def device(name: str | None) -> AbstractContextManager[str]:
    """Run the ops in this `with` block on the named device.

    The only device is the local CPU: "CPU:0", also spelled "cpu", "/cpu:0", "/device:CPU:0" or
    "/job:localhost/replica:0/task:0/device:CPU:0". Any other name is a ValueError.
    """
    return nullcontext(find_device("device", name))
