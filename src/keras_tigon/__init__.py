"""The Keras 3 back end. Keras imports `keras_tigon.src` when its back end is "tigon".

Set `KERAS_BACKEND=tigon` and `KERAS_ALLOW_UNOFFICIAL_BACKEND=1` before importing Keras, or use
`tigon.tf.keras` or `tigon run`. Nothing in this package is for users to import.
"""
