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
    manual = (pytestconfig.rootpath / "docs/reference/refactoring-rules.md").read_text()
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


TAPE_STEP = """\
w, optimizer = tf.Variable(1.0), tf.keras.optimizers.Adam()
def f(x):
    for _ in {}:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * x)
        optimizer.apply_gradients([(tape.gradient(loss, w), w)])
f(tf.ones(2))
"""


@pytest.mark.parametrize(
    ("source", "is_long"),
    [
        (TAPE_STEP.format("range(3)"), False),
        (TAPE_STEP.format("range(100)"), True),
        (TAPE_STEP.format("range(0, 100, 50)"), False),
        (TAPE_STEP.format("enumerate(range(int(input())))").replace("int(input())", "2**k"), True),
        (TAPE_STEP.format("range(len([w] * 2))"), False),
        ("def f(x): return [x * i for i in range(99)]\nf(tf.ones(2))", True),
        ("def f(x):\n    for i in range(99): pass\n" + WORK + "f(tf.ones(2))", False),
    ],
)
def test_a_long_python_loop_is_a_guess(judge, source, is_long):
    f = judge("k = 7\n" + source)["f"]
    assert (f.transformation, "ASSUMES_SHORT_LOOPS" in f.assumptions) == (
        "CONVERT_TO_HYBRID",
        is_long,
    )


@pytest.mark.parametrize(
    ("use", "varies"),
    [
        ("for s in [list(range(n)) for n in range(9)]: f(tf.constant(s))", True),
        ("for s in [[1.0], [1.0, 2.0]]: f(tf.constant(s))", True),
        ("for s in ['a b', 'c']: f(tf.constant([len(word) for word in s.split()]))", True),
        ("x = tf.ones([1])\nfor _ in range(9): x = tf.concat([x, f(x)], 0)", True),
        ("seen = []\nfor i in range(9):\n    seen.append(i)\n    f(np.array(seen))", True),
        ("for i in range(9): f(tf.constant([i * k for k in range(4)]))", False),
        (
            "rows = []\nfor i in range(9): rows.append(i)\nx = np.array(rows)\nfor _ in rows: f(x)",
            False,
        ),
    ],
)
def test_shapes_that_vary_are_a_guess(judge, use, varies):
    assert ("ASSUMES_FEW_TRACES" in judge(F + use)["f"].assumptions) == varies


@pytest.mark.parametrize(
    ("use", "is_sure"),
    [
        ("for n in range(99): f(x, n)", True),
        ("for n in range(99):\n    rate = 0.9**n\n    f(x, rate)", True),
        (
            "n = 1\nfor _ in range(3):\n    for _ in range(9):\n        n += 1\n        f(x, n)",
            True,
        ),
        ("for n in range(3):\n    for _ in range(99): f(x, 0.5**n)", False),
        ("for _ in range(99):\n    for n in range(3): f(x, n)", False),
        ("for n in range(99): f(x, n % 2)", False),
        ("for n in range(99): f(x, 20 if n < 50 else 21)", False),
    ],
)
def test_a_removal_is_sure_only_if_each_call_passes_a_new_value(judge, use, is_sure):
    f = judge("@tf.function\ndef f(x, n): return x * n + 1\nx = tf.ones(2)\n" + use)["f"]
    assert (f.transformation, f.assumptions) == (
        "CONVERT_TO_EAGER",
        () if is_sure else ("ASSUMES_MANY_TRACES",),
    )


def test_a_guess_claims_nothing_and_covers_nothing(judge):
    found = judge(F + "def g(x): return f(x), tf.random.normal([2])\ng(tf.ones(2))")
    assert found["g"].assumptions == ("ASSUMES_ANY_RANDOM_STREAM",)
    assert "nothing would" not in found["g"].findings[0].message
    assert (found["f"].transformation, found["f"].assumptions) == ("CONVERT_TO_HYBRID", ())


