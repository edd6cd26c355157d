"""A graph is optimised, and Keras looks into it. Either can change more than a last digit."""

import ast

from tigon.refactor.engine.record import Call
from tigon.refactor.engine.values import LOGITS, SQUASHED, Tensor
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, found_at, rule, worded
from tigon.refactor.source.liveness import reads, stores
from tigon.refactor.source.scopes import blocks, encloses


@rule(Kind.GUESS, tigon=False)
def assumes_same_arithmetic(function: Function) -> Found | None:
    """TensorFlow would rewrite some arithmetic, which may change more than its last digit.

    In a graph `1 - p + 1e-9` is `(1 + 1e-9) - p`, so the epsilon is lost. `log(1 + x)`,
    `exp(x) - 1`, `log(softmax(x))`, `floor(x / 0.1)` and `not x < y` are rewritten too. So may
    anything be once the program sets the optimiser's options, or mixed precision. And `x / 3` is
    `x * (1 / 3)`, which matters to a finite difference or an iterated map.
    """
    for event in function.nearby(Effect.CONFIGURES_GRAPHS):
        return found_at(event, f"`{event.detail}` changes how graphs compute")
    if found := function.find(Effect.REWRITTEN, once=True):
        return worded(found, "a graph rewrites {}")
    found = function.find(Effect.REGROUPED, once=True)
    if found and _is_amplified(function):
        return worded(found, "a graph rounds this otherwise, and the program may amplify that")
    return None


def _is_amplified(function: Function) -> bool:
    """Whether a last digit is scaled up, decides something, or is fed back trip after trip."""
    scaled = function.nearby(Effect.AMPLIFIES) + function.nearby(Effect.REWRITTEN)
    if any(event.context in function.below or event.context in function.above for event in scaled):
        return True
    if function.find(Effect.GRADIENT):  # training amplifies rounding whatever is done
        return False
    return bool(function.find(Effect.UPDATES_VARIABLE, Effect.GRAPH_LOOP, Effect.UNROLLS)) or any(
        map(_is_fed_back, function.calls)
    )


def _is_fed_back(call: Call) -> bool:
    """Whether it has the form of `x = f(x)`, in a loop."""
    if call.region.loop is None and not call.caller.repeats:
        return False
    statements = (s for block in blocks(call.caller.scope.node) for s in block)
    assignments = (s for s in statements if isinstance(s, ast.Assign) and encloses(s, call.node))
    return any(stores(s).keys() & reads(call.node).keys() for s in assignments)


@rule(Kind.GUESS, tigon=False)
def assumes_same_logits(function: Function) -> Found | None:
    """A cross-entropy of Keras would find the logits of a softmax or sigmoid in one mode only.

    With the logits it is exact, and without them it clips, so a confident mistake has another loss
    and gradient. It finds those of `tf.nn.softmax` only within one graph, and those of a Keras
    activation never across the edge of one. Pass logits, with `from_logits=True`.
    """
    squashes = function.find(Effect.SQUASHES, once=True)
    takes_logits = any(function.passed(lambda a: isinstance(a, Tensor) and a.flags & LOGITS))
    for event in function.events(Effect.CROSS_ENTROPY):
        if (event.subject & SQUASHED and squashes) or (event.subject & LOGITS and takes_logits):
            return function.found_event(event, "its cross-entropy would clip in one mode only")
    for event in function.nearby(Effect.CROSS_ENTROPY) if squashes or takes_logits else ():
        results = inside([function.result])
        if any(isinstance(atom, Tensor) and atom.flags & event.subject for atom in results):
            here = step(event.context, event.node, "would not find its logits")
            return Found("its result may go to a cross-entropy", (here,))
    return None
