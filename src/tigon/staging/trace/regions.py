"""A trace, and its regions: the function, and each staged branch, loop body, batch or recursion.

A region's code runs once, but stands for any number of runs. So every write to a place that is
older than the region is journalled and undone, and the staged construct decides what it holds next:

    total = 0.0                     total = 0.0
    if x > 0:            becomes    total = cond(x > 0, else: () -> 0.0, then: () -> x)
        total = x
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tigon.core.dispatch import chain, handled_by
from tigon.core.errors import Location, user_location
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.graph.builder import Builder, Symbol
from tigon.graph.ir import Value, with_inner_nodes
from tigon.ops.base.elementwise import assigned_p, stop_gradient_p
from tigon.staging.trace.heap import Heap, Origin
from tigon.staging.trace.identities import Identities
from tigon.staging.trace.models import model_of
from tigon.staging.trace.patterns import Nest, OneOf, Pattern, describe
from tigon.staging.trace.places import UNBOUND, Entry, Place
from tigon.staging.trace.plan import Plan
from tigon.staging.trace.prelude import CacheFill
from tigon.staging.trace.sources import Sources
from tigon.staging.trace.taken_rows import stacked
from tigon.transforms.effects import has_effects

Kind: TypeAlias = Literal[
    "function", "branch", "loop", "optional loop", "recursion", "batch", "custom gradient", "probe"
]
"""An optional loop has a Python condition, and is unrolled if it cannot be staged. A probe
is traced only to learn the types of its results."""


class FrontEnd(NamedTuple):
    """The layers above, for the layers below that meet a call."""

    resolve: Callable[[Any], Callable[..., Any]]
    """Gives what to call in place of anything that staged code calls."""
    resolve_library: Callable[[Any, bool], Callable[..., Any]]
    """The same for a library's function, and whether the call is a statement of its own."""
    evaluate: Callable[..., Any]
    """Calls a function that is known to depend on its arguments alone."""
    convert_library: Callable[[Any], Callable[..., Any] | None]
    """Gives a library's callable converted as the user's would be, if it is written in Python."""
    convert_own: Callable[[Any], Callable[..., Any]]
    """Converts one of Tigon's own algorithms."""
    make_dynamic: Callable[[Any], Any]
    """Gives the stand-in for a new container, which the plan has as dynamic."""
    read_flattened: Callable[..., Any]
    """Gives the stand-in for an outer structure that is an input, or NotImplemented."""


@dataclass
class _VariableValue:
    current: Any = UNBOUND


class _VariableInput(NamedTuple):
    parameter: Tensor


class Strategy(NamedTuple):
    """The choices that a trace starts with. One that turns out wrong takes another trace."""

    widened: Collection[object]
    """The names of the sources that are to be inputs."""
    cautious: bool
    """Whether to keep Python numbers and loops static wherever there is a choice."""
    plan: Plan = Plan(is_open=False)
    flattens: bool = False
    """Whether a linked structure from outside is an input, even if a guard would do."""
    flattenable: frozenset[str] = frozenset()
    """The names of the arguments that could be."""
    appends_in_order: bool = False
    """Whether compiled code makes every append to an outer list."""
    returns_numpy: bool = False
    """Whether results are as plain Python gives them, as for `jit`, and not tensors."""
    ignored_traps: frozenset[str] = frozenset()
    """Floating-point errors that need no check, as an export does not keep NumPy's settings."""
    # The tags of some arrays, which `arrays.storage` explains.
    staged: frozenset[Hashable] = frozenset()
    stages_blanks: bool | None = None
    """Whether large new arrays of one number are staged too. False, once that has failed."""
    followed: frozenset[Hashable] = frozenset()
    overlapping: frozenset[Hashable] = frozenset()
    """The inputs that share their memory."""
    exact: frozenset[Hashable] = frozenset()
    """The outer arrays whose values Python needs."""
    whole_loops: Mapping[Hashable, int] | None = None
    """The loops to stage from their first trip, each with the size of a trip, once known."""


class Retrace(BaseException):
    """The function must be traced again, with this strategy."""

    def __init__(self, strategy: Strategy) -> None:
        super().__init__()
        self.strategy = strategy


