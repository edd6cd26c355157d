"""From facts and rules to one decision for each function."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tigon.refactor.engine.heap import Wrapper
from tigon.refactor.engine.record import Call, Context, Via
from tigon.refactor.engine.values import NONE
from tigon.refactor.facts import signatures
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function, ProgramFacts
from tigon.refactor.rules import (
    RULES,
    Kind,
    Rule,
    basics,
    cost,
    effects,
    guesses,
    outcomes,
)
from tigon.refactor.source import steps
from tigon.refactor.source.scopes import Scope

# Of the numbered hazards only the first that applies is reported, in this order.
_NUMBERED_ORDER = (15, 16, 17, 19, 20, 22, 23, 14)
_PRECONDITIONS = (
    basics.has_no_tensor_parameters,
    basics.has_primitive_parameters,
    effects.has_python_side_effects,
    basics.is_recursive,
)
_HAZARDS = [rule for rule in RULES.values() if rule.kind is Kind.HAZARD]
_NUMBERED = [next(rule for rule in _HAZARDS if rule.code == code) for code in _NUMBERED_ORDER]
_OWN = [rule for rule in _HAZARDS if rule.code is None]
_BREAKING = [rule for rule in RULES.values() if rule.breaks and rule.kind is not Kind.WASTE]
_KEEPING = [rule for rule in RULES.values() if rule.kind is Kind.KEEPS]
_GUESSES = [rule for rule in RULES.values() if rule.kind is Kind.GUESS]
_OF_FACTS = [guesses.assumes_tensors_from_name, guesses.assumes_tensors_from_hint]
_OF_CALLERS = [*_OF_FACTS, guesses.assumes_known_callers, guesses.assumes_plain_decorator]

_OF_REMOVAL = [
    *_OF_CALLERS,
    *(rule for rule in RULES.values() if rule.kind is Kind.REMOVAL_GUESS),
]
_IGNORE = re.compile(r"#\s*tigon:\s*ignore(?![\w-])(?:\s*\[([^\]]*)\])?")


class RuleMatch(NamedTuple):
    rule: Rule
    found: Found


@dataclass
class Decision:
    function: Function
    precondition: str | None = None
    proposal: RuleMatch | None = None
    failures: list[RuleMatch] = field(default_factory=list)
    assumptions: list[RuleMatch] = field(default_factory=list)
    warnings: list[RuleMatch] = field(default_factory=list)  # against a decorator that is there
    signature: signatures.Signature | None = None  # the one that the calls suggest
    signature_note: Rule | None = None

    def propose(self, precondition: str, rule: Rule, found: Found) -> None:
        # A file that is only read will not be changed, so it can cover nothing.
        if is_ignored(self.function, rule) or not self.function.scope.module.checked:
            self.fail(outcomes.IS_IGNORED)
        else:
            self.precondition, self.proposal = precondition, RuleMatch(rule, found)

    def fail(self, rule: Rule) -> None:
        self.failures.append(_plainly(rule))

    @property
    def is_open(self) -> bool:
        return self.proposal is None and not self.failures

    @property
    def covers_callees(self) -> bool:
        """Whether `fix` will stage it. A guess that is not made must not hide a sure change."""
        is_made = not self.assumptions or self.function.program.settings.unsafe_fixes
        return is_made and self.stages

    @property
    def stages(self) -> bool:
        return self.proposes(outcomes.CONVERT_TO_HYBRID) or self.proposes(outcomes.EXTRACT_STEP)

    def proposes(self, rule: Rule) -> bool:
        return self.proposal is not None and self.proposal.rule is rule


def decide(program: ProgramFacts, scopes: Iterable[Scope]) -> list[Decision]:
    decisions = {scope: _judge(Function(program, scope)) for scope in scopes}
    eager_calls = _follow_eager_calls(program, decisions)
    for scope, decision in decisions.items():
        function = decision.function
        if decision.is_open:
            decision.fail(outcomes.HAS_COVERED_CALLERS)
        if decision.stages:
            _complete_conversion(decision, eager_calls[scope])
        elif decision.proposes(outcomes.RECONFIGURE):
            decision.assumptions = _apply([*_OF_CALLERS, guesses.assumes_any_rank_works], function)
        else:
            decision.assumptions = _apply(_OF_REMOVAL if decision.proposal else _OF_FACTS, function)
        decision.warnings += _apply([cost.stages_at_every_call], function)
        decision.warnings = [w for w in decision.warnings if not is_ignored(function, w.rule)]
    return list(decisions.values())


def is_ignored(function: Function, rule: Rule) -> bool:
    """Whether the settings, or a comment among the decorators and the `def`, turn `rule` off."""
    node, document = function.scope.node, function.scope.module.document
    if not function.program.settings.enables(rule.name) or document is None:
        return True
    first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    for number in range(first, max(node.body[0].lineno, node.lineno + 1)):
        if (comment := _IGNORE.search(document.line(number))) and (
            comment[1] is None or rule.name in re.split(r"[\s,]+", comment[1].upper())
        ):
            return True
    return False


def staging_rule(function: Function) -> Rule:
    return outcomes.EXTRACT_STEP if function.scope.step else outcomes.CONVERT_TO_HYBRID


def obstacles(function: Function) -> list[RuleMatch]:
    """All that stands against staging it. A decision stops at the first kind that applies."""
    if not function.contexts:
        return _apply([basics.depends_on_unreadable_file, basics.cannot_be_staged], function)
    return _apply([basics.depends_on_unreadable_file, *_PRECONDITIONS, *_HAZARDS], function)


def guessed(function: Function) -> list[RuleMatch]:
    """What staging it would have to assume."""
    return _apply(_GUESSES, function) if function.contexts else []


def _plainly(rule: Rule) -> RuleMatch:
    return RuleMatch(rule, Found(rule.summary[0].lower() + rule.summary[1:].rstrip(".")))


def _apply(rules: Iterable[Rule], function: Function) -> list[RuleMatch]:
    return [RuleMatch(rule, found) for rule in rules if (found := rule.run(function))]


def _judge(function: Function) -> Decision:
    decision = Decision(function)
    unknown = [
        rule for fact, rule in outcomes.UNDETERMINABLE.items() if getattr(function, fact) is None
    ]
    decision.failures = _apply([basics.depends_on_unreadable_file], function)
    decision.failures += map(_plainly, unknown)
    if function.hybrid is None:
        decision.fail(basics.cannot_be_staged)
    if function.contexts and function.hybrid:
        decision.warnings = _breakages(function)
    elif wrappers := _call_form_wrappers(function):
        decision.warnings = _breakages(Function(function.program, function.scope, wrappers))
    if decision.failures:
        if function.tensor_parameter is False and not function.hybrid:
            decision.fail(basics.has_no_tensor_parameters)
    elif function.hybrid:
        _judge_hybrid(decision)
    else:
        _judge_eager(decision)
    return decision


def _breakages(function: Function) -> list[RuleMatch]:
    """What an existing decorator is sure to break. A mere doubt only stops a new one."""
    own = {
        (function.scope.module, line)
        for line in range(function.scope.node.lineno, function.scope.node.end_lineno + 1)
    }
    return [
        reason
        for reason in _apply(_BREAKING, function)
        if reason.found.certain
        and not any(link.blurred and link[:2] not in own for link in reason.found.chain)
    ]


def _call_form_wrappers(function: Function) -> list[Wrapper]:
    stagers = (call.region.stager for call in function.all_calls)
    return list(dict.fromkeys(w for w in stagers if w is not None and w.decorates is None))


def _judge_eager(decision: Decision) -> None:
    function = decision.function
    decision.failures = _apply(_PRECONDITIONS, function)
    if not decision.failures:
        numbered = (_apply([rule], function) for rule in _NUMBERED)
        decision.failures = next(filter(None, numbered), [])


def _judge_uncovered(decision: Decision) -> None:
    """The rest of the rules, which matter only if eager code calls the function."""
    if not decision.function.hybrid and all(
        reason.rule in _NUMBERED for reason in decision.failures
    ):
        decision.failures += _apply(_OWN, decision.function)
        if not decision.failures:
            decision.propose("P1", staging_rule(decision.function), Found(""))
        if decision.proposal:
            decision.assumptions = guessed(decision.function)


def _complete_conversion(decision: Decision, call: Call) -> None:
    function = decision.function
    given = function.arguments(call)
    name = next((name for name, _ in function.tensor_arguments if name in given), None)
    detail = f"`{name}` receives tensors" if name else "it does tensor work"
    if inline := function.scope.step:
        detail = f"this step can become `{steps.call_text(inline)}`"
    chain = function.graph.path_to(call)
    if work := function.find(*basics.WORK, once=True):
        chain += (*work.chain[:-1], work.chain[-1]._replace(note="does tensor work"))
    if decision.assumptions:
        detail += ", but staging it rests on a guess"
    else:
        detail += ", and nothing would behave differently when it is staged"
    found = Found(detail, chain)
    assert decision.proposal is not None
    decision.proposal = decision.proposal._replace(found=found)
    _infer_signature(decision)


def _infer_signature(decision: Decision) -> None:
    if decision.function.program.settings.infer_signatures:
        try:
            decision.signature = signatures.infer(decision.function)
        except signatures.NoSignatureError as error:
            decision.signature_note = outcomes.SIGNATURE[error.args[0]]


def _judge_hybrid(decision: Decision) -> None:
    """Propose to remove a decorator that only costs, or to give it a signature, or say why not."""
    function = decision.function
    varying, idle = function.varying_argument, basics.no_tensor_computation.run(function)
    has_signature = function.options.get("input_signature", (NONE,)) != (NONE,)
    if waste := varying or idle:
        keeping = [effects.has_python_side_effects, basics.has_unknown_calls, *_KEEPING]
        decision.failures = _apply(keeping, function)
        # What already behaves differently when staged would change again without the decorator.
        decision.failures += (
            reason
            for reason in _apply(_BREAKING, function)
            if reason.rule not in (*keeping, basics.is_recursive)
        )
        if not decision.failures:
            name = "P2" if not function.tensor_parameter else "P3" if varying else "P6"
            because = ", so it is traced again and again" if varying else ", so staging only costs"
            chain = waste.chain or function.graph.path_to(function.calls[0])
            decision.propose(name, outcomes.CONVERT_TO_EAGER, Found(waste.detail + because, chain))
        if not has_signature:
            return
    _infer_signature(decision)
    if has_signature:
        _compare_signature(decision)
    elif decision.signature and _can_reconfigure(decision):
        found = Found(
            "one signature covers all its calls", function.graph.path_to(function.calls[0])
        )
        decision.propose("P4", outcomes.RECONFIGURE, found)
        return
    if (
        decision.signature_note is outcomes.SIGNATURE["WITHHELD_STATICALLY_READ_AXES"]
        and not has_signature
    ):
        decision.fail(outcomes.HAS_UNRESOLVED_STATICALLY_READ_AXES)
    elif not varying:
        decision.fail(outcomes.HAS_NO_PRIMITIVE_PARAMETERS)
    known = {reason.rule for reason in decision.failures}
    decision.failures += (
        reason
        for reason in decision.warnings
        if reason.rule not in known and reason.rule.kind is not Kind.SIGNATURE
    )


def _can_reconfigure(decision: Decision) -> bool:
    function = decision.function
    (decorator, *others), scope = function.decorators, function.scope
    if others or not decorator.direct or decorator.maker == "tigon.batch":
        return False
    # The signature describes the function's own parameters only if the decorator is the innermost.
    innermost = decorator.node is scope.node.decorator_list[-1]
    clean = not (decision.warnings or function.side_effects or function.recursive)
    free = not {"input_signature", "**"} & decorator.options.keys()
    return innermost and clean and free and not any(w.graph_use for w in decorator.wrappers)


def _compare_signature(decision: Decision) -> None:
    function = decision.function
    given = signatures.supplied(function.options["input_signature"])
    if given is None or decision.signature is None:
        return
    name = signatures.compare(given, decision.signature)
    decision.signature_note = note = outcomes.SIGNATURE[name]
    if name in ("SUPPLIED_TIGHTER", "INCOMPARABLE"):
        passed = signatures.spell(decision.signature, "tf.")
        detail = f"its signature differs from what its calls pass: {passed}"
        chain = tuple(step(call.caller, call.node, "calls it") for call in function.calls[:5])
        decision.warnings.append(RuleMatch(note, Found(detail, chain)))


def _follow_eager_calls(
    program: ProgramFacts, decisions: dict[Scope, Decision]
) -> dict[Scope, Call]:
    """Judge each function that eager code still calls once all proposals are made; give a call."""

    def stays_staged(call: Call) -> bool:
        stager = call.region.stager
        own = decisions.get(stager.decorates) if stager and stager.decorates else None
        return call.region.via is Via.STAGED and not (
            own and own.proposes(outcomes.CONVERT_TO_EAGER)
        )

    graph = program.graph
    unseen = (Via.DETACHED, Via.UNKNOWN)
    pending = [
        call for calls in graph.callers.values() for call in calls if call.region.via in unseen
    ]
    pending += [call for root in graph.roots for call in root.calls.values()]
    found: dict[Scope, Call] = {}
    entered: set[Context] = set(graph.roots)
    while pending:
        call = pending.pop()
        if stays_staged(call):
            continue
        callee = call.callee
        decision = decisions.get(callee.scope)
        if decision and callee.scope not in found:
            found[callee.scope] = call
            _judge_uncovered(decision)
        if callee not in entered and not (decision and decision.covers_callees):
            entered.add(callee)
            pending += callee.calls.values()
    return found
