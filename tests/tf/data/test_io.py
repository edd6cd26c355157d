"""`tf.io` and the datasets of files, against TensorFlow's; and what they do with bad files."""

import codecs
import gzip
import io
import random
import struct
import subprocess
import sys
import zlib

import numpy as np
import PIL.Image
import PIL.PngImagePlugin
import pytest
import tensorflow
from tf.comparing import assert_alike, assert_both_raise, both, cases, plain

import tigon.tf
from tigon.tf._io import files

ours = tigon.tf
_y, _x = np.mgrid[:21, :30]
PIXELS = np.stack([_x * 8, _y * 12, _x * _y % 256, 255 - _x * 5], -1).astype(np.uint8)


def encoded(mode, kind, **options):
    image = PIL.Image.fromarray(PIXELS)
    image = image.convert("RGB").convert(mode) if mode in ("P", "CMYK") else image.convert(mode)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_gamma():
    (info := PIL.PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 45455))
    return encoded("RGB", "PNG", pnginfo=info)


FRAMES = {"save_all": True, "append_images": [PIL.Image.fromarray(PIXELS[::-1, :, :3])]}
IMAGES = {
    **{f"png {mode}": encoded(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    "png clear": encoded("P", "PNG", transparency=3),
    "png gamma": with_gamma(),
    "png wide": tensorflow.io.encode_png(PIXELS[..., :1].astype(np.uint16) * 250).numpy(),
    **{f"jpeg {mode}": encoded(mode, "JPEG") for mode in ("L", "RGB", "CMYK")},
    **{f"jpeg {n}": encoded("RGB", "JPEG", subsampling=n, progressive=True) for n in (0, 1)},
    "gif": encoded("P", "GIF"),
    "gif clear": encoded("P", "GIF", transparency=3),
    "gif frames": encoded("RGB", "GIF", **FRAMES),
    **{f"bmp {mode}": encoded(mode, "BMP") for mode in ("L", "RGB")},
    **{f"webp {mode}": encoded(mode, "WEBP", lossless=True) for mode in ("RGB", "RGBA")},
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_has_tensorflows_pixels(name):
    calls = [f"decode_image(data, {n}, expand_animations=False)" for n in (0, 1, 3, 4)]
    calls += ["decode_image(data)", "decode_png(data)", "decode_jpeg(data, 3)"]
    calls += [f"decode_image(data, dtype=tf.{dtype})" for dtype in ("uint16", "float32")]
    if name.startswith("jpeg"):
        calls += [f"decode_jpeg(data, ratio={n})" for n in (2, 4, 8)]
        calls += ["decode_jpeg(data, dct_method='INTEGER_ACCURATE')", "extract_jpeg_shape(data)"]
        calls += ["decode_jpeg(data, fancy_upscaling=False)", "is_jpeg(data)"]
    if name.startswith("gif"):
        calls += ["decode_gif(data)"]
    compared = 0
    for call in calls:
        try:
            expected = eval(f"tf.io.{call}", {"tf": tensorflow, "data": IMAGES[name]}).numpy()
        except tensorflow.errors.InvalidArgumentError:
            continue
        found = eval(f"tf.io.{call}", {"tf": ours, "data": IMAGES[name]}).numpy()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), call
        np.testing.assert_allclose(found, expected, 1e-6, err_msg=call)
        compared += 1
    assert compared >= 3


@pytest.mark.parametrize(
    "call",
    [
        *[f"encode_png(PIXELS[..., :{n}])" for n in (1, 2, 3, 4)],
        "encode_png(PIXELS[None], 9)[0]",
        "encode_jpeg(PIXELS[..., :1])",
        "encode_jpeg(PIXELS[..., :3], quality=60, chroma_downsampling=False)",
        "encode_jpeg(PIXELS[..., :3], progressive=True, optimize_size=True)",
    ],
)
def test_an_encoded_image_decodes_as_tensorflows_does(call):
    assert_alike(f"decode(tf.io.{call}.numpy())", decode=tensorflow.io.decode_image, PIXELS=PIXELS)


def example(tf, **features):
    def feature(values):
        kind = {bytes: "Bytes", float: "Float", int: "Int64"}[type(values[0] if values else 0)]
        listed = getattr(tf.train, f"{kind}List")(value=values)
        return tf.train.Feature(**{f"{kind.lower()}_list": listed})

    message = tf.train.Features(feature={key: feature(x) for key, x in features.items()})
    return tf.train.Example(features=message)


def sequence(tf):
    message = tf.train.SequenceExample(context=example(tf, n=[3]).features)
    for step in ([1, 2], [3, 4], [5, 6]):
        message.feature_lists.feature_list["x"].feature.add().int64_list.value.extend(step)
    return message.SerializeToString()


NAMES = {
    "E": [
        example(tensorflow, n=[1, 2], x=[0.1], s=[b"a\0"]).SerializeToString(),
        example(tensorflow, n=[3, -4], s=[b"b", b"c"], e=[]).SerializeToString(),
    ],
    "example": example,
    "sequence": sequence,
    "PIXELS": PIXELS,
}


@cases("""
example(tf, n=[1, -2]).SerializeToString(), str(example(tf, x=[0.5])), sequence(tf)
tf.train.Example.FromString(E[0]).features.feature["s"].WhichOneof("kind")
tf.io.parse_example(E, {"n": tf.io.FixedLenFeature([2, 1], tf.int64)})
tf.io.parse_example(E,
    {"x": tf.io.FixedLenFeature((), tf.float32, 7), "s": tf.io.VarLenFeature(tf.string)})
tf.io.parse_example(E, {"s": tf.io.FixedLenSequenceFeature([], tf.string, True, "-")})
tf.io.parse_example(E,
    {"t": tf.io.RaggedFeature(tf.string, "s"), "e": tf.io.RaggedFeature(tf.int64)})
tf.io.parse_single_example(E[0],
    {"s": tf.io.FixedLenFeature([], tf.string), "n": tf.io.VarLenFeature(tf.int64)})
tf.io.parse_single_example(E[1], {"q": tf.io.FixedLenFeature([2], tf.string, ["a", "b"])})
tf.io.parse_single_example(E[1], {"n": tf.io.FixedLenSequenceFeature([1], tf.int64, True)})
tf.io.parse_single_example(E[1],
    {"s": tf.io.RaggedFeature(tf.string), "x": tf.io.VarLenFeature(tf.float32)})
tf.io.parse_single_sequence_example(sequence(tf), {"n": tf.io.FixedLenFeature([], tf.int64)})
tf.io.parse_single_sequence_example(sequence(tf), None,
    {"x": tf.io.FixedLenSequenceFeature([2], tf.int64)})
tf.io.parse_single_sequence_example(sequence(tf), None, {"x": tf.io.VarLenFeature(tf.int64)})
[tf.io.serialize_tensor(x) for x in (1.5, [[1, 2]], [True], ["a", ""], PIXELS, np.zeros([0, 2]))]
[tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype) for x in map(tf.constant,
    (2j, [["a"]], PIXELS))]
tf.io.decode_raw(["abcd", "efgh"], tf.uint16), tf.io.decode_raw("abcd", tf.int32, False)
tf.io.decode_raw(["a", "bcd"], tf.uint8, fixed_length=2), tf.io.decode_raw("", tf.float32)
tf.io.encode_base64([b"\\xff\\xfe", b""]), tf.io.encode_base64("a", True),
    tf.io.decode_base64("__4")
tf.io.decode_csv(['1,"a,""b",2.5', ",é,"], [7, "", [1.0]]),
    tf.io.decode_csv("a;?", ["", 3], ";", True, "?")
tf.io.decode_csv('"a",b,3', [[""], tf.constant([], tf.int64)], use_quote_delim=False,
    select_cols=[0, 2])
tf.image.adjust_jpeg_quality(PIXELS[..., :3], 40), tf.image.rot90(PIXELS, tf.constant(3))
tf.function(lambda k: tf.image.rot90(PIXELS, k))(tf.constant(1)), tf.image.rot90(PIXELS, -2)
tf.image.crop_and_resize(PIXELS[None], [[0, 0, 1, 1], [0.5, 1.25, 0, 0.25]], [0, 0], [5, 3])
tf.image.crop_and_resize(PIXELS[None], [[0.1, 0, 0.9, 2]], [0], [1, 4], "nearest", 7)
""")
def test_value(code):
    assert_alike(code, **NAMES)


@cases("""
tf.io.parse_single_example(b"no example", {"n": tf.io.VarLenFeature(tf.int64)})
tf.io.parse_single_example(E[1], {"x": tf.io.FixedLenFeature([], tf.float32)})
tf.io.parse_single_example(E[1], {"n": tf.io.FixedLenFeature([3], tf.int64)})
tf.io.parse_single_example(E[1], {"n": tf.io.FixedLenFeature([2], tf.float32)})
tf.io.parse_single_example(E[1], {"e": tf.io.FixedLenFeature([], tf.int64, 1)})
tf.io.parse_tensor(b"no tensor", tf.float32)
tf.io.parse_tensor(tf.io.serialize_tensor(1), tf.float32)
tf.io.decode_raw("abc", tf.int16)
tf.io.decode_raw(["a", "bc"], tf.uint8)
tf.io.decode_base64("!!")
tf.io.decode_csv("1,2", [0])
tf.io.decode_csv("1,", [0, []])
tf.io.decode_csv("1.5", [0])
tf.io.decode_csv('"a', [""])
tf.io.decode_image(b"")
tf.io.decode_jpeg(b"<html>")
tf.io.read_file("/no/such/file")
tf.io.gfile.GFile("/no/such/file").read()
tf.io.gfile.listdir("/no/such/folder")
tf.data.Dataset.list_files("/no/such/*")
list(tf.data.TextLineDataset("/no/such/file"))
""")
def test_error(code):
    assert_both_raise(code, **NAMES)


@pytest.mark.parametrize("name", [n for n in ours.image.__all__ if n.startswith("stateless")])
def test_a_stateless_op_depends_on_its_seed_alone(name):
    by_kind = {"crop": [(5, 5, 3)], "quality": [20, 90], "hue": [0.4], "brightness": [0.4]}
    args = [] if "flip" in name else by_kind.get(name.rpartition("_")[2], [0.5, 1.5])

    def draws():
        op = getattr(ours.image, name)
        return [op(PIXELS[..., :3], *args, (1, n)).numpy().tobytes() for n in range(8)]

    assert draws() == draws() and len(set(draws())) > 1


def test_gfile(tmp_path):
    def steps(tf):
        gfile, root = tf.io.gfile, tmp_path / "root"
        gfile.makedirs(root / "a" / "b")
        with gfile.GFile(root / "a" / "x.txt", "w") as file:
            file.write("é\r\n")
            file.write(b"two")
        tf.io.write_file(str(root / "new" / ".hidden"), "h")
        gfile.copy(root / "a" / "x.txt", root / "y")
        with pytest.raises(tf.errors.AlreadyExistsError):
            gfile.rename(root / "y", root / "a" / "x.txt")
        seen = [list(gfile.GFile(root / "y")), gfile.GFile(root / "y", "rb").read(3)]
        seen += [sorted(gfile.glob(f"{root}/*/*")), tf.io.matching_files(f"{root}/[^y]*")]
        seen += [sorted(gfile.listdir(root)), gfile.stat(root / "y").length, gfile.isdir(root)]
        seen += [sorted((top, sorted(names)) for top, _, names in gfile.walk(str(root)))]
        seen += [tf.data.Dataset.list_files(f"{root}/*/*", shuffle=False), gfile.join("a", "b")]
        gfile.remove(root / "y")
        gfile.rmtree(root)
        return [*seen, gfile.exists(root)]

    assert_alike(steps)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@both
def test_each_reads_the_records_that_either_writes(tf, compression, tmp_path):
    paths = [str(tmp_path / name) for name in "ab"]
    records = [b"", b"\0a\0", random.Random(0).randbytes(50_000)]
    for path, some in zip(paths, (records, [b"last"]), strict=True):
        with tf.io.TFRecordWriter(path, compression) as writer:
            for record in some:
                writer.write(record)
    assert list(ours.data.TFRecordDataset(paths[0], compression).as_numpy_iterator()) == records
    assert_alike(lambda tf: tf.data.TFRecordDataset(paths, compression).batch(3))
    assert_alike(lambda tf: tf.data.TFRecordDataset(paths, compression, num_parallel_reads=2))


def test_lines(tmp_path):
    text = "one\r\n\ntw\ro \xe9\nlast".encode()
    for name, data in {"a": text, "b": gzip.compress(text), "c": zlib.compress(text)}.items():
        (tmp_path / name).write_bytes(data)

    def datasets(tf):
        Lines, (a, b, c) = tf.data.TextLineDataset, (str(tmp_path / name) for name in "abc")
        names = tf.data.Dataset.from_tensor_slices([a, a])
        fixed = tf.data.FixedLengthRecordDataset(a, 4, 2, 4)
        return Lines(b, "GZIP"), Lines([c], "ZLIB"), Lines(names), names.interleave(Lines, 2), fixed

    assert_alike(datasets)


TABLE = b"""id,name,fare,big,none\r\n1,"Doe, ""J""\nr",7.25,3000000000,\r
2,NA,,4,\r\n3,\xc3\xa9,1e3,5,\r\n"""


@cases("""
CsvDataset(path, [tf.int32, tf.string, 0.5, tf.int64, "-"], header=True)
CsvDataset([path, path], ["?", [0.0]], header=True, na_value="NA", select_cols=[1, 2]).batch(4)
CsvDataset(path, ["", "", "", ""], exclude_cols=[1])
make_csv_dataset(path, 2, num_epochs=1, shuffle=False)
make_csv_dataset(path, 2, label_name="id", select_columns=["fare", "id"], shuffle=False).take(3)
make_csv_dataset(path, 3, list("abcde"), [0.0, tf.string, "x", 0.0, 5], num_epochs=2, shuffle=False)
make_csv_dataset(path, 3, list("abcde"), header=False, na_value="NA", num_epochs=2, shuffle=False)
""")
def test_csv(code, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(TABLE)
    assert_alike(f"tf.data.experimental.{code}", path=str(path))


def read_csv(path):
    return ours.data.experimental.make_csv_dataset(path, 9, num_epochs=1, shuffle=False)


@pytest.mark.parametrize(
    "data",
    [codecs.BOM_UTF8 + b"a,b\n1,x\n", b"a,b\r1,x\r", b"\na,b\n\n1,x\n\n", b'"a","b"\n"1","x"'],
)
def test_a_csv_as_spreadsheets_save_it(data, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(data)
    assert plain(list(read_csv(path))) == [{"a": ("int32", [1], [1]), "b": ("string", [1], [b"x"])}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"a;b\n1;2\n", "';' parts the fields"),
        (b"Title\na,b\n1,2\n", "line 2: expected 1 fields, got 2"),
        (b"a,a\n1,2\n", "more than one column named 'a'"),
        (b'a,b\n1,"x\n', "line 2: unexpected end"),
        (b"a,b\n" + b"1,2\n" * 100 + b"1,x\n", "line 102: field 1 is no int32: b'x'"),
        ("a,b\n".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"a,b\n", mtime=0), "compression_type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_csv_is_refused_by_name(data, message, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(data)
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        list(read_csv(path))


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_damaged_records_are_refused_by_name(compression, tmp_path):
    """After a change to any byte, or a cut at any, no wrong record comes out."""
    path, records = tmp_path / "some.tfrecord", [b"first", b"second"]
    with ours.io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    whole, refused = path.read_bytes(), 0
    flipped = [whole[:n] + bytes([whole[n] ^ 4]) + whole[n + 1 :] for n in range(len(whole))]
    for data in [*flipped, *[whole[:n] for n in range(1, len(whole))]]:
        path.write_bytes(data)
        found = []
        try:
            found.extend(ours.data.TFRecordDataset(path, compression).as_numpy_iterator())
        except ours.errors.DataLossError as error:
            refused += "some.tfrecord" in str(error)
        assert found == records[: len(found)]
    assert refused >= 2 * len(whole) - 12  # Not a cut between records, nor gzip's date.


def test_the_limits(tmp_path, monkeypatch):
    with ours.io.TFRecordWriter(path := tmp_path / "long") as writer:
        writer.write(b"x" * 101)
    monkeypatch.setattr(files, "MAX_RECORD_BYTES", 100)
    for kind in (ours.data.TFRecordDataset, ours.data.TextLineDataset):
        with pytest.raises(ours.errors.DataLossError, match=r"long has .*100"):
            list(kind(path))
    jpeg, bmp = IMAGES["jpeg L"], IMAGES["bmp RGB"]
    size = jpeg.index(b"\xff\xc0") + 5
    huge = jpeg[:size] + b"\xf0\0\xf0\0" + jpeg[size + 4 :], bmp[:18] + b"\0\0\1\0" * 2 + bmp[26:]
    for data in huge:
        with pytest.raises(ours.errors.InvalidArgumentError, match="over the limit"):
            ours.io.decode_image(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    "name", ["png RGB", "png P", "jpeg RGB", "gif frames", "bmp RGB", "webp RGB"]
)
def test_a_damaged_image_is_refused_by_name(name, tmp_path):
    whole, path, chance = IMAGES[name], tmp_path / "photo", random.Random(0)

    def decoded(data):
        path.write_bytes(data)
        try:
            return ours.io.decode_image(ours.io.read_file(path)).numpy()
        except ours.errors.InvalidArgumentError as error:
            assert str(error).startswith(f"{path}: ")

    expected = decoded(whole)
    assert all(decoded(whole[: len(whole) * n // 7]) is None for n in range(7))
    for place in chance.sample(range(len(whole)), 100):
        found = decoded(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        if found is not None and name.startswith("png"):  # The others have no checksum.
            np.testing.assert_array_equal(found, expected)


def test_a_foreign_record_is_named(tmp_path):
    with ours.io.TFRecordWriter(path := tmp_path / "mixed") as writer:
        writer.write(NAMES["E"][0])
        writer.write(b"something else")
    wanted = {"n": ours.io.FixedLenFeature([2], ours.int64)}
    data = ours.data.TFRecordDataset(path).map(lambda x: ours.io.parse_single_example(x, wanted))
    with pytest.raises(ours.errors.InvalidArgumentError, match=r"mixed, record 1: .* Example"):
        list(data)
    with pytest.raises(NotImplementedError, match="only local files"):
        ours.io.gfile.exists("gs://bucket/file")


def test_summaries(tmp_path):
    summary, step = ours.summary, ours.Variable(3, dtype=ours.int64)
    assert not summary.scalar("nowhere", 1, 0)

    @ours.function
    def log(x):
        with ours.name_scope("train"):
            summary.scalar("loss", x * 2)
        step.assign_add(1)

    with summary.create_file_writer(tmp_path).as_default(step):
        log(ours.constant(0.25))
        log(ours.constant(0.5))
        with summary.record_if(lambda: False):
            log(ours.constant(9.0))
        summary.text("note", "é", 0)
        summary.histogram("weights", [0, 1, 1, 4], buckets=2)
        summary.image("digit", PIXELS[None] / 255.0)
    (path,) = tmp_path.iterdir()
    start, *events = tensorflow.compat.v1.train.summary_iterator(str(path))
    values = [event.summary.value[0] for event in events]
    *found, (width, height, png) = [tensorflow.make_ndarray(x.tensor).tolist() for x in values]
    assert start.file_version == "brain.Event:2"
    assert [(event.step, x.tag) for event, x in zip(events, values, strict=True)] == [
        *[(3, "train/loss"), (4, "train/loss"), (0, "note"), (6, "weights"), (6, "digit")]
    ]
    assert found == [0.5, 1, "é".encode(), [[0, 2, 3], [2, 4, 1]]]
    assert (width, height) == (b"30", b"21") and (
        tensorflow.io.decode_png(png) == PIXELS
    ).numpy().all()


def test_nothing_is_imported_early_and_a_missing_package_is_named():
    script = """
import sys
sys.modules.update(tensorflow=None, simplejpeg=None)
import tigon.tf as tf
assert not [m for m in sys.modules if m.startswith(("tigon.tf._io", "tigon.tf.strings", "PIL"))]
assert tf.io.decode_csv(tf.strings.lower("A,1"), ["", 0]) == ["a", 1]
tf.io.decode_jpeg(b"\\xff\\xd8\\xff")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "run `pip install simplejpeg`" in result.stderr
