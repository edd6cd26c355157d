"""Python values as rows of arrays, and objects that compiled code knows by their row."""
