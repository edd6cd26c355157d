"""A discrete-event simulation of 100,000 customers at four servers, with a heap of events.

Result: the total wait, and the length of the longest line.
"""

import enum
import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from benchmarks.workloads import Target

SERVERS = 4
TOL = (1e-9, 0)


class Kind(enum.Enum):
    ARRIVAL, DEPARTURE = range(2)


@dataclass(order=True)
class Event:
    time: float
    customer: int
    kind: Kind = field(compare=False)


def inputs(count=100_000):
    rng = np.random.default_rng(0)
    return rng.exponential(1, count), rng.exponential(3.8, count)


def simulate(gaps, services):
    events, line = [Event(gaps[0], 0, Kind.ARRIVAL)], deque()
    idle, waited, longest = SERVERS, 0.0, 0
    while events:
        event = heapq.heappop(events)
        if event.kind is Kind.ARRIVAL:
            line.append(event)
            if (following := event.customer + 1) < len(gaps):
                heapq.heappush(events, Event(event.time + gaps[following], following, Kind.ARRIVAL))
        else:
            idle += 1
        if idle and line:
            first = line.popleft()
            idle, waited = idle - 1, waited + event.time - first.time
            end = event.time + services[first.customer]
            heapq.heappush(events, Event(end, first.customer, Kind.DEPARTURE))
        longest = max(longest, len(line))
    return waited, longest


def reference(data):
    return np.array(simulate(*data))


def tigon(data):
    import tigon as tg

    f = tg.jit(simulate)
    return lambda: np.array(f(*data))


def python(data):
    return lambda: reference(data)


def numba(data):
    """Events are tuples, and the line is an array with two indices."""
    from numba import njit

    @njit
    def f(gaps, services):
        events, arrived = [(gaps[0], 0, 0)], np.empty(len(gaps))
        idle, waited, longest, head, tail = SERVERS, 0.0, 0, 0, 0
        while events:
            time, customer, kind = heapq.heappop(events)
            if kind == 0:
                arrived[tail], tail = time, tail + 1
                if customer + 1 < len(gaps):
                    heapq.heappush(events, (time + gaps[customer + 1], customer + 1, 0))
            else:
                idle += 1
            if idle and head < tail:
                idle, waited = idle - 1, waited + time - arrived[head]
                heapq.heappush(events, (time + services[head], head, 1))
                head += 1
            longest = max(longest, tail - head)
        return waited, longest

    return lambda: np.array(f(*data))


PEERS = {"tigon": tigon, "python": python, "numba": numba}
TARGETS = [Target(1, "numba")]
