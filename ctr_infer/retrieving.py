"""Retrieves for every user of a file."""

from collections.abc import Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from ctr_infer.data.options import Data
from ctr_infer.data.requests.queries import read_queries
from ctr_infer.errors import InputError
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.retriever import Filter, Retriever, check_count
from ctr_infer.schema import UNKNOWN
from ctr_infer.storage.results import Cells, result_file

HEADER = "user,rank,item,score"
USERS_AT_ONCE = 2048
ROWS_AT_ONCE = 1 << 18  # of the result, so that a large `k` makes batches shorter


def retrieve_file(
    source: Retriever | Recommender,
    path: Data,
    out: str | Path,
    *,
    k: int = 10,
    keep_seen: bool | None = None,
    only: Filter = None,
    exclude: Filter = None,
    history: Data | None = None,
    users: Data | None = None,
    reporter: Reporter = SILENT,
) -> int:
    """Writes the CSV file `out`, with each user's best `k` items, and returns the number of users.

    `path` is a log; or rows with history lists; or users, whose events are in the log `history`.
    `users` joins attributes, as in training. `keep_seen`, `only` and `exclude` are as in
    `Retriever.top`. Each input may be a table instead of a path.
    `out` appears whole or not at all.
    """
    check_count("k", k)
    encoding, notes = source.bundle.encoding, list[str]()
    item, known, events, cells = encoding.schema.item, 0, 0, Cells()
    only, exclude = (list(ids) if isinstance(ids, Iterator) else ids for ids in (only, exclude))
    reporter.begin("Reading the data")
    with (
        result_file(out, HEADER, [path, history, users]) as (file, scratch),
        read_queries(
            path, encoding, source.inputs, scratch, notes, history=history, users=users
        ) as queries,
    ):
        for note in notes:
            reporter.note(note)
        reporter.begin("Retrieving", total := len(queries))
        rest, at_once = iter(queries), min(USERS_AT_ONCE, ROWS_AT_ONCE // k + 1)
        while batch := list(islice(rest, at_once)):
            requests = [request for _, request in batch]
            lists = source.top_many(requests, k=k, keep_seen=keep_seen, only=only, exclude=exclude)
            for (user, _), (ids, scores) in zip(batch, lists, strict=True):
                name, rows = cells.of(user), zip(count(1), ids, scores.tolist())
                file.write("".join([f"{name},{n},{cells[i]},{s:.9g}\n" for n, i, s in rows]))
            past = encoding.item_rows([*chain(*(each["history"][item] for each in requests))])
            known, events = known + int(np.count_nonzero(past != UNKNOWN)), events + len(past)
            reporter.advance(len(batch))
        if events and not known:
            raise InputError(
                f"The model knows no {item} in {queries.events.path}. Are the ids written as they "
                "were in training, leading zeros included?"
            )
    if known < events:
        reporter.note(f"Unknown items: {1 - known / events:.1%} of the histories.")
    if cells.note:
        reporter.note(cells.note)
    return total