@pytest.mark.parametrize(
    ("source", "rules"),
    [
        (F + "for _ in range(9): tf.function(f)(tf.ones(2))", ["STAGES_AT_EVERY_CALL"]),
        (
            "def f(x): return tf.function(lambda: x + 1)()\nfor _ in range(9): f(tf.ones(2))",
            ["STAGES_AT_EVERY_CALL"],
        ),
        (
            F + "for _ in range(2):\n    g = tf.function(f)\n    for _ in range(9): g(tf.ones(2))",
            [],
        ),
        (
            "w = tf.ones(2)\n@tf.function\ndef f(x): return w - x\nf(np.ones(2))",
            ["HAS_CONFLICTING_EAGER_DTYPE_COERCIONS"],
        ),
        ("w = tf.ones(2)\n@tf.function\ndef f(x): return w - x\nf(np.ones(2, 'float32'))", []),
        (
            "@tf.function\ndef f(x):\n    a = tf.TensorArray(tf.float32, 1)\n    a.write(0, x)\n"
            "    return a.stack()\nf(tf.ones(2))",
            ["DROPS_TENSOR_ARRAY_WRITE"],
        ),
        (
            "for k in range(3):\n    @tf.function\n    def f(x): return tf.tanh(x) * k\n"
            "    for _ in range(9): f(tf.ones(2))",
            [],
        ),
    ],
)
def test_findings_on_what_is_staged(judge, source, rules):
    f = judge(source)["f"]
    assert [finding.rule for finding in f.findings if finding.rule != f.transformation] == rules


def test_a_leaked_tensor_is_not_staged_over(judge):
    source = """
        @tf.function
        def leak(a):
            global x
            x = a + 1
        def f(b): return tf.square(b + x)
        leak(tf.ones(2))
        f(tf.ones(2))
    """
    assert judge(source)["f"].failures == ("READS_LEAKED_TENSOR",)


def test_an_update_is_not_staged_inside_a_replica(judge):
    source = """
        w = tf.Variable(1.0)
        def f(x): w.assign_add(x * 2)
        def replica(x): print(f(x))
        tf.distribute.MirroredStrategy().run(replica, (tf.ones(()),))
    """
    assert judge(source)["f"].failures == ("RUNS_IN_REPLICA",)


@pytest.mark.parametrize(
    ("name", "text", "version"),
    [
        ("requirements.txt", "numpy\ntensorflow==2.9.3\n", 2),
        ("requirements.txt", "tensorflow>=2.4\n# tensorflow==2.9\ntensorflow-addons<0.18\n", 3),
        ("requirements-gpu.txt", "TensorFlow[and-cuda] ~= 2.15.0 ; os_name == 'posix'", 2),
        ("requirements.txt", "tensorflow~=2.15", 3),
        ("requirements.txt", "tensorflow\nkeras<3", 2),
        ("setup.cfg", "[options]\ninstall_requires =\n    tensorflow >= 2.8, < 2.9\n", 2),
        ("setup.py", "REQUIRES = ['tensorflow-cpu>=2.6,<2.12', 'numpy<2']", 2),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntensorflow = "~2.12"', 2),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntensorflow = "^2.12"', 3),
        ("environment.yml", "dependencies:\n  - tensorflow=2.10\n", 2),
        ("pyproject.toml", "[tool.tigon]\nkeras-version = 2", 2),
        (
            "pyproject.toml",
            '[project]\ndependencies = ["keras<3"]\n[tool.tigon]\nkeras-version = 3',
            3,
        ),
    ],
)
def test_the_rules_of_keras_3_are_kept_off_keras_2(judge, tmp_path, name, text, version):
    (tmp_path / name).write_text(text)
    f = judge("def f(v): return v[0] * v[0] + 1\nf(tf.keras.layers.Dense(2).weights)")["f"]
    assert f.failures == (("TAKES_KERAS_VARIABLES",) if version == 3 else ())
