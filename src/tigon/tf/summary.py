"""`tf.summary`: event files that TensorBoard reads."""

from __future__ import annotations

import contextlib
import itertools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, float32, uint8
from tigon.formats.messages import message_class
from tigon.tf._compat.namespaces import Namespace
from tigon.tf._io import files, images
from tigon.tf._io.encodings import write_tensor
from tigon.tf._io.records import TFRecordWriter
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.host import require_host
from tigon.tf._ops.modules import scope_prefix
from tigon.tf._ops.string_tensors import bytes_array

_Event = message_class("Event")
_DEFAULT_BUCKETS = 30
_file_numbers = itertools.count()

_writer: ContextVar[SummaryWriter | None] = ContextVar("tigon.tf.summary_writer", default=None)
_step: ContextVar[Any] = ContextVar("tigon.tf.summary_step", default=None)
_condition: ContextVar[Any] = ContextVar("tigon.tf.summary_condition", default=True)


@contextlib.contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    require_host()
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class SummaryWriter:
    """Where summaries go. Make one with `create_file_writer`. Each is in the file at once."""

    def __init__(self, path: str | None) -> None:
        self._records, self._lock = path and TFRecordWriter(path), threading.Lock()
        self._write(_Event(file_version="brain.Event:2"))

    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        if self._records:
            with self._lock:
                self._records.write(event.SerializeToString())
                self._records.flush()

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        """A block whose summaries go to this writer, by default with this step."""
        with _setting(_writer, self), contextlib.ExitStack() as stack:
            if step is not None:
                stack.enter_context(_setting(_step, step))
            yield self

    def set_as_default(self, step: Any = None) -> None:
        """`as_default`, from now on."""
        require_host()
        _writer.set(self)
        if step is not None:
            _step.set(step)

    def flush(self) -> None:
        """Nothing is held back, so this changes nothing."""

    def close(self) -> None:
        """Let go of the file."""
        if self._records:
            self._records.close()


def create_file_writer(
    logdir: Any,
    max_queue: int | None = None,
    flush_millis: int | None = None,
    filename_suffix: str | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """A writer of a new event file in this folder."""
    require_host()
    with files.file_errors(folder := files.local_path(logdir)):
        os.makedirs(folder, exist_ok=True)
    unique = f"{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_file_numbers)}"
    return SummaryWriter(
        os.path.join(folder, f"events.out.tfevents.{unique}{filename_suffix or '.v2'}")
    )


def create_noop_writer() -> SummaryWriter:
    """A writer that drops what it is given."""
    return SummaryWriter(None)


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> None:
    """Nothing is held back, so this changes nothing."""


def record_if(condition: Any) -> contextlib.AbstractContextManager[None]:
    """A block whose summaries are written only if a boolean, or the result of a function, holds."""
    return _setting(_condition, condition)


def should_record_summaries() -> bool:
    """Whether a summary would be written now."""
    require_host()
    condition = _condition.get()
    return _writer.get() is not None and bool(condition() if callable(condition) else condition)


def _record(plugin: str, name: str, make: Callable[[], Array], step: Any, description: Any) -> bool:
    if not should_record_summaries() or (writer := _writer.get()) is None:
        return False
    if (step := _step.get() if step is None else step) is None:
        raise ValueError("a summary needs a `step`; pass one, or call `experimental.set_step`")
    event = _Event(step=int(step))
    value = event.summary.value.add(tag=scope_prefix.get() + name)
    value.metadata.plugin_data.plugin_name = plugin
    value.metadata.summary_description = description or ""
    write_tensor(value.tensor, make())
    writer._write(event)
    return True


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> bool:
    """Write one number. Gives whether there was a writer to take it."""

    def number() -> Array:
        if (array := convert_to_tensor(data)._numpy()).ndim:
            raise ValueError(f"the summary {name!r} must be a scalar, got the shape {array.shape}")
        return array.astype(float32)

    return _record("scalars", name, number, step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> bool:
    """Write a tensor of strings, in Markdown."""
    return _record("text", name, lambda: bytes_array(data), step, description)


def histogram(
    name: str,
    data: Any,
    step: Any = None,
    buckets: int | None = None,
    description: str | None = None,
) -> bool:
    """Write how many of the values fall into each of so many equal ranges."""

    def table() -> Array:
        values = convert_to_tensor(data)._numpy().astype(float).ravel()
        values = values[np.isfinite(values)]
        rows = np.zeros((_DEFAULT_BUCKETS if buckets is None else int(buckets), 3))
        if values.size and len(rows) and values.min() == values.max():
            rows[:, :2], rows[-1, 2] = values[0], values.size
        elif values.size and len(rows):
            rows[:, 2], edges = np.histogram(values, len(rows))
            rows[:, 0], rows[:, 1] = edges[:-1], edges[1:]
        return rows

    return _record("histograms", name, table, step, description)


def image(
    name: str, data: Any, step: Any = None, max_outputs: int = 3, description: str | None = None
) -> bool:
    """Write the first images of a batch: of uint8, or of floats from 0 to 1."""

    def encoded() -> Array:
        if (pixels := convert_to_tensor(data)._numpy()).ndim != 4:
            raise ValueError(f"the summary {name!r} must be a batch of images, got {pixels.shape}")
        if pixels.dtype.kind == "f":
            pixels = np.clip(np.nan_to_num(pixels[:max_outputs]) * 255.5, 0, 255).astype(uint8)
        sides = [b"%d" % pixels.shape[axis] for axis in (2, 1)]
        return np.array([*sides, *images.encode_png(pixels[:max_outputs]).tolist()], object)

    return _record("images", name, encoded, step, description)


def _set_step(step: Any) -> None:
    """Give summaries a default step: a number, or a variable that is read each time."""
    require_host()
    _step.set(step)


def _get_step() -> Any:
    """The default step, or None."""
    require_host()
    return _step.get()


experimental = Namespace("tf.summary.experimental", get_step=_get_step, set_step=_set_step)

__all__ = [
    "SummaryWriter",
    "create_file_writer",
    "create_noop_writer",
    "experimental",
    "flush",
    "histogram",
    "image",
    "record_if",
    "scalar",
    "should_record_summaries",
    "text",
]
