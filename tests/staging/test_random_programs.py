import runpy

import numpy as np
import pytest
from random_programs import random_program
from support import assert_close, one_by_one

import tigon as tg


@pytest.mark.parametrize("seed", [*range(24), 115, 134])
def test_staged_equals_eager(tmp_path, seed):
    path = tmp_path / f"program{seed}.py"
    path.write_text(random_program(seed))
    main, rng = runpy.run_path(path)["main"], np.random.default_rng(seed)
    columns = [*rng.uniform(-1.5, 1.5, (2, 6)), rng.integers(0, 6, 6), rng.normal(size=(6, 3))]
    f = [main, tg.value_and_grad(main, (0, 3))][seed % 2]
    backend = "native" if seed % 5 == 0 else "numpy"
    expected = one_by_one(f, *columns)
    assert_close(one_by_one(tg.function(f, backend=backend), *columns), expected, 1e-8, 1e-10)
    assert_close(tg.batch(f, backend=backend)(*columns), expected, 1e-8, 1e-10)
