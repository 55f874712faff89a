"""Retrieves for every user of a file."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ctr_infer.data.options import Data
from ctr_infer.data.requests.queries import read_queries
from ctr_infer.data.requests.reading import Files
from ctr_infer.encoding import Encoding
from ctr_infer.reporter import SILENT, Reporter
from ctr_infer.runtime.recommender import Recommender
from ctr_infer.runtime.retriever import Filter, Retriever, check_count
from ctr_infer.schema import Layout
from ctr_infer.storage.results import result_file

COLUMNS: dict[str, type] = {"user": str, "rank": int, "item": str, "score": float}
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
    """Writes the file `out`, with each user's best `k` items, and returns the number of users.

    `path` is a log; or rows with history lists; or users, whose events are in the log `history`.
    `users` joins attributes, as in training. `keep_seen`, `only` and `exclude` are as in
    `Retriever.top`. Each input may be a table instead of a path.
    `out` is Parquet if its name ends in `.parquet`, or else CSV, and appears whole or not at all.
    """
    check_count("k", k)
    only, exclude = (list(ids) if isinstance(ids, Iterator) else ids for ids in (only, exclude))
    reporter.begin("Reading the data")
    with result_file(out, COLUMNS, [path, history, users], reporter) as (write, scratch):
        files = Files(path, history, users=users)
        queries = read_queries(files, _encoding_of(source), source.inputs, scratch)
        for note in queries.notes:
            reporter.note(note)
        reporter.begin("Retrieving", total := len(queries))
        rest, at_once = iter(queries), min(USERS_AT_ONCE, ROWS_AT_ONCE // k + 1)
        while batch := list(islice(rest, at_once)):
            requests = [request for _, request in batch]
            lists = source.top_many(requests, k=k, keep_seen=keep_seen, only=only, exclude=exclude)
            columns: list[list[Any]] = [[] for _ in COLUMNS]
            for (user, _), (ids, scores) in zip(batch, lists, strict=True):
                own = [user] * len(ids), range(1, len(ids) + 1), ids, scores.tolist()
                for column, values in zip(columns, own, strict=True):
                    column.extend(values)
            write(columns)
            reporter.advance(len(batch))
    return total


def _encoding_of(source: Retriever | Recommender) -> Encoding:
    """The retriever's. A ranker adds its columns, and its labels say which rows are events."""
    own = source.bundle.encoding
    if isinstance(source, Retriever):
        return own
    ranks = source.ranker.bundle.schema
    columns = {column.name: column for column in (*ranks.columns, *own.schema.columns)}
    schema = replace(own.schema, columns=tuple(columns.values()))
    if ranks.layout == Layout.IMPRESSIONS:
        schema = replace(
            schema, layout=ranks.layout, labels=ranks.labels, has_skips=ranks.has_skips
        )
    return Encoding(schema, own.vocabularies, own.catalogue)
