"""Writes an expression of a given type. A rule takes the scope, the type and the depth left."""

import math

import numpy as np

from .scope import BOOL, INDEX, PYTHON_FLOAT, PYTHON_INT, Grammar, Type

tensors = Grammar()
_SHORT = 9  # The longest axis that Python loops over.


def expression(s, t, depth):
    if t.weak:
        return _number(s, t, depth)
    return leaf(s, t) if depth <= 0 else tensors(s, t, depth - 1 - s.chance(0.35))


def leaf(s, t):
    exact = [name for name, type in s.names.items() if type == t]
    if exact and s.chance(0.9):
        return s.pick(*exact)
    if s.has("variables") and s.chance(0.4):
        return f"{s.module.variable(t)}.value()"
    if s.chance(0.3 if t.shape else 0.05):
        return s.module.constant(t)
    names = [name for name, type in s.names.items() if not type.weak]
    alike = [name for name in names if s.names[name].kind == t.kind]
    name = s.pick(*alike or names)
    return adapted(s, name, s.names[name], t)


def adapted(s, text, source, t):
    """An expression of type `t` that depends on `text`, whatever the type of that."""
    if source.weak:
        text = f"tg.asarray({text})"
    if source.kind == "f" and t.kind != "f":
        text = f"({text} > {literal(s)})" if t.kind == "b" else f"({text} * 3.7)"
        source = source.of("bool") if t.kind == "b" else source
    elif t.kind == "b" and source.kind == "i":
        text, source = f"({text} % 2 == 0)", source.of("bool")
    shape = source.shape
    while shape != t.shape[len(t.shape) - len(shape) :] or len(shape) > len(t.shape):
        if shape[0] and s.chance(0.5):
            text = f"{text}[{s.module.random.randrange(-shape[0], shape[0])}]"
        elif source.kind == "b":
            text = f"tg.any({text}, axis=0)"
        else:
            text = f"tg.sum({text}, axis=0, dtype=tg.{source.dtype})"
        shape = shape[1:]
    if source.dtype != t.dtype:
        text = f"tg.astype({text}, tg.{t.dtype})"
    if shape == t.shape:
        return text
    if t.kind == "b" or s.chance(0.3):
        return f"tg.broadcast_to({text}, {t.shape})"
    return f"({text} * {s.module.constant(t)})"


def literal(s, kind="f"):
    if kind == "i":
        return str(s.pick(0, 1, 2, 3, 5))
    if s.chance(0.25):
        return s.pick("0.0", "1.0", "2.0", "0.5", "(-1.0)")
    return f"({s.module.random.uniform(-1.5, 1.5):.3f})".replace("(0", "(+0")


def condition(s, depth):
    """Anything that `if` may test."""
    if depth > 0 and s.chance(0.2):
        left, right = condition(s, depth - 1), condition(s, 0)
        return f"({left} {s.pick('and', 'or', 'and not', 'or not')} {right})"
    if s.has("numbers") and s.chance(0.2):
        return f"({_number(s, PYTHON_INT, depth)} {s.pick('<', '>=', '==')} {literal(s, 'i')})"
    if s.chance(0.25):
        return f"({expression(s, INDEX, depth)} {s.pick('% 2', '% 3', 'in (0, 3)', '> 1')})"
    if s.chance(0.2):
        return expression(s, BOOL, depth + 1)
    x = expression(s, Type(s.dtype("f")), depth)
    return s.pick(f"({x} > {literal(s)})", f"({x} < {literal(s)})", f"(-0.9 < {x} <= 0.7)")


def count(s, limit):
    """A whole number below `limit`."""
    t = PYTHON_INT if s.has("numbers") and s.chance(0.3) else Type(s.dtype("i"))
    return f"({expression(s, t if limit < 100 else INDEX, s.chance(0.2))} % {limit})"


def _index(s, size, shape=()):
    text = f"({expression(s, INDEX.shaped(*shape), 0)} % {size})" if shape else count(s, size)
    if s.has("errors") and s.chance(0.2):
        return f"({text} + 1)"
    return (
        f"({expression(s, INDEX.shaped(*shape), 0)} % {size} - {size})" if s.chance(0.2) else text
    )


