"""`check_numerics` names the first bad op, and the user's line."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg

WAYS = {
    "eager": lambda f: f,
    "numpy": lambda f: tg.function(f, backend="numpy"),
    "native": tg.function,
}


def shrink(x):
    for _ in range(3):
        if x < 100:
            x = tg.log(x)  # The third of these is of a negative number.
    return x


def distance(x):
    root = tg.sqrt(x * x)  # Fine at zero, but its slope is not.
    return root + 1


def complaint(f, *args):
    with pytest.raises(FloatingPointError) as caught, tg.debug.check_numerics():
        f(*map(tg.asarray, args))
    return str(caught.value)


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_forward(way):
    f = way(shrink)
    assert np.isnan(float(f(tg.asarray(2.0))))  # Compiled first, without the check.
    message = complaint(f, 2.0)
    assert message.startswith("`log` gave NaN")
    assert "The third of these" in message and "input 0: float64[] -0.366" in message


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_backward_names_the_forward_line(way):
    for gradient in (tg.grad(way(distance)), way(tg.grad(distance))):
        message = complaint(gradient, 0.0)
        assert "gave an infinity" in message
        assert "but its slope is not" in message


def test_backward_names_the_forward_op():
    assert "in the gradient of `sqrt`" in complaint(tg.grad(distance), 0.0)


def test_forward_mode():
    assert "but its slope is not" in complaint(lambda x: tg.jvp(distance, (x,), (1.0,)), 0.0)


def test_members_that_skip_an_op_raise_no_alarm():
    def safe_log(x):
        return tg.log(x) if x > 0 else x

    xs = np.array([-1.0, 0.0, 1.0, 2.0])
    with tg.debug.check_numerics():
        assert_close(tg.batch(tg.grad(safe_log))(xs), np.array([1, 1, 1, 0.5]))
    assert "The third of these" in complaint(tg.batch(shrink), [200.0, 2.0])


def test_the_check_ends_with_its_block():
    with tg.debug.check_numerics():
        assert int(tg.arange(4).sum()) == 6
    assert float(tg.log(0.0)) == -np.inf
