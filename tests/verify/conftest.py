import textwrap
from pathlib import Path

import pytest

from tigon.verify import timing


@pytest.fixture
def project(tmp_path, tmp_path_factory, monkeypatch):
    """Write files into an empty working folder. Every change pays, whatever the clock says."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(timing, "MARGIN", 0)
    # The runs are many, so they cache their bytecode even where that is turned off.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))

    def write(**files):
        for name, text in files.items():
            path = Path(name.replace("__", "/") + ".py")
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
        return tmp_path

    return write
