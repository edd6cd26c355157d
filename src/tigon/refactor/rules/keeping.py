"""Why a decorator that gains no speed must stay all the same."""

from tigon.refactor.engine.values import FALSE, NONE, Opaque, Tensor
from tigon.refactor.facts import results
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules import basics, cost, guesses
from tigon.refactor.rules.basics import WORK
from tigon.refactor.rules.rule import RULES, Kind, found_use, rule, worded

# These are about cost, or are applied to a removal under their own names.
_NOT_DIFFERENCES = {
    *(basics.no_tensor_computation, cost.assumes_enough_work, cost.assumes_few_traces),
    *(cost.assumes_short_loops, guesses.assumes_tensors_from_name, guesses.assumes_known_callers),
    *(guesses.assumes_tensors_from_hint, guesses.assumes_plain_decorator),
}
_COMPILER_OPTIONS = ("jit_compile", "experimental_compile", "experimental_implements", "**")


@rule(Kind.KEEPS)
def needs_graph(function: Function) -> Found | None:
    """The function is used as a graph, so its decorator cannot be removed.

    That covers `get_concrete_function` and other members of a staged function, handing it to a
    library, saving its object, `tf.gradients`, and options such as `jit_compile`.
    """
    for decorator in function.decorators:
        if decorator.maker == "tigon.batch":
            return Found("`batch` changes what it computes")
        for wrapper in decorator.wrappers:
            if wrapper.graph_use:
                return Found("it is used as a staged function", (step(*wrapper.graph_use, "here"),))
    for option in _COMPILER_OPTIONS:
        if function.options.get(option, (NONE,)) not in ((NONE,), (FALSE,)):
            return Found(f"its decorator sets `{option}`")
    for event in function.graph.events[Effect.SAVES_MODEL]:
        return Found(
            "the program saves its staged functions", (step(event.context, event.node, "here"),)
        )
    found = function.find(Effect.GRAPH_ONLY, Effect.TESTS_MODE, once=True)
    return worded(found, "`{}` depends on being in a graph")


@rule(Kind.KEEPS)
def signature_converts_arguments(function: Function) -> Found | None:
    """The decorator's `input_signature` turns Python arguments into tensors, and checks them."""
    if function.options.get("input_signature", (NONE,)) != (NONE,):
        return Found("its `input_signature` converts its arguments")
    return None


@rule(Kind.KEEPS)
def result_must_be_tensor(function: Function) -> Found | None:
    """Without the decorator a result would be a number, array or variable, and a caller uses it.

    A call such as `.numpy()` on it would then raise.
    """
    for atom, call in results.observed(function, function.calls):
        is_other = isinstance(atom, Tensor) and atom.kind in ("array", "variable")
        if is_other or atom.plain or isinstance(atom, Opaque):
            return found_use(call, "a caller relies on its result being made a tensor")
    return None


@rule(Kind.REMOVAL_GUESS)
def assumes_arrays_act_as_tensors(function: Function) -> Found | None:
    """The function is passed arrays, which the decorator turns into tensors."""
    for name, call in function.passed(lambda a: isinstance(a, Tensor) and a.kind == "array"):
        if function.find(*WORK, once=True):
            return Found(f"`{name}` would stay a NumPy array", function.graph.path_to(call))
    return None


@rule(Kind.REMOVAL_GUESS)
def assumes_eager_acts_alike(function: Function) -> Found | None:
    """Something in or around the function may act otherwise without its decorator.

    Whatever would stop a decorator from being added, or make that a guess, also casts doubt on
    removing one. So does a branch on a tensor, which a staged caller may need AutoGraph for; and
    an op that may raise, since a graph runs only those whose results it needs.
    """
    for other in RULES.values():
        is_difference = other.kind in (Kind.HAZARD, Kind.GUESS) and other not in _NOT_DIFFERENCES
        if is_difference and (found := other.run(function)):
            return found
    if may_fail := function.find(Effect.MAY_RAISE, Effect.MODEL_WORK, once=True):
        return worded(may_fail, "a graph leaves out ops that nothing uses, and this may raise")
    found = function.find(Effect.TENSOR_CONTROL, once=True)
    return worded(found, "its branches and loops are taken to work without AutoGraph")
