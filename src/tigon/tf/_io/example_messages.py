"""The protocol buffers of `tf.train` that records hold."""

from tigon.formats.messages import message_class

BytesList = message_class("BytesList")
Example = message_class("Example")
Feature = message_class("Feature")
FeatureList = message_class("FeatureList")
FeatureLists = message_class("FeatureLists")
Features = message_class("Features")
FloatList = message_class("FloatList")
Int64List = message_class("Int64List")
SequenceExample = message_class("SequenceExample")
