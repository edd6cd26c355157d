"""Structured arrays and their rows, against NumPy."""

import copy
import runpy

import numpy as np
import pytest
from staging.arrays.plain import BOTH, grid, history, like_plain

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache

# Packed, so that most fields are not aligned.
BODY = np.dtype([("kind", "i1"), ("mass", "f8"), ("pos", "f4", 3), (("a title", "hits"), "i4")])


def bodies(count, seed=0):
    table = np.zeros(count, BODY)
    table["kind"], table["mass"] = grid(count, seed=seed), grid(count, seed=seed + 1)
    table["pos"], table["hits"] = grid(count, 3, seed=seed + 2), np.arange(count)
    return table


def move(table, step):
    for i, body in enumerate(table):
        if body["kind"] > 0:
            body["pos"][:2] += step * body["mass"]
            table[i]["hits"] += 1
        else:
            table["mass"][i] = body["pos"].sum()
    return table["hits"].max()


@like_plain(backends=BOTH)
def test_a_loop_updates_the_rows_of_an_argument():
    return move, [(bodies(n, n), 0.5) for n in (50, 50, 7, 9, 11)]


def test_neither_the_values_nor_the_length_take_more_traces():
    f = tg.jit(move, backend="numpy")
    for n in range(3, 12):
        f(bodies(n, n), 0.5)
    assert f.trace_count == 3 and "while" in f.explain()


def test_a_large_array_is_updated():
    ours, plain = bodies(70_000), bodies(70_000)

    def f(table, i):
        table["mass"][i] += table[i + 1]["pos"][0]

    tg.jit(f)(ours, 5), f(plain, 5)
    assert (ours == plain).all()


STATEMENTS = """
    return t ; return t[i] ; return t[i:] ; return t[::-1][i]["pos"] ; return t["pos"][i:, 1]
    return t[i][1], t[i][-1], len(t[i]), len(t[i:]), t.shape, t.size, t.ndim, t[i:].shape
    return t[t["mass"] > 0] ; return t[np.argsort(t["mass"], stable=True)] ; return t[i].copy()
    return t.copy(), np.copy(t), np.zeros_like(t), np.ones(i, t.dtype), np.zeros((i, 2), t.dtype)
    t[0] = t[i] ; t[0], t[i] = t[i], t[0] ; t[1:] = t[:-1] ; t[i] = 0 ; t[t["kind"] > 0] = t[i]
    t[i] = 1, t[0]["mass"], t[1]["pos"], i ; t["mass"] *= i ; t["pos"] = t["mass"][:, None]
    t[i]["kind"] = 50 * i ; t[i]["hits"] = 2.5 * i
    new = t.copy() | new[i]["mass"] = 9 | return new, new[1:], new["pos"], new[i]
    new = np.zeros(4, t.dtype) | row = new[1] | row["pos"][i] = i | return new
    new = np.array([(1, 2.5)], [("a", "i2"), ("b", "f8")]) | new[0]["b"] *= i | return new
    row = t[0] if t[i]["mass"] > 0 else t[1] | row["hits"] = 50 | return row
    new = t.copy() if i > 1 else np.zeros_like(t) | new["hits"] += 1 | return new
    return isinstance(t, np.ndarray), isinstance(t[i], np.void), t is None, t is t, t.dtype.names
    return sum(a["mass"] * b["mass"] for a, b in zip(t, reversed(t)))
"""


def case_of(text, folder):
    body = text.replace(" | ", "\n    ")
    source = f"import copy\nimport numpy as np\ndef f(t, i):\n    {body}"
    (path := folder / "program.py").write_text(source)
    f = runpy.run_path(str(path))["f"]
    return lambda: (f, [(bodies(5, i), i) for i in (1, 2)])


