import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework import attr_value_pb2, tensor_pb2
from tensorflow.core.protobuf import tensor_bundle_pb2  # noqa: F401  (it fills the pool)

from tigon import formats
from tigon.core.dtypes import SUPPORTED
from tigon.formats import messages, tensors


def test_messages_are_byte_equal_to_tensorflows():
    def made(module):
        value = module.AttrValue(i=1)
        return value, module.NameAttrList(name="nal", attr={"av": value})

    for ours, theirs in zip(made(formats), made(attr_value_pb2), strict=True):
        assert ours.SerializeToString() == theirs.SerializeToString()
        assert text_format.MessageToString(ours) == text_format.MessageToString(theirs)


def test_every_declared_field_is_tensorflows():
    theirs = attr_value_pb2.AttrValue.DESCRIPTOR.file.pool

    def form(field):
        enum = field.enum_type and {value.name: value.number for value in field.enum_type.values}
        oneof = field.containing_oneof and field.containing_oneof.name
        return field.number, field.type, field.is_packed, enum, oneof

    for name in messages._MESSAGES:
        ours = messages.message_class(name).DESCRIPTOR
        path = "ResourceHandleProto." * (name == "DtypeAndShape") + name
        other = theirs.FindMessageTypeByName(f"tensorflow.{path}")
        for field in ours.fields:
            count = 4 if name == "TensorInfo" else 5  # Its other encodings are left out.
            assert form(field)[:count] == form(other.fields_by_name[field.name])[:count], name


def test_a_real_graph_survives_both_forms():
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def f(x):
        rows = tf.TensorArray(tf.float32, size=3)
        for i in tf.range(3):
            rows = rows.write(i, x * v if x[0] > 0 else -x)
        return rows.stack()

    theirs = f.get_concrete_function(tf.TensorSpec([None])).graph.as_graph_def()
    binary = formats.GraphDef.FromString(theirs.SerializeToString())
    text = text_format.Parse(text_format.MessageToString(theirs), formats.GraphDef())
    assert len(binary.library.function) >= 4
    for ours in (binary, text):
        assert type(theirs).FromString(ours.SerializeToString()) == theirs
        assert text_format.Parse(text_format.MessageToString(ours), type(theirs)()) == theirs


@pytest.mark.parametrize("dtype", sorted(SUPPORTED, key=str), ids=str)
def test_tensors_go_both_ways(dtype):
    for array in (np.arange(6).reshape(2, 3), np.array(1), np.zeros((0, 2))):
        array = (array * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)
        ours = formats.AttrValue().tensor
        tensors.write_array(ours, array)
        read = tf.make_ndarray(tensor_pb2.TensorProto.FromString(ours.SerializeToString()))
        np.testing.assert_array_equal(read, array, strict=True)
        ours.ParseFromString(tf.make_tensor_proto(array).SerializeToString())
        np.testing.assert_array_equal(tensors.read_array(ours), array, strict=True)


def test_a_tensor_that_repeats_its_last_value_has_a_limit():
    ours = formats.AttrValue().tensor
    ours.ParseFromString(tf.make_tensor_proto([1.0, 2.0], shape=[4]).SerializeToString())
    assert tensors.read_array(ours, 8).tolist() == [1, 2, 2, 2]
    with pytest.raises(ValueError, match="leaves out more than 4 bytes"):
        tensors.read_array(ours, 4)


def test_serialize_transformation():
    text = formats.serialize_transformation("Map", {"on": True, "n": 3, "label": 'a "b"\n'})
    value = attr_value_pb2.AttrValue
    attr = {"on": value(b=True), "n": value(i=3), "label": value(s=b'a "b"\n')}
    assert text == text_format.MessageToString(attr_value_pb2.NameAttrList(name="Map", attr=attr))
    assert formats.serialize_transformation("Map", None) == 'name: "Map"\n'
    for bad in (1.5, None, [1], 2**63):
        with pytest.raises(ValueError, match="the attribute 'rate'"):
            formats.serialize_transformation("Map", {"rate": bad})


def test_formats_load_on_first_use_and_without_tensorflow():
    code = (
        "import sys, tigon; assert 'google.protobuf' not in sys.modules;"
        "tigon.formats.AttrValue(i=1); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
