"""What the stand-ins for lists, deques, dicts and sets share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

from tigon.core.tensor import Dim, Tensor
from tigon.staging.pools.columns import trace_again
from tigon.staging.pools.pool import Address, address_of, pool_for, stand_in
from tigon.staging.syntax.names import HOOKS
from tigon.staging.trace.plan import Tag
from tigon.staging.trace.refusals import bail_out_if, run_eagerly
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.dynamic.homes import Home, OwnHome, PooledHome, Span
from tigon.staging.values.indexed import Indexed

_FORM = "form"


class Form(NamedTuple):
    """What a container is, apart from its contents."""

    kind: type
    option: Any = None
    """The `maxlen` of a deque, or the factory of a defaultdict."""

    def is_like(self, other: Form) -> bool:
        first, second = (getattr(x.option, "__code__", x.option) for x in (self, other))
        has_state = bool(set(getattr(first, "co_freevars", ())) - {HOOKS})
        return self.kind is other.kind and first == second and not has_state


class Field:
    """An integer that the home keeps."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, container: Dynamic, owner: type) -> Tensor:
        return container.home.get(self._name)

    def __set__(self, container: Dynamic, value: Dim) -> None:
        container.home.set(self._name, value)


class Rows:
    """A span of the home."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, container: Dynamic, owner: type) -> Span:
        return container.home.span(self._name)


class Dynamic(Unprintable):
    FIELDS: ClassVar[tuple[str, ...]]
    SPANS: ClassVar[tuple[str, ...]]
    length = Field()

    def __init__(self, form: Form, home: Home | None = None) -> None:
        self.form, self._home = form, home

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        members = {name: x for base in cls.__mro__[::-1] for name, x in vars(base).items()}
        cls.SPANS = tuple(name for name, member in members.items() if isinstance(member, Rows))
        fields = [name for name, member in members.items() if isinstance(member, Field)]
        cls.FIELDS = (*fields, *[f"{span} capacity" for span in cls.SPANS])

    @property
    def label(self) -> str:
        return f"a {self.form.kind.__name__}"

    @property
    def home(self) -> Home:
        if self._home is None:
            self._home = PooledHome(address_of(self), self.label)  # type: ignore[arg-type]
        return self._home

    @classmethod
    def new(cls, form: Form, tag: Tag | None = None) -> Self:
        """An empty one, which is known by where it is made unless it is given a tag."""
        region = current_region()
        plan = region.trace.strategy.plan
        key = plan.key_of(plan.tag_here() if tag is None else tag)
        # An error may be due to a type that has been widened, so only Python's own can be trusted.
        region.trace.bails_out_on.add(Exception)
        if key in plan.pooled or key in plan.copied:
            if not form.is_like(shared := plan.facts.setdefault((key, _FORM), form)):
                problem = "tensors choose among containers of different classes or settings"
                raise run_eagerly(problem, "make them alike")
            form = shared
        if key in plan.pooled:
            PooledHome.declare(key, cls.FIELDS, cls.SPANS)
            pool = pool_for(key)
            container: Self = stand_in(Address(pool, pool.new_row(), partial(cls, form)))
        else:
            container = cls.at_home(form, key)
        container.start()
        return container

    @classmethod
    def at_home(cls, form: Form, key: Hashable) -> Self:
        region, container = current_region(), cls(form)
        region.heap.allocate(container, region)
        container._home = OwnHome(container, key, container.label, cls.FIELDS, cls.SPANS)
        return container

    def knows(self, fact: str) -> bool:
        """Whether any trace has found this to be true of it."""
        region = active_region()
        return region is not None and (self.home.key, fact) in region.trace.strategy.plan.facts

    def learn(self, fact: str) -> None:
        """If it is news, the code so far has left something out."""
        if not self.knows(fact):
            current_region().trace.strategy.plan.facts[self.home.key, fact] = True
            raise trace_again()

    def start(self) -> None:
        """Make a valid, empty container out of zeros."""

    def another(self, purpose: str = "") -> Self:
        """An empty one of the same form. Those that one call makes differ in their purposes."""
        tag = current_region().trace.strategy.plan.tag_here()
        return self.new(self.form, (tag, purpose) if purpose else tag)

    def size(self) -> Tensor:
        return self.length._with_weak(True)

    def each(self, item: Callable[[Dim], Any], is_iterator: bool = True) -> Indexed:
        """For a loop that cannot follow a change of its size."""
        length = self.length

        def check() -> None:
            if (now := self.length) is not length:
                bail_out_if(now != length, f"{self.label} changes its size in a loop over it")

        def checked(index: Dim) -> Any:
            current_region().trip_checks.append(check)
            return item(index)

        return Indexed(length._with_weak(True), checked, is_iterator)

    def indexed(self) -> Indexed:
        raise NotImplementedError

    def contains(self, item: Any) -> Any:
        raise NotImplementedError

    def operate(self, name: str, other: Any, is_reflected: bool) -> Any:
        """A binary operator, by the name of its special method."""
        raise NotImplementedError

    def update_by(self, name: str, other: Any) -> None:
        """The same in place."""
        self.needs_python(f"`{name}`")

    def empty_value(self) -> Any:
        """A real container of this form."""
        return self.form.kind() if self.form.option is None else self.form.kind(self.form.option)

    def fill_value(self, value: Any, field: Callable[[str], int], rows: Any) -> None:
        """Give it the contents that compiled code left. `rows(span, start, stop)` reads those."""
        raise NotImplementedError

    def contents_of(self, value: Any) -> tuple[dict[str, int], dict[str, Sequence[Any]]]:
        """The fields and the spans that stand for a real container of this form."""
        raise NotImplementedError

    def needs_python(self, use: str) -> NoReturn:
        raise run_eagerly(
            f"Python needs all of {self.label} whose contents depend on tensors, for {use}",
            "use its items, in a `for` loop or by their index or key; or return it",
        )

    def _refuse(self, *_: object) -> NoReturn:
        self.needs_python("a library or a built-in function")

    __iter__ = __len__ = __bool__ = __contains__ = __eq__ = _refuse
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if hasattr(self.form.kind, name):
            self.needs_python(f"`{name}`")
        raise AttributeError(f"{self.form.kind.__name__!r} object has no attribute {name!r}")
