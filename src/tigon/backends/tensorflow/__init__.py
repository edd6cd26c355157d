"""IR as a graph of TensorFlow's standard ops. Only `executable` needs TensorFlow itself."""
