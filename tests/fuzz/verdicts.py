"""What a judge may say of a program."""

import enum
from typing import NamedTuple


class Grade(enum.IntEnum):
    """From best to worst."""

    EQUAL = 0  # To within a rounding so small that it needs no explaining.
    ROUNDED = 1  # To within what jitter does, and that is little.
    FELL_BACK = 2  # Equal, but some call ran as plain Python.
    UNSTABLE = 3  # Jitter changes the result as much, say by flipping a branch.
    SPOILT = 4  # By an infinity or a NaN, in one of the ways that the manual lists.
    REFUSED = 5  # By a StagingError.
    INVALID = 6  # The generator's fault: the program fails eagerly, and not on purpose.
    MISMATCH = 7
    CRASH = 8

    @property
    def is_failure(self):
        return self >= Grade.INVALID


class Verdict(NamedTuple):
    grade: Grade
    detail: str = ""


def summary(error):
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]