def listed(text):
    return [each.strip() for each in text.strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize("text", listed(STATEMENTS))
def test_a_use_is_traced_once(text, tmp_path, monkeypatch):
    reasons, case = [], case_of(text, tmp_path)
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
    f = tg.jit(case()[0], backend="numpy")
    assert history(case, lambda _: f) == history(case, lambda f: f)
    assert not reasons and f.trace_count == 1


OTHERS = """
    t[i]["kind"] = 100 * i ; t[9 * i]["mass"] = 1 ; t[i].mass
    new = t.copy() | flat = new["pos"].ravel() | flat[i] = 50 | return new
    return t == t[::-1], t[0] != t[i] ; return np.sort(t, order="mass") ; return t.tolist()[i][1]
    t.sort(order="mass") ; return t[["mass", "hits"]][i].tolist() ; return t[None].shape ; t["lost"]
    return str(t[i]), f"{t}" ; return np.concatenate([t, t[:i]]) ; return t[i].item()[0]
    return copy.copy(t), copy.deepcopy(t) ; return t[0] is t[0], t[0] in t ; return t + 1
    return [row for row in t if row["mass"] > 0] ; kind, mass, *_ = t[i] | return kind, mass
    new = t.copy() | return new["pos"], new ; t[i] = 1, 2 ; t[i]["mass"] = t[0] ; return bool(t)
    found = [] | for row in t: found += [row] * int(row["mass"] > 0) | return found
    new = t.copy() | other = new if i > 1 else t.copy() | other["hits"] = 7 | return new, other
    other = t if i > 1 else t.copy() | other["hits"] = 7 | return other
"""


@pytest.mark.parametrize("text", listed(OTHERS))
def test_any_other_use_is_as_in_numpy(text, tmp_path):
    case = case_of(text, tmp_path)
    assert history(case, tg.jit(backend="numpy")) == history(case, lambda f: f)


@like_plain(backends=BOTH)
def test_a_new_array_is_filled_and_cut():
    def heavy(table):
        found, count, previous = np.empty(len(table), BODY), 0, table[0]
        for body in table:
            if body["mass"] > previous["mass"]:
                found[count] = body
                found[count]["hits"] = previous["hits"]
                count += 1
            previous = body
        return found[:count]

    return heavy, [(bodies(n, n),) for n in (40, 5, 6, 7)]


def test_a_row_is_an_input():
    def f(body, x):
        body["hits"] += 1
        return x * body["mass"]

    staged, ours, plain = tg.jit(f), bodies(6), bodies(6)
    assert [staged(row, 2.0) for row in ours] == [f(row, 2.0) for row in plain]
    assert (ours == plain).all() and staged.trace_count == 1


def test_arguments_may_overlap():
    def f(table, other):
        table["mass"] += 1
        return other["mass"] * 1 if other.dtype.names else other * 1

    def case():
        t = bodies(6)
        return f, [(t, bodies(6)), (t, t), (t[1:], t[:-1]), (t, t["mass"]), (t, t[2])]

    assert history(case, tg.jit(backend="numpy")) == history(case, lambda f: f)


@like_plain()
def test_a_read_only_array_is_not_written():
    frozen = bodies(4)
    frozen.flags.writeable = False
    return move, [(bodies(4), 1.0), (frozen, 1.0)]


def test_an_outer_array_may_change():
    state = {"table": bodies(4)}
    f = tg.function(lambda x: move(state["table"], 0.5) * x)
    for seed in range(3):
        state["table"] = bodies(4, seed)
        plain = copy.copy(state["table"])
        assert f(tg.asarray(2)) == 2 * move(plain, 0.5) and (state["table"] == plain).all()
    assert f.trace_count == 1


def test_the_numbers_beside_a_field_of_text_are_staged():
    table = np.array([("a", 1.0), ("b", 2.0)], [("name", "U4"), ("mass", "f8")])

    def double(table, i):
        table[i]["mass"] *= 2

    (f := tg.jit(double))(table, 1)
    assert table.tolist() == [("a", 1.0), ("b", 4.0)] and f.trace_count == 1
    assert tg.jit(lambda table: table[1]["name"])(table) == "b"


def test_a_gradient_passes_through_the_fields_of_a_new_array():
    def energy(speeds):
        table = np.zeros(len(speeds), BODY)
        for body, speed in zip(table, speeds, strict=True):
            body["mass"] = 3 * speed**2
        return table["mass"].sum()

    assert tg.jit(tg.grad(energy))(np.array([1.0, 2.0])).tolist() == [6, 12]
