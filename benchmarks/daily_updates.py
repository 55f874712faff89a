"""Ten days of `--init-from` on the shop, each judged by one list for the 30 days after it.

Arguments are a retrieval model, and N to keep one customer in N.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.report import print_markdown, real_data
from benchmarks.scoreboard.lists import CLOCK, USER, Case, measure, one_list_each
from benchmarks.scoreboard.rows import shop_log
from ctr_infer import DataOptions, Retriever, TrainingOptions, train_and_export

DAY, UPDATES, HORIZON = 86_400, 10, 30


def precisions(bundle: Path, cases: Sequence[Case]) -> np.ndarray:
    requests = [
        {"user": {USER: x.user}, "history": dict(x.history), "context": {CLOCK: x.time}}
        for x in cases
    ]
    lists = zip(Retriever(bundle).top_many(requests, k=10), cases, strict=True)
    return np.array([measure("precision", ids, case.wanted, 10) for (ids, _), case in lists])


def rows(model: str, one_in: int, scratch: Path) -> Iterator[list[str]]:
    log = shop_log(real_data() / "online-retail", one_in)
    day = log[CLOCK] // DAY
    days = np.unique(day[day <= day.max() - HORIZON])[-UPDATES - 1 :]
    for number, today in enumerate(days):
        file, run = scratch / f"{number}.parquet", scratch / f"run-{number}"
        (new := log[day == today if number else day <= today]).to_parquet(file, index=False)
        options = TrainingOptions(
            threads=1, init_from=scratch / f"run-{number - 1}" if number else None
        )
        bundle = train_and_export(
            model, scratch / str(number), DataOptions(file), options=options, keep_run=run
        )
        cases = one_list_each(log[day <= today], log[day.between(today + 1, today + HORIZON)])
        untouched, updated = (precisions(each, cases) for each in (scratch / "0", bundle.folder))
        gains = updated - untouched
        margin = 1.96 * gains.std() / np.sqrt(len(gains))
        figures = f"{untouched.mean():.3f}", f"{updated.mean():.3f}"
        yield [str(number), f"{len(new):,}", *figures, f"{gains.mean():+.3f} ± {margin:.3f}"]


if __name__ == "__main__":
    model, one_in = [*sys.argv[1:], *["sdm", "1"][len(sys.argv) - 1 :]]
    with TemporaryDirectory() as folder:
        header = ["Update", "Rows", "Precision@10, untouched", "Updated", "Difference"]
        print_markdown(header, rows(model, int(one_in), Path(folder)))
