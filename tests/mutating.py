"""Seeded damage to bytes, text and JSON, for the tests of everything that reads a file."""

import copy
import os
import re

ODD_TEXT = [
    *("", " ", "\t", "\n", "\r", "\f", "\0", "\\", "\\\n", "é", "µ", "٣", "\u2028", "\ufeff", "#"),
    *("'", '"', '"""', "(", ")", "[", "]", "{", "}", "*", "**", "!", "%", "%%", "@", "/", ":"),
    *(",", ";", "=", ".", "-", "-1", "0", "1e999", "9" * 5000, "[" * 3000, "a" * 300, "None"),
]
ODD_DATA = [None, True, 0, -1, 1, 1.0, 2**70, float("nan"), "", "0", "\ud800", [], {}, [[]], [None]]


def trials(count):
    """The seeds to try. `TIGON_EXHAUSTIVE=1` tries many more."""
    return range(count * (50 if os.environ.get("TIGON_EXHAUSTIVE") == "1" else 1))


def damaged_bytes(data, rng):
    start = rng.randrange(len(data) + 1)
    end, other = start + rng.choice([0, 1, 1, 1, 4, 40, len(data)]), rng.randrange(len(data) + 1)
    new = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), b"\xff" * 4, data[other:][:20]])
    return data[:start] + (new[: end - start] if rng.random() < 0.5 else new) + data[end:]


def damaged_text(text, rng):
    """With one word or sign changed, taken out or put in."""
    parts = re.findall(r"\w+|\W", text) or [""]
    start = rng.randrange(len(parts))
    parts[start : start + rng.randrange(2)] = [rng.choice(rng.choice([parts, ODD_TEXT]))]
    return "".join(parts)


def damaged_data(data, rng):
    """A copy of nested lists and dicts with one item changed or taken out."""
    data, places = copy.deepcopy(data), []
    for holder in (holders := [data]):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            holders += [holder[key]] if isinstance(holder[key], list | dict) else []
    (holder, key), (other, place), kind = rng.choice(places), rng.choice(places), rng.randrange(4)
    if kind == 0:
        del holder[key]
    elif kind == 1:
        holder[key] = copy.deepcopy(other[place])
    elif isinstance(holder[key], str) and rng.random() < 0.8:
        holder[key] = damaged_text(holder[key], rng) + rng.choice(["", "", " # \ud800"])
    else:
        holder[key] = copy.deepcopy(rng.choice(ODD_DATA))
    return data
