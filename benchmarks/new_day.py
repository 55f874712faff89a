"""What `--init-from` is worth: MovieTweetings, with its newest tenth as the new day's log.

Arguments name the models. All three contenders are judged on the held-out events of the new
log, with default options.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.report import print_markdown, real_data
from ctr_infer import DataOptions, TrainingOptions, train

USUAL = "dien", "deepfm"


def logs(folder: Path) -> tuple[DataOptions, DataOptions]:
    source = real_data() / "movietweetings"
    events = duckdb.read_csv(str(source / "events.csv"), dtype={"item_id": "VARCHAR"})
    ((cut,),) = events.aggregate("quantile_disc(timestamp, 0.9)").fetchall()
    for name, rows in {"old": f"timestamp < {cut}", "new": f"timestamp >= {cut}"}.items():
        events.filter(rows).write_csv(str(folder / f"{name}.csv"))
    return DataOptions(folder / "old.csv"), DataOptions(folder / "new.csv")


def row(name: str, old: DataOptions, new: DataOptions, folder: Path) -> list[str]:
    def auc(out: str, data: DataOptions, **options: object) -> str:
        chosen = TrainingOptions(threads=1, device="cpu", **options)
        metrics = train(name, folder / out, data, options=chosen).metrics
        return f"{metrics['valid']['auc']:.4f}, {metrics['test']['auc']:.4f}"

    auc("old", old)
    return [
        name,
        auc("as-it-was", new, init_from=folder / "old", epochs=0),
        auc("alone", new),
        auc("continued", new, init_from=folder / "old"),
    ]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        data, names = logs(Path(scratch)), sys.argv[1:] or USUAL
        header = ["Validation and test AUC", "The old run", "The new day alone", "`--init-from`"]
        print_markdown(header, (row(name, *data, Path(scratch, name)) for name in names))
