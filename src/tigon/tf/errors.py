"""TensorFlow's exception classes."""

__all__ = ["InvalidArgumentError", "OpError"]


class OpError(Exception):
    """An op failed."""

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(OpError, ValueError):
    """An op was given an argument that it cannot take."""
