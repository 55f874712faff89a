"""What the pictures of a run and of an evaluation have in common."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ctr_infer.errors import InputError
from ctr_infer.evaluation.metrics import BASELINE_TITLES, OWN, POPULAR, RATE, RECENT, SIMILAR

GUIDE = "grey"
_SIGNATURE = "ctr-infer"
_BASELINE_LOOKS = {  # dull and broken
    POPULAR: ("0.78", ":"),
    RECENT: ("0.58", "--"),
    OWN: ("tab:brown", "-."),
    SIMILAR: ("0.38", (0, (5, 1, 1, 1, 1, 1))),
    RATE: ("tab:olive", (0, (8, 2))),
}
_COLOURS = [f"tab:{each}" for each in ("blue", "orange", "green", "red", "purple", "pink", "cyan")]

Styles = Mapping[str, dict[str, Any]]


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


def styles_of(names: Iterable[str]) -> Styles:
    """Of their lines and the baselines', so that each looks the same in every panel."""
    models = (name for name in dict.fromkeys(names) if name not in BASELINE_TITLES)
    looks = {name: (colour, "-") for name, colour in zip(models, cycle(_COLOURS))}
    return {
        name: {"label": BASELINE_TITLES.get(name, name), "color": colour, "linestyle": dashes}
        for name, (colour, dashes) in (looks | _BASELINE_LOOKS).items()
    }


def draw_hit_rates(axes: Any, curves: Mapping[str, Any], styles: Styles) -> None:
    axes.set(title="Hit rate", xlabel="length of the list", ylabel="share of next items found")
    for name, rates in curves.items():
        axes.plot(range(1, len(rates) + 1), rates, **styles[name])


def draw_calibration(
    axes: Any, curves: Mapping[str, Any], styles: Styles, title: str = "Calibration"
) -> None:
    """Each curve has the predicted and the observed rates."""
    axes.set(title=f"{title}, by tenths of rows", xlabel="mean score", ylabel="observed rate")
    for name, (predicted, observed) in curves.items():
        axes.plot(predicted, observed, marker="o", **styles[name])
    top = max(np.max(each) for each in curves.values())
    axes.plot([0, top], [0, top], c=GUIDE, linestyle="--", label="ideal")
