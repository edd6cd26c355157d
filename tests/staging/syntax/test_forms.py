"""Python's rarer statements and expressions give the eager answer."""

import sys
import textwrap

import pytest
from support import assert_close

import tigon as tg

# Each is the body of `f(x)`.
FORMS = {
    "walrus in while, with break": """
        i = steps = 0
        while (child := 2 * i + 1) < 40:
            if x > child: child += 1
            if child > 9 * x: break
            i, steps = child, steps + 1
        return steps + child""",
    "walrus in while, with return": """
        while (y := x * 2) < 40 and (z := y + 1) > 0:
            if y > 20: return z
            x = z
        return y""",
    "walrus in while, with continue and else": """
        while (x := x + 1) < 9:
            if x < 4: continue
            if x > 7.7: break
        else:
            x = -x
        return x""",
    "walrus in while, in a loop": """
        total = 0.0
        for k in tg.arange(3.0):
            while (step := x + k + 3) + total < 30:
                total += step
                if total > 12 * (k + 1): break
        return total + step""",
    "walrus in a for's items": """
        for v in (items := x * tg.arange(3.0)):
            if v > 1: break
        return items.sum() + v""",
    "walrus in a comprehension": "return sum([(y := x * k) + y for k in range(3)]) + y",
    "walrus in a filter": "return sum(y for k in range(3) if (y := k * 2)) * x + y",
    "walrus in a lambda": "return (lambda v: (w := v * 2) + w)(x)",
    "walrus in a default": """
        y = x
        if x > 0:
            def g(a=(y := x * 2)): return a
        return y""",
    "walrus in assert and match": """
        assert (y := x * x) >= 0
        match (k := 2):
            case 2 if (z := y + k) > 3: return z
        return z + 1""",
    "walrus in with": """
        with contextlib.nullcontext(y := x + 1) as z:
            if y > 1: z = z * y
        return z""",
    "walrus in a chained comparison": "return y if -5 < (y := x * 2) < 4 else -y",
    "except star": """
        try:
            raise ExceptionGroup("g", [ValueError(), KeyError()])
        except* ValueError:
            if x > 0: x = x + 1
        except* KeyError as group:
            x = x * len(group.exceptions)
        return x""",
    "except star, then else": """
        try:
            if x > 0: return x
        except* ValueError:
            pass
        else:
            x = x * 3
        return x""",
    "async def": """
        async def numbers():
            for k in range(3): yield k
        async def double(v): return v * 2
        async def g():
            total = sum([k async for k in numbers()]) + sum([await double(k) for k in (1, 2)])
            async for k in numbers(): total += k
            async with contextlib.nullcontext(1) as one: total += one
            return await double(x) + total
        try: g().send(None)
        except StopIteration as stop: return stop.value""",
    "class body": """
        k = 3
        class A:
            scale = k * 2
            if k: sizes = [k * n for n in range(2)]
            def __init__(self): self.__hidden = 2
            def g(self, v): return v * self.scale * self.__hidden if v > 0 else v
        class B(A, metaclass=type):
            def g(self, v): return super().g(v) + self.sizes[1]
        return B().g(x)""",
    "del": """
        a, b, c = [1, 2, 3], {"k": 1, "m": 2}, x
        del a[0], b["k"]
        if x > 0:
            t = c * 2
            c = t
            del t
        del (x, [a[:1]])
        return c * len(a) * len(b)""",
    "star targets": """
        a, *b, (c, *d) = x, 1, 2, (3, 4, 5)
        for first, *rest in [(1, 2, 3), (4, 5)]: a = a + first * len(rest)
        [*e] = f = *b, c
        with contextlib.nullcontext((1, 2, 3)) as (g, *h): pass
        return a + sum(b) + sum(d) + sum(e) + f[0] + g + h[1] + sum([n for n, *_ in [(1, 2)]])""",
    "odd loop targets": """
        box, items = types.SimpleNamespace(k=0), [0]
        for box.k in range(3): x = x + box.k
        for items[0] in range(3): x = x + items[0]
        for () in [(), ()]: x = x + 1
        return x + sum([1 for () in [()]]) + sum([items[0] for items[0] in (4, 5)])""",
    "star in an index": "return (x * tg.ones((2, 3)))[*(1,), ...].sum()",
    "slices as keys": """
        a = [1, 2, 3]
        a[1:] += [4]
        a[::2], k = [7, 8], 1
        return x * sum(a)""",
    "f-strings": """
        w, p = 8, 2
        return x * len(f"{1.5:{w}.{p}f}{w=}{'a'!r:>{w}}{f'{p:{w}}'}{{}}" "b" f"")""",
    "decorators": """
        def twice(g): return lambda v: g(g(v))
        table = {"k": twice}
        @table["k"]
        @(lambda g: g)
        def g(v): return v * 2 if v > 0 else v - 1
        return g(x)""",
    "kinds of parameter": """
        def g(a, b=2, /, c=3, *d, e, f=6, **h):
            return a + b + c + sum(d) + e + f + h["a"] if a > 0 else -a
        return g(x, 1, *[2, 3], e=1, **{"a": 5}) + (lambda a, /, *, b=1: a + b)(x)""",
    "annotations": """
        a: float
        b: Missing = x
        box = types.SimpleNamespace()
        box.v: int = 2
        (c): int = 3
        def g(v: int, *rest: *tuple[int, ...]) -> float: return v
        return b * box.v + c + len(g.__annotations__)""",
    "our own names": """
        _tg_, _tg_returned, _tg_result, _tg_block0, factory, hooks = x, 2, 3, 4, 5, 6
        for _tg_item in range(2):
            if _tg_ > 1: return _tg_returned * _tg_result * x
        return x + _tg_block0 + _tg_item + factory + hooks""",
    "shadowed built-ins": """
        AssertionError = BaseException = super = None
        list = lambda items: next(items)
        try: assert len(x.shape), "none"
        except: x = x + 1
        return x + list(1 / k for k in (2, 0))""",
    "imports": """
        import os.path, math as m
        from math import pi as p, e
        if x > 0:
            import math
            x = x * math.pi
        return x * m.e * p * e + len(os.path.sep)""",
    "generators": """
        def g():
            got = yield 1
            got = yield from h(got or (yield 2))
            return got
        def h(v):
            yield v
        return x * sum(filter(None, g())) + next((lambda: (yield 4))())""",
    "patterns": """
        match {"k": [1, (2, 3), 4], "m": None}:
            case {"k": [a, (b, *c) as d, *_], **rest} if a:
                if x > 0: x = x * b + len(rest) + d[1] + c[0]
            case _: return 0
        return x""",
    "jumps in finally": """
        for k in range(3):
            try: x = x + k
            finally: continue
        try: return x
        finally: x = 0""",
    "nonlocal in a class": """
        k = 1
        class A:
            nonlocal k
            k = 2
        return x * k""",
    "displays": "return x * len({*[1], 2, *{3: 4}}) * len({**{1: 2}, 3: 4}) * len((*'ab', ...))",
    "chained assignment": """
        a = b = [x]
        i = a[i] = 0
        return x + b[0] + -(-1) + ~1 + (not 0) + +x + (-True) + (2j * 2j).real""",
    "raise from": """
        try:
            try: raise KeyError from None
            except KeyError as error: raise ValueError(2) from error
        except (TypeError, ValueError) as error:
            return x * error.args[0]""",
    "only a docstring": """
        def g(): "Nothing."
        def h():
            "Something."
            global unused
        return x * len(g.__doc__ + h.__doc__) if g() is h() else x""",
    "code after return": """
        while True:
            if x > 0: return x
            x = x + 1
            continue
            y = 1
        return y""",
}
if sys.version_info >= (3, 12):
    FORMS["type parameters"] = """
        type Pair[T] = tuple[T, T]
        def g[T: float, *Ts, **P](v: T) -> T: return v * len(T.__name__) if v > 0 else -v
        class Box[T]:
            def get(self, v: T): return v + 1 if v > 0 else v
        if x > 0:
            type Inner = int
        return Box[int]().get(g(x)) + len(Pair.__name__)"""
    FORMS["quotes in f-strings"] = """return x * len(f"{"a" + f"{"b"}"}")"""
