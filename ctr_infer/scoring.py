"""Scores every row of a file with a bundle."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from ctr_infer.data import read_for_scoring
from ctr_infer.data.options import MEMORY, Data
from ctr_infer.data.read.names import fold
from ctr_infer.errors import InputError
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.ranker import Ranker
from ctr_infer.schema import SCORE
from ctr_infer.storage.results import result_file

BATCH_ROWS = 1024
BATCH_EVENTS = 1 << 18  # so that long histories make batches shorter, not larger


def score_file(
    bundle: str | Path,
    path: Data,
    out: str | Path,
    *,
    keep: Sequence[str] = (),
    history: Data | None = None,
    items: Data | None = None,
    users: Data | None = None,
    threads: int | None = None,
    device: str = "cpu",
    memory: float = MEMORY,
    reporter: Reporter = SILENT,
) -> int:
    """Writes the file `out`, with one `score` per row of `path`, and returns their number.

    It is Parquet if its name ends in `.parquet`, and otherwise CSV. Each label after the first
    has a further column, `score.<label>`.

    `history` is a log of earlier events, for rows that have no list columns. `items` and `users`
    join attributes, as in training. Beyond `memory` GB, the rows are sorted and joined on disk.
    Each input may be a table instead of a path. The columns in `keep` are copied before the score.
    `out` appears whole or not at all.
    """
    if isinstance(keep, str):
        raise InputError(f"keep takes a list, such as [{keep!r}].")
    ranker = Ranker(bundle, threads=threads, device=device)
    outputs = list(ranker.labels.values())
    if len({*map(fold, keep)} - {*map(fold, outputs)}) < len(keep):
        taken = " or ".join(map(repr, outputs))
        raise InputError(f"--keep names a column twice, or one called {taken}.")
    columns: dict[str, type] = {**dict.fromkeys(keep, str), **dict.fromkeys(outputs, float)}
    given = [path, history, items, users]
    with result_file(out, columns, given, reporter, {SCORE: float}) as (write, scratch):
        encoding, names = ranker.bundle.encoding, ranker.bundle.input_names
        reporter.begin("Reading the data")
        rows = read_for_scoring(
            path,
            encoding,
            names,
            scratch,
            keep=keep,
            history=history,
            items=items,
            users=users,
            memory=memory,
        )
        for note in rows.notes:
            reporter.note(note)

        reporter.begin("Scoring", len(rows))
        step = min(BATCH_ROWS, BATCH_EVENTS // encoding.schema.max_history)
        for inputs, mask in rows.batches(step):
            scores, count = ranker.run_encoded(inputs), int(mask.sum())
            kept = zip(*islice(rows.kept, count), strict=True)
            write([*kept, *(scores[name][mask].tolist() for name in outputs)])
            reporter.advance(count)
    return len(rows)
