"""The cache of compiled code: it spares the work, and never changes an answer."""

import dataclasses
import os
import shutil
import subprocess
import sys
import textwrap
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from platforms.marks import IS_WINDOWS, needs_posix

import tigon as tg
from tigon.backends.native import entry
from tigon.backends.native.runtime.python import process
from tigon.backends.native.toolchain import binding, machine_code, settings
from tigon.backends.native.toolchain.cache import keys, store
from tigon.backends.native.toolchain.target import host_target
from tigon.graph.ir import Function, Node, Value

PASSES, LLVM, NOTHING = {"passes"}, {"llvm"}, set()
KEY, OTHER_KEY = "a" * 64, "b" * 64


@pytest.fixture
def cache(cache_directory, monkeypatch):
    process.the_runtime()  # Its entry would be in whichever test came first.
    monkeypatch.delenv("TIGON_CACHE_MB")
    return cache_directory


@pytest.fixture
def work(cache, monkeypatch):
    """A function that gives the stages of compilation that have run since it was last called."""
    counts = Counter()

    def spy(module, name, stage):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: counts.update([stage]) or original(*args))

    spy(entry, "generate", "passes")
    spy(machine_code, "begin", "llvm")
    return lambda: {stage for stage in list(counts) if counts.pop(stage)}


def entries(directory):
    return sorted(path for path in directory.glob("*.tigon") if path.name != "usage.tigon")


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def staged_collatz():
    return int(tg.function(collatz)(tg.asarray(27)))


def test_the_second_compilation_does_no_work(work):
    assert (staged_collatz(), work()) == (111, PASSES | LLVM)
    assert (staged_collatz(), work()) == (111, NOTHING)


def test_a_function_that_has_moved_keeps_its_machine_code(work):
    assert tg.function(lambda x: x * 3 + 1)(np.float64(2)) == 7
    work()
    assert tg.function(lambda x: x * 3 + 1)(np.float64(2)) == 7
    assert work() == PASSES


TABLE, OTHER_TABLE = np.random.default_rng(0).random((2, 1000))
SQUARE = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize(
    ("make", "variants"),
    [
        (lambda k: lambda x: x * k, [2.0, 3.0]),
        (lambda k: lambda x: 1 / (x * k), [0.0, -0.0]),
        (lambda op: lambda x: op(x), [tg.floor, tg.negative]),
        (lambda axis: lambda x: x.sum(axis=axis), [0, 1]),
        (lambda dtype: lambda x: tg.astype(x * 30, tg.int64).astype(dtype), [tg.int8, tg.uint8]),
        (lambda swap: lambda x: (x.T - x) if swap else (x - x.T), [False, True]),
        (lambda rows: lambda x: x[0, 1] * tg.asarray(rows), [tuple(TABLE), tuple(OTHER_TABLE)]),
    ],
)
def test_functions_on_one_line_that_differ_a_little(cache, make, variants):
    for variant in variants * 2:
        expected = make(variant)(tg.asarray(SQUARE + 1)).numpy()
        got = tg.function(make(variant))(SQUARE + 1).numpy()
        np.testing.assert_array_equal(got, expected, strict=True)


def test_the_fingerprint_knows_every_field_of_the_ir():
    """A new one must go into `fingerprint.py`, or functions that differ in it collide."""
    fields = {kind: {f.name for f in dataclasses.fields(kind)} for kind in (Value, Node, Function)}
    assert fields[Value] == {"type", "producer"}
    traced = {"primitive", "inputs", "attrs", "outputs", "location", "device"}
    assert fields[Node] == traced | {"notes"}  # Only the passes after the fingerprint write those.
    described = {"name", "params", "nodes", "results"}
    assert fields[Function] == described | {"param_types", "result_types", "defined", "derived"}


def test_a_changed_custom_gradient_is_seen(work):
    def slope(k):
        @tg.custom_gradient
        def same(x):
            return x + 0, lambda g: g * k

        def halve(x):
            while x > 1:
                x = same(x) / 2
            return x

        return tg.function(tg.grad(halve))(np.float64(3))

    assert [slope(k) for k in (2.0, 4.0, 2.0)] == [1, 4, 1]


def test_a_redefined_op_is_seen(cache):
    for kernel in (np.sin, np.cos):
        op = tg.define_op("redefined_for_the_cache", kernel, lambda x: x)
        assert tg.function(lambda x, op=op: op(x))(np.float64(1)) == kernel(1.0)


