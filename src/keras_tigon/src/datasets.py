"""Keras's datasets of image files, as `tigon.tf.data` datasets."""

from __future__ import annotations

from typing import Any

from keras.src.utils import dataset_utils, image_utils

from tigon import tf


def image_dataset(
    image_paths: list[str],
    image_size: tuple[int, int],
    num_channels: int,
    labels: Any,
    label_mode: str | None,
    num_classes: int,
    interpolation: str,
    data_format: str,
    crop_to_aspect_ratio: bool,
    pad_to_aspect_ratio: bool,
    shuffle: bool,
    shuffle_buffer_size: int | None,
    seed: int | None,
) -> tf.data.Dataset:
    """Keras's own sets the shapes of tensors, and imports its back end for TensorFlow."""
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("give `crop_to_aspect_ratio` or `pad_to_aspect_ratio`, and not both")

    def load(path: Any, *label: Any) -> Any:
        x = tf.io.decode_image(tf.io.read_file(path), num_channels, expand_animations=False)
        if crop_to_aspect_ratio:
            x = image_utils.smart_resize(x, image_size, interpolation, "channels_last")
        elif pad_to_aspect_ratio:
            x = tf.image.resize_with_pad(x, *image_size, interpolation)
        else:
            x = tf.image.resize(x, image_size, interpolation)
        x = tf.transpose(x, (2, 0, 1)) if data_format == "channels_first" else x
        return (x, *label) if label else x

    rows = tf.data.Dataset.from_tensor_slices(image_paths)
    if label_mode:
        targets = dataset_utils.labels_to_dataset_tf(labels, label_mode, num_classes)
        rows = tf.data.Dataset.zip(rows, targets)
    rows = rows.shuffle(shuffle_buffer_size or 1024, seed) if shuffle else rows
    return rows.map(load, tf.data.AUTOTUNE)
