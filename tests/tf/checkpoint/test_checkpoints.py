"""`tf.train`: round trips, and files that are damaged, foreign or half written."""

import collections
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow
from tf.version_1_state import plain_objects

import tigon.tf as tf
from tigon.formats import bundles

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
    assert tf.train.list_variables(path) == tensorflow.train.list_variables(path)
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
        patch.setattr(bundles, "write_table", lambda table: 1 / 0)
        checkpoint.write(path)
    checkpoint.restore(path)
    assert (int(x), len(list(tmp_path.iterdir()))) == (1, 2)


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


directions = pytest.mark.parametrize(
    ("writer", "reader"), [(tf, tensorflow), (tensorflow, tf), (tf, tf)], ids=["out", "in", "own"]
)
Point = collections.namedtuple("Point", "x y")
DTYPES = "bool int8 uint8 int16 int32 uint32 int64 float32 float64 complex64 complex128"


def assortment(tf, scale):
    """A module, and its variables."""
    values = [np.arange(6).reshape(2, 3) * scale, np.ones([0, 2]), np.arange(300_001) * scale]
    values += [np.array([0, scale], dtype) for dtype in DTYPES.split()]
    variables, net = list(map(tf.Variable, values)), tf.Module()
    first, second, third, *rest = variables
    net._private, net.point = first, Point(second, {"a/b.c": [third], "é": first})
    net.inner = tf.train.Checkpoint(rest=rest, cycle=net)
    return net, variables


@directions
def test_each_library_restores_what_the_other_saved(writer, reader, tmp_path):
    (saved, expected), (net, variables) = assortment(writer, 1), assortment(reader, 0)
    path = writer.train.Checkpoint(net=saved).save(str(tmp_path / "c"))
    assert reader.train.latest_checkpoint(tmp_path) == path
    reader.train.Checkpoint(net=net).restore(path).assert_consumed()
    for variable, original in zip(variables, expected, strict=True):
        np.testing.assert_array_equal(variable.numpy(), original.numpy(), strict=True)
    names = tensorflow.train.list_variables(path)
    assert tf.train.list_variables(path) == names
    for name, _ in names:
        ours, theirs = (library.train.load_variable(path, name) for library in (tf, tensorflow))
        np.testing.assert_array_equal(ours, theirs, strict=True)


@directions
def test_the_attributes_of_a_root_are_the_checkpoints_own(writer, reader, tmp_path):
    def module(tf, value):
        root = tf.Module()
        root.v = tf.Variable(value)
        return root

    path = writer.train.Checkpoint(module(writer, 3), w=writer.Variable(4)).save(f"{tmp_path}/c")
    v, w, root = reader.Variable(0), reader.Variable(0), module(reader, 0)
    reader.train.Checkpoint(v=v, w=w).restore(path).assert_consumed()
    reader.train.Checkpoint(root).restore(path).assert_existing_objects_matched().expect_partial()
    assert (int(v), int(w), int(root.v)) == (3, 4, 3)


@directions
def test_a_manager_takes_over_from_the_other_librarys(writer, reader, tmp_path):
    for library in (writer, reader):
        checkpoint = library.train.Checkpoint(x=(x := library.Variable(0)))
        manager = library.train.CheckpointManager(checkpoint, str(tmp_path), 2)
        manager.restore_or_initialize()
        for _ in range(2):
            x.assign_add(1)
            manager.save()
    assert int(x) == 4
    assert {path.name[:6] for path in tmp_path.glob("ckpt*")} == {"ckpt-3", "ckpt-4"}


def test_a_manager_goes_on_from_version_1_and_deletes_only_its_own(tmp_path):
    shutil.copytree(VERSION_1, folder := tmp_path / "old")
    checkpoint = tf.train.Checkpoint(**plain_objects(scale=0))
    manager = tf.train.CheckpointManager(checkpoint, folder, 1)
    manager.restore_or_initialize()
    assert int(tf.train.load_variable(manager.save(), "step")) == 7
    assert tf.train.latest_checkpoint(folder) == str(folder / "ckpt-2")
    assert not list(folder.glob("ckpt-1*"))
    elsewhere = checkpoint.write(tmp_path / "kept")
    (folder / "checkpoint").write_text('model_checkpoint_path: "../kept"')
    tf.train.CheckpointManager(checkpoint, folder, 1).save()
    assert int(tf.train.load_variable(elsewhere, "step")) == 7


def test_what_only_tensorflow_can_read_is_named(tmp_path):
    rows = iter(tensorflow.data.Dataset.range(3))
    half = tensorflow.Variable(1.0, dtype=tensorflow.float16)
    saved = tensorflow.train.Checkpoint(rows=rows, half=half, x=tensorflow.Variable(1))
    path, x = saved.write(str(tmp_path / "c")), tf.Variable(0)
    with pytest.raises(ValueError, match="`half` is float32"):
        tf.train.Checkpoint(half=tf.Variable(0.0), x=x).restore(path)
    assert int(x) == 0
    with pytest.warns(RuntimeWarning, match="`rows` is not restored"):
        tf.train.Checkpoint(rows=iter(tf.data.Dataset.range(3)), x=x).restore(path)
    assert int(x) == 1


def test_any_damage_is_refused_and_assigns_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1), b=tf.Variable([2.0])).write(tmp_path / "c")
    for file in list(tmp_path.iterdir()):
        good = file.read_bytes()
        flipped = [good[:n] + bytes([good[n] ^ 4]) + good[n + 1 :] for n in range(len(good))]
        for data in [*flipped, *[good[:n] for n in range(0, len(good), 7)]]:
            file.write_bytes(data)
            a, b = tf.Variable(0), tf.Variable([0.0])
            try:
                tf.train.Checkpoint(a=a, b=b).restore(path)
                assert (int(a), b.tolist()) == (1, [2]), "only padding may change unnoticed"
            except tf.errors.DataLossError:
                assert (int(a), b.tolist()) == (0, [0])
        file.write_bytes(good)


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
