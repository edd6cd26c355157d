"""Builds the sdist, and from it the wheel, and tries that outside the checkout without extras.

`make wheel` runs this. It needs only Python, and leaves both files in `dist/`.
"""

import os
import re
import shutil
import subprocess
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

TENSORFLOW_PROGRAM = """\
import tensorflow as tf


def energy(x):
    return tf.reduce_sum(tf.square(x) * 0.5)


for _ in range(100):
    energy(tf.ones(3))
"""

NEEDS_AN_EXTRA = {
    "cluster": "with tg.cluster(None): pass",
    "keras": "from tigon.tf import keras",
    "tensorflow": "tg.function(tg.sin, backend='tensorflow')(tg.ones(1))",
    "xla": "tg.function(tg.sin, backend='xla')(tg.ones(1))",
}


def run(folder: Path, program: str, *args: object, status: int = 0) -> str:
    """What a program of the environment in `folder` prints, with that as its current folder."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [folder / "env" / "bin" / program, *map(str, args)]
    env["TIGON_CACHE_DIR"] = str(folder / "cache")
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == status, (
        f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done.stdout + done.stderr


def build(folder: Path) -> Path:
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    run(folder, "pip", "install", "build")
    run(folder, "python", "-m", "build", ROOT)
    run(folder, "pip", "uninstall", "--yes", "build", "packaging")  # A user may have neither.
    (wheel,) = ROOT.glob("dist/*-py3-none-any.whl")
    return wheel


def check_contents(wheel: Path) -> None:
    files = [path for path in ROOT.glob("src/**/*") if path.is_file() and path.suffix != ".pyc"]
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    packaged = {name for name in names if ".dist-info/" not in name}
    different = packaged ^ {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert not different, f"only in the wheel, or only in src/: {sorted(different)}"
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def check_installed(folder: Path) -> None:
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (folder / "example.py").write_text("\n".join(examples))
    wave, quadrature = run(folder, "python", "example.py").split("\n", 1)
    assert wave.startswith("[61.790") and quadrature.startswith("[-1.1591")
    (folder / "train.py").write_text(TENSORFLOW_PROGRAM)
    assert "CONVERT_TO_HYBRID `energy`" in run(folder, "tigon", "check", "train.py", status=1)
    run(folder, "tigon", "fix", "train.py")
    assert "@tf.function\ndef energy" in (folder / "train.py").read_text()
    run(folder, "tigon", "run", "train.py")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra, line in NEEDS_AN_EXTRA.items():
        message = run(folder, "python", "-c", f"import tigon as tg\n{line}", status=1)
        (requirement,) = project["optional-dependencies"][extra]
        assert f'pip install "{requirement}"' in message.splitlines()[-1], message


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True)
        wheel = build(folder)
        check_contents(wheel)
        run(folder, "pip", "install", "--no-compile", "-c", ROOT / "requirements.lock", wheel)
        check_installed(folder)
    print(f"{wheel.relative_to(ROOT)} works")


if __name__ == "__main__":
    main()
