import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from export.programs import COUNT, ORBITS, SCALAR, VECTOR, checked_root, concrete, fib, kepler
from support import assert_close, one_by_one

import tigon as tg


@pytest.fixture
def exported(tmp_path):
    def exported(f, *args):
        tg.export_saved_model(concrete(f, *args), tmp_path / "model")
        model = tf.saved_model.load(str(tmp_path / "model"))

        def serve(**inputs):
            tensors = {name: tf.constant(np.asarray(x)) for name, x in inputs.items()}
            outputs = model.signatures["serving_default"](**tensors)
            return {name: y.numpy() for name, y in outputs.items()}

        return serve

    return exported


def test_fibonacci(exported):
    serve = exported(fib, COUNT)
    assert [serve(n=n)["output"] for n in (0, 1, 12)] == [0, 1, 144]


def test_batched_kepler_and_its_gradient(exported):
    f = tg.value_and_grad(kepler, (0, 1))
    serve = exported(tg.batch(f), VECTOR, VECTOR)
    for size in (7, 2):
        mean, eccentricity = (x[:size] for x in ORBITS)
        angle, (of_mean, of_eccentricity) = one_by_one(f, mean, eccentricity)
        expected = {"output_0": angle, "output_1_0": of_mean, "output_1_1": of_eccentricity}
        assert_close(serve(mean=mean, eccentricity=eccentricity), expected)


def test_the_gradient_of_batched_recursion(exported):
    def power(x, n):
        return x * 0 + 1 if n == 0 else x * power(x, n - 1)

    serve = exported(tg.batch(tg.grad(power)), VECTOR, tg.TensorSpec([None], "int32"))
    assert serve(x=[2.0, 3.0, 1.0], n=np.int32([3, 0, 40]))["output"].tolist() == [12, 0, 40]


def test_structure_variables_and_random_draws(exported):
    scale, total = tg.Variable(2.0), tg.Variable(1.0)

    def step(state, mode):
        total.assign_add(scale * state["x"][0])
        return {"total": total.value(), "noise": tg.random.normal([2]), "fixed": 3, "mode": mode}

    tg.random.seed(3)
    serve = exported(step, {"x": [SCALAR]}, "train")
    for x in (1.0, 5.0):
        expected = step({"x": [x]}, "train")
        del expected["mode"]
        assert_close(serve(state_x_0=x), expected)


def test_errors_stay_errors(exported):
    serve = exported(lambda x, i: checked_root(x[i]), VECTOR, COUNT)
    assert serve(x=[4.0, -9.0], i=-2)["output"] == 2
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"ValueError: no root of -9.*programs"
    ):
        serve(x=[4.0, -9.0], i=1)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="IndexError: index 2 is out of bounds"
    ):
        serve(x=[4.0, -9.0], i=2)


def test_prints_run_even_without_a_result(exported, capfd):
    def chatter(n):
        for i in range(n):
            print(f"{{}} {i:03}", "100%% of %d" % n, sep="|")  # noqa: UP031

    def members(xs):
        tg.batch(lambda x: print("big", x) if x > 1 else None)(xs)

    exported(chatter, COUNT)(n=2)
    exported(members, VECTOR)(xs=[3.0, 0.0, 2.0])
    assert capfd.readouterr().out == "{} 0|100% of 2\n{} 1|100% of 2\nbig [3 2]\n"


def test_an_op_that_cannot_be_exported_is_named_with_its_line(tmp_path):
    own = tg.define_op("export_test_op", np.sin, lambda x: x)
    for f, name in [
        (lambda x: own(x), "export_test_op"),
        (lambda x: tg.linalg.qr(x)[0], "qr"),
        (lambda x: tg.random.poisson([], x), "draw"),
    ]:
        with pytest.raises(
            tg.StagingError, match=rf"op `{name}`\n.*test_saved_model.*\n.*lambda x"
        ):
            tg.export_saved_model(concrete(f, tg.TensorSpec([2, 2])), tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_it_is_written_without_tensorflow(tmp_path):
    code = (
        "import sys; sys.modules['tensorflow'] = None; import tigon as tg;"
        "tg.export_saved_model(tg.function(tg.sin).get_concrete_function(tg.ones(2)), sys.argv[1]);"
        "tg.function(tg.sin, backend='tensorflow')(tg.ones(2))"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert (tmp_path / "saved_model.pb").exists()
    assert 'pip install "tensorflow>=2.20"' in done.stderr
