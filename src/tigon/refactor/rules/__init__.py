"""The rules, by name. Each keeps its check, message and explanation together."""

from tigon.refactor.rules import (
    autograph,
    basics,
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
    "autograph",
    "basics",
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
