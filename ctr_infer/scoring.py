"""Scores every row of a file with a bundle."""

from pathlib import Path

from ctr_infer.data import read_for_scoring
from ctr_infer.data.options import MEMORY
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.schema import SCORE
from ctr_infer.storage.results import result_file

BATCH_ROWS = 1024
BATCH_EVENTS = 1 << 18  # so that long histories make batches shorter, not larger


def score_file(
    bundle: str | Path,
    path: str | Path,
    out: str | Path,
    *,
    history: str | Path | None = None,
    items: str | Path | None = None,
    users: str | Path | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory: float = MEMORY,
    reporter: Reporter = SILENT,
) -> int:
    """Writes the CSV file `out`, with one `score` per row of `path`, and returns their number.

    `history` is a log of earlier events, for rows that have no list columns. `items` and `users`
    join attributes, as in training. Beyond `memory` GB, the rows are sorted and joined on disk.
    `out` appears whole or not at all.
    """
    with result_file(out, SCORE, [path, history, items, users]) as (file, scratch):
        ranker = Ranker(bundle, threads=threads, device=device)
        encoding, names = ranker.bundle.encoding, ranker.bundle.input_names
        reporter.begin("Reading the data")
        rows = read_for_scoring(
            path, encoding, names, scratch, history=history, items=items, users=users, memory=memory
        )
        for note in rows.notes:
            reporter.note(note)

        reporter.begin("Scoring", len(rows))
        step = min(BATCH_ROWS, BATCH_EVENTS // encoding.schema.max_history)
        for inputs, mask in rows.batches(step):
            scores = ranker.score_encoded(inputs)[mask]
            file.writelines(f"{score:.9g}\n" for score in scores.tolist())
            reporter.advance(scores.size)
    return len(rows)
