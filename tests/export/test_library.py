import gc

import numpy as np
import pytest
from support import assert_close, finite_difference

import tigon as tg
from tigon.export.function_library import resolve_function
from tigon.formats import FunctionDefLibrary, NameAttrList

SCALAR, VECTOR = tg.TensorSpec([]), tg.TensorSpec([None])


def concrete(f, *args, **kwargs):
    return tg.function(f, backend="numpy").get_concrete_function(*args, **kwargs)


def halvings(x):
    while x > 1:
        x = tg.sin(x) + x / 2 - 0.5
    return x


def test_list_look_up_and_print():
    first, second = concrete(halvings, SCALAR), concrete(halvings, tg.TensorSpec([], "float32"))
    library = tg.FunctionLibrary([first, second, first])
    assert library.add(first, "again") == "again"
    assert list(library) == ["halvings", "halvings_2", "again"]
    assert_close(library["halvings"](9.0), halvings(tg.asarray(9.0)))
    assert library["halvings_2"].signature == {"x": tg.TensorSpec([], "float32")}
    assert "# halvings_2: halvings(x: float32[])" in str(library) and "while[" in str(library)
    proto = FunctionDefLibrary.FromString(library.to_proto().SerializeToString())
    assert [f.signature.name for f in proto.function][:3] == list(library)
    with pytest.raises(ValueError, match="another function named 'again'"):
        library.add(second, "again")
    library.remove("again")
    with pytest.raises(KeyError, match="no function named 'again'; it has: 'halvings', 'halv"):
        library["again"]


def test_a_function_valued_attribute():
    def resolved_cube(x):
        return x**3

    f = concrete(resolved_cube, SCALAR)
    for value in (f, "resolved_cube", NameAttrList(name="resolved_cube")):
        assert resolve_function(value, "call", "body")(2.0) == 8
    for value in (3, None, resolved_cube, tg.function(resolved_cube)):
        with pytest.raises(TypeError, match="call: `body` must be a function's name, a NameAttr"):
            resolve_function(value, "call", "body")
    del f
    gc.collect()
    with pytest.raises(ValueError, match="no function named 'resolved_cube'"):
        resolve_function("resolved_cube", "call", "body")


def test_a_function_in_a_library_keeps_up_with_python_state():
    state = {"scale": 2.0, "last": None}

    def scaled(x):
        state["last"] = x + 1
        return x * state["scale"]

    library = tg.FunctionLibrary([concrete(scaled, SCALAR)])
    state["scale"] = 3.0
    assert library["scaled"](5.0) == 15 and state["last"] == 6


def test_symbolic_gradient_of_a_loop_nests():
    f, expected = concrete(halvings, SCALAR), finite_difference(halvings, 9.0)

    def slope(x):
        return tg.symbolic_gradient(f, [x], [1.0])[0]

    assert_close(slope(9.0), expected, 1e-6)
    assert_close(tg.batch(slope, backend="numpy")(np.array([9.0]))[0], expected, 1e-6)
    assert_close(tg.grad(slope)(9.0), finite_difference(slope, 9.0), 1e-6)


def test_symbolic_gradient_with_structure_and_variables(capsys):
    def step(v, inputs, n, unused):
        print("forward")
        y = v * inputs["x"] * n
        v.assign_add(1.0)
        return {"y": y, "n": n + 1, "z": tg.sum(y)}

    v = tg.Variable(3.0)
    f = concrete(step, v, {"x": VECTOR}, tg.TensorSpec([], "int64"), SCALAR)
    args = [v, {"x": [1.0, 2.0]}, 2, 0.0]
    got = tg.symbolic_gradient(f, args, {"y": [1.0, 10.0], "n": None, "z": None})
    assert_close(got, [42.0, {"x": np.array([6.0, 60.0])}, None, 0.0])
    assert v == 3 and not capsys.readouterr().out
    with pytest.raises(ValueError, match="a result and its gradient differ in size"):
        tg.symbolic_gradient(f, args, {"y": [1.0], "n": None, "z": None})
    with pytest.raises(TypeError, match="`output_gradients` does not match"):
        tg.symbolic_gradient(f, args, [1.0])
