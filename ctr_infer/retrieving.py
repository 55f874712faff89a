"""Retrieves for every user of a file."""

import csv
import re
from pathlib import Path

import numpy as np

from ctr_infer.data.requests.queries import read_queries
from ctr_infer.errors import InputError
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.retriever import Retriever, check_count
from ctr_infer.schema import UNKNOWN
from ctr_infer.storage.results import result_file

HEADER = "user,rank,item,score"
_FORMULA = re.compile(r"(?![+-]?\d+\Z)[=+\-@\t\r]")


def retrieve_file(
    source: Retriever | Recommender,
    path: str | Path,
    out: str | Path,
    *,
    k: int = 10,
    keep_seen: bool = False,
    history: str | Path | None = None,
    users: str | Path | None = None,
    reporter: Reporter = SILENT,
) -> int:
    """Writes the CSV file `out`, with each user's best `k` items, and returns the number of users.

    `path` is a log; or rows with history lists; or users, whose events are in the log `history`.
    `users` joins attributes, as in training. `out` appears whole or not at all.
    """
    check_count("k", k)
    encoding, notes = source.bundle.encoding, list[str]()
    item, known, events, marked = encoding.schema.item, 0, 0, set[str]()
    reporter.begin("Reading the data")
    with (
        result_file(out, HEADER, [path, history, users]) as (file, scratch),
        read_queries(
            path, encoding, source.inputs, scratch, notes, history=history, users=users
        ) as queries,
    ):
        for note in notes:
            reporter.note(note)
        reporter.begin("Retrieving", count := len(queries))
        writer = csv.writer(file, lineterminator="\n")
        for user, request in queries:
            ids, scores = source.top(**request, k=k, keep_seen=keep_seen)
            for rank, (found, score) in enumerate(zip(ids, scores.tolist(), strict=True), 1):
                writer.writerow([_as_text(user), rank, _as_text(found), f"{score:.9g}"])
            marked.update(filter(_FORMULA.match, [user, *ids]))
            rows = encoding.item_rows(request["history"][item])
            known, events = known + int(np.count_nonzero(rows != UNKNOWN)), events + len(rows)
            reporter.advance(1)
        if events and not known:
            raise InputError(
                f"The model knows no {item} in {history or path}. Are the ids written as they were "
                "in training, leading zeros included?"
            )
    if known < events:
        reporter.note(f"Unknown items: {1 - known / events:.1%} of the histories.")
    if marked:
        reporter.note(
            f"Ids that a spreadsheet would run, such as {min(marked)!r}, are written after an "
            f"apostrophe: {len(marked):,}. Remove it before joining on them."
        )
    return count


def _as_text(cell: str) -> str:
    """A spreadsheet would run an id such as `=1+1`."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
