"""What `--init-from` is worth, where part of a log stands for the new day.

Arguments name the models. All figures are on the new log's held-out events.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from benchmarks.report import print_markdown, real_data
from ctr_infer import DataOptions, TrainingOptions, train

USUAL = "dien", "deepfm"
FIGURES = {"hr@10": "HR@10", "ndcg@50": "NDCG@50", "auc": "AUC"}
NEW_ROWS = {
    "amazon-beauty": "user_id::INT % 5 = 0",
    "movietweetings": "timestamp::INT >= (SELECT quantile_disc(timestamp::INT, 0.9) FROM events)",
}


def rows(log: str, model: str) -> Iterator[list[str]]:
    database = duckdb.connect()
    events = database.read_csv(str(real_data() / log / "events.csv"), all_varchar=True)
    events.to_table("events")
    with TemporaryDirectory() as scratch:

        def metrics(name: str, where: str, **options: Any) -> dict[str, Any]:
            file = Path(scratch, f"{name}.csv")
            database.sql(f"FROM events WHERE {where}").write_csv(str(file))
            data, chosen = DataOptions(file, cache=""), TrainingOptions(threads=1, **options)
            return train(model, Path(scratch, name), data, options=chosen).metrics

        metrics("old", f"NOT ({NEW_ROWS[log]})", epochs=7)
        alone = metrics("alone", NEW_ROWS[log])
        continued = metrics("continued", NEW_ROWS[log], init_from=Path(scratch, "old"))
    for name, found in ("the new log alone", alone), ("`--init-from`", continued):
        yield [f"`{model}` on {log}, {name}", *(f"{found['test'][x]:.3f}" for x in FIGURES)]


if __name__ == "__main__":
    models = sys.argv[1:] or USUAL
    lines = (line for log in NEW_ROWS for model in models for line in rows(log, model))
    print_markdown(["Test", *FIGURES.values()], lines)
