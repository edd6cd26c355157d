"""The protocol buffers that TensorFlow's files are made of, declared without TensorFlow.

They live in a descriptor pool of their own, so both libraries can be loaded in one process.
A field is `name:type=number`, where a type may be `T[]` or `map<K,V>`, and `|group` puts it in a
oneof. Fields that are not declared here survive a round trip through the binary form.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

INIT_SIGNATURE = "__saved_model_init_op"
"""The key of the `SignatureDef` that names what to run once a SavedModel is loaded."""

_MESSAGES = {
    "AttrValue": """list:AttrValue.ListValue=1|value s:bytes=2|value i:int64=3|value
        f:float=4|value b:bool=5|value type:DataType=6|value shape:TensorShapeProto=7|value
        tensor:TensorProto=8|value placeholder:string=9|value func:NameAttrList=10|value""",
    "AttrValue.ListValue": """s:bytes[]=2 i:int64[]=3 f:float[]=4 b:bool[]=5 type:DataType[]=6
        shape:TensorShapeProto[]=7 tensor:TensorProto[]=8 func:NameAttrList[]=9""",
    "NameAttrList": "name:string=1 attr:map<string,AttrValue>=2",
    "TensorShapeProto": "dim:TensorShapeProto.Dim[]=2 unknown_rank:bool=3",
    "TensorShapeProto.Dim": "size:int64=1 name:string=2",
    "TensorProto": """dtype:DataType=1 tensor_shape:TensorShapeProto=2 version_number:int32=3
        tensor_content:bytes=4 float_val:float[]=5 double_val:double[]=6 int_val:int32[]=7
        string_val:bytes[]=8 scomplex_val:float[]=9 int64_val:int64[]=10 bool_val:bool[]=11
        dcomplex_val:double[]=12 half_val:int32[]=13 uint32_val:uint32[]=16
        uint64_val:uint64[]=17 float8_val:bytes=18""",
    "DtypeAndShape": "dtype:DataType=1 shape:TensorShapeProto=2",
    "FullTypeDef": "type_id:FullTypeId=1 args:FullTypeDef[]=2 s:string=3|attr i:int64=4|attr",
    "NodeDef": """name:string=1 op:string=2 input:string[]=3 device:string=4
        attr:map<string,AttrValue>=5 experimental_debug_info:NodeDef.ExperimentalDebugInfo=6
        experimental_type:FullTypeDef=7""",
    "NodeDef.ExperimentalDebugInfo": """original_node_names:string[]=1
        original_func_names:string[]=2""",
    "OpDef": """name:string=1 input_arg:OpDef.ArgDef[]=2 output_arg:OpDef.ArgDef[]=3
        attr:OpDef.AttrDef[]=4 summary:string=5 description:string=6 is_aggregate:bool=16
        is_stateful:bool=17 is_commutative:bool=18 allows_uninitialized_input:bool=19
        control_output:string[]=20 is_distributed_communication:bool=21""",
    "OpDef.ArgDef": """name:string=1 description:string=2 type:DataType=3 type_attr:string=4
        number_attr:string=5 type_list_attr:string=6 handle_data:DtypeAndShape[]=7 is_ref:bool=16
        experimental_full_type:FullTypeDef=17""",
    "OpDef.AttrDef": """name:string=1 type:string=2 default_value:AttrValue=3 description:string=4
        has_minimum:bool=5 minimum:int64=6 allowed_values:AttrValue=7""",
    "FunctionDef": """signature:OpDef=1 node_def:NodeDef[]=3 ret:map<string,string>=4
        attr:map<string,AttrValue>=5 control_ret:map<string,string>=6
        arg_attr:map<uint32,FunctionDef.ArgAttrs>=7 resource_arg_unique_id:map<uint32,uint32>=8""",
    "FunctionDef.ArgAttrs": "attr:map<string,AttrValue>=1",
    "GradientDef": "function_name:string=1 gradient_func:string=2",
    "RegisteredGradient": "gradient_func:string=1 registered_op_type:string=2",
    "FunctionDefLibrary": """function:FunctionDef[]=1 gradient:GradientDef[]=2
        registered_gradients:RegisteredGradient[]=3""",
    "VersionDef": "producer:int32=1 min_consumer:int32=2 bad_consumers:int32[]=3",
    "GraphDebugInfo": """files:string[]=1 traces:map<string,GraphDebugInfo.StackTrace>=2
        frames_by_id:map<fixed64,GraphDebugInfo.FileLineCol>=4
        name_to_trace_id:map<string,fixed64>=5
        traces_by_id:map<fixed64,GraphDebugInfo.StackTrace>=6""",
    "GraphDebugInfo.FileLineCol": """file_index:int32=1 line:int32=2 col:int32=3 func:string=4
        code:string=5""",
    "GraphDebugInfo.StackTrace": """file_line_cols:GraphDebugInfo.FileLineCol[]=1
        frame_id:fixed64[]=2""",
    "GraphDef": """node:NodeDef[]=1 library:FunctionDefLibrary=2 version:int32=3
        versions:VersionDef=4 debug_info:GraphDebugInfo=5""",
    "TensorInfo": "name:string=1 dtype:DataType=2 tensor_shape:TensorShapeProto=3",
    "SignatureDef": """inputs:map<string,TensorInfo>=1 outputs:map<string,TensorInfo>=2
        method_name:string=3""",
    "MetaGraphDef": """meta_info_def:MetaGraphDef.MetaInfoDef=1 graph_def:GraphDef=2
        saver_def:SaverDef=3 signature_def:map<string,SignatureDef>=5
        object_graph_def:SavedObjectGraph=7""",
    "SaverDef": """filename_tensor_name:string=1 save_tensor_name:string=2 restore_op_name:string=3
        version:CheckpointFormatVersion=7""",
    "MetaGraphDef.MetaInfoDef": "tags:string[]=4",
    "BundleHeaderProto": "num_shards:int32=1 endianness:Endianness=2 version:VersionDef=3",
    "BundleEntryProto": """dtype:DataType=1 shape:TensorShapeProto=2 shard_id:int32=3
        offset:int64=4 size:int64=5 crc32c:fixed32=6""",
    "CheckpointState": """model_checkpoint_path:string=1 all_model_checkpoint_paths:string[]=2
        all_model_checkpoint_timestamps:double[]=3 last_preserved_timestamp:double=4""",
    "TrackableObjectGraph": "nodes:TrackableObjectGraph.TrackableObject[]=1",
    "TrackableObjectGraph.TrackableObject": """
        children:TrackableObjectGraph.TrackableObject.ObjectReference[]=1
        attributes:TrackableObjectGraph.TrackableObject.SerializedTensor[]=2""",
    "TrackableObjectGraph.TrackableObject.ObjectReference": "node_id:int32=1 local_name:string=2",
    "TrackableObjectGraph.TrackableObject.SerializedTensor": """name:string=1 full_name:string=2
        checkpoint_key:string=3""",
    "SavedObjectGraph": """nodes:SavedObject[]=1
        concrete_functions:map<string,SavedConcreteFunction>=2""",
    "SavedObject": """children:TrackableObjectGraph.TrackableObject.ObjectReference[]=1
        user_object:SavedUserObject=4|kind function:SavedFunction=6|kind
        variable:SavedVariable=7|kind bare_concrete_function:SavedBareConcreteFunction=8|kind
        constant:SavedConstant=9|kind captured_tensor:CapturedTensor=12|kind""",
    "CapturedTensor": "name:string=1 concrete_function:string=2",
    "SavedUserObject": "identifier:string=1 version:VersionDef=2",
    "SavedFunction": "concrete_functions:string[]=1 function_spec:FunctionSpec=2",
    "SavedConcreteFunction": """bound_inputs:int32[]=2
        canonicalized_input_signature:StructuredValue=3 output_signature:StructuredValue=4""",
    "SavedBareConcreteFunction": """concrete_function_name:string=1 argument_keywords:string[]=2
        allowed_positional_arguments:int64=3 function_spec:FunctionSpec=4""",
    "SavedConstant": "operation:string=1",
    "SavedVariable": "dtype:DataType=1 shape:TensorShapeProto=2 trainable:bool=3 name:string=6",
    "FunctionSpec": """fullargspec:StructuredValue=1 is_method:bool=2
        input_signature:StructuredValue=5""",
    "StructuredValue": """none_value:NoneValue=1|kind float64_value:double=11|kind
        int64_value:sint64=12|kind string_value:string=13|kind bool_value:bool=14|kind
        tensor_dtype_value:DataType=32|kind tensor_spec_value:TensorSpecProto=33|kind
        list_value:ListValue=51|kind tuple_value:TupleValue=52|kind dict_value:DictValue=53|kind
        named_tuple_value:NamedTupleValue=54|kind""",
    "NoneValue": "",
    "ListValue": "values:StructuredValue[]=1",
    "TupleValue": "values:StructuredValue[]=1",
    "DictValue": "fields:map<string,StructuredValue>=1",
    "PairValue": "key:string=1 value:StructuredValue=2",
    "NamedTupleValue": "name:string=1 values:PairValue[]=2",
    "TensorSpecProto": "name:string=1 shape:TensorShapeProto=2 dtype:DataType=3",
    "BytesList": "value:bytes[]=1",
    "FloatList": "value:float[]=1",
    "Int64List": "value:int64[]=1",
    "Feature": """bytes_list:BytesList=1|kind float_list:FloatList=2|kind
        int64_list:Int64List=3|kind""",
    "Features": "feature:map<string,Feature>=1",
    "FeatureList": "feature:Feature[]=1",
    "FeatureLists": "feature_list:map<string,FeatureList>=1",
    "Example": "features:Features=1",
    "SequenceExample": "context:Features=1 feature_lists:FeatureLists=2",
    "Event": "wall_time:double=1 step:int64=2 file_version:string=3|what summary:Summary=5|what",
    "Summary": "value:Summary.Value[]=1",
    "Summary.Value": "tag:string=1 tensor:TensorProto=8|value metadata:SummaryMetadata=9",
    "SummaryMetadata": "plugin_data:SummaryMetadata.PluginData=1 summary_description:string=3",
    "SummaryMetadata.PluginData": "plugin_name:string=1",
    "SavedModel": "saved_model_schema_version:int64=1 meta_graphs:MetaGraphDef[]=2",
}

_DATA_TYPES = """INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8
    QUINT8 QINT32 BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64
    FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2
    UINT2 FLOAT4_E2M1FN"""
# Each run of names is numbered from its key.
_FULL_TYPES = {
    0: "UNSET VAR ANY PRODUCT NAMED",
    20: "FOR_EACH",
    100: "CALLABLE",
    200: """BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 HALF FLOAT DOUBLE COMPLEX64
        COMPLEX128 STRING BFLOAT16""",
    1000: "TENSOR ARRAY OPTIONAL LITERAL ENCODED SHAPE_TENSOR",
    10102: "DATASET RAGGED ITERATOR",
    10202: "MUTEX_LOCK LEGACY_VARIANT",
}

DATA_TYPES = {f"DT_{name}": number for number, name in enumerate(_DATA_TYPES.split())}
_ENUMS = {
    "CheckpointFormatVersion": {"LEGACY": 0, "V1": 1, "V2": 2},
    "Endianness": {"LITTLE": 0, "BIG": 1},
    "DataType": {**DATA_TYPES, **{f"{k}_REF": n + 100 for k, n in DATA_TYPES.items() if n}},
    "FullTypeId": {
        f"TFT_{name}": number
        for start, names in _FULL_TYPES.items()
        for number, name in enumerate(names.split(), start)
    },
}

_Field = descriptor_pb2.FieldDescriptorProto
_FIELD = re.compile(r"(\w+):(?:map<(\w+),)?([\w.]+)>?(\[\])?=(\d+)(?:\|(\w+))?")


def _add_field(message: Any, name: str, type: str, number: int, repeated: bool = False) -> Any:
    label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if type[0].islower():
        field.type = _Field.Type.Value(f"TYPE_{type.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if type in _ENUMS else _Field.TYPE_MESSAGE
        field.type_name = f".tensorflow.{type}"
    return field


def _declare(message: Any, path: str, maps: bool) -> None:
    for name, key, type, repeated, number, group in _FIELD.findall(_MESSAGES[path]):
        if key:
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = maps
            _add_field(entry, "key", key, 1)
            _add_field(entry, "value", type, 2)
            type = f"{path}.{entry.name}"
        field = _add_field(message, name, type, int(number), bool(key or repeated))
        if group:
            if not message.oneof_decl:
                message.oneof_decl.add(name=group)
            field.oneof_index = 0


@functools.cache
def _pool(maps: bool) -> Any:
    """Without `maps`, each is a list of its entries, which is the same in the binary form."""
    file = descriptor_pb2.FileDescriptorProto(
        name="tigon/tensorflow.proto", package="tensorflow", syntax="proto3"
    )
    for name, values in _ENUMS.items():
        enum = file.enum_type.add(name=name)
        for key, number in values.items():
            enum.value.add(name=key, number=number)
    declared: dict[str, Any] = {}
    for path in _MESSAGES:
        outer, _, name = path.rpartition(".")
        siblings = declared[outer].nested_type if outer else file.message_type
        declared[path] = siblings.add(name=name)
        _declare(declared[path], path, maps)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def message_class(name: str, maps: bool = True) -> Any:
    return message_factory.GetMessageClass(_pool(maps).FindMessageTypeByName(f"tensorflow.{name}"))


def _documented(name: str, doc: str) -> Any:
    message = message_class(name)
    message.__doc__ = doc
    return message


def is_message(value: Any, name: str) -> bool:
    """Whether it is a message of this name, of our class or of TensorFlow's own."""
    return getattr(getattr(value, "DESCRIPTOR", None), "full_name", "") == f"tensorflow.{name}"


AttrValue = _documented("AttrValue", "The value of one attribute of an op.")
NameAttrList = _documented("NameAttrList", "The name of a function or op, with attributes.")
FunctionDef = _documented("FunctionDef", "A function: its signature, nodes and results.")
FunctionDefLibrary = _documented("FunctionDefLibrary", "Functions, which may call each other.")
GraphDef = _documented("GraphDef", "Nodes, and the library of the functions that they call.")
SavedModel = _documented("SavedModel", "What `saved_model.pb` holds.")
