"""The rules, by name. Each keeps its check, message and explanation together."""

from tigon.refactor.rules import (
    basics,
    control,
    effects,
    guesses,
    keeping,
    outcomes,
    values,
    variables,
)
from tigon.refactor.rules.rule import RULES, Kind, Rule

__all__ = [
    "RULES",
    "Kind",
    "Rule",
    "basics",
    "control",
    "effects",
    "guesses",
    "keeping",
    "outcomes",
    "values",
    "variables",
]
