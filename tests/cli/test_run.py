"""`tigon run`, in processes of its own."""

import subprocess
import sys
import textwrap


def run(tmp_path, source, *args, before=""):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(source))
    command = [sys.executable, "-c", f"{before}\nfrom tigon.cli import main; main()", "run"]
    return subprocess.run(
        [*command, script, *args], input="typed\n", capture_output=True, text=True, timeout=300
    )


def test_arguments_streams_and_status_are_the_scripts(tmp_path):
    (tmp_path / "neighbour.py").write_text("import tensorflow.nn as nn")
    source = """
        import operator
        import sys
        import numpy as np
        import tensorflow as tf
        from neighbour import nn
        from tensorflow.data import Dataset

        assert __name__ == "__main__" and nn is tf.nn and tf.__name__ == "tigon.tf"
        x = tf.ones([2, 3])
        assert x.shape.as_list() == [2, 3] == x.get_shape() and x.shape.rank == 2
        assert {(x / np.sqrt(2)).dtype, (np.ones(3) * x).dtype, (x + [1, 2, 3]).dtype} == {x.dtype}
        x.numpy()[0] = 5
        assert isinstance(tf.reduce_max(x).numpy(), np.float32) and tf.reduce_max(x) == 1

        @tf.function(input_signature=[tf.TensorSpec([None, 3])])
        def f(x):
            return tf.zeros(x.shape[:1] + [x.shape.as_list()[1] * 2]) * np.float64(2)

        assert (f(x).shape, f(x).dtype) == ((2, 6), tf.float32)

        v = tf.Variable([1.0, 2.0])
        v[0].assign(5)

        @tf.function
        def g(x):
            v[1:].assign(x[0, :1])
            return operator.attrgetter("shape")(x) == [2, 3] == getattr(x, "shape")

        assert g(x) and g(x * 3) and v.numpy().tolist() == [5, 3] and g.trace_count == 1
        assert tf.TensorSpec([None, 3]).shape == [None, 3] and not hasattr(x, "assign")
        print(sys.argv[1:], input())
        print("warned", file=sys.stderr)
        sys.exit(7)
    """
    result = run(tmp_path, source, "--help", "--", "-x", "a b")
    assert result.stderr == "warned\n"
    assert (result.returncode, result.stdout) == (7, "['--help', '--', '-x', 'a b'] typed\n")


def test_an_error_shows_the_scripts_frames_and_names_what_is_missing(tmp_path):
    result = run(tmp_path, "import tensorflow.compat.v1 as tf")
    assert result.returncode == 1
    assert result.stderr.splitlines()[1].endswith('script.py", line 1, in <module>')
    assert "Tigon has no module 'tensorflow.compat'" in result.stderr


def test_a_missing_keras_says_what_to_install(tmp_path):
    hide = """import importlib.machinery as m
find = m.PathFinder.find_spec
m.PathFinder.find_spec = lambda name, *more: None if name == "keras" else find(name, *more)"""
    result = run(tmp_path, "from tensorflow.keras import layers", before=hide)
    assert 'pip install "keras~=3.16.0"' in result.stderr.splitlines()[-1]


def test_a_missing_script(tmp_path):
    command = [sys.executable, "-m", "tigon", "run", tmp_path / "absent.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 2 and "cannot read the script" in result.stderr


def test_a_tensor_answers_alike_whichever_module_asks(tmp_path):
    source = """
        import tensorflow as tf

        ask = "x.shape.as_list(), x.numpy().flags.writeable, type(x[0].numpy()).__name__"
        for module in ("__main__", "keras.fork", "keras_tigon.fork", "tigon.fork"):
            for x in (tf.ones([2]), tf.Variable([1.0, 2.0])):
                assert eval(ask, {"__name__": module, "x": x}) == ([2], True, "float32"), module
    """
    result = run(tmp_path, source)
    assert (result.returncode, result.stderr) == (0, "")