def test_errors_from_cached_code(work):
    class Refused(Exception):
        pass

    for code, stages in [(1, PASSES | LLVM), (2, NOTHING)]:

        def pick(x, i, code=code):
            if i == 99:
                raise Refused(code)
            return x[i]

        staged = tg.function(pick)
        with pytest.raises(Refused) as refused:
            staged(TABLE, np.int64(99))
        assert refused.value.args == (code,)
        with pytest.raises(IndexError, match=r"1234.*1000") as outside:
            staged(TABLE, np.int64(1234))
        assert "return x[i]" in outside.value.__notes__[0]
        assert work() == stages


def test_host_calls_from_cached_code(work, capsys):
    for word, stages in [("first", PASSES | LLVM), ("second", NOTHING)]:

        def smallest(x, word=word):
            print(word, x[0])
            return tg.sort(x)[0]

        staged = tg.function(smallest)
        assert staged(TABLE) == TABLE.min()
        assert capsys.readouterr().out.startswith(word)
        assert "calls into Python: effect at test_cache.py" in staged.explain()
        assert work() == stages


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def replace_by_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


def replace_by_a_link(path):
    path.symlink_to(path.rename(path.with_suffix(".moved")))


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        lambda path: os.truncate(path, 100),
        lambda path: os.truncate(path, 0),
        pytest.param(lambda path: path.chmod(0o620), marks=needs_posix),
        pytest.param(lambda path: path.chmod(0o602), marks=needs_posix),
        Path.unlink,
        pytest.param(replace_by_a_pipe, marks=needs_posix),
        pytest.param(replace_by_a_link, marks=needs_posix),
    ],
)
def test_a_damaged_or_exposed_entry_is_rebuilt(cache, work, damage):
    staged_collatz()
    work()
    function_entry, module_entry = sorted(
        entries(cache), key=lambda p: b'["' not in p.read_bytes()[:42]
    )
    for path, stages in [(module_entry, PASSES | LLVM), (function_entry, PASSES)]:
        damage(path)
        assert (staged_collatz(), work()) == (111, stages)
        assert (staged_collatz(), work()) == (111, NOTHING)


def test_an_entry_is_good_only_under_its_own_name(cache):
    store.write(KEY, [b"code", b""])
    shutil.copy(cache / f"{KEY}.tigon", cache / f"{OTHER_KEY}.tigon")
    assert (store.read(KEY), store.read(OTHER_KEY)) == ([b"code", b""], None)


@needs_posix
def test_the_cache_is_private_whatever_the_umask(cache):
    before = os.umask(0)
    try:
        staged_collatz()
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in [cache, *cache.iterdir()]} == {0o700, 0o600}


@pytest.mark.parametrize("mode", [0o770, 0o1777])
@needs_posix
def test_a_directory_that_others_can_write_is_not_used(cache, work, mode):
    staged_collatz()
    work()
    cache.chmod(mode)
    with pytest.warns(RuntimeWarning, match="another user could write") as warned:
        assert (staged_collatz(), work()) == (111, PASSES | LLVM)
        assert not store.write(KEY, [b"code"])
    assert len(warned) == 1


