"""Writes programs in which the data decide what happens to lists, dicts, heaps and instances.

Every number is a small Python integer, so no type widens. Names alias each other freely.
"""

import random
import textwrap

from .filling import Filler

_SETUP = """
import bisect, collections, dataclasses, enum, heapq
import numpy as np

class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)

class Node:
    def __init__(self, key, link=None):
        self.key, self.link = key, link
    def __add__(self, other):
        return Node((self.key + other.key) % 50)
    def weight(self):
        return self.key

class Heavy(Node):
    def weight(self):
        return 2 * self.key

@dataclasses.dataclass(frozen=True, order=True)
class Pair:
    first: int
    second: int

def halves(n):
    while n > 0:
        yield n
        n //= 2

def depth(node, limit):
    return 0 if node is None or limit == 0 else 1 + depth(node.link, limit - 1)

def draw(seed, count):
    return np.random.default_rng(seed).integers(0, 9, count)

TABLE = {0: 5, 3: 1, 4: 4}
"""
_HEAD = """\
n, x = int(k), 1
a, b, heap, queue = [1, 2], [], [], collections.deque([3])
table, groups, seen = {}, collections.defaultdict(list), set()
p, q, colour, word = Node(0), Node(1), Colour.RED, "none"
"""
_HOLES = {
    "list": ["a", "b"],
    "node": ["p", "q"],
    "int": [
        *("x", "x", "x", "n", "n", "2", "p.key", "q.key"),
        *(
            "len($list)",
            "($int + $int) % 7",
            "sum($list) % 9",
            "($list[-1] if $list == a and a else 0)",
        ),
        *(
            "table.get($key, 3)",
            "len(<<table|seen|heap|queue|word>>)",
            "colour.value",
            "$node.weight()",
        ),
        *(
            "depth($node, 4)",
            "max(halves($int), default=0)",
            "$list.count($int)",
            "TABLE.get($int, 2)",
        ),
        "len(groups[$int % 3])",
    ],
    "key": ["$int"],
    "test": [
        *("$int <<<|>|==>> $int", "x % 2", "$int in <<a|b|table|seen|queue>>", "$list", "p is q"),
        *("colour is Colour.GREEN", "word == 'odd'", "$node.link is None", "a is b"),
        *("($int, $int) < ($int, $int)", "isinstance($node, Heavy)", "not $test"),
    ],
    "simple": [
        *("x = $int", "n = $int", "$list.append($int)", "$list.append($int)", "a, b = b, a"),
        *("if a: x = a.pop(<<|0|x % len(a)>>)", "if b: b[$int % len(b)] = $int", "$list = $list"),
        *(
            "$list = $list[<<1:|:-1|::-1|:>>]",
            "$list = [$int, $int]",
            "$list.<<sort|reverse|clear>>()",
        ),
        *("$list.insert($int, $int)", "bisect.insort($list, $int)", "$list = list(halves($int))"),
        *("heapq.heappush(heap, Pair($int, $int))", "if heap: x = heapq.heappop(heap).second"),
        *("queue.<<append|appendleft>>($int)", "if queue: x = queue.<<pop|popleft>>()"),
        *(
            "table[$key] = $int",
            "x = table.<<pop|setdefault>>($key, 1)",
            "seen.<<add|discard>>($int)",
        ),
        *("groups[$int % 3].append($int)", "groups[$int % 3] = $list", "$list = groups[$int % 3]"),
        *(
            "$node = <<Node|Heavy>>($int)",
            "$node = $node",
            "$node = $node + $node",
            "$node.key = $int",
        ),
        *("$node = Node($int, $node)", "$node.link = $node", "p = p.link or q"),
        *("colour = list(Colour)[$int % 3]", "word = 'odd' if $test else 'even'"),
    ],
    "compound": [
        *["for value in values:\n    x = int(value)\n$block"] * 3,
        *("if $test:\n$block", "if $test:\n$block\nelse:\n$block", "for x in halves(n):\n$block"),
        "for x in range(n % 4):\n$block\n    if $test:\n        break",
    ],
    "result": ["x, a, b, heap, queue, table, groups, seen, p, q, colour, word"],
}


def random_program(seed):
    rng = random.Random(seed)
    filler = Filler(_HOLES, rng)
    body = textwrap.indent(filler.body(_HEAD), " " * 4)
    calls = [filler.filled("call(main, draw($seed, 5), np.int64($seed % 9))") for _ in range(3)]
    return "\n".join([_SETUP, "@jit\ndef main(values, k):", body, *calls]) + "\n"
