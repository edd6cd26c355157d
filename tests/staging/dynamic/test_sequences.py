"""Lists, deques, `heapq` and `bisect`, where tensors decide what happens to them."""

import bisect
import heapq
from collections import deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest
from staging.dynamic.plain import BOTH, SOME, integers, like_plain, reals

import tigon as tg


@like_plain(backends=BOTH)
def test_a_stack(values):
    stack = []
    for value in values:
        while stack and stack[-1] > value:
            stack.pop()
        stack.append(value)
    return stack, len(stack)


@like_plain()
def test_changes_in_the_middle(values):
    items = [1, 2]
    for value in values:
        if value % 3 == 0:
            items.insert(value - 4, value)
        elif value % 3 == 1:
            items[value % len(items)] += 1
            items += [value, -value]
        elif len(items) > 2:
            del items[1]
            items.append(items.pop(value % len(items)) + items.pop(0))
    items.reverse()
    return items


@like_plain()
def test_slices_and_operators(values):
    items = list(values)
    start = len(items) // 3
    joined = items[start:-1] + [5] + items[::-2] + [0] * start
    joined[1:start] = items[:2]
    del joined[:1]
    return joined, items == joined, items == items.copy(), items * 2


@like_plain()
def test_searching(values):
    items = [3]
    for value in values:
        if value in items:
            items.remove(value)
        else:
            items.append(value)
    return items.count(3), items.index(items[-1]) if items else -1, 4 not in items


@like_plain(backends=BOTH)
def test_sorting_is_stable(values):
    pairs = [(value % 3, position) for position, value in enumerate(values)]
    pairs.sort(key=lambda pair: pair[0], reverse=True)
    return pairs, sorted(values), sorted(pairs)[:3]


@like_plain([(np.array([2.0, np.nan, 1.0, 3.0, 0.0]),), (reals(5),)], plain_calls=1)
def test_sorting_a_nan_is_left_to_python(values):
    return sorted(values)


