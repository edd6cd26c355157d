"""Damaged checkpoints and names of devices are read or refused."""

import collections
import json
import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
from mutating import damaged_bytes, damaged_data, damaged_text, trials

import tigon as tg
from tigon import tf
from tigon.formats.crc32c import _bytewise, crc32c
from tigon.formats.sorted_tables import read_table, write_table
from tigon.tf._checkpoint import files


def test_checkpoints_whose_checksums_are_right(tmp_path):
    variables = [tf.Variable(np.ones((2, 3))), {"flag": tf.Variable([True])}]
    prefix = tf.train.Checkpoint(state=variables).save(tmp_path / "ckpt")
    index, listing = Path(f"{prefix}.index"), tmp_path / "checkpoint"
    table, text, counts = read_table(index.read_bytes()), listing.read_text(), collections.Counter()
    for seed in trials(300):
        rng, entries = random.Random(seed), dict(table)
        listing.write_text(text if seed % 4 else damaged_text(text, rng), errors="replace")
        key = rng.choice(sorted(entries))
        entries[key] = damaged_bytes(entries[key], rng)
        index.write_bytes(write_table(entries if seed % 4 else table))
        try:
            files.read(tf.train.latest_checkpoint(tmp_path))
            counts["read"] += bool(tf.train.list_variables(tmp_path))
        except (tf.errors.DataLossError, tf.errors.NotFoundError):
            counts["refused"] += 1
    assert counts["read"] > 5 and counts["refused"] > 50


def test_checksums():
    assert crc32c(b"123456789") == 0xE3069283
    data = random.Random(0).randbytes(2**18 + 1031)
    for length in (1023, 1024, 1027, 5000, len(data)):
        assert crc32c(data[:length]) == _bytewise(2**32 - 1, data[:length]) ^ (2**32 - 1)


def test_checkpoints_of_version_1(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "tf" / "version_1", tmp_path, dirs_exist_ok=True)
    path, index = tmp_path / "ckpt-1.tigon-checkpoint", tmp_path / "checkpoints.json"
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
