import textwrap

import pytest

from tigon.refactor import check

HEADER = "import numpy as np\nimport tensorflow as tf\n"


@pytest.fixture
def judge(tmp_path):
    """Check a program given as text, and return its functions by name."""

    def run(main, infer_signatures=False, header=HEADER, **other_files):
        for name, text in {"main": main, **other_files}.items():
            path = tmp_path / (name + ".py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(header + textwrap.dedent(text))
        return {f.function: f for f in check(tmp_path, infer_signatures).functions}

    return run