@like_plain()
def test_a_loop_sees_what_it_appends(values):
    pending = list(values[:3])
    for value in pending:
        if value > 1:
            pending.append(value // 2)
    return pending


@like_plain([(integers(5),), (np.ones(5, int),)], plain_calls=1)
def test_a_list_that_grows_under_enumerate(values):
    pending = list(values)
    for position, value in enumerate(pending):
        if value > 1:
            pending.insert(position + 1, value // 2)
    return pending


@like_plain(backends=BOTH)
def test_lists_take_each_others_place(values):
    frontier, total = [len(values)], 0
    while frontier:
        following = []
        for value in frontier:
            total += value
            if value > 3:
                following.extend([value // 2, value // 3])
        frontier = following
    return total


@like_plain()
def test_one_of_two_lists_is_changed(values):
    small, large = [], [0]
    for value in values:
        side = small if value < 4 else large
        side.append(value)
    return small, large, small if len(values) % 2 else large


@like_plain(backends=BOTH)
def test_lists_of_lists(values):
    buckets = [[] for _ in range(3)]
    for value in values:
        buckets[value % 3].append(value)
    return buckets, [sum(bucket) for bucket in buckets]


@like_plain()
def test_a_table_of_lists(values):
    table = [[0] * (len(values) + 1) for _ in range(len(values))]
    for row, value in enumerate(values):
        table[row][value % len(values)] = row
    return table


def merged(items):
    if len(items) <= 1:
        return items
    left, right, result = merged(items[: len(items) // 2]), merged(items[len(items) // 2 :]), []
    while left and right:
        result.append(left.pop(0) if left[0] <= right[0] else right.pop(0))
    return result + left + right


@like_plain(backends=BOTH)
def test_a_recursion_takes_and_gives_lists(values):
    return merged([value for value in values if value])


@like_plain([(np.int64(size),) for size in (4, 6)])
def test_backtracking(size):
    placed, found = [], []

    def place():
        if len(placed) == size:
            found.append(placed.copy())
            return
        for column in range(size):
            if all(
                column != other and abs(column - other) != len(placed) - row
                for row, other in enumerate(placed)
            ):
                placed.append(column)
                place()
                placed.pop()

    place()
    return found


@like_plain(backends=BOTH)
def test_a_deque(values):
    queue, window = deque([0]), deque(maxlen=3)
    for value in values:
        window.append(value)
        if value % 2:
            queue.appendleft(value)
        elif value > 4 and queue:
            window.appendleft(queue.popleft())
        else:
            queue.append(sum(window))
    return queue, window, window.maxlen


@like_plain(backends=BOTH)
def test_a_heap_has_pythons_layout(values):
    heap = [(value % 4, -value) for value in values]
    heapq.heapify(heap)
    taken = []
    for value in values:
        heapq.heappush(heap, (value // 2, value))
        taken.append(heapq.heappushpop(heap, (2, value)))
        if value > 5:
            taken.append(heapq.heappop(heap))
            heapq.heapreplace(heap, (value, 0))
    return heap, taken, heapq.nsmallest(2, heap), heapq.nlargest(3, values)


@dataclass(order=True)
class Job:
    due: float
    name: str = field(compare=False)


class Task:
    def __init__(self, due):
        self.due = due

    def __lt__(self, other):
        return self.due < other.due


Point = namedtuple("Point", "x y")


@like_plain()
def test_heaps_of_records(values):
    jobs, tasks, points = [], [], []
    for value in values:
        heapq.heappush(jobs, Job(value / 2, "odd" if value % 2 else "even"))
        heapq.heappush(tasks, Task(value))
        heapq.heappush(points, Point(value % 3, value))
    return [heapq.heappop(jobs).name for _ in values], tasks, points


@like_plain()
def test_bisect(values):
    ordered, edges = [], [1.5, 4, 7]
    for value in values:
        bisect.insort(ordered, value)
    ranks = [bisect.bisect_left(ordered, x) + 10 * bisect.bisect(edges, x) for x in values]
    return ordered, ranks, bisect.bisect(np.sort(values), 4)


@like_plain([(reals(count, 2),) for count in (6, 3, 9)])
def test_small_arrays_as_items(points):
    hull = [points[0] * 1]
    for point in points:
        if np.abs(hull[-1] - point).sum() < 4:
            hull.pop()
        hull.append(point / 2)
    return hull, np.array(hull), np.mean(hull, axis=0)


@like_plain()
def test_none_among_numbers(values):
    parents = [None] * 9
    for position, value in enumerate(values):
        if parents[value] is None:
            parents[value] = position
    return parents, sum(values[parent] for parent in parents if parent is not None)


@like_plain(SOME[::2], plain_calls=2)
def test_errors_are_pythons(values):
    items = [value for value in values if value >= 0]
    items.pop()
    return items[8]


def test_a_list_of_mixed_kinds_is_refused():
    @tg.jit
    def f(values):
        items = []
        for value in values:
            if value:
                items.append(value)
                items.append("then")
        return items

    with pytest.raises(tg.StagingError, match=r'holds both(.|\n)*items.append\("then"\)'):
        f(*SOME[0])


def test_a_list_that_outgrows_memory():
    with pytest.raises(MemoryError):
        tg.jit(lambda count: len([0.0] * count[0]))(np.array([2**60]))


@like_plain([(np.array([count]), index) for count in (5, 0) for index in (0, 1)])
def test_an_item_is_assigned_before_the_list_grows(counts, index):
    count, first, second = counts[0], [1, 2], [1, 2]
    if count > 2:
        second[1] = 7
    else:
        second.append(8)
    while count:
        first[1 if index else 0] = 3
        first.append(4)
        count //= 2
    return first, second


@like_plain([(np.int64(count),) for count in (1, 3, 5)])
def test_an_item_is_assigned_by_an_earlier_branch(count):
    items = [1, 2]
    if count > 2:
        items[1] = 7
    if count > 4:
        items.append(8)
    return items


@like_plain([(np.int64(count),) for count in (5, 0)])
def test_a_recursion_assigns_an_item_and_appends(count):
    def note(log, n):
        log[0] = n
        if n > 0:
            log.append(n)
            note(log, n // 2)

    note(log := [0, 7, 8], count)
    return log


@like_plain(backends=BOTH)
def test_a_heap_whose_priorities_tie(values):
    heap, order = [], []
    for position, value in enumerate(values):
        heapq.heappush(heap, (value // 3 * 0.5, (value % 2, -position)))
        if value == 4:
            order.append(heapq.heappop(heap))
    return heap, order


@like_plain(backends=BOTH)
def test_a_list_that_is_popped_at_both_ends(values):
    waiting, total = [0], 0
    for value in values:
        waiting.extend([value, total % 5])
        total += waiting[0] * waiting[-2] + (waiting.pop(0) if value % 3 else waiting.pop())
    return waiting, total


@like_plain([(np.array([5, 1, 6]),), (np.array([1, 1, 6]),)], plain_calls=1, backends=BOTH)
def test_a_constant_index_is_checked(values):
    kept = []
    for value in values:
        if value > 2:
            kept.insert(0, value)
    return kept[-2], kept[1]
