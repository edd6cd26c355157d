# A verdict depends on the whole program, so these hooks check the project, not the changed files.
- id: tigon-check
  name: tigon check
  description: Report where @tf.function is safe and pays, and where it makes a program wrong.
  entry: tigon check
  language: python
  types_or: [python, jupyter]
  pass_filenames: false

- id: tigon-fix
  name: tigon fix
  description: Add, remove and reconfigure @tf.function where that is safe and pays.
  entry: tigon fix
  language: python
  types_or: [python, jupyter]
  pass_filenames: false
