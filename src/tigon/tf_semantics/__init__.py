"""The values and gradients of TensorFlow's ops, where they are not simply Tigon's.

Both `tigon.tf` and the reader of GraphDefs call these, with tensors of the right dtypes. The two
raise different classes, so a function that checks values takes the class as `error`.
"""
