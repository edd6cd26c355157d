"""The exception classes of `tigon.tf.errors`.

A saved function may raise them, so they lie below `formats`, which reads them by name.
"""


class OpError(Exception):
    """An op failed."""

    @property
    def message(self) -> str:
        """What went wrong."""
        return str(self)


class InvalidArgumentError(OpError, ValueError):
    """An op was given an argument that it cannot take."""


class NotFoundError(OpError):
    """A file or a checkpoint is not there."""


class DataLossError(OpError):
    """A checkpoint or a record is damaged."""


class OutOfRangeError(OpError):
    """An iterator has no more elements."""


class AlreadyExistsError(OpError):
    """A file would be overwritten."""


class FailedPreconditionError(OpError):
    """A file or a table is not in a state that allows this."""


class PermissionDeniedError(OpError):
    """A file may not be read or written."""


CLASSES = (OpError, *OpError.__subclasses__())

for _class in CLASSES:
    _class.__module__ = "tigon.tf.errors"  # The public name, for tracebacks and pickles.
