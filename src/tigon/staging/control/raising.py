"""Exceptions under tensor control. One that tracing meets is raised only if its path is taken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MemberDescriptorType
from typing import Any

from tigon.core.dtypes import Array
from tigon.core.errors import StagingError, located, location_of
from tigon.core.portable import Portable, expect
from tigon.core.tensor import wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.graph.builder import derived_from
from tigon.graph.ir import Node
from tigon.ops.base.checks import check_p, raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.effects import perform
from tigon.staging.arrays.inputs import inputs_of
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.unprintable import names_a_stand_in
from tigon.staging.values.output import Deferred
from tigon.staging.values.text import StagedText, needs_the_text


class DeadEnd(BaseException):
    """The path being traced does not go on: it has raised, or met a call of unknown type."""


class PendingWrites(Exception):
    """Carries the user's exception out of compiled code, with the assignments made before it."""

    def __init__(self, error: BaseException, writes: dict[int, Array]) -> None:
        super().__init__(error, writes)

    def commit(self, variables: Sequence[Variable]) -> BaseException:
        """Make the assignments, and give the error to raise."""
        error, writes = self.args
        for number, array in writes.items():
            variables[number].assign(wrap(array))
        error.__notes__ = [*getattr(error, "__notes__", ()), *getattr(self, "__notes__", ())]
        return error  # type: ignore[no-any-return]


class Raise(Portable, tag="raise"):
    """Its operands are the values assigned to the numbered `variables`, then those in `args`."""

    def __init__(self, error: BaseException, args: Deferred, variables: Sequence[int]) -> None:
        self.error, self.args, self.variables = error, args, variables

    def __call__(self, arrays: Sequence[Array]) -> None:
        error = located(self.error, None)
        error.args, attributes = self.args.resolve(arrays[len(self.variables) :])
        vars(error).update(attributes)
        raise PendingWrites(error, dict(zip(self.variables, arrays, strict=False)))

    def takes(self, types: Sequence[TensorType]) -> bool:
        return len(types) >= len(self.variables) and self.args.takes(types[len(self.variables) :])

    def fields(self) -> Sequence[Any]:
        return type(self.error), *self.args.template(), tuple(self.variables)

    @classmethod
    def from_fields(cls, *fields: Any) -> Raise:
        kind, args, attributes, variables = fields
        parts = expect("an error", args, tuple), expect("an error", attributes, dict, str)
        error = expect("an error", kind, type).__new__(kind)
        return cls(error, Deferred(parts), expect("an error", variables, tuple, int))


def refusal_behind(error: BaseException | None) -> StagingError | None:
    """The StagingError that a library may have turned into this error."""
    if isinstance(error, TypeError) and StagedText.__name__ in str(error):  # As from `str.join`.
        return needs_the_text(location_of(error))
    while error is not None and not isinstance(error, StagingError):
        error = error.__cause__ or error.__context__
    return error


def attempt(
    code: Callable[[], Any], must_wait: Callable[[], bool] = lambda: True
) -> tuple[bool, Any]:
    """Trace some code. Gives whether its end is reached, and its result.

    An error is staged if it `must_wait` for run time, and is otherwise raised now.
    """
    try:
        return True, code()
    except DeadEnd:
        return False, None
    except (RecursionError, MemoryError):
        raise
    except Exception as error:
        if (refusal := refusal_behind(error)) is not None:
            raise refusal from None
        if not must_wait():
            raise
        stage_raise(error)
        return False, None


def _has_fields(error: Exception) -> bool:
    """Whether it keeps more than its `args` and attributes, as an OSError does."""
    members = [x for kind in {*type(error).__mro__} - {BaseException} for x in vars(kind).values()]
    names = [x.__name__ for x in members if type(x) is MemberDescriptorType]
    return any(getattr(error, name, None) is not None for name in names)


def _parts_outside_text(value: Any) -> Sequence[Any]:
    """A text has its own copies of what it mentions, and ends up as a string."""
    return () if isinstance(value, StagedText) else model_of(value).parts(value)


def stage_raise(error: Exception) -> None:
    location = location_of(error)
    trace, args = current_region().trace, Deferred((error.args, vars(error)))
    written, tensors = trace.written_variables(), args.take_tensors()
    trace.raises.append(type(error))
    if trace.heap.source(error) is not None:
        trace.bails_out_on.add(type(error))  # Only plain Python can raise that very object.
    if isinstance(error, TypeError | AttributeError) and inputs_of(trace).storages:
        trace.bails_out_on.add(type(error))  # A real array might not have caused it.
    if names_a_stand_in(error):
        trace.bails_out_on.add(type(error))
    if error.__cause__ or (error.__context__ and not error.__suppress_context__):
        trace.bails_out_on.add(type(error))  # Only plain Python can make the chain.
    if (written or tensors or isinstance(error, ExceptionGroup)) and _has_fields(error):
        trace.bails_out_on.add(type(error))  # Only plain Python can fill them in.
    held = reachable((*error.args, *vars(error).values()), 2, _parts_outside_text)
    if any(model_of(x).is_mutable and not isinstance(x, StagedText) for x in held):
        trace.bails_out_on.add(type(error))  # Each call must get its own, as it is now.
    # The compiled function keeps the error, and must not keep the frames' objects alive with it.
    error.__traceback__ = error.__context__ = error.__cause__ = None
    with derived_from(Node(check_p, (), {}, (), location)):
        if not written and not tensors:
            raise_if(asarray(True), error)
            return
        numbers = {id(variable): n for n, (variable, _) in enumerate(trace.variable_inputs())}
        blank = located(error, None)  # Its arguments may hold staged tensors, and so the trace.
        blank.args = ()
        vars(blank).clear()
        action = Raise(blank, args, [numbers[id(variable)] for variable in written])
        perform(action, [*[trace.place_of(variable).get() for variable in written], *tensors])
