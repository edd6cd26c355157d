"""Python reads some state with no attribute or name in the source. It is guarded all the same."""

import array
import collections
import contextvars
import dataclasses
import enum
import functools
import operator
import queue
import sys
import types
import weakref

import numpy as np
import pytest
from staging.series import series

import tigon as tg

RATE = 1


class Doubled:
    def __get__(self, instance, owner):
        return tg.asarray(2.0) * (owner.shared if instance is None else instance.n)


@dataclasses.dataclass(order=True, unsafe_hash=True)
class Record:
    n: int


class Plain:
    __match_args__ = ("n",)
    doubled, shared = Doubled(), 1

    def __init__(self, n):
        self.n = n

    @property
    def tensor(self):
        return tg.asarray(3.0) * self.n

    @property
    def successor(self):
        return self._next()

    def _next(self):
        return self.n + 1

    def __repr__(self):
        return "*" * self.successor


class Sized:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return self.inner.successor + self.inner.shared


def by_keyword(s):
    match s.plain:
        case Plain(n=1):
            return 1
    return 2


def by_position(s):
    match [s.plain]:
        case [Plain(n)]:
            return n


def by_property(s):
    match s.plain:
        case Plain(successor=n):
            return n


def by_value(s):
    match (1,):
        case (s.plain.n,):
            return 1
    return 2


def printed(s):
    print(s.record, [s.plain])
    return 0


def by_import(s):
    from rates import RATE

    return RATE


def in_a_class(s):
    class Settings:
        rate = RATE

    return Settings.rate


TEMPLATE, TABLE, NUMBERS = "%s", {"n": 1}, array.array("i", [1])
PROXY, VALUES, GET = types.MappingProxyType(TABLE), TABLE.values(), TABLE.get
GET_N, VARIABLE = functools.partial(TABLE.get, "n"), contextvars.ContextVar("n")
READS = {
    "globals": lambda s: globals()["RATE"],
    "globals.get": lambda s: globals().get("RATE", 0),
    "globals.items": lambda s: sum(v for k, v in globals().items() if k == "RATE"),
    "descriptor": lambda s: s.plain.doubled,
    "descriptor of a class": lambda s: Plain.doubled,
    "property with a default": lambda s: getattr(s.plain, "tensor", None),
    "property in a special method": lambda s: len(s.sized),
    "keyword pattern": by_keyword,
    "positional pattern": by_position,
    "property pattern": by_property,
    "value pattern": by_value,
    "field": lambda s: int("{0.plain.n}".format(s)),  # noqa: UP030, UP032
    "field of a map": lambda s: int("{p.successor}".format_map({"p": s.plain})),
    "f-string": lambda s: len(f"{s.plain}"),
    "percent": lambda s: len(TEMPLATE % s.plain),
    "repr": lambda s: repr(s.record).count("1"),
    "str of a list": lambda s: len(str([s.plain])),
    "print": printed,
    "equal": lambda s: int(s.record == Record(1)),
    "equal lists": lambda s: int([s.record] != [Record(1)]),
    "less": lambda s: int(Record(0) < s.record < Record(2)),
    "in": lambda s: int(Record(1) in [s.record]),
    "count": lambda s: [s.record].count(Record(1)),
    "hash": lambda s: hash(s.record) % 1000,
    "sorted": lambda s: int(sorted([s.record, Record(2)])[0] is s.record),
    "max": lambda s: int(max(Record(2), s.record) is s.record),
    "import": by_import,
    "class body": in_a_class,
    "mapping proxy": lambda s: PROXY["n"],
    "view": lambda s: sum(VALUES),
    "bound method": lambda s: GET("n"),
    "partial of a bound method": lambda s: GET_N(),
    "array": lambda s: NUMBERS[0],
    "context variable": lambda s: VARIABLE.get(),
    "weak proxy": lambda s: s.weak.n,
    "attrgetter": lambda s: operator.attrgetter("plain.successor")(s),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_change_is_noticed(read, monkeypatch, capsys):
    state = types.SimpleNamespace(record=Record(1), plain=Plain(1), sized=Sized(Plain(1)))
    state.weak, rates = weakref.proxy(state.plain), types.ModuleType("rates")
    monkeypatch.setitem(sys.modules, "rates", rates)

    def f(x):
        return x + read(state)

    staged, seen = tg.function(f, backend="numpy"), []
    for n in (1, 3):
        state.record.n = state.plain.n = state.sized.inner.n = TABLE["n"] = NUMBERS[0] = n
        VARIABLE.set(n)
        rates.RATE = n
        monkeypatch.setattr(Plain, "shared", n)
        monkeypatch.setitem(globals(), "RATE", n)
        seen += [(float(g(tg.zeros(()))), capsys.readouterr().out) for g in (f, staged)]
    assert seen[0] == seen[1] != seen[2] == seen[3]


def test_what_is_not_read_may_change_freely():
    plain = Plain(1)
    staged = tg.function(lambda x: x + len(repr(plain)) + (plain == 1), backend="numpy")
    for plain.unread in range(3):
        assert staged(tg.zeros(())) == 2
    assert staged.trace_count == 1


def test_an_effect_of_a_special_method_happens_on_every_call():
    class Switch:
        is_on = False

        def __neg__(self):
            self.is_on = not self.is_on
            return int(self.is_on)

    switch = Switch()
    staged = tg.function(lambda x: x + -switch, backend="numpy")
    assert [int(staged(tg.zeros(()))) for _ in range(5)] == [1, 0, 1, 0, 1]


LOG, RECORD, QUEUE = [], Record(1), queue.Queue()


def assigns_a_global(x):
    globals()["RATE"] = 5


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (assigns_a_global, "`globals\\(\\)` is changed"),
        (lambda x: eval("x * RATE"), "`eval` is called"),
        (lambda x: list.append(LOG, 1), "`append` changes a list"),
        (lambda x: object.__setattr__(RECORD, "n", 2), "`__setattr__` changes a Record"),
        (lambda x: QUEUE.put(1), "`put` changes a Queue"),
        (lambda x: locals()["x"], "`locals` is called"),
        (lambda x: exec("x * RATE", {"x": x, "RATE": 1}), "`exec` is called"),
    ],
)
def test_what_cannot_be_followed_is_refused(f, message):
    with pytest.raises(tg.StagingError, match=message):
        tg.function(f, backend="numpy")(tg.zeros(()))


