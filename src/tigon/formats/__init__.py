"""TensorFlow's messages, wire-compatible and without needing TensorFlow.

They are ordinary protocol buffers: `SerializeToString` and `FromString` are the binary form, and
`google.protobuf.text_format` reads and writes the text form. To pass one to TensorFlow, pass bytes.
"""

from tigon.formats.messages import (
    AttrValue,
    FunctionDef,
    FunctionDefLibrary,
    GraphDef,
    NameAttrList,
)
from tigon.formats.transformations import serialize_transformation
from tigon.formats.wire import FormatError

__all__ = [
    "AttrValue",
    "FormatError",
    "FunctionDef",
    "FunctionDefLibrary",
    "GraphDef",
    "NameAttrList",
    "serialize_transformation",
]
