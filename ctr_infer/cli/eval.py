"""`ctr-eval`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ctr_infer
from ctr_infer.cli.command import interrupted_when_stopped, require_files, run_command
from ctr_infer.cli.terminal import Terminal, print_table
from ctr_infer.data.options import MEMORY
from ctr_infer.evaluation.metrics import BASELINE_TITLES, METRIC_TITLES, REQUEST_METRICS

PRINTED = ("hr@10", "ndcg@10", "precision@10", "new_precision@10", "auc")  # with intervals
WITHOUT_INTERVALS = ("hr@50", "logloss", "predicted_rate", "observed_rate")


def command(
    bundles: Annotated[list[Path], Argument(metavar="BUNDLE...", help="Folders from ctr-export.")],
    data: Annotated[str, Option(metavar="FILE", help="Later rows, which none was trained on.")],
    history: Annotated[str | None, Option(metavar="LOG", help="The rows before those.")] = None,
    rank_with: Annotated[
        Path | None, Option(metavar="BUNDLE", help="A ranker to order each retriever's shortlist.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Slice by its values; repeatable.")
    ] = None,
    importance: Annotated[
        bool, Option("--importance", help="The AUC lost when each column is shuffled.")
    ] = False,
    negative_rate: Annotated[
        float | None, Option(metavar="R", help="The share of its negatives that --data kept.")
    ] = None,
    items: Annotated[str | None, Option(metavar="FILE", help="Attributes to join by item.")] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="Attributes to join by user.")] = None,
    sample: Annotated[
        int | None, Option(metavar="N", help="The most rows, events or users to judge by.")
    ] = None,
    plot: Annotated[Path, Option(metavar="FILE", help="The PNG to write.")] = Path(
        "evaluation.png"
    ),
    as_json: Annotated[bool, Option("--json", help="Print JSON, not tables.")] = False,
    threads: Annotated[int | None, Option(metavar="N", help="By default, one per core.")] = None,
    device: Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
    memory: Annotated[float, Option(metavar="GB", help="Larger files are read on disk.")] = MEMORY,
) -> None:
    """Judge bundles on a later file, beside what counting achieves on the same rows."""
    require_files(data, history, items, users)
    with Terminal() as terminal:
        report = ctr_infer.evaluate(
            bundles,
            data,
            history=history,
            rank_with=rank_with,
            by=by or (),
            importance=importance,
            negative_rate=negative_rate,
            items=items,
            users=users,
            sample=sample,
            plot=plot,
            threads=threads,
            device=device,
            memory=memory,
            reporter=terminal,
        )
    if as_json:
        print(json.dumps(report, indent=2))
        return
    if "next_event" in report:
        _print_section("A list before each event", report["next_event"])
    if "one_list" in report:
        _print_section("One list for each user, against all their later items", report["one_list"])
    for label, section in report.get("labels", {}).items():
        _print_section(f"The label {label}", section)
    for model, labels in report.get("importance", {}).items():
        print(f"The AUC that {model} loses when a column is shuffled")
        columns = next(iter(labels.values()))
        rows = [[x, *(_figure(own[x]) for own in labels.values())] for x in columns]
        print_table(["column", *labels], rows)
    print(f"Ranges are {report['confidence']:.0%} intervals. Wrote the plot {plot}")


def _print_section(title: str, section: Mapping[str, Any]) -> None:
    slices = section["slices"]
    everyone = slices["all"]["figures"].values()
    known = {key for own in everyone for key, each in own.items() if each["value"] is not None}
    print(title)
    for table in (PRINTED + WITHOUT_INTERVALS, REQUEST_METRICS):
        keys, rows = [key for key in table if key in known], []
        for name, own in slices.items():
            lead = [f"{name:.24}", f"{own['rows']:,}"]
            for model, figures in own["figures"].items():
                cells = (_figure(figures.get(key), key not in WITHOUT_INTERVALS) for key in keys)
                rows.append([*lead, BASELINE_TITLES.get(model, model), *cells])
                lead = ["", ""]
        if keys:
            header = ["slice", "rows", "model", *map(METRIC_TITLES.__getitem__, keys)]
            print_table(header, rows, text_columns=3)
    verdicts = [_verdict(m, *each) for m, own in section["margins"].items() for each in own.items()]
    print("".join(f"{each}\n" for each in verdicts), end="\n" * bool(verdicts))


def _verdict(model: str, metric: str, margin: Mapping[str, Any]) -> str:
    is_clear = margin["low"] is not None and margin["low"] * margin["high"] > 0
    ahead, behind = ("beats", "loses to") if is_clear else ("may beat", "may lose to")
    verb = ahead if margin["value"] > 0 else behind if margin["value"] < 0 else "equals"
    rival = BASELINE_TITLES[margin["over"]]
    return f"{model} {verb} {rival} in {METRIC_TITLES[metric]}: {_figure(margin, sign='+')}"


def _figure(figure: Mapping[str, Any] | None, with_interval: bool = True, sign: str = "") -> str:
    if figure is None or figure["value"] is None:
        return "-"
    has_interval = with_interval and figure["low"] is not None
    interval = f" [{figure['low']:{sign}z.3f}, {figure['high']:{sign}z.3f}]" if has_interval else ""
    return f"{figure['value']:{sign}z.4f}{interval}"


def main(arguments: Sequence[str] | None = None) -> None:
    with interrupted_when_stopped():
        run_command("ctr-eval", command, arguments)


if __name__ == "__main__":
    main()
