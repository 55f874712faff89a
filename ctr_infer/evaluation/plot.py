"""One picture of an evaluation: the headline figures beside counting, and their curves."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ctr_infer.evaluation.charts import (
    Styles,
    draw_calibration,
    draw_hit_rates,
    figure_of,
    styles_of,
)
from ctr_infer.evaluation.metrics import METRIC_TITLES

MOST_COLUMNS = 15  # of an importance panel
LONGEST_NAME = 32

Panel = Callable[[Any], None]


def draw_evaluation(path: Path, report: Mapping[str, Any]) -> None:
    panels = list(_panels(report))
    title = f"{report['data']:.100}, with {report['confidence']:.0%} intervals"
    with figure_of(path, title, len(panels)) as axes:
        for draw, own in zip(panels, axes, strict=True):
            draw(own)


def _panels(report: Mapping[str, Any]) -> Iterator[Panel]:
    lists = {key: report[key] for key in ("next_event", "one_list") if key in report}
    labels, importance = report.get("labels", {}), report.get("importance", {})
    sections = (each["slices"]["all"]["figures"] for each in (*lists.values(), *labels.values()))
    styles = styles_of(chain(*sections, importance))

    def bars(section: Mapping[str, Any], metric: str, of: str = "") -> Iterator[Panel]:
        """If the section has that figure."""
        everyone = section["slices"]["all"]["figures"]
        figures = {name: own[metric] for name, own in everyone.items() if metric in own}
        if any(each["value"] is not None for each in figures.values()):
            title, base = METRIC_TITLES[metric] + of, 0.5 * metric.endswith("auc")
            yield partial(_draw_bars, figures=figures, styles=styles, title=title, base=base)

    for section in lists.values():
        for metric in ("hr@10", "precision@10", "new_precision@10"):
            yield from bars(section, metric)
    if lists:
        yield partial(draw_hit_rates, curves=report["next_event"]["hit_rates"], styles=styles)
    for label, section in labels.items():
        yield from chain(
            bars(section, "auc", f": {label}"), bars(section, "request_auc", f": {label}")
        )
        if curves := section["calibration"]:
            yield partial(draw_calibration, curves=curves, styles=styles, title=f"Rate of {label}")
    for model, own in importance.items():
        for label, columns in own.items():
            whose = f"{model}, {label}" if len(own) > 1 else model
            figures = dict(list(columns.items())[:MOST_COLUMNS])
            alike = {name: styles[model] | {"label": name} for name in figures}
            yield partial(_draw_bars, figures=figures, styles=alike, title=f"AUC lost: {whose}")


def _draw_bars(
    axes: Any, figures: Mapping[str, Any], styles: Styles, title: str, base: float = 0
) -> None:
    figures = {name: each for name, each in figures.items() if each["value"] is not None}
    for place, (name, each) in enumerate(figures.items()):
        axes.barh(place, each["value"] - base, left=base, color=styles[name]["color"])
        if each["low"] is not None:
            axes.plot([each["low"], each["high"]], [place, place], "|-", c="black")
    axes.set_yticks(range(len(figures)), [styles[x]["label"][-LONGEST_NAME:] for x in figures])
    axes.set_title(title)
    axes.invert_yaxis()
