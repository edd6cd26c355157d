"""Instances of the user's classes, and constants, where tensors decide which one is meant."""

import enum
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from staging.dynamic.plain import BOTH, SOME, like_plain, reals

import tigon as tg


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    @property
    def length(self):
        return math.hypot(self.x, self.y)


@like_plain(backends=BOTH)
def test_objects_are_made_carried_and_stored(values):
    at, trail, farthest = Vector(0.0, 0.0), [], None
    for value in values:
        at = 0.5 * at + Vector(value, 1.0)
        if value % 2:
            trail.append(at)
        if not farthest or at.length > farthest.length:
            farthest = at
    return at.length, [point.x for point in trail], farthest and farthest.y


class Account:
    def __init__(self, balance):
        self.balance, self.payments = balance, []

    def pay(self, other, amount):
        self.balance -= amount
        other.balance += amount
        self.payments.append(amount)


class Savings(Account):
    def __init__(self):
        super().__init__(100)

    def pay(self, other, amount):
        super().pay(other, amount // 2)


@like_plain(backends=BOTH)
def test_a_change_shows_through_every_name(values):
    accounts = [Account(10), Savings(), Account(0)]
    last = accounts[0]
    for value in values:
        accounts[value % 3].pay(last, value)
        if accounts[value % 3] is not last:
            last = accounts[value % 3]
    return accounts, last, isinstance(last, Savings)


@like_plain()
def test_a_change_before_the_paths_meet(values):
    first, second = Vector(0, 0), Vector(5, 5)
    current = first
    for value in values:
        if value > 3:
            first.x += 1
            current = first
        elif value == 2:
            current = second
    return current.x, current is first, current == second


class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def inserted(node, key):
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = inserted(node.left, key)
    else:
        node.right = inserted(node.right, key)
    return node


def height(node):
    return 1 + max(height(node.left), height(node.right)) if node else 0


def in_order(node):
    if node is not None:
        yield from in_order(node.left)
        yield node.key
        yield from in_order(node.right)


@like_plain(backends=BOTH)
def test_a_search_tree(values):
    root = None
    for value in values:
        root = inserted(root, value)
    return root, height(root), list(in_order(root))


@dataclass
class Link:
    value: float
    next: "Link | None" = None
    tags: list = field(default_factory=list)


@like_plain()
def test_a_ring_of_dataclasses(values):
    head = tail = Link(0.5)
    for value in values:
        head = Link(value / 2, head)
        tail.tags.append(value)
    tail.next = head
    return head, tail.next.value


def test_a_long_chain_comes_back():
    @tg.jit
    def chain(count):
        head = None
        for position in range(count[0]):
            head = Link(position, head)
        return head

    link, values = chain(np.array([5000])), []
    while link:
        values.append(link.value)
        link = link.next
    assert values == list(range(4999, -1, -1))


@dataclass
class Hit:
    distance: float
    normal: np.ndarray


@like_plain([(reals(count, 2),) for count in (1, 4, 6)])
def test_none_or_a_dataclass(points):
    def nearer(hit, point):
        distance = point @ point
        is_better = point[0] > 0 and (not hit or distance < hit.distance)
        return Hit(distance, point / 2) if is_better else hit

    best = None
    for point in points:
        best = nearer(best, point)
    return best


class Mode(enum.Enum):
    IDLE, BUSY, DONE = range(3)


COSTS = {Mode.IDLE: 1.0, Mode.BUSY: 2.5, Mode.DONE: 0.0}


@like_plain(backends=BOTH)
def test_an_enum(values):
    mode, cost, history = Mode.IDLE, 0.0, []
    for value in values:
        match mode:
            case Mode.IDLE if value > 2:
                mode = Mode.BUSY
            case Mode.BUSY | Mode.DONE:
                mode = Mode.DONE if value % 2 else Mode.IDLE
        cost += COSTS[mode] + mode.value
        history.append(mode.name.lower())
    return mode, cost, history, mode in (Mode.IDLE, Mode.DONE), f"{mode} at last"


@like_plain()
def test_functions_and_strings(values):
    steps, total, grade = [math.sin, lambda x: x + 1, abs], 0.5, "none"
    for value in values:
        total = steps[value % 3](total)
        grade = ["low", "middle", "high"][value // 3]
    return total, grade, len(grade), grade + "!", grade == "low"


class Machine:
    def __init__(self):
        self.count = 0

    def up(self, amount):
        self.count += amount

    def down(self, amount):
        self.count -= 2 * amount


@like_plain()
def test_bound_methods_in_a_list(values):
    machine, calls = Machine(), []
    for value in values:
        calls.append((machine.up if value % 2 else machine.down, value))
    while calls:
        method, amount = calls.pop()
        method(amount)
    return machine.count


def test_an_outer_object_that_is_chosen_is_changed():
    machines = [Machine(), Machine()]

    @tg.jit
    def f(values):
        for value in values:
            machines[value % 2].up(value)

    for args in SOME:
        f(*args)
    values = np.concatenate([args[0] for args in SOME])
    assert [each.count for each in machines] == [values[values % 2 == n].sum() for n in (0, 1)]


def test_the_fields_of_chosen_dataclasses_are_guarded():
    hits = [Hit(1.0, None), Hit(2.0, None)]
    f = tg.jit(lambda index: hits[index].distance)
    assert f(np.int64(1)) == 2
    hits[1].distance = 3.0
    assert f(np.int64(1)) == 3


@like_plain([(np.array([-1, 2]),), (np.array([-1, -2]),)], plain_calls=1)
def test_none_raises_as_in_python(values):
    last = None
    for value in values:
        if value >= 0:
            last = Vector(value, value)
    return last.x


def test_a_batch_cannot_return_a_choice():
    with pytest.raises(tg.StagingError, match="only numbers can be stacked"):
        tg.batch(lambda x: "low" if x < 1 else "high")(np.arange(3))


class Bead:
    def __init__(self, key, before=None):
        self.key, self.before = key, before


class Pearl(Bead):
    pass


@like_plain()
def test_a_new_linked_object_is_the_only_one_of_its_class_to_leave_a_branch(values):
    last, total = Bead(0), 0
    last.before = last
    if len(values) > 1 and values[0] > 2:
        last = Pearl(1, last)
    for value in values:
        total += last.key
        last = last.before if value % 2 else Bead(value, last)
    return total, last