def _number(s, t, depth):
    """A Python number. Integers stay small, since staged ones have 64 bits."""
    names = [name for name, type in s.names.items() if type == t]
    if t.kind == "b":
        return s.pick(*names, "True", "False", f"(not {condition(s, 0)})")
    if depth <= 0:
        return s.pick(*names * 3, literal(s, t.kind))
    a, b = _number(s, t, depth - 1), _number(s, t, 0)
    if s.chance(0.15):
        return f"({a} if {condition(s, 0)} else {b})"
    if s.chance(0.2):
        tensor = leaf(s, Type(t.dtype))
        if t.kind == "i":
            return f"int({tensor} % 11)"
        item = f"{tensor}.item()"
        return s.pick(f"float({tensor})" if s.has("float") else item, item)
    shared = [f"({a} - {b})", f"min({a}, {b})", f"max({a}, {b})", f"abs({a})", f"(-{a})"]
    if t.kind == "i":
        divisor = b if s.has("errors") else s.pick("2", "(-3)")
        own = [f"({a} + 1)", f"({a} * {b} % 13)", f"({a} // {divisor})", f"({a} % {divisor})"]
        return s.pick(*shared, *own)
    whole = _number(s, PYTHON_INT, 0)
    own = [f"({a} * 0.5 + {whole})", f"math.tanh({a})", f"({whole} / 4)", f"({a} * {b})"]
    return s.pick(*shared, *own, *[f"({a} / {b})", f"math.sqrt({a})"] * s.has("errors"))


def _operand(s, t, depth):
    """An expression that promotes and broadcasts to `t`."""
    if t.kind != "b" and s.chance(0.25):
        if s.has("numbers") and t.dtype in ("int64", "float32", "float64"):
            return _number(s, PYTHON_INT if t.kind == "i" or s.chance(0.4) else PYTHON_FLOAT, depth)
        return literal(s, t.kind)
    dtype = s.dtype() if s.has("mixed") else t.dtype
    dtype = dtype if np.result_type(dtype, t.dtype) == t.dtype and dtype != "bool" else t.dtype
    if len(t.shape) == 2 and s.chance(0.2):
        return f"{expression(s, Type(dtype, t.shape[:1]), depth)}[:, None]"
    return expression(s, Type(dtype, t.shape[s.pick(0, 0, 0, 1, 3) :]), depth)


def _operands(s, t, depth):
    pair = expression(s, t, depth), _operand(s, t, depth)
    return pair if s.chance(0.6) else pair[::-1]


def _with_axis(s, t, size):
    """A type with one more axis, and the position of that."""
    axis = s.pick(*range(len(t.shape) + 1))
    return t.shaped(*t.shape[:axis], size, *t.shape[axis:]), axis


def _fits(t):
    return len(t.shape) <= 3 and math.prod(t.shape) < 80_000


_UNARY = {
    "f": "tg.sin({}) tg.sin({}) tg.tanh({}) tg.tanh({}) tg.cos({}) (-{}) abs({}) ({}**2) "
    "tg.nn.relu({}) tg.nn.sigmoid({}) tg.nn.softplus({}) tg.exp(-abs({})) tg.log1p(abs({})) "
    "tg.atan({}) tg.clip({},-1,0.8) tg.stop_gradient({}) tg.special.erf({}) tg.asinh({})",
    "i": "(-{}) abs({}) (~{}) tg.sign({}) ({}//2) ({}%5) ({}>>1) ({}<<3) ({}**2) tg.clip({},1,4)",
    "b": "(~{})",
}
_SINGULAR_UNARY = (
    "tg.sqrt({}) tg.log({}) tg.exp({}) (1/{}) tg.floor({}) tg.round({}) tg.sign({}) tg.expm1({}) "
    "tg.tan({}) tg.asin({}) ({}**3) tg.sinh({}) tg.trunc({})"
)
_BINARY = {
    "f": "({}+{}) ({}+{}) ({}-{}) ({}*{}) ({}*{}) ({}*{}) tg.maximum({},{}) tg.minimum({},{})",
    "i": "({}+{}) ({}-{}) ({}*{}) ({}//{}) ({}%{}) ({}&{}) ({}^{}) ({}|{}) tg.maximum({},{})",
    "b": "({}&{}) ({}|{}) ({}^{}) ({}=={})",
}
_SINGULAR_BINARY = (
    "({}/{}) ({}/{}) ({}**{}) ({}%{}) ({}//{}) tg.hypot({},{}) tg.logaddexp({},{}) tg.atan2({},{})"
)


@tensors.rule(10)
def unary(s, t, depth):
    is_singular = t.kind == "f" and s.has("singular") and s.chance(0.5)
    forms = _SINGULAR_UNARY if is_singular else _UNARY[t.kind]
    return s.pick(*forms.split()).format(expression(s, t, depth))


