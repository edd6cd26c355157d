"""What a rule is. Its function is the check, and that function's docstring the explanation."""

import enum
import inspect
from collections.abc import Callable
from dataclasses import dataclass

from tigon.refactor.engine.record import Call, Event
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function

Check = Callable[[Function], Found | None]


class Kind(enum.Enum):
    PROPOSAL = "proposal"
    UNKNOWN = "unknown fact"
    PRECONDITION = "precondition"
    HAZARD = "hazard"
    KEEPS = "reason to keep a decorator"
    WASTE = "waste"  # of a decorator that is there, and no obstacle to adding one
    GUESS = "assumption"
    REMOVAL_GUESS = "assumption of a removal"
    SIGNATURE = "signature"


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    kind: Kind
    explanation: str
    check: Check
    code: int | None = None  # in the numbering of Hybridize Functions
    breaks: bool = False  # it makes an existing decorator a finding
    tigon: bool = True  # it holds for `tigon.function` too
    keras: int | None = None  # it holds for this version of Keras alone

    @property
    def summary(self) -> str:
        return " ".join(self.explanation.partition("\n\n")[0].split())

    def run(self, function: Function) -> Found | None:
        if self.keras not in (None, function.program.settings.keras_version):
            return None
        return self.check(function) if self.tigon or not function.is_tigon else None


RULES: dict[str, Rule] = {}


def rule(
    kind: Kind,
    code: int | None = None,
    *,
    breaks: bool = False,
    tigon: bool = True,
    keras: int | None = None,
) -> Callable[[Check], Rule]:
    def register(check: Check) -> Rule:
        name = check.__name__.upper()
        explanation = inspect.getdoc(check) or name
        RULES[name] = Rule(name, kind, explanation, check, code, breaks, tigon, keras)
        return RULES[name]

    return register


def described(name: str, kind: Kind, explanation: str, code: int | None = None) -> Rule:
    """A name that a decision gives out itself, with no check of its own."""
    RULES[name] = Rule(name, kind, inspect.cleandoc(explanation), lambda function: None, code)
    return RULES[name]


def worded(found: Found | None, message: str) -> Found | None:
    """`found` with its detail put into `message`, in place of `{}`."""
    return found and found._replace(detail=message.replace("{}", found.detail))


def found_use(call: Call, detail: str) -> Found:
    return Found(detail, (step(call.caller, call.node, "uses the result"),))


def found_at(event: Event, detail: str) -> Found:
    """For an event outside the function."""
    return Found(detail, (step(event.context, event.node, "here"),))
