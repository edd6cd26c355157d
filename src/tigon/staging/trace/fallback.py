"""The error that makes one call run as plain Python."""

from __future__ import annotations

from tigon.core.errors import Location, StagingError, staging_error


class RunEagerly(StagingError):
    """This one call must run as plain Python, as when it keeps variables that it has just made."""


def run_eagerly(problem: str, fix: str, location: Location | None = None) -> RunEagerly:
    cause = "compiled code cannot do that, so such a call runs as plain Python"
    return RunEagerly(*staging_error(problem, cause=cause, fix=fix, location=location).args)
