"""TensorFlow's exception classes."""

__all__ = ["DataLossError", "InvalidArgumentError", "NotFoundError", "OpError", "OutOfRangeError"]


class OpError(Exception):
    """An op failed."""

    @property
    def message(self) -> str:
        """What went wrong."""
        return str(self)


class InvalidArgumentError(OpError, ValueError):
    """An op was given an argument that it cannot take."""


class NotFoundError(OpError):
    """A checkpoint is not there."""


class DataLossError(OpError):
    """A checkpoint is damaged."""


class OutOfRangeError(OpError):
    """An iterator has no more elements."""
