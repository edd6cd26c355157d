"""Verdicts that do not need TensorFlow to settle them: cover, removal, guesses and signatures."""

import pytest

from tigon.refactor import explain
from tigon.refactor.rules import RULES

WORK = "    return tf.tanh(x) + 1\n"
F = "def f(x):\n" + WORK


def test_only_the_outermost_function_is_decorated(judge):
    found = judge(F + "def g(x): return f(x) * 2\ng(tf.ones(2))")
    assert (found["g"].passing_precondition, found["f"].failures) == (
        "P1",
        ("HAS_COVERED_CALLERS",),
    )


def test_an_ignored_caller_gives_no_cover(judge):
    found = judge(F + "def g(x):  # tigon: ignore\n    return f(x) * 2\ng(tf.ones(2))")
    assert (found["g"].findings, found["f"].transformation) == ((), "CONVERT_TO_HYBRID")


def test_the_call_form_covers_and_is_checked(judge):
    found = judge(F + "def g(x):\n    return f(x) * np.random.rand()\ntf.function(g)(tf.ones(2))")
    assert found["g"].hybrid is False
    assert [finding.rule for finding in found["g"].findings] == ["HAS_PYTHON_RANDOMNESS"]
    assert found["f"].failures == ("HAS_COVERED_CALLERS",)


@pytest.mark.parametrize(
    ("source", "precondition"),
    [
        ("def f(n): return tf.ones(n) + 1\nfor n in range(9): f(n)", "P2"),
        ("def f(x, n): return x + n\nfor n in range(9): f(tf.ones(2), n)", "P3"),
        ("def f(x): return x\nf(tf.ones(2))", "P6"),
        ("def f(x, n): return x + n\nfor _ in range(9): f(tf.ones(2), 3)", None),
        ("def f(n): return tf.ones(n) + 1\nimport mystery\nf(mystery.get())", None),
    ],
)
def test_removal(judge, source, precondition):
    assert judge("@tf.function\n" + source)["f"].passing_precondition == precondition


def test_evidence_leads_from_the_function_to_the_change(judge):
    found = judge(
        "import lib\nfor _ in range(2):\n    lib.f(tf.ones(2))\n    lib.scale += 1",
        lib="scale = 1\ndef scaled(x):\n    return x * scale\n"
        "@tf.function\ndef f(x):\n    return scaled(x)",
    )
    (finding,) = found["f"].findings
    assert finding.rule == "READS_CHANGING_STATE"
    assert [(step.file, step.source) for step in finding.evidence] == [
        ("lib.py", "return scaled(x)"),
        ("lib.py", "return x * scale"),
        ("main.py", "lib.scale += 1"),
    ]


@pytest.mark.parametrize(
    ("source", "assumption"),
    [
        ("def f(x): return x + x\nf(tf.ones(2))", "ENOUGH_WORK"),
        (F + "for n in range(50): f(tf.ones([n]))", "FEW_TRACES"),
        (
            "def g(v):\n    def f(x): return tf.tanh(x) + 1\n    return print(*map(f, v))\n"
            "for _ in range(9): g([tf.ones(2)])",
            "FEW_TRACES",
        ),
        (
            "class Net(tf.keras.Model):\n    norm = tf.keras.layers.Dropout(0.5)\n"
            "    def call(self, x, training=False): return self.norm(x, training=training)\n"
            "Net()(tf.ones((2, 2)))",
            "ONE_TRAINING_MODE",
        ),
        (
            "import mystery\nclass C:\n    def __init__(self): self.k = 1\n"
            "    def f(self, x): return tf.tanh(x) * self.k\n"
            "c = C()\nmystery.same(c).k = 2\nc.f(tf.ones(2))",
            "NO_UNSEEN_CHANGES",
        ),
        ("def f(x: tf.Tensor):\n" + WORK + "f(1.0)", "TENSORS_FROM_HINT"),
        (F + "import mystery\nmystery.run(f)\nf(tf.ones(2))", "KNOWN_CALLERS"),
        (F + "def unused(): return f(1)\nf(tf.ones(2))", "KNOWN_CALLERS"),
        ("import mystery\n@mystery.timed\n" + F + "f(tf.ones(2))", "PLAIN_DECORATOR"),
        (
            "k = 1\ndef unused():\n    global k; k = 2\n"
            "def f(x): return tf.tanh(x) * k\nf(tf.ones(2))",
            "NO_UNSEEN_CHANGES",
        ),
    ],
)
def test_guesses(judge, source, assumption):
    (f,) = (function for function in judge(source).values() if function.transformation)
    assert (f.transformation, f.assumptions) == ("CONVERT_TO_HYBRID", (f"ASSUMES_{assumption}",))


