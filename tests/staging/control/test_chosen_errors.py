"""Tensors choose the error that is raised, its message, its cause, or what is caught."""

import pytest

import tigon as tg


def message(x):
    raise ValueError("fast" if x > 1 else "slow")


def instance(x):
    raise ValueError("v") if x > 1 else KeyError("k")


def kind(x):
    raise ValueError if x > 1 else KeyError


def assertion(x):
    assert x < 0, "fast" if x > 1 else "slow"


def cause(x):
    raise ValueError("a") from (KeyError("k") if x > 1 else None)


def caught(x):
    try:
        instance(x)
    except KeyError:
        return 7


def handler(x):
    try:
        raise KeyError("k")
    except KeyError if x > 1 else ValueError:  # noqa: B030
        return 7


def outcome(f, x):
    try:
        return f(tg.asarray(x))
    except Exception as error:
        return type(error), str(error).split("\n")[0], repr(error.__cause__)


@pytest.mark.parametrize("fail", [message, instance, kind, assertion, cause, caught, handler])
def test_each_path_raises_its_own(fail):
    def f(x):
        if x > 0:
            return fail(x)
        return 0

    staged = tg.function(f, backend="numpy")
    for x in (-1.0, 0.5, 2.0):
        assert outcome(staged, x) == outcome(f, x)
