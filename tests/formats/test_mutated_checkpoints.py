"""Damaged checkpoints and names of devices are read or refused."""

import collections
import json
import random
import zipfile

import numpy as np
from mutating import damaged_bytes, damaged_data, damaged_text, trials

import tigon as tg
from tigon import tf


def test_checkpoints(tmp_path):
    variables = [tf.Variable(np.ones((2, 3))), {"flag": tf.Variable([True])}]
    tf.train.Checkpoint(state=variables).save(tmp_path / "ckpt")
    (path,), index = tmp_path.glob("*.tigon-checkpoint"), tmp_path / "checkpoints.json"
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    listing, counts = json.loads(index.read_text()), collections.Counter()
    for seed in trials(200):
        rng, kind, parts = random.Random(seed), seed % 4, dict(members)
        index.write_text(json.dumps(damaged_data(listing, rng) if kind == 0 else listing))
        if kind == 1:
            manifest = damaged_data(json.loads(parts["manifest.json"]), rng)
            parts["manifest.json"] = json.dumps(manifest)
        elif kind == 2:
            name = rng.choice(sorted(parts))
            parts[name] = damaged_bytes(parts[name], rng)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in parts.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        if kind == 3:
            path.write_bytes(damaged_bytes(path.read_bytes(), rng))
        try:
            counts["read"] += bool(tf.train.list_variables(tmp_path))
        except (tf.errors.DataLossError, tf.errors.NotFoundError):
            counts["refused"] += 1
    assert counts["read"] > 5 and counts["refused"] > 50


def test_names_of_devices():
    counts = collections.Counter()
    for seed in trials(200):
        name = damaged_text("/job:localhost/replica:0/task:0/device:CPU:0", random.Random(seed))
        try:
            with tg.device(name) as found:
                counts[found] += 1
        except ValueError as error:
            assert f"unknown device {name!r}" in str(error)
            counts["refused"] += 1
    assert counts["CPU:0"] > 2 and counts["refused"] > 50