class Trace:
    """One run of a function's Python code."""

    def __init__(self, front_end: FrontEnd, strategy: Strategy, leaves: Sequence[Any]) -> None:
        self.front_end, self.strategy = front_end, strategy
        self.heap = Heap()
        self.identities = Identities(self.heap)
        self.raises: list[type[Exception]] = []
        """The class of each error that has been staged."""
        self.root = Region("function", self)
        self.sources = Sources(self.heap, strategy.widened, self.root.parameter, leaves)
        self.took_chances = False
        """Whether it has staged something that a cautious trace would have left to Python."""
        self.unrolled_nodes = 0.0
        """About how many nodes a cautious trace would have instead."""
        self.bails_out_on: set[type[BaseException]] = set()
        """The errors of compiled code that only plain Python can deal with."""
        self.handler: Location | None = None
        """A line whose error, if compiled code raises it, the function would catch."""
        self.sees_types = False
        """Whether the function can tell a NumPy argument from a tensor."""
        self.sees_layouts = False
        """Whether it depends on how its input arrays lie in memory."""
        self.has_structured_arrays = False
        """Whether it has a stand-in for one, where another trace could have the real array."""
        self.may_hold_numpy = False
        """Whether some staged tensors stand for what plain Python would hold as NumPy's arrays."""
        self.may_hold_numbers = False
        """Whether some that are not weak stand for a Python number, on some path."""
        self.definition: Location | None = None
        """Where the function itself is defined, for errors that are found once it has returned."""
        self.shows_values = False
        """Whether the code that is running may put the `repr` of a tensor into the user's text."""
        self.appends = False
        """Whether the compiled code appends to a list from outside."""
        self.has_library_effects = False
        """Whether the compiled code changes something that a later library call might read."""
        self.sees_identity = False
        """Whether the function can tell if two tensors are one object, as with `is` or a tape."""
        self.carries_numbers = False
        """Whether a derivative could pass through `float` or a function of `math`."""
        self.numpy_settings = np.geterr()
        """What NumPy did about floating-point errors when the call began."""
        self.cache_fills: list[CacheFill] = []
        """Each fills a cache of the user's, which only a staged branch or loop asks for."""
        self.clean_ups = ExitStack()
        """Run when the function's own code has ended."""
        self.made_variables = False
        self.has_custom_gradients = False
        self.guarded_code: set[FunctionType] = set()
        """The unconverted functions whose reads have guards."""
        self.activations: list[Any] = []
        """The calls of the user's functions that are being traced, outermost first."""
        self.on_cycles: set[CodeType] = set()
        """The functions that a recursion of limited depth passes through."""

    @property
    def shows_types(self) -> bool:
        """Whether it matters which values are NumPy's. They stay that when stored or appended."""
        is_kept = self.strategy.returns_numpy or bool(self.heap.stores) or self.appends
        return self.sees_types or is_kept

    def place_of(self, variable: Variable) -> Place:
        """Where the variable's value is kept, on the path being traced."""
        state = self.heap.state(variable, _VariableValue)
        state = state or self.heap.attach(variable, _VariableValue())
        return Entry(vars(state), "current", variable.name or "a variable", variable)

    def variable_inputs(self) -> list[tuple[Variable, Tensor]]:
        """The variables from outside that have been read, and the parameter for each."""
        return [(v, state.parameter) for v, state in self.heap.all_with(_VariableInput)]

    def written_variables(self) -> list[Variable]:
        """The variables from outside that have been assigned to, on the path being traced."""
        return [v for v, first in self.variable_inputs() if self.place_of(v).get() is not first]


