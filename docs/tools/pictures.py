"""Runs the guide's examples, and draws its pictures from what they compute: `make pictures`."""

import re
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from PIL import Image

GUIDE = Path(__file__).parents[1] / "guide"
COLOURS = 128  # A palette of this size keeps the files small.


def run_page(name: str) -> SimpleNamespace:
    """The variables that a page's program leaves. It runs from a file, as staging needs source."""
    text = (GUIDE / name).read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "page.py"
        program.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
        return SimpleNamespace(**runpy.run_path(str(program)))


def plate(axes: Axes, page: SimpleNamespace) -> None:
    plt.colorbar(axes.imshow(page.plate, cmap="inferno"), label="Temperature")
    axes.set(xlabel="Column", ylabel="Row")


def route(axes: Axes, page: SimpleNamespace) -> None:
    plt.colorbar(axes.imshow(page.cost, cmap="inferno"), label="Cost of a cell")
    rows, columns = np.transpose(page.route)
    axes.plot(columns, rows, "o-", color="cyan", markevery=[0, -1], clip_on=False, zorder=3)
    axes.set(xlabel="Column", ylabel="Row")


def throws(axes: Axes, page: SimpleNamespace) -> None:
    for drag, reach in zip(page.drags, page.table.numpy(), strict=True):
        best = [int(reach.argmax())]
        axes.plot(np.degrees(page.angles), reach, "o-", markevery=best, label=f"Drag {drag}")
    axes.set(xlabel="Angle (degrees)", ylabel="Distance (m)")
    axes.legend(frameon=False)


def landings(axes: Axes, page: SimpleNamespace) -> None:
    axes.hist(page.landings, bins=60)
    axes.set(xlabel="Distance (m)", ylabel="Throws")


def pendulum(axes: Axes, page: SimpleNamespace) -> None:
    axes.plot(page.measured, ".", color="grey", markersize=4, label="Measured")
    axes.plot(page.swing(page.first_guess), "--", color="C1", label="First guess")
    axes.plot(page.swing(page.fitted), color="C0", label="Fitted")
    axes.set(xlabel="Step", ylabel="Angle (radians)")
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


PICTURES = {
    "numpy.md": [plate, route],
    "batching.md": [throws, landings],
    "derivatives.md": [pendulum],
}


def main() -> None:
    plt.switch_backend("agg")
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    for name, pictures in PICTURES.items():
        page = run_page(name)
        for draw in pictures:
            figure, axes = plt.subplots(figsize=(6.4, 3), dpi=100, layout="constrained")
            draw(axes, page)
            figure.canvas.draw()
            image = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
            path = GUIDE / "pictures" / f"{draw.__name__}.png"
            image.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(path, optimize=True)
            plt.close(figure)


if __name__ == "__main__":
    main()