@series()
def test_state_that_equality_does_not_show(stage):
    class Level(enum.IntEnum):
        LOW = 1

    error, text, pairs = ValueError(), collections.UserString(""), set()
    f = stage(lambda queue: (Level.LOW.weight, str(error), len(text), repr(pairs), repr(queue)))
    pairs.add((1, 2))
    Level.LOW.weight, queue = 0, collections.deque([1], 2)
    yield f(queue)
    for change in (
        lambda: setattr(Level.LOW, "weight", 1),
        lambda: setattr(error, "args", ("late",)),
        lambda: setattr(text, "data", "abc"),
        lambda: (pairs.clear(), pairs.add((1.0, 2))),
    ):
        change()
        yield f(queue)
    yield f(collections.deque([1], 3))


@series(eager_calls=4)
def test_assignments_that_no_journal_holds(stage):
    class Level(enum.IntEnum):
        LOW = 1

    first, second = type("First", (), {}), type("Second", (), {})
    thing, Level.LOW.uses = first(), 0

    @stage
    def count():
        Level.LOW.uses += 1

    @stage
    def switch():
        thing.__class__ = second if thing.__class__ is first else first

    for _ in range(2):
        yield count(), switch(), Level.LOW.uses, type(thing).__name__


@series()
def test_a_staged_array_has_only_numpys_attributes(stage):
    names = ("__len__", "__iter__", "at", "numpy", "shape", "missing")
    f = stage(lambda x: [(hasattr(x, name), hasattr(x.sum(), name)) for name in names])
    yield f(np.ones(2)), f(tg.ones(2))


@series()
def test_arguments_that_are_equal_and_yet_differ(stage):
    f = stage(lambda value: repr(value))
    yield from map(f, (range(0), range(3, 3), frozenset({(1,)}), frozenset({(1.0,)})))
