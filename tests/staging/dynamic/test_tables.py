"""Dicts and sets whose keys depend on tensors."""

import enum
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np
from staging.dynamic.plain import BOTH, integers, like_plain, reals

import tigon as tg

MANY = [(integers(count, 90),) for count in (7, 0, 300)]


@like_plain(MANY, backends=BOTH)
def test_a_dict_keeps_its_order(values):
    counts = {}
    for value in values:
        if value % 5 == 0 and value + 1 in counts:
            del counts[value + 1]
        counts[value] = counts.get(value, 0) + 1
    return counts, list(counts), [key * count for key, count in counts.items()], len(counts)


@like_plain([(reals(count),) for count in (5, 60)])
def test_floats_and_tuples_as_keys(values):
    table = {(values[0], 0): 1.5}
    for position, value in enumerate(values):
        table[value, position % 2] = table.pop((-value, 1), 0.5) + table.setdefault((0.0, 1), value)
    return table


@like_plain()
def test_an_integer_finds_an_equal_float(values):
    table = {}
    for value in values:
        table[value / 2] = value
    return [table.get(key, -1) for key in (1, 1.5, -0.0, True)]


@like_plain(backends=BOTH)
def test_defaultdict_and_counter(values):
    groups, totals = defaultdict(list), defaultdict(lambda: 0.5)
    for position, value in enumerate(values):
        groups[value % 4].append(position)
        totals[value] += position
    counts = Counter(values)
    return groups, dict(totals), counts, counts.most_common(2), counts[99]


@like_plain()
def test_dicts_of_dicts_and_of_sets(values):
    edges, seen = {}, defaultdict(set)
    for before, after in zip(values, np.roll(values, 1), strict=True):
        edges.setdefault(before, {})[after] = before - after
        seen[before].add(after)
    return edges, seen


@like_plain(MANY)
def test_a_cache_that_drops_its_oldest(values):
    cache, hits = OrderedDict(), 0
    for value in values:
        if value in cache:
            cache.move_to_end(value)
            hits += 1
        else:
            cache[value] = -value
            if len(cache) > 20:
                cache.popitem(last=False)
    return cache, hits


@like_plain(MANY, backends=BOTH)
def test_sets(values):
    seen, odd = set(), {value for value in values if value % 2}
    for value in values:
        seen.add(value // 2)
        seen.discard(value - 1)
    both = seen & odd
    return sorted(seen), both, len(seen | odd), seen - odd, sum(seen), both <= odd, seen == odd


@like_plain([(integers(9),), (integers(30),)], plain_calls=2)
def test_the_order_of_a_set_is_left_to_python(values):
    return list({value * 8 for value in values})


@like_plain([(np.int64(n),) for n in (10, 80)], backends=BOTH)
def test_a_memoised_recursion(n):
    memo = {}

    def paths(rows, columns):
        if rows == 0 or columns == 0:
            return 1
        if (rows, columns) not in memo:
            memo[rows, columns] = (paths(rows - 1, columns) + paths(rows, columns - 1)) % 1009
        return memo[rows, columns]

    return paths(n, n // 2), len(memo)


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


@like_plain()
def test_constants_and_records_as_keys(values):
    names, colours, cells = Counter(), {}, set()
    for value in values:
        names["low" if value < 3 else "high"] += 1
        colours[list(Colour)[value % 3]] = value
        cells.add(Cell(value % 2, value % 3))
    return names, colours, len(cells), Cell(1, 1) in cells


@like_plain()
def test_a_path_through_a_dict(values):
    parents = {(0, 0): None}
    for value in values:
        parents.setdefault((value + 1, value % 2), (0, 0) if value % 3 else list(parents)[-1])
    node, path = list(parents)[-1], []
    while node is not None:
        path.append(node[0])
        node = parents[node]
    return np.array(path[::-1], int), {key: key[1] for key in parents}


@like_plain(plain_calls=4)
def test_a_missing_key_is_pythons_error(values):
    return dict.fromkeys(values, 1)[2]


@like_plain([(integers(5),)], plain_calls=1)
def test_a_dict_that_changes_its_size_in_a_loop(values):
    table = dict.fromkeys(values, 1)
    for key in table:
        table[key + 100] = 2
    return table


@like_plain([(np.array([-3, 2**62, -(2**62), 2**53, 0]),)], backends=BOTH)
def test_extreme_keys_find_their_equals(values):
    table = {}
    for value in values:
        table[value, 0] = table[value / 4, 1] = value
    table[np.inf * values[0], 0] = table[1e300 * values[0], 0] = 7
    keys = (-3.0, 2.0**62, -(2.0**62), 2**53, -0.0, -np.inf, -3e300, 2.0**64, -0.75, 2**60)
    return [(table.get((key, 0), 1), table.get((key, 1), 1)) for key in keys]


@like_plain([(integers(300, 200) << shift,) for shift in (0, 20, 52)], backends=BOTH)
def test_keys_that_differ_only_in_high_bits(values):
    counts = {}
    for value in values:
        counts[value, value] = counts.get((value, value), 0) + 1
    return counts


@like_plain(MANY, backends=BOTH)
def test_a_key_is_searched_for_again_once_the_table_has_changed(values):
    table, found = {}, []
    for value in values:
        was_there = value in table
        if value % 3:
            table[value + 1] = 1
        table[value] = table.get(value, 0) + 1
        if value % 4 == 0:
            del table[value]
        if value == 7:
            table.clear()
        found.append((was_there, value in table, table.get(value, -1)))
    return table, found


def test_operations_on_one_key_share_a_search():
    def loops(shift):
        def count(values):
            counts = {}
            for value in values:
                counts[value] = counts.get(value + shift if shift else value, 0) + 1
            return len(counts)

        staged = tg.jit(count, backend="numpy")
        assert staged(values := integers(400, 90)) == count(values)
        return staged.explain().count("while[")

    assert loops(0) < loops(1)
