"""The default thread count keeps to a container's quota. The control groups here are made up."""

import os

import pytest

from tigon.backends.native.toolchain import settings
from tigon.backends.native.toolchain.cpu_quota import cpu_quota


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


CASES = {
    "no limit": ("0::/", {"cpu.max": "max 100000\n"}, None),
    "a container": ("0::/", {"cpu.max": "200000 100000\n"}, 2),
    "rounded up": ("0::/", {"cpu.max": "125000 50000\n"}, 3),
    "less than one": ("0::/", {"cpu.max": "1000 100000\n"}, 1),
    "a parent's limit": (
        "0::/pod/job/step",
        {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"},
        3,
    ),
    "another group's limit": ("0::/mine", {"other/cpu.max": "100000 100000"}, None),
    "version 1": ("4:memory:/\n3:cpu,cpuacct:/job\n0::/", version_1("cpu/job", 400000), 4),
    "version 1, no limit": ("3:cpu:/", version_1("cpu", -1), None),
    "version 1, mounted at its own group": ("3:cpu:/docker/1f", version_1("cpu", 150000), 2),
    "another controller": ("3:cpuset:/job", version_1("cpu/job", 100000), None),
    "nonsense": ("what\n0::/", {"cpu.max": "1 0"}, None),
}


@pytest.mark.parametrize(("groups", "files", "expected"), CASES.values(), ids=CASES)
def test_the_quota(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": f"{groups}\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(str(tmp_path)) == expected


def test_a_system_without_control_groups(tmp_path):
    assert cpu_quota(str(tmp_path)) is None


@pytest.mark.parametrize(
    ("quota", "setting", "expected"), [(None, "", 8), (3, "", 3), (20, "", 8), (3, "5", 5)]
)
def test_the_thread_count(monkeypatch, quota, setting, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(settings, "cpu_quota", lambda: quota)
    monkeypatch.setenv("TIGON_NUM_THREADS", setting)
    assert settings.thread_count() == expected
