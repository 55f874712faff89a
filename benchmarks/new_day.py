"""What `--init-from` is worth, where part of a log stands for the new day.

Arguments name the models. All figures are on the new log's held-out events.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from benchmarks.report import print_markdown, real_data
from ctr_infer import DataOptions, TrainingOptions, train

USUAL = "dien", "deepfm"
NEW_ROWS = {
    "amazon-beauty": "user_id::INT % 5 = 0",
    "movietweetings": "timestamp::INT >= (SELECT quantile_disc(timestamp::INT, 0.9) FROM events)",
}


def row(log: str, model: str) -> list[str]:
    database = duckdb.connect()
    events = database.read_csv(str(real_data() / log / "events.csv"), all_varchar=True)
    events.to_table("events")
    with TemporaryDirectory() as scratch:

        def metrics(name: str, rows: str, **options: Any) -> dict[str, Any]:
            file = Path(scratch, f"{name}.csv")
            database.sql(f"FROM events WHERE {rows}").write_csv(str(file))
            data, chosen = DataOptions(file, cache=""), TrainingOptions(threads=1, **options)
            return train(model, Path(scratch, name), data, options=chosen).metrics

        metrics("old", f"NOT ({NEW_ROWS[log]})", epochs=7)
        alone = metrics("alone", NEW_ROWS[log])
        continued = metrics("continued", NEW_ROWS[log], init_from=Path(scratch, "old"))
    pairs = (f"{m['valid']['auc']:.3f}, {m['test']['auc']:.3f}" for m in (alone, continued))
    return [f"`{model}` on {log}", f"{continued['epochs'][0]['valid']['auc']:.3f}", *pairs]


if __name__ == "__main__":
    header = ["Validation AUC, test AUC", "The old run", "The new log alone", "`--init-from`"]
    print_markdown(header, (row(log, model) for log in NEW_ROWS for model in sys.argv[1:] or USUAL))
