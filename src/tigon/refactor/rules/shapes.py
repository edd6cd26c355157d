"""Eagerly every shape is known. In a trace, one that depends on data is not."""

from tigon.refactor.engine.record import Event
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.knowledge import Effect, Openness
from tigon.refactor.rules.rule import Kind, rule, worded


def _is_rank(event: Event) -> bool:
    return event.subject is Openness.RANK


def _is_batch(event: Event) -> bool:
    return event.subject is Openness.BATCH


def _is_beyond_batch(event: Event) -> bool:
    return event.subject is not Openness.BATCH


@rule(Kind.HAZARD)
def reads_dynamic_shape(function: Function) -> Found | None:
    """The function reads `.shape` of a tensor whose size depends on data, and would get None.

    Ops such as `tf.boolean_mask`, `tf.unique` and `tf.where` have such results, and so has a loop
    over batches. Use `tf.shape`.
    """
    if function.find(Effect.SHAPE_FROM_DATA, once=True):
        found = function.find(Effect.READS_VARYING_SHAPE, once=True)
        return worded(found, "it reads a size that is None while tracing")
    return None


@rule(Kind.HAZARD, tigon=False)
def needs_known_rank(function: Function) -> Found | None:
    """A layer or op is given a tensor whose rank a trace does not know.

    `tf.io.decode_image`, `tf.py_function` and `tf.io.parse_tensor` have such results. State the
    shape with `tf.ensure_shape`.
    """
    if function.find(Effect.SHAPE_FROM_DATA, where=_is_rank, once=True):
        found = function.find(Effect.NEEDS_STATIC_SHAPE, where=_is_rank, once=True)
        return worded(found, "it needs the rank of a tensor, which is None while tracing")
    return None


@rule(Kind.GUESS, tigon=False)
def assumes_open_sizes_work(function: Function) -> Found | None:
    """A layer or op that may need its sizes is given a tensor of which a trace lacks some."""
    found = None
    if function.find(Effect.SHAPE_FROM_DATA, where=_is_beyond_batch, once=True):
        found = function.find(Effect.NEEDS_STATIC_SHAPE, once=True)
    elif function.find(Effect.SHAPE_FROM_DATA, once=True):
        found = function.find(Effect.NEEDS_STATIC_SHAPE, where=_is_batch, once=True)
    return worded(found, "this is taken not to need a size that is None while tracing")
