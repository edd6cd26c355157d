"""How calls into libraries are interpreted. The tables in `knowledge` pick a model by name."""

from tigon.refactor.engine.models import (
    arrays,
    collections,
    control,
    datasets,
    keras,
    ops,
    plain,
    wrappers,
)

__all__ = ["arrays", "collections", "control", "datasets", "keras", "ops", "plain", "wrappers"]
