"""The rules, by name. Each keeps its check, message and explanation together."""

from tigon.refactor.rules import (
    arithmetic,
    autograph,
    basics,
    boundary,
    control,
    cost,
    effects,
    escapes,
    guesses,
    keeping,
    outcomes,
    randomness,
    shapes,
    values,
    variables,
)
from tigon.refactor.rules.rule import RULES, Kind, Rule

__all__ = [
    "RULES",
    "Kind",
    "Rule",
    "arithmetic",
    "autograph",
    "basics",
    "boundary",
    "control",
    "cost",
    "effects",
    "escapes",
    "guesses",
    "keeping",
    "outcomes",
    "randomness",
    "shapes",
    "values",
    "variables",
]
