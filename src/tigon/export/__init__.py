"""Functions as values: the library, saved files, and TensorFlow's files."""