@tensors.rule(18)
def binary(s, t, depth):
    is_singular = t.kind == "f" and s.has("singular") and s.chance(0.3)
    forms = _SINGULAR_BINARY if is_singular else _BINARY[t.kind]
    return s.pick(*forms.split()).format(*_operands(s, t, depth))


@tensors.rule(30)
def comparison(s, t, depth):
    if t.kind != "b":
        return None
    source = t.of(s.dtype("ffi"))
    if source.kind == "f" and s.chance(0.2):
        return f"tg.{s.pick('isnan', 'isfinite', 'isinf')}({expression(s, source, depth)})"
    a, b = _operands(s, source, depth)
    return f"({a} {s.pick('<', '>', '<=', '>=', '<', '>', '==', '!=')} {b})"


@tensors.rule(3)
def where(s, t, depth):
    mask = expression(s, Type("bool", t.shape[s.pick(0, 0, 1) :]), 1)
    return "tg.where({}, {}, {})".format(mask, *_operands(s, t, depth))


@tensors.rule(2)
def conditional(s, t, depth):
    a, b = expression(s, t, depth), expression(s, t, 0)
    if not t.shape and s.chance(0.3):
        return f"{s.pick('min', 'max')}({a}, {b})"
    return f"({a} if {condition(s, 0)} else {b})"


@tensors.rule(3, "mixed")
def cast(s, t, depth):
    return f"tg.astype({expression(s, t.of(s.dtype()), depth)}, tg.{t.dtype})"


@tensors.rule(6)
def reduction(s, t, depth):
    size = s.size()
    source, axis = _with_axis(s, t, size)
    if not t.shape and s.chance(0.4):
        source, axis = t.shaped(*s.type().shape), None
        size = math.prod(source.shape)
    if not _fits(source):
        return None
    names = {"f": ["sum", "sum", "mean"], "i": ["sum"] * (t.dtype == "int64"), "b": ["any", "all"]}
    names = names[t.kind] + ["max", "min"] * (size > 0 and t.kind != "b")
    if t.kind == "f" and 0 < size <= _SHORT:
        names += [s.pick("prod", "var", "special.logsumexp")]
    if t.dtype == "int64" and size and s.chance(0.5):
        source, names = source.of(s.dtype("ffi")), ["argmax", "argmin", "count_nonzero"]
    return f"tg.{s.pick(*names)}({expression(s, source, depth)}, axis={axis})" if names else None


@tensors.rule(3)
def along_an_axis(s, t, depth):
    if not t.shape or t.kind == "b":
        return None
    x, axis = expression(s, t, depth), s.pick(*range(len(t.shape)))
    forms = [
        f"tg.cumulative_sum({x}, axis={axis}, dtype=tg.{t.dtype})",
        f"tg.sort({x}, axis={axis})",
    ]
    if t.shape[axis]:
        order = f"tg.argsort({leaf(s, t.of(s.dtype('fi')))}, axis={axis})"
        forms.append(f"tg.take_along_axis({x}, {order}, axis={axis})")
    if t.kind == "f" and t.shape[axis] <= _SHORT:
        forms.append(f"tg.cumulative_prod({x}, axis={axis})")
    if t.kind == "f" and t.shape[axis]:
        forms += [
            f"tg.nn.{s.pick('softmax', 'log_softmax')}({x}, axis={axis})",
            f"({x} - tg.{s.pick('mean', 'max')}({leaf(s, t)}, axis={axis}, keepdims=True))",
        ]
    return s.pick(*forms)


