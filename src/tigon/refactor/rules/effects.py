"""Python runs only while a function is traced: what it does and reads then is never repeated."""

from tigon.refactor.engine.heap import Instance
from tigon.refactor.facts.callgraph import way_down
from tigon.refactor.facts.evidence import step
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.facts.state import describe
from tigon.refactor.knowledge import Effect
from tigon.refactor.rules.rule import Kind, rule, worded


@rule(Kind.PRECONDITION, 4, breaks=True)
def has_python_side_effects(function: Function) -> Found | None:
    """The function changes Python state or prints, which staged code does only while tracing.

    That covers assigning a global, storing into or appending to an object that outlives the call,
    and `print`. Keep such state in a `tf.Variable`, use `tf.print`, or return the value and let
    the caller store it. Making variables once, behind a test for None, is fine.
    """
    for write in function.repeated_writes:
        if write.counted and write.certain:
            return function.found_write(write)
    return worded(
        function.find(Effect.PRINT), "it calls `print`, which would run only while tracing"
    )


@rule(Kind.HAZARD, breaks=True)
def has_one_time_effects(function: Function) -> Found | None:
    """The function does something that would happen only once, while it is traced.

    That covers files, logging and plots, `next` on a Python iterator, and methods such as `extend`
    and `pop` on a container that outlives the call. Move it to the caller.
    """
    for write in function.repeated_writes:
        if write.certain and write.counted:
            continue
        if write.certain or write.cell.owner is None:
            return function.found_write(write)
    found = function.find(Effect.OUTSIDE_WORLD)
    return worded(found, "it reaches outside the program with `{}`, which would happen only once")


@rule(Kind.HAZARD, breaks=True)
def has_python_randomness(function: Function) -> Found | None:
    """The function draws from `np.random` or `random`; staged, it repeats its first draw for ever.

    Draw with `tf.random` or a `tf.random.Generator`, or pass the draw in as an argument.
    """
    return worded(function.find(Effect.RANDOM), "`{}` would repeat its first draw at every call")


@rule(Kind.HAZARD, breaks=True)
def reads_the_clock(function: Function) -> Found | None:
    """The function reads the clock or sleeps; staged, it keeps the time at which it was traced.

    Use `tf.timestamp()`, or read the clock in the caller.
    """
    return worded(function.find(Effect.CLOCK), "`{}` would run only while tracing")


@rule(Kind.HAZARD, breaks=True)
def sets_random_seed(function: Function) -> Found | None:
    """The function sets the global seed; staged, that happens once, and later draws move on.

    Use the `tf.random.stateless_*` functions to repeat a draw.
    """
    return worded(function.find(Effect.SEED), "`{}` would reset the seed only while tracing")


@rule(Kind.HAZARD, breaks=True, tigon=False)
def reads_changing_state(function: Function) -> Found | None:
    """The function reads Python state that changes between calls; staged, the old value stays.

    That may be a global, a variable of an enclosing function, an attribute, a container, an array
    or a layer's `trainable` flag. Pass the value as a tensor, or keep it in a `tf.Variable` and
    `assign` to that. `tigon.function` guards such state, and traces again.
    """
    state = function.program.state
    once = len(function.calls) == 1 and function.calls[0].callee not in function.graph.repeated
    if once or not any(context in state.readers for context in function.contexts):
        return None
    for context, node, write in state.stale_reads(function.contexts, function.below):
        what = describe(write.cell)
        chain = (
            *way_down(function.below, context),
            step(context, node, f"reads {what}"),
            step(write.context, write.node, "changes it between calls"),
        )
        owner = write.cell.owner
        # One cell may stand for several objects, of which only one is changed.
        merged = owner is None or (isinstance(owner, Instance) and "merged" in owner.traits)
        certain = write.certain and (not merged or write.cell.name == "trainable")
        return Found(f"it reads {what}, which changes between calls", chain, certain)
    return None


@rule(Kind.HAZARD)
def depends_on_execution_mode(function: Function) -> Found | None:
    """The function asks whether it runs eagerly, or what type a tensor has.

    `tf.executing_eagerly()`, `type(x)`, `hasattr(x, "numpy")` and `isinstance(x, np.ndarray)` all
    answer differently while tracing. A summary goes to the writer that was current at that time.
    """
    if found := function.find(Effect.TESTS_MODE, once=True):
        return worded(found, "`{}` would give another answer while tracing")
    if not function.find(Effect.CHOOSES_WRITER):
        found = function.find(Effect.WRITES_SUMMARY)
        return worded(found, "`{}` would keep the summary writer of the first call")
    return None
