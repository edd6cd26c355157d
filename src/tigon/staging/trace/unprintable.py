"""The base of the objects that converted code holds in place of Python's own."""

from __future__ import annotations

from tigon.core.dispatch import is_staging
from tigon.staging.trace.fallback import RunEagerly, run_eagerly

_LABEL = "a value that depends on tensors"
_NAMES = {"Symbol", "NumpyScalar", "StagedArray", "FlatIterator"}
"""Those of all such classes. Staged tensors and arrays see to their own text."""


def needs_the_value(label: str = _LABEL) -> RunEagerly:
    return run_eagerly(f"Python needs the whole of {label}", "use its parts, or return it")


class Unprintable:
    """It has no text while a trace lasts, since any would differ from that of the real value."""

    def __init_subclass__(cls) -> None:
        _NAMES.add(cls.__name__)

    @property
    def label(self) -> str:
        """What it stands for, in Tigon's own messages."""
        return _LABEL

    def __repr__(self) -> str:
        if is_staging():
            raise needs_the_value(self.label)
        return self.label

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def names_a_stand_in(error: BaseException) -> bool:
    """Whether Python has raised it for such an object, where the real one might have done."""
    if not isinstance(error, TypeError | AttributeError):
        return False
    texts = [arg for arg in error.args if isinstance(arg, str)]
    return any(not _NAMES.isdisjoint(text.replace('"', "'").split("'")) for text in texts)
