"""One pass of a `tf.data` pipeline over 256 JPEG files of about 500 x 375, with augmentation.

Each is decoded, resized to 256 x 256, cropped at random to 224 x 224, flipped, and changed in
brightness, contrast and saturation. The libraries draw other numbers, so what is checked is that
each image's mean colour is near the original's, and has moved by about as much as it should.
"""

import io
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.workloads import Target

COUNT, BATCH, BRIGHTNESS = 256, 32, 0.1


def photos(count, size):
    """Smooth random images, each about a colour of its own."""
    from PIL import Image

    rng = np.random.default_rng(0)
    for _ in range(count):
        coarse = rng.integers(90, 160, 3) + rng.integers(-40, 40, (24, 32, 3))
        yield Image.fromarray(coarse.astype(np.uint8)).resize(size(rng), Image.Resampling.BICUBIC)


def inputs():
    files = []
    for photo in photos(COUNT, lambda rng: (rng.integers(450, 550), rng.integers(330, 420))):
        photo.save(file := io.BytesIO(), "JPEG", quality=90)
        files.append(file.getvalue())
    return files


def reference(files):
    from PIL import Image

    return np.array([np.mean(Image.open(io.BytesIO(file)), (0, 1)) / 255 for file in files])


def agrees(got, expected):
    moved = got - expected
    return abs(moved).max() < 2 * BRIGHTNESS and BRIGHTNESS / 3 < moved.std() < BRIGHTNESS


def augmented(tf, image, side):
    image = tf.image.random_flip_left_right(tf.image.random_crop(image, [side, side, 3]))
    image = tf.image.random_brightness(image / 255, BRIGHTNESS)
    image = tf.image.random_saturation(tf.image.random_contrast(image, 0.8, 1.2), 0.8, 1.2)
    return tf.clip_by_value(image, 0, 1)


def one_pass(tf, data, batch):
    """A call that gives each image's mean colour, from a sample of its pixels."""
    batches = data.batch(batch).prefetch(tf.data.AUTOTUNE)

    def colours(images):
        step = images.shape[1] // 8
        return images[:, ::step, ::step].mean((1, 2))

    return lambda: np.concatenate([colours(images) for images in batches.as_numpy_iterator()])


def pipeline(tf, files):
    folder = tempfile.TemporaryDirectory()
    for number, file in enumerate(files):
        Path(folder.name, f"{number:04}.jpg").write_bytes(file)

    def load(path):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return augmented(tf, tf.image.resize(image, [256, 256]), 224)

    paths = tf.data.Dataset.list_files(f"{folder.name}/*.jpg", shuffle=False)
    call = one_pass(tf, paths.map(load, tf.data.AUTOTUNE), BATCH)
    call.folder = folder  # It is deleted with the call.
    return call


def peers(make):
    def tigon(inputs):
        import tigon.tf

        return make(tigon.tf, inputs)

    def tf(inputs):
        import tensorflow

        return make(tensorflow, inputs)

    return {"tigon": tigon, "tf": tf}


PEERS = peers(pipeline)
TARGETS = [Target(1, "tf")]
