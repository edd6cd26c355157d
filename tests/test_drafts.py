"""A writer that is killed leaves a draft, and the next one removes it."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from tigon import _drafts

PRELUDE = """
import os, sys, tigon as tg
folder = sys.argv[1]
f = tg.function(lambda x: x + 1).get_concrete_function(tg.asarray(1.0))
"""
WRITERS = {
    "save": "tg.save(f, f'{folder}/f.tigon')",
    "saved model": "tg.export_saved_model(f, folder)",
    "checkpoint": "from tigon import tf; tf.train.Checkpoint(v=tf.Variable(1)).save(folder+'/c')",
    "cache": "from tigon.backends.native.toolchain.cache import store; store.write('0' * 64, [])",
    "fix": (
        "import pathlib; from tigon.refactor.source.files import replace_bytes;"
        "path = pathlib.Path(folder, 'a.py'); path.write_text('a'); replace_bytes(path, b'a', b'b')"
    ),
}


def drafts(folder):
    return [path for path in folder.iterdir() if path.name.startswith(".")]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_killed_writers_draft_is_removed(tmp_path, monkeypatch, writer):
    tmp_path.chmod(0o700)
    monkeypatch.setenv("TIGON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TIGON_CACHE_MB", raising=False)
    kill = "os.replace = lambda *args, **options: os.kill(os.getpid(), 9)\n"
    files = 2 if writer == "checkpoint" else 1  # It has an index and a shard.
    for trap, status, left in ((kill, -9, files), ("", 0, 0)):
        done = subprocess.run([sys.executable, "-Bc", PRELUDE + trap + WRITERS[writer], tmp_path])
        assert (done.returncode, len(drafts(tmp_path))) == (status, left)


def test_a_running_writers_draft_stays_however_old(tmp_path):
    with _drafts.replacing(tmp_path / "slow") as slow:
        os.utime(slow.name, (0, 0))
        with _drafts.replacing(tmp_path / "quick") as quick:
            quick.write(b"quick")
        slow.write(b"slow")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "slow": "slow",
        "quick": "quick",
    }


def test_a_draft_that_is_removed_before_it_is_locked(tmp_path, monkeypatch):
    def late(file, operation):
        monkeypatch.undo()
        _drafts.remove_abandoned(tmp_path)
        fcntl.flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", late)
    with _drafts.replacing(tmp_path / "a") as file:
        file.write(b"a")
    assert (tmp_path / "a").read_text() == "a"


@pytest.mark.parametrize("has_locks", [True, False])
def test_where_a_lock_proves_nothing_only_old_drafts_go(tmp_path, monkeypatch, has_locks):
    def unsupported(*args):
        raise OSError(errno.ENOLCK, "no locks")

    host = "0" * 8 if has_locks else _drafts._this_host()
    old, new = (tmp_path / f".tigon-{host}-{digit * 16}.draft" for digit in "01")
    other = tmp_path / ".notes.draft"
    for path in (old, new, other):
        path.touch()
    os.utime(old, (0, 0))
    os.utime(other, (0, 0))
    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", unsupported)
    with _drafts.replacing(tmp_path / "a"):
        pass
    assert set(drafts(tmp_path)) == {new, other}


def test_an_error_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), _drafts.replacing(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
