"""The names and parameters of `tigon.tf` are TensorFlow's, and the manual lists them."""

import inspect
import re
from pathlib import Path

import pytest
import tensorflow
from tf.samples import FILTERS, IMAGES, find

import tigon.tf


def public_functions(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_functions(value, f"{prefix}{name}.")
        elif inspect.isfunction(value):
            yield prefix + name, value


@pytest.mark.parametrize(("name", "ours"), dict(public_functions(tigon.tf)).items())
def test_parameters_are_tensorflows(name, ours):
    """Ours may be fewer, but each has TensorFlow's name and position."""
    theirs = list(inspect.signature(find(tensorflow, name)).parameters.values())
    for position, parameter in enumerate(inspect.signature(ours).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name not in (
            "name",
            "self",
        ):
            assert parameter.name == theirs[position].name


def test_the_manual_lists_every_name():
    manual = (Path(__file__).parents[2] / "docs/reference/tensorflow-names.md").read_text()
    rows = dict(re.findall(r"^\| `(tf[\w.]*)` \| (.*?) \|", manual, re.MULTILINE))
    modules = {f"tf.{name}": getattr(tigon.tf, name) for name in tigon.tf.__all__}
    modules = {name: value for name, value in modules.items() if inspect.ismodule(value)}
    for name, module in {"tf": tigon.tf, **modules}.items():
        expected = {member for member in module.__all__ if f"{name}.{member}" not in modules}
        assert set(re.findall(r"`(\w+)`", rows[name])) == expected, name


def test_what_is_missing_is_named():
    with pytest.raises(AttributeError, match=r"does not have `tf\.raw_ops`"):
        tigon.tf.raw_ops  # noqa: B018
    with pytest.raises(TypeError, match="binary_output"):
        tigon.tf.math.bincount([1], binary_output=True)
    with pytest.raises(ValueError, match="spatial axes alone"):
        tigon.tf.nn.conv2d(IMAGES, FILTERS, 1, [[1, 0], [0, 0], [0, 0], [0, 0]])