class Region(Builder):
    def __init__(self, kind: Kind, trace: Trace | None = None) -> None:
        super().__init__()
        self.kind, self.outer = kind, chain.get()
        self.parent = None if trace else current_region()
        self.trace: Trace = trace or current_region().trace
        self.heap: Heap = self.trace.heap
        self.counts_calls: bool = self.parent is not None and self.parent.counts_calls
        """Whether the depth of recursion has a limit here."""
        self.is_optional = kind == "optional loop"
        """Whether it could be unrolled. That is so too if tensors decide only when it breaks."""
        self.changes: dict[Hashable, tuple[Place, Any]] = {}
        """Once the region has run: each older place that it wrote, and the last value."""
        self._batch: Region | None = self if kind == "batch" else self.parent and self.parent._batch
        self.written_at: dict[Hashable, Location | None] = {}
        """For a batch, the first line that writes each place."""
        self.crossed: dict[Any, Any] = {}
        """The arrays that were copied on the way into its next staged construct, or out of it."""
        self.ruled_out: dict[Value, Collection[int]] = {}
        """For a branch: by the index of a `Choice`, the options that its condition excludes."""
        self.trip_checks: list[Callable[[], None]] = []
        """Added as a loop takes an item, and run when that trip is over."""
        self._earlier_raises = len(self.trace.raises)
        self._nodes_seen, self._may_have_failed = 0, False

    @property
    def runs_at_most_once(self) -> bool:
        return all(region.kind in ("function", "branch") for region in self.ancestry())

    @property
    def may_be_skipped(self) -> bool:
        """Whether tensors decide if a call comes here at all, by a condition or an error."""
        certain = ("function", "optional loop", "batch")
        return any(
            region.kind not in certain or region.may_have_failed() for region in self.ancestry()
        )

    def has_acted(self) -> bool:
        """Whether an error must wait for run time: what came before may print, or raise first."""
        has_raised = len(self.trace.raises) > self._earlier_raises
        return has_raised or any(map(has_effects, self.nodes))

    def may_have_failed(self) -> bool:
        """Whether compiled code may raise before it comes to this point of the region."""
        unseen, self._nodes_seen = self.nodes[self._nodes_seen :], len(self.nodes)
        self._may_have_failed |= any(node.may_raise for node in with_inner_nodes(unseen))
        return self._may_have_failed

    def will_observe(self, symbol: Symbol, way: Literal["hash", "repr"]) -> None:
        if not self.closed and active_region() is not None:
            model_of(symbol).will_observe(symbol, way)

    def stacked(self, items: Sequence[Any]) -> Tensor | None:
        # A tape may watch one item, and must then see it used.
        return None if self.trace.sees_identity else stacked(self.heap, items)

    def ancestry(self) -> Iterator[Region]:
        region: Region | None = self
        while region is not None:
            yield region
            region = region.parent

    @contextmanager
    def running(self) -> Iterator[None]:
        """Trace into this region. Afterwards its writes are in `changes`, and are undone."""
        mark, journal = self.heap.mark(), self.heap.journal
        try:
            with handled_by(self):
                yield
        finally:
            older = [entry for entry in journal[mark.writes :] if not self._owns(entry[0])]
            journal[mark.writes :] = older
            self.changes = {place.key: (place, place.get()) for place, _ in older}
            self.heap.undo(mark)

    def _owns(self, place: Place) -> bool:
        site = self.heap.site(place.owner)
        return site is not None and self in site.ancestry()

    def final(self, place: Place) -> Any:
        """What the place held when the region ended. Ask before the place is assigned again."""
        return self.changes[place.key][1] if place.key in self.changes else place.get()

    def made(self, value: Any) -> bool:
        if isinstance(value, Symbol):
            return value.builder is self
        is_copied = isinstance(value, Place) or model_of(value).is_copied_by_plan(value)
        return is_copied and self.heap.site(value) is self

    def is_parameter(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Symbol) and tensor.value in self.params

    def inputs_behind(self, value: Value) -> set[Hashable]:
        """The names of the inputs from which a value is computed, short of what loops carry."""
        outer = {inner: tensor for tensor, inner in self._captures.values()}
        found: set[Hashable] = set()
        pending, seen = [value], {value}
        while pending:
            value = pending.pop()
            if value.producer is not None:
                pending += (new := set(value.producer.inputs) - seen)
                seen |= new
            elif value in self.trace.sources.input_names:
                found.add(self.trace.sources.input_names[value])
            elif isinstance(x := outer.get(value), Symbol) and isinstance(x.builder, Region):
                found |= x.builder.inputs_behind(x.value)
        return found

    def pattern_of(self, value: Any) -> Pattern:
        return describe(value, self.made)

    def allocate(self, thing: object) -> None:
        """Note that this region has made an object."""
        entry, model = self.heap[thing], model_of(thing)
        if entry.site is None and model.may_be_dynamic(thing):
            entry.tags = frozenset([self.trace.strategy.plan.tag_here()])
        elif entry.site is None and model.is_mutable and type(thing) is not CellType:
            entry.location = user_location()
        self.heap.allocate(thing, self)

    def rebuilt(self, pattern: Pattern, tensors: Iterator[Tensor], is_stored: bool = False) -> Any:
        """`pattern.build`, with the new containers counted as made here.

        If it `is_stored` in columns, a change to them would not reach those.
        """
        if not is_stored:
            self.crossed.clear()
        value = pattern.build(tensors)
        self._allocate_copies(value, pattern, is_stored)
        return value

    def _allocate_copies(self, value: Any, pattern: Pattern, is_stored: bool) -> None:
        if isinstance(pattern, OneOf):
            for option, inner in zip(value.options.values(), pattern.alternatives, strict=True):
                self._allocate_copies(option, inner, is_stored)
        if not isinstance(pattern, Nest) or pattern.original is not None:
            return
        self.heap.allocate(value, self)
        self.heap[value].tags = pattern.tags
        self.heap[value].may_alias |= (is_stored and pattern.model.is_mutable) or (
            pattern.model.is_copied_by_plan(value)
        )
        sources = map(self.heap.__getitem__, pattern.containers)
        self.heap[value].is_reordered = pattern.is_reordered or any(x.is_reordered for x in sources)
        self.trace.identities.note_sources(value, pattern.containers)
        for container in self.trace.identities.behind(pattern.containers):
            # One that is still in scope may be this very object, on some path.
            site = self.heap.site(container)
            if site is None or site in self.ancestry():
                self.heap[value].may_alias = self.heap[container].may_alias = True
        for child, inner in zip(pattern.children_of(value), pattern.children, strict=True):
            self._allocate_copies(child, inner, is_stored)

    def parameters_for(self, pattern: Pattern) -> Any:
        return self.rebuilt(pattern, (self.parameter(slot.type) for slot in pattern.slots()))

    def will_write(self, place: Place) -> None:
        self.heap.journal.append((place, place.get()))
        if place.owner in self.heap:
            self.heap[place.owner].writers.add(self)
        if self._batch is not None and place.key not in self._batch.written_at:
            self._batch.written_at[place.key] = user_location()

    def assign(self, place: Place, value: Any) -> None:
        self.will_write(place)
        place.set(value)

    def fetch(self, place: Place) -> Any:
        """`place.get`, in view of the tapes that watch variables."""
        return Variable.value(place.owner) if isinstance(place.owner, Variable) else place.get()

    def store(self, place: Place, value: Any) -> None:
        if isinstance(place.owner, Variable):
            self.write(place.owner, value)
        else:
            self.assign(place, value)

    def call(self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        result = self.trace.front_end.resolve(f)(*args, **kwargs)
        return model_of(result).load(result)

    def read(self, variable: Variable) -> Tensor:
        if self.parent is not None:
            return self.outer.read(variable)  # So that the tapes around this region see it.
        place = self.trace.place_of(variable)
        if place.get() is UNBOUND:
            if isinstance(variable._value, Symbol):
                raise variable._value.escaped()
            place.set(self.parameter(variable.type))
            self.heap.attach(variable, _VariableInput(place.get()))
        value: Tensor = place.get()
        return value

    def write(self, variable: Variable, value: Tensor) -> None:
        (new,) = self.apply(assigned_p, [value, self.read(variable)], {})
        self.assign(self.trace.place_of(variable), new)

    def create(self, variable: Variable, value: Tensor) -> None:
        (variable._value,) = self.apply(stop_gradient_p, [value], {})
        self.trace.place_of(variable).set(variable._value)
        self.trace.made_variables = True
        self.allocate(variable)


def active_region() -> Region | None:
    base = chain.get().base
    return base if isinstance(base, Region) else None


def origin_of(value: object) -> Origin:
    """Outside a trace, as when guards or plain Python follow a prelude, every object is outer."""
    region = active_region()
    return Origin.OUTER if region is None else region.heap.origin(value)


def current_region() -> Region:
    region = active_region()
    assert region is not None
    return region
