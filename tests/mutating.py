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


def damage_message(message, rng):
    """Change one field of a protocol buffer, to an odd value or to one from elsewhere in it."""
    places = [(part, field) for part in _parts(message) for field, _ in part.ListFields()]
    if not places:
        return
    part, field = rng.choice(places)
    donor = getattr(rng.choice([p for p, other in places if other is field]), field.name)
    own, kind = getattr(part, field.name), rng.randrange(8)
    if kind == 0:
        part.ClearField(field.name)
    elif kind == 1 and (others := [f for f in part.DESCRIPTOR.fields if _is_scalar(part, f)]):
        field = rng.choice(others)
        setattr(part, field.name, _odd(field, field.default_value, rng))
    elif _is_scalar(part, field):
        setattr(part, field.name, donor if kind < 5 else _odd(field, own, rng))
    elif hasattr(own, "ListFields"):
        _assign(own, donor)
    else:
        _damage_items(own, donor, field, rng)


def _damage_items(own, donor, field, rng):
    is_map = hasattr(own, "keys")
    key, place = (rng.choice(sorted(x) if is_map else range(len(x))) for x in (own, donor))
    if (kind := rng.randrange(4)) == 0:
        del own[key]
    elif kind == 1 and not is_map:
        own.append(copy.deepcopy(donor[place]))
    elif hasattr(own[key], "ListFields"):
        _assign(own[place if is_map and kind == 1 else key], donor[place])
    else:
        own[key] = donor[place] if is_map or kind == 2 else _odd(field, own[key], rng)


def _assign(target, source):
    target.ParseFromString(source.SerializeToString())


def _parts(message):
    for part in (parts := [message]):
        for field, value in part.ListFields():
            if field.message_type is not None:
                if hasattr(value, "keys"):
                    value = [value[key] for key in sorted(value) if key != "_location"]
                items = [value] if hasattr(value, "ListFields") else value
                parts += [item for item in items if hasattr(item, "ListFields")]
    return parts


def _is_scalar(message, field):
    return isinstance(getattr(message, field.name), bool | int | float | str | bytes)


def _odd(field, old, rng):
    if isinstance(old, str):
        return damaged_text(old, rng)
    if isinstance(old, bytes):
        return damaged_bytes(old, rng)
    if isinstance(old, bool):
        return not old
    if field.enum_type is not None:
        return rng.randrange(24)
    lowest = 0 if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) else -1
    widest = 2**62 if field.cpp_type == field.CPPTYPE_INT64 else 2**31 - 1
    return rng.choice([0, 1, 2, 3, 7, lowest, 2 * lowest, widest, lowest * widest])
