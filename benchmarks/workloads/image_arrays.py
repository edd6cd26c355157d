"""One pass of a `tf.data` pipeline over 4,096 images of 32 x 32 in memory, as for CIFAR.

Each is padded to 36 x 36, and then augmented and checked as in `image_files`.
"""

import numpy as np

from benchmarks.workloads import Target, image_files
from benchmarks.workloads.image_files import augmented, one_pass, peers, photos

COUNT, BATCH = 4096, 128
agrees = image_files.agrees


def inputs():
    return np.stack([np.asarray(photo) for photo in photos(COUNT, lambda rng: (32, 32))])


def reference(images):
    return images.mean((1, 2)) / 255


def pipeline(tf, images):
    def augment(image):
        padded = tf.pad(tf.cast(image, tf.float32), [[2, 2], [2, 2], [0, 0]], "REFLECT")
        return augmented(tf, padded, 32)

    data = tf.data.Dataset.from_tensor_slices(images)
    return one_pass(tf, data.map(augment, tf.data.AUTOTUNE), BATCH)


PEERS = peers(pipeline)
TARGETS = [Target(1, "tf")]