def test_the_name_guess_is_an_assumption(judge):
    step = judge("def train_step(x):\n" + WORK + "train_step(1.0)")["train_step"]
    assert (step.tensor_parameter, step.assumptions) == (True, ("ASSUMES_TENSORS_FROM_NAME",))


def test_an_unknown_call_means_no_change(judge):
    f = judge("import mystery\ndef f(x):\n    mystery.note()\n" + WORK + "f(tf.ones(2))")["f"]
    assert f.failures == ("HAS_UNKNOWN_CALLS",)


def test_tigon_stages_recursion_and_guards_state(judge):
    source = """
        import tigon as tg
        limit = 1.0
        def f(x):
            return x if tg.max(x) < limit else f(x / 2)
        for limit in (1.0, 2.0):
            f(tg.ones(2))
    """
    assert judge(source, header="")["f"].transformation == "CONVERT_TO_HYBRID"
    as_tensorflow = source.replace("import tigon", "import tensorflow").replace(".max", ".norm")
    assert judge(as_tensorflow, header="")["f"].failures == ("IS_RECURSIVE",)


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (
            "f(tf.ones((2, 3))); f(tf.ones((5, 3)))",
            "[tf.TensorSpec(shape=(None, 3), dtype=tf.float32)]",
        ),
        ("f(tf.ones(2)); f(tf.ones((2, 2)))", "[tf.TensorSpec(shape=None, dtype=tf.float32)]"),
        ("f((tf.constant(1),))", "[[tf.TensorSpec(shape=(), dtype=tf.int32)]]"),
        (
            "f(tf.ragged.constant([[1], [2, 3]]))",
            "[tf.RaggedTensorSpec(shape=(2, None), dtype=tf.int32)]",
        ),
        (
            "f(tf.SparseTensor([[0]], [1.0], [4]))",
            "[tf.SparseTensorSpec(shape=(4,), dtype=tf.float32)]",
        ),
        ("f(tf.ones(2)); f(tf.ones(2, tf.float64))", "HETEROGENEOUS_DTYPE"),
        ("f([tf.ones(2)]); f([tf.ones(2), tf.ones(2)])", "HETEROGENEOUS_ARITY"),
        ("f({'a': tf.ones(2)})", "TENSOR_CONTAINER_UNSUPPORTED"),
        ("f(tf.ones(2)); f(1.0)", "NON_TENSOR_PARAMETER"),
        ("f(tf.linalg.expm(tf.eye(2)))", "UNKNOWN_DTYPE"),
        (
            "import pytest\nwith pytest.raises(TypeError): f(tf.ones(2))",
            "EXPECTED_FAILURE_EVIDENCE_ONLY",
        ),
    ],
)
def test_signatures(judge, use, expected):
    f = judge(F + use, infer_signatures=True)["f"]
    assert (f.transformation, f.inferred_signature or f.signature_note) == (
        "CONVERT_TO_HYBRID",
        expected,
    )


@pytest.mark.parametrize(
    ("axis", "failures"), [(0, ("HAS_UNRESOLVED_STATICALLY_READ_AXES",)), (1, ())]
)
def test_a_signature_is_withheld_if_an_open_axis_is_read(judge, axis, failures):
    source = (
        f"@tf.function\ndef f(x): return x / x.shape[{axis}]\n"
        "f(tf.ones((2, 3))); f(tf.ones((4, 3)))"
    )
    assert judge(source, infer_signatures=True)["f"].failures == failures


@pytest.mark.parametrize(
    ("spec", "note", "status"),
    [
        ("[None]", "AGREEMENT", 0),
        ("None", "SUPPLIED_BROADER", 0),
        ("[2]", "SUPPLIED_TIGHTER", 1),
        ("[None], tf.int32", "INCOMPARABLE", 1),
    ],
)
def test_a_signature_is_only_compared(judge, spec, note, status):
    source = (
        f"@tf.function(input_signature=[tf.TensorSpec({spec})])\n{F}f(tf.ones(2)); f(tf.ones(3))"
    )
    f = judge(source, infer_signatures=True)["f"]
    assert (f.signature_note, len(f.findings), f.transformation) == (note, status, None)


def test_every_rule_is_explained_and_documented(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "refactoring-rules.md").read_text()
    for rule in RULES.values():
        assert rule.summary.endswith(".") and rule.explanation in explain(rule.name)
        assert f"`{rule.name}`" in manual


@pytest.mark.parametrize(
    ("use", "assumptions"),
    [("tf.stack([w, labels])", ("ASSUMES_MATCHING_DTYPES",)), ("tf.gather(w, labels)", ())],
)
def test_integers_beside_floats_are_a_guess_unless_they_index(judge, use, assumptions):
    f = judge(f"w = tf.ones(2)\ndef f(labels):\n    return {use} + 1\nf(np.arange(2))")["f"]
    assert (f.transformation, f.assumptions) == ("CONVERT_TO_HYBRID", assumptions)
