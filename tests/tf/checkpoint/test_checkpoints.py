"""`tf.train`: round trips, and files that are damaged, foreign or half written."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from tf.version_1_state import plain_objects

import tigon.tf as tf

VERSION_1 = Path(__file__).parents[1] / "version_1"

both = pytest.mark.parametrize("tf", [tf, tensorflow], ids=["tigon", "tensorflow"])


def network(tf, value):
    class Lazy(tf.Module):
        def __call__(self, x):
            if not hasattr(self, "scale"):
                self.scale = tf.Variable(value)
            return x * self.scale

    net = tf.Module()
    net.layers, net.table = [Lazy(), Lazy()], {"a/b": tf.Variable([value, value])}
    net.shared = net.table["a/b"]
    return net


@both
def test_variables_are_restored_now_or_when_they_are_made(tf, tmp_path):
    saved = network(tf, 3.0)
    saved.layers[1](saved.layers[0](1.0))
    checkpoint = tf.train.Checkpoint(net=saved, step=tf.Variable(7))
    assert tf.train.latest_checkpoint(tmp_path) is None
    paths = [checkpoint.save(str(tmp_path / "net")) for _ in range(2)]
    assert tf.train.latest_checkpoint(tmp_path) == paths[1] == str(tmp_path / "net-2")

    net = network(tf, 0.0)
    checkpoint = tf.train.Checkpoint(net=net)
    status = checkpoint.restore(paths[1]).assert_existing_objects_matched()
    assert (net.shared.numpy().tolist(), int(checkpoint.save_counter)) == ([3, 3], 2)
    assert float(tf.function(lambda x: net.layers[1](net.layers[0](x)))(1.0)) == 9
    with pytest.raises(AssertionError, match="step"):
        status.assert_consumed()
    checkpoint.step = tf.Variable(0)
    assert int(checkpoint.step) == 7
    status.assert_consumed()
    net.extra = tf.Variable(0.0)
    with pytest.raises(AssertionError):
        status.assert_existing_objects_matched()


@both
def test_a_manager_keeps_the_newest(tf, tmp_path):
    def manager():
        checkpoint = tf.train.Checkpoint(x=(x := tf.Variable(0)))
        return x, tf.train.CheckpointManager(checkpoint, str(tmp_path), 2)

    for expected in (0, 2):
        x, saver = manager()
        saver.restore_or_initialize()
        assert int(x) == expected
        for _ in range(2):
            x.assign_add(1)
            saver.save()
    assert saver.checkpoints == [str(tmp_path / f"ckpt-{n}") for n in (3, 4)]
    assert {path.name[:6] for path in tmp_path.glob("ckpt*")} == {"ckpt-3", "ckpt-4"}


def test_a_mismatch_assigns_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([1.0])).write(tmp_path / "c")
    assert tf.train.list_variables(path) == [("a", []), ("b", [1]), ("save_counter", [])]
    assert tf.train.load_variable(path, "b").tolist() == [1]
    a = tf.Variable(0.0)
    with pytest.raises(ValueError, match=r"`b` is float32\[2\], but .* float32\[1\]"):
        tf.train.Checkpoint(a=a, b=tf.Variable([0.0, 0.0])).restore(path)
    assert float(a) == 0
    with pytest.raises(ValueError, match="`a` is a tensor"):
        tf.train.Checkpoint(a=tf.constant(1))


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    checkpoint = tf.train.Checkpoint(x=(x := tf.Variable(1)))
    path = checkpoint.write(tmp_path / "c")
    x.assign(2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np.lib.format, "write_array", lambda *args, **options: 1 / 0)
        checkpoint.write(path)
    checkpoint.restore(path)
    assert (int(x), len(list(tmp_path.iterdir()))) == (1, 1)


def archive(version, value):
    """Format 1, spelled out: it must open in every later release."""
    data, member = io.BytesIO(), io.BytesIO()
    np.save(member, value)
    with zipfile.ZipFile(data, "w") as file:
        file.writestr("manifest.json", json.dumps({"version": version, "objects": [{"x": 1}, {}]}))
        file.writestr("1.npy", member.getvalue())
    return data.getvalue()


def test_files_of_this_format_open_and_others_are_refused(tmp_path):
    x, file, good = tf.Variable(0.0), tmp_path / "c.tigon-checkpoint", archive(1, np.float32(5))
    flipped = good.replace(np.float32(5).tobytes(), np.float32(6).tobytes())
    damaged = [b"", good[:-30], flipped, archive(1, np.array([print], object))]
    for data, problem in [*[(data, "damaged") for data in damaged], (archive(2, 0), "newer")]:
        file.write_bytes(data)
        with pytest.raises(tf.errors.DataLossError, match=problem):
            tf.train.Checkpoint(x=x).restore(tmp_path / "c")
    assert float(x) == 0
    file.write_bytes(good)
    tf.train.Checkpoint(x=x).restore(tmp_path / "c")
    assert float(x) == 5


def test_tensorflows_checkpoints_are_not_taken_for_none(tmp_path):
    path = tensorflow.train.Checkpoint(x=tensorflow.Variable(1)).save(str(tmp_path / "c"))
    for attempt in (
        lambda: tf.train.latest_checkpoint(tmp_path),
        lambda: tf.train.list_variables(path),
    ):
        with pytest.raises(tf.errors.NotFoundError, match="TensorFlow wrote"):
            attempt()


def test_whatever_a_reader_raises_is_a_loss_of_data(tmp_path):
    header = b"{'descr': '<i8', 'fortran_order': False, 'shape': (), :\n"
    with zipfile.ZipFile(tmp_path / "a.tigon-checkpoint", "w") as archive:
        archive.writestr("manifest.json", '{"version": 1, "objects": [{"v": 1}, {}]}')
        archive.writestr("1.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(tf.errors.DataLossError, match="damaged"):
        tf.train.list_variables(tmp_path / "a")
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.Checkpoint().restore(tmp_path / ("a" * 5000))
    (tmp_path / "checkpoints.json").write_text('{"version": 1, "checkpoints": "ab"}')
    with pytest.raises(tf.errors.DataLossError, match="no list"):
        tf.train.latest_checkpoint(tmp_path)


def test_checkpoints_that_release_1_wrote_open_whole():
    objects = plain_objects(scale=0)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(**objects), VERSION_1, None)
    manager.checkpoint.restore(manager.latest_checkpoint).assert_consumed()
    net = objects["net"]
    assert [net.layers[0].numpy().tolist(), int(net.layers[1]["a/b"])] == [[1, 2], 3]
    assert [float(net.frozen), net._private.numpy().tolist()] == [4, [True, True]]
    assert [int(objects["step"]), int(next(objects["rows"]))] == [7, 2]
