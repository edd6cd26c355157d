"""Libraries are told from the user's code wherever they lie, and errors name the user's line."""

import copy
import dataclasses
import functools
import heapq
import os
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pytest

import tigon as tg
from tigon.core import authorship

RECORD = {"lib_x-1.dist-info/RECORD": "pkg/__init__.py,,\npkg/sub/mod.py,sha256=0,1\n"}
LAYOUTS = {
    "pip install --target": (RECORD, True),
    "no RECORD": ({"pkg-1.0.dist-info/METADATA": ""}, True),
    "a system's egg-info": ({"other.egg-info/top_level.txt": "pkg\n"}, True),
    "the user's own": ({}, False),
    "the user's own, beside libraries": ({"lib-1.dist-info/RECORD": "pkg/other.py,,\n"}, False),
    "editable": ({"pkg-1.dist-info/RECORD": "__editable__.pkg.pth,,\n"}, False),
    "built in place": (
        {"pkg.egg-info/top_level.txt": "pkg\n", "pkg.egg-info/SOURCES.txt": "setup.py\n"},
        False,
    ),
}


def lay_out(root, files):
    for name, text in {"pkg/__init__.py": "", "pkg/sub/mod.py": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize("way", ["folder", "archive", "link"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_library_is_known_by_its_metadata(tmp_path, layout, way):
    files, expected = LAYOUTS[layout]
    root = lay_out(tmp_path / "root", files)
    if way == "archive":
        root = shutil.make_archive(tmp_path / "bundle", "zip", root)
    elif way == "link":
        (tmp_path / "pkg").symlink_to(root / "pkg")
        root = tmp_path
    assert authorship.is_library(f"{root}/pkg/__init__.py", "pkg") == expected
    assert authorship.is_library(f"{root}/pkg/sub/mod.py", "pkg.sub.mod") == expected


def test_names_and_folders():
    assert authorship.is_library("/nix/store/a/lib/python3.11/site-packages/pkg/a.py", "pkg.a")
    assert authorship.is_library("/checkout/numpy/lib/a.py", "numpy.lib.a")
    assert authorship.is_library(statistics.__file__, "statistics")
    assert not authorship.is_library("/project/statistics.py", "statistics")


def test_numpy_through_pythonpath(tmp_path):
    installed = os.path.dirname(np.__path__[0])
    for name in os.listdir(installed):
        if name.startswith("numpy"):
            (tmp_path / name).symlink_to(os.path.join(installed, name))
    program = (
        "import numpy as np, tigon as tg\n"
        "f = tg.function(lambda x: (x * np.eye(3)).sum(), backend='numpy')\n"
        "print(np.__file__, f(tg.asarray(2.0)).item())"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env={**os.environ, "PYTHONPATH": path}, text=True
    )
    assert printed.split() == [f"{tmp_path}/numpy/__init__.py", "6.0"]


@dataclasses.dataclass(order=True)
class Pair:
    first: object
    second: object


def scipy_call(x):
    from scipy import stats

    return stats.norm(1, 2).cdf(x)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda x: np.polynomial.Polynomial(x), "Polynomial"),
        (lambda x: np.ma.masked_less(x, 0), "masked_less"),
        (lambda x: statistics.median_low([x[0], x[1]]), "median_low"),
        (lambda x: statistics.NormalDist(0, x[1]).inv_cdf(x[1] / 3), "NormalDist"),
        (lambda x: functools.singledispatch(statistics.fmean)(list(x)), "fmean"),
        (scipy_call, "norm(1, 2).cdf"),
    ],
)
def test_a_refusal_names_the_users_line(f, text):
    if f is scipy_call:
        pytest.importorskip("scipy.stats")
    with pytest.raises(tg.StagingError) as caught:
        tg.function(f, backend="numpy")(tg.arange(3.0))
    pointer, line = str(caught.value).splitlines()[1:3]
    assert __file__ in pointer and text in line


def test_a_library_that_has_been_staged_is_still_not_named(monkeypatch):
    monkeypatch.setattr(authorship, "_claimed", {"tigon"})
    with pytest.raises(tg.StagingError, match="test_authorship"):
        tg.function(statistics.NormalDist().inv_cdf, backend="numpy")(tg.asarray(0.3))
    assert "statistics" in authorship._claimed


@pytest.mark.parametrize(
    "f",
    [
        lambda x: heapq.nsmallest(2, [x[2], x[0], x[1]]),
        lambda x: copy.copy(Pair(x[0], 1)) < Pair(x[1], 2),
        statistics.fmean,
    ],
)
def test_library_code_that_can_be_staged_is_not_refused(f):
    assert tg.function(f, backend="numpy")(tg.arange(3.0)) == f(tg.arange(3.0))


def test_an_error_from_compiled_code_names_the_users_line():
    def f(x):
        if x > 0:
            return x * statistics.mean([])
        return x

    with pytest.raises(statistics.StatisticsError) as caught:
        tg.function(f, backend="numpy")(tg.asarray(1.0))
    assert "return x * statistics.mean([])" in "".join(caught.value.__notes__)
