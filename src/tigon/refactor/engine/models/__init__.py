"""How calls into libraries are interpreted. The tables in `knowledge` pick a model by name."""

from tigon.refactor.engine.models import (
    arrays,
    collections,
    datasets,
    keras,
    ops,
    plain,
    wrappers,
)

__all__ = ["arrays", "collections", "datasets", "keras", "ops", "plain", "wrappers"]