@pytest.mark.skipif(IS_WINDOWS or os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_is_not_used(cache):
    store.write(KEY, [b"code"])
    os.chown(cache / f"{KEY}.tigon", 12345, -1)
    assert store.read(KEY) is None


def test_a_cache_that_cannot_be_made_only_costs_time(work, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TIGON_CACHE_DIR", str(tmp_path / "file" / "cache"))
    for _ in range(2):
        assert (staged_collatz(), work()) == (111, PASSES | LLVM)


def test_a_failed_write_leaves_nothing_behind(cache, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("no space left on device")

    monkeypatch.setattr(os, "replace", full_disk)
    assert staged_collatz() == 111
    assert not entries(cache)


def test_switched_off(cache, work, monkeypatch):
    staged_collatz()
    work()
    monkeypatch.setenv("TIGON_CACHE_MB", "0")
    assert (staged_collatz(), work()) == (111, PASSES | LLVM)
    shutil.rmtree(cache)
    staged_collatz()
    assert not cache.exists()


@pytest.mark.parametrize("text", ["-1", "1.5", "1G", "off"])
def test_a_bad_size_is_refused(monkeypatch, text):
    monkeypatch.setenv("TIGON_CACHE_MB", text)
    with pytest.raises(ValueError, match="TIGON_CACHE_MB must be a whole number"):
        staged_collatz()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other places")
def test_the_default_directory(monkeypatch, tmp_path):
    monkeypatch.delenv("TIGON_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert settings.cache_directory() == str(tmp_path / "tigon")


def test_trimming_keeps_what_is_used_and_what_is_not_ours(cache, monkeypatch):
    monkeypatch.setenv("TIGON_CACHE_MB", "1")
    store.write(KEY, [b"favourite"])
    (cache / "thesis.tigon").write_text("mine")
    for n in range(60):
        assert store.write(f"{n:064x}", [bytes(50_000)])
        os.utime(cache / f"{n:064x}.tigon", (n, n))
        os.utime(cache / f"{KEY}.tigon", (0, 0))
        assert store.read(KEY)
        assert sum(path.stat().st_size for path in cache.iterdir()) <= 1 << 20
        if n == 30:
            (cache / "usage.tigon").unlink()
    assert store.read(f"{59:064x}") and not store.read(f"{0:064x}")
    assert (cache / "thesis.tigon").read_text() == "mine"
    assert not store.write(OTHER_KEY, [bytes(2 << 20)])


def test_racing_writers_and_trims_never_show_half_an_entry(cache, monkeypatch):
    monkeypatch.setenv("TIGON_CACHE_MB", "1")

    def write_and_read(n):
        key, parts = f"{n % 20:064x}", [bytes([n % 20]) * 100_000]
        return store.write(key, parts), store.read(key) in (parts, None)

    with ThreadPoolExecutor(4) as pool:
        assert all(is_whole for _, is_whole in pool.map(write_and_read, range(200)))
    assert sum(path.stat().st_size for path in cache.iterdir()) <= 1 << 20


def test_what_is_written_during_a_trim_is_trimmed_too(cache, monkeypatch):
    monkeypatch.setenv("TIGON_CACHE_MB", "1")
    trim = store._trim

    def trim_while_others_write(*args):
        monkeypatch.setattr(store, "_trim", trim)
        left = trim(*args)
        (cache / "usage.tigon").write_bytes(bytes(1))  # One writer has only got this far.
        for n in range(100, 105):
            assert store.write(f"{n:064x}", [bytes(100_000)])
        return left

    for n in range(10):
        store.write(f"{n:064x}", [bytes(100_000)])
    monkeypatch.setattr(store, "_trim", trim_while_others_write)
    store.write(KEY, [bytes(100_000)])
    assert store.read(f"{104:064x}")
    assert sum(path.stat().st_size for path in cache.iterdir()) <= 1 << 20


def test_keys_depend_on_the_target(cache, monkeypatch):
    host = host_target()
    changes = [{}, {"cpu": "other"}, {"features": frozenset({"other"})}, {"l2_bytes": 1 << 20}]
    found = {keys.key("module", "", host._replace(**change)) for change in changes}
    monkeypatch.setattr(binding, "VERSIONS", ("0.1", 1))
    assert len(found | {keys.key("module", "", host)}) == 5


PROGRAM = """
    import sys
    import numpy as np
    import tigon as tg
    {before}
    table = tuple(np.arange(2000.0))
    print(tg.function(lambda x: (tg.asarray(table) * x).sum() + 1)(np.float64(2)).numpy())
    print("tigon.backends.native.pipeline" in sys.modules)
"""


def start(before="", **environment):
    command = [sys.executable, "-c", textwrap.dedent(PROGRAM).format(before=before)]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def outcome(child):
    """The answer, and whether the passes were needed."""
    answer, compiled = child.communicate(timeout=120)[0].split()
    return float(answer), compiled == "True"


def test_processes_race_and_a_later_one_compiles_nothing(cache):
    assert [outcome(child)[0] for child in [start(), start(), start()]] == [3998001] * 3
    assert len(entries(cache)) == 3  # The runtime, the module and the function.
    without_llvm = "import tigon.backends.native.toolchain.machine_code as m; m.begin = None"
    assert outcome(start(without_llvm)) == (3998001, False)


def test_a_change_to_tigon_is_seen(cache, tmp_path):
    ignored = shutil.ignore_patterns("refactor", "__pycache__")
    copy = shutil.copytree(Path(tg.__file__).parent, tmp_path / "tigon", ignore=ignored)
    time.sleep(0.05)
    assert outcome(start(PYTHONPATH=str(tmp_path))) == (3998001, True)
    before = entries(cache)
    # This process runs the old code, and must not file what it makes under the new.
    edit = f"with open({str(copy / 'ops' / 'checks.py')!r}, 'a') as file: file.write('#')"
    assert outcome(start(edit, PYTHONPATH=str(tmp_path))) == (3998001, True)
    assert entries(cache) == before
    assert outcome(start(PYTHONPATH=str(tmp_path))) == (3998001, True)
