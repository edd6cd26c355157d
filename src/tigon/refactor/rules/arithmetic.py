"""A graph is optimised, and Keras looks into it. Either can change more than a last digit."""

from tigon.refactor.engine.values import LOGITS, SQUASHED, Tensor
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import inside
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, found_at, rule, worded


@rule(Kind.GUESS, tigon=False)
def assumes_same_arithmetic(function: Function) -> Found | None:
    """TensorFlow may rewrite some arithmetic, and the program may show the difference.

    In a graph `1 - p + 1e-9` is `(1 + 1e-9) - p`, so the epsilon is lost. `log(1 + x)`,
    `exp(x) - 1`, `log(softmax(x))`, `floor(x / 0.1)` and `not x < y` are rewritten too. So may
    anything be once the program sets the optimiser's options, or mixed precision.

    A quotient, a power, or a sum or product of three may get another last digit, which a
    comparison, a finite difference or an iterated map makes large. That is accepted only in a
    training step, and within Keras's layers, losses and metrics.
    """
    for event in function.nearby(Effect.CONFIGURES_GRAPHS):
        return found_at(event, f"`{event.detail}` changes how graphs compute")
    if found := function.find(Effect.REWRITTEN, once=True):
        return worded(found, "a graph rewrites {}")
    found = function.find(Effect.REGROUPED, Effect.GRADIENT, once=True)
    if found and not _trains(function):
        return worded(found, "a graph may give this another last digit")
    for event in function.nearby(Effect.AMPLIFIES) if function.find(Effect.MODEL_WORK) else ():
        if event.context in function.below or event.context in function.above:
            return found_at(
                event, "a graph may give another last digit, which this brings into sight"
            )
    return None


def _trains(function: Function) -> bool:
    """Whether it takes a gradient, and is an inline step or has callers that update variables."""
    effects = function.graph.effects
    updates = all(Effect.UPDATES_VARIABLE in effects[call.caller] for call in function.calls)
    return Effect.GRADIENT in function.effects and (updates or bool(function.scope.step))


@rule(Kind.GUESS, tigon=False)
def assumes_no_idle_weights(function: Function) -> Found | None:
    """A weight may have a true gradient of zero, under an optimizer that scales its rounding up.

    A bias before BatchNormalization is one, and so is the bias of an attention's keys. Adam and
    its kin move such a weight by whole steps, which a graph's rounding sends another way. Training
    is as good as before, but its numbers differ. `tigon verify` allows for that.
    """
    found = function.find(Effect.CENTRES, once=True)
    if found and Effect.GRADIENT in function.effects:
        by_optimizer = any(event.subject for event in function.nearby(Effect.NORMALISES))
        if by_optimizer or Effect.NORMALISES in function.effects:
            return worded(found, "a bias before this would be moved by rounding alone")
    return None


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
