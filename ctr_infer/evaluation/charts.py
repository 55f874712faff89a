"""What the pictures of a run and of an evaluation have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import COUNTING_TITLES

GUIDE = "grey"
_SIGNATURE = "ctr-infer"
_DASHES = dict(
    zip(COUNTING_TITLES, ("--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))), strict=True)
)
_SHADES = dict(zip(COUNTING_TITLES, ("0.6", "tab:brown", "0.15", "tab:olive"), strict=True))


@contextmanager
def figure_of(path: Path, title: str, panels: int, height: float = 3.8) -> Iterator[list[Any]]:
    """Axes in rows of up to three, which are saved as a PNG file afterwards."""
    rows = -(-panels // 3)
    columns = -(-panels // rows)
    with rc_context({"text.parse_math": False}):  # a `$` in a column's name is only text
        figure = Figure(figsize=(1 + 4.2 * columns, height * rows), layout="constrained")
        figure.suptitle(title)
        yield [figure.add_subplot(rows, columns, 1 + each) for each in range(panels)]
        for axes in figure.axes:
            axes.grid(alpha=0.25)
            axes.set_axisbelow(True)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize="small")
        figure.savefig(path, format="png", dpi=120, metadata={"Software": _SIGNATURE})


def check_replaceable(path: Path) -> None:
    """An earlier plot can be drawn again, so it gives way. Nothing else does."""
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}; choose another --plot")
    if path.exists():
        with path.open("rb") as file:
            if (head := file.read(128)) and f"Software\0{_SIGNATURE}".encode() not in head:
                raise InputError(f"{path} holds something else; choose another --plot")


def style_of(name: str) -> dict[str, Any]:
    """Of a line. Each way of counting is broken and dull, and the same everywhere."""
    if name not in COUNTING_TITLES:
        return {"label": name}
    return {"label": COUNTING_TITLES[name], "color": _SHADES[name], "linestyle": _DASHES[name]}


def draw_hit_rates(axes: Any, curves: Mapping[str, Any]) -> None:
    axes.set(title="Hit rate", xlabel="length of the list", ylabel="share of next items found")
    for name, rates in curves.items():
        axes.plot(range(1, len(rates) + 1), rates, **style_of(name))


def draw_calibration(axes: Any, curves: Mapping[str, Any], title: str = "Calibration") -> None:
    """Each curve has the predicted and the observed rates."""
    axes.set(title=f"{title}, by tenths of rows", xlabel="mean score", ylabel="observed rate")
    for name, (predicted, observed) in curves.items():
        axes.plot(predicted, observed, "o-", label=name)
    top = max(np.max(each) for each in curves.values())
    axes.plot([0, top], [0, top], c=GUIDE, linestyle="--", label="ideal")
