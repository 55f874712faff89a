"""One picture of an evaluation: the headline figures beside counting, and their curves."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ctr_infer.evaluation.charts import GUIDE, draw_calibration, draw_hit_rates, figure_of
from ctr_infer.evaluation.metrics import COUNTING_TITLES, REPORT_TITLES

MOST_COLUMNS = 15  # of an importance panel
LONGEST_NAME = 32


def draw_evaluation(path: Path, report: Mapping[str, Any]) -> None:
    panels = list(_panels(report))
    title = f"{report['data']:.100}, with {report['confidence']:.0%} intervals"
    with figure_of(path, title, len(panels)) as axes:
        for draw, own in zip(panels, axes, strict=True):
            draw(own)


def _panels(report: Mapping[str, Any]) -> Iterator[Callable[[Any], None]]:
    def bars(section: Mapping[str, Any], metric: str, title: str) -> Callable[[Any], None]:
        figures = {name: own[metric] for name, own in section["slices"]["all"]["figures"].items()}
        return partial(_draw_bars, figures=figures, title=title, base=0.5 * (metric == "auc"))

    if section := report.get("next_event"):
        yield bars(section, "hr@10", "HR@10 of each next event")
    precisions = ("precision@10", "new_precision@10") if report.get("repeats") else ["precision@10"]
    for metric in precisions if "one_list" in report else ():
        yield bars(report["one_list"], metric, REPORT_TITLES[metric].capitalize())
    if section:
        yield partial(draw_hit_rates, curves=section["hit_rates"])
    for label, section in report.get("labels", {}).items():
        yield bars(section, "auc", f"AUC of {label}")
        if section["calibration"]:
            yield partial(draw_calibration, curves=section["calibration"], title=f"Rate of {label}")
    for model, labels in report.get("importance", {}).items():
        for label, columns in labels.items():
            whose = f"{model}, {label}" if len(labels) > 1 else model
            figures = dict(list(columns.items())[:MOST_COLUMNS])
            yield partial(_draw_bars, figures=figures, title=f"AUC lost: {whose}")


def _draw_bars(axes: Any, figures: Mapping[str, Any], title: str, base: float = 0) -> None:
    figures = {name: each for name, each in figures.items() if each["value"] is not None}
    for place, (name, each) in enumerate(figures.items()):
        colour = GUIDE if name in COUNTING_TITLES else "tab:blue"
        axes.barh(place, each["value"] - base, left=base, color=colour, alpha=0.8)
        if each["low"] is not None:
            axes.plot([each["low"], each["high"]], [place, place], "|-", c="black")
    names = [COUNTING_TITLES.get(name, name)[-LONGEST_NAME:] for name in figures]
    axes.set_yticks(range(len(figures)), names)
    axes.set_title(title)
    axes.invert_yaxis()
