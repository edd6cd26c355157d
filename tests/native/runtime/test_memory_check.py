"""`TIGON_CHECK_MEMORY` catches faults that are planted in a kernel, and passes real kernels."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from native.scripts import run_script
from platforms.marks import needs_fork

RAGGED = "test_run_time_dimensions and native and (permute or roll or sum or rows or tensordot)"
PLANTED = """
    import os, resource, signal
    from tigon.backends.native.emit.access import load, store
    from tigon.backends.native.lower.kernels.table import LOWERINGS
    from tigon.backends.native.toolchain.ir_builder import F64, Type
    from tigon.ops.array.gather_scatter import gather_p

    def kernel(frame, node, x, mask, index):
        '''Stands for `x[index]`: it visits that element of the buffer that x[0] chooses.'''
        code, one = frame.code, frame.code.constant(1, Type(F64))
        block, freed = frame.allocate([201], F64), frame.allocate([201], F64)
        frame.release(freed)
        buffer, writes = (load(x.data, Type(F64), n).to(index.dtype) for n in (0, 1))
        data = x.data
        for number, other in enumerate([block.data, code.scratch(8 * 201), freed.data], 1):
            data = buffer.eq(number).select(other, data)
        with code.when(writes.ne(0)):
            store(data, one, index.value)
        value = load(data, Type(F64), index.value)
        frame.release(block)
        return index._replace(value=value)

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    LOWERINGS[gather_p] = kernel
    f = tg.function(lambda x, index: x[index])
    f(np.zeros(201), np.array(0))
    for number, buffer in enumerate(["input", "block", "scratch", "freed"]):
        for writes in (0, 1):
            outcomes = []
            for index in (-1, 0, 200, 201):
                if (child := os.fork()) == 0:
                    x = np.r_[number, writes, np.zeros(199)]
                    os._exit(int(np.isnan(f(x, np.array(index)))))
                code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                outcomes.append({0: "ok", 1: "nan", -signal.SIGABRT: "abort"}.get(code, "fault"))
            print(buffer, ["read", "write"][writes], *outcomes)
    """


@pytest.mark.parametrize("side", ["end", "start"])
@needs_fork
def test_planted_faults_are_caught(tmp_path, side):
    # From the side that has slack to the side that has none.
    expected = {
        "input read": "nan ok ok fault",
        "input write": "fault fault fault fault",
        "block read": "nan nan nan fault",
        "block write": "abort ok ok fault",
        "scratch read": "nan nan nan fault",
        "scratch write": "abort ok ok fault",
        "freed read": "fault fault fault fault",
        "freed write": "fault fault fault fault",
    }
    settings = {"TIGON_CHECK_MEMORY": side, "TIGON_CACHE_MB": "0", "TIGON_NUM_THREADS": "1"}
    lines = map(str.split, run_script(tmp_path, PLANTED, **settings).splitlines())
    step = 1 if side == "end" else -1
    assert {" ".join(line[:2]): " ".join(line[2:][::step]) for line in lines} == expected


@pytest.mark.parametrize(
    ("side", "isa", "sample"),
    [
        ("end", "avx512", ["ops/test_table.py", "-k", RAGGED]),
        ("start", "avx2", ["native/lower/test_matrix.py"]),
    ],
    ids=["ragged and empty shapes", "matrix products"],
)
def test_real_kernels_stay_inside_their_buffers(tmp_path, side, isa, sample):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", f"--basetemp={tmp_path}", *sample],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TIGON_CHECK_MEMORY": side, "TIGON_MAX_ISA": isa},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_bad_setting_is_named(tmp_path):
    script = """
        try:
            tg.function(tg.sin)(np.ones(2))
        except ValueError as error:
            print(error)
        """
    assert "must be end or start" in run_script(tmp_path, script, TIGON_CHECK_MEMORY="yes")