@tensors.rule(4)
def movement(s, t, depth):
    if not t.shape:
        return None
    if len(t.shape) == 2 and s.chance(0.5):
        x = expression(s, t.shaped(*t.shape[::-1]), depth)
        return s.pick(f"{x}.T", f"{x}.T", f"tg.reshape({x}, {t.shape})")
    if len(t.shape) == 1 and t.shape[0] and s.chance(0.2):
        return f"tg.pad({expression(s, t, depth)}[{s.pick('1:], [(0, 1)]', ':-1], [(1, 0)]')})"
    if len(t.shape) > 1 and s.chance(0.15):
        return f"tg.{s.pick('tril', 'triu')}({expression(s, t, depth)})"
    if 0 < t.shape[0] <= 3 and s.chance(0.4):
        rows = [expression(s, t.shaped(*t.shape[1:]), 0) for _ in range(t.shape[0])]
        return f"tg.stack([{', '.join(rows)}])"
    x, axis = expression(s, t, depth), s.pick(*range(len(t.shape)))
    before, cut = ":, " * axis, s.pick(1, 2, -1, t.shape[axis] // 2)
    if s.has("ragged") and s.chance(0.3):
        cut = f"{leaf(s, INDEX)} % 4"
    return s.pick(
        f"{x}[{before}::-1]",
        f"tg.roll({x}, {s.pick(1, -2)}, axis={axis})",
        f"tg.concat([{x}[{before}{cut}:], {leaf(s, t)}[{before}:{cut}]], axis={axis})",
        f"tg.concat([{x}[{before}1::2], {leaf(s, t)}[{before}::2]], axis={axis})",
    )


@tensors.rule(8, "matmul")
def product(s, t, depth):
    if t.kind == "b" or (t.kind == "i" and s.chance(0.7)):
        return None
    k = s.size()
    if len(t.shape) == 2 and s.chance(0.2):
        return f"tg.outer({', '.join(expression(s, t.shaped(n), depth) for n in t.shape)})"
    if len(t.shape) >= 2:
        a, b = (*t.shape[:-1], k), (k, t.shape[-1])
    else:
        a, b = s.pick(((*t.shape, k), (k,)), ((k,), (k, *t.shape)))
    if not (_fits(t.shaped(*a)) and _fits(t.shaped(*b))):
        return None
    text = f"({expression(s, t.shaped(*a), depth)} @ {expression(s, t.shaped(*b), 0)})"
    return f"({text} / {k})" if t.kind == "f" and k > _SHORT else text


@tensors.rule(7, "indexing")
def gather(s, t, depth):
    if not (size := s.size()):
        return None
    if t.shape and s.chance(0.5):
        axis = s.pick(*range(len(t.shape)))
        source = t.shaped(*t.shape[:axis], size, *t.shape[axis + 1 :])
        index = _index(s, size, t.shape[axis : axis + 1])
    else:
        (source, axis), index = _with_axis(s, t, size), _index(s, size)
    return f"{expression(s, source, depth)}[{':, ' * axis}{index}]" if _fits(source) else None


@tensors.rule(9, "indexing")
def update(s, t, depth, array=None):
    if not t.shape or 0 in t.shape:
        return None
    array, axis = array or leaf(s, t), s.pick(*range(len(t.shape)))
    before, after, size = t.shape[:axis], t.shape[axis + 1 :], t.shape[axis]
    forms = ["one", "one", "many", "slice", "element", "mask"]
    match s.pick(*forms):
        case "one":
            index, shape = ":, " * axis + _index(s, size), before + after
        case "many":
            many = s.pick(2, size)
            index, shape = ":, " * axis + _index(s, size, (many,)), (*before, many, *after)
        case "slice":
            index, shape = ":, " * axis + s.pick("1:", "::2", ":-1", "::-2"), after
        case "element":
            index, shape = ", ".join(_index(s, size) for size in t.shape), ()
        case _:
            mask = expression(s, t.of("bool"), 1)
            return f"{array}.at[{mask}].set({'True' if t.kind == 'b' else '2'})"
    method = "set" if t.kind == "b" else s.pick("set", "add")
    return f"{array}.at[{index}].{method}({expression(s, t.shaped(*shape), depth)})"


@tensors.rule(8, "ragged")
def ragged_sum(s, t, depth):
    """Through a dimension that depends on values."""
    source = t.shaped(s.size(), *t.shape)
    if t.kind != "f" or not _fits(source):
        return None
    mask = expression(s, Type("bool", source.shape[:1]), 1)
    index = s.pick(f":{count(s, 5)}", f"{count(s, 3)}:{count(s, 6)}", f"{count(s, 3)}::2", mask)
    return f"tg.sum(tg.sin({expression(s, source, depth)}[{index}]), axis=0)"


@tensors.rule(1)
def comprehension(s, t, depth):
    if t.kind != "f" or not 0 < (size := s.size()) <= _SHORT or not _fits(t.shaped(size, *t.shape)):
        return None
    name = s.module.name("e")
    rows = leaf(s, t.shaped(size, *t.shape))
    term = expression(s.inner({name: t}, recursions=()), t, depth)
    return f"sum({name} * {term} for {name} in {rows})"


@tensors.rule(7, "draws")
def draw(s, t, depth):
    if t.kind == "b":
        return f"(tg.random.uniform({t.shape}) < 0.4)"
    key = f", key=tg.random.key({leaf(s, INDEX)})" if s.chance(0.15) else ""
    if t.kind == "i":
        return f"tg.random.integers({t.shape}, 0, 7, dtype=tg.{t.dtype}{key})"
    name = s.pick("uniform", "uniform", "normal")
    return f"tg.random.{name}({t.shape}, {expression(s, t, depth)}, dtype=tg.{t.dtype}{key})"