if sys.version_info >= (3, 14):
    FORMS["template strings"] = """
        k = 3
        template = t"a{k!r:>{k}}b{k + 1}"
        return x * sum(template.values) * len(template.interpolations[0].format_spec)"""
    FORMS["deferred annotations"] = """
        def g(v: Missing) -> Missing: return v if v > 0 else -v
        try: return g(x)
        except KeyError, ValueError: return x"""


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_a_form(tmp_path, form):
    body = textwrap.indent(textwrap.dedent(FORMS[form]), " ")
    path = tmp_path / "form.py"
    path.write_text(f"import contextlib, types, tigon as tg\ndef f(x):\n{body}\n")
    namespace = {"__name__": "form"}
    exec(compile(path.read_text(), path, "exec"), namespace)
    f = namespace["f"]
    staged = tg.function(f, backend="numpy")
    for x in tg.asarray([-1.5, 0.5, 2.0, 30.0]):
        assert_close(staged(x), f(x))


class _Private:
    __scale = 2

    def f(self, x, __shift=1):
        __total = x
        while (__step := __total * 2) < 9 and x > 0:
            __total = __step + __shift
        return __total * self.__scale + __offset  # noqa: F821


_Private__offset = 5


def test_private_names(monkeypatch):
    f, x = _Private().f, tg.asarray(1.0)
    staged = tg.function(f, backend="numpy")
    assert staged(x) == f(x)
    monkeypatch.setitem(globals(), "_Private__offset", 6)
    assert staged(x) == f(x)


def test_a_return_in_finally_swallows_errors_but_no_refusal():
    def f(x, fail):
        try:
            fail(x)
            x = x * 2
        except KeyError:
            x = x * 3
        finally:
            return x  # noqa: B012

    staged, x = tg.function(f, backend="numpy"), tg.asarray(1.0)
    for fail in (abs, lambda x: {}[0], lambda x: [][0]):
        assert staged(x, fail) == f(x, fail)
    with pytest.raises(tg.StagingError, match="needs the value"):
        staged(x, lambda x: x.numpy())
