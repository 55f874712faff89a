"""The users to retrieve for, as the raw values that `Retriever.top` takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ctr_infer.data.batches.samples import Samples
from ctr_infer.data.prepare.history_log import PAST, SCORED
from ctr_infer.data.prepare.store import LOG_ORDER
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import fill, mapped, rows_of
from ctr_infer.data.requests.layout import Purpose
from ctr_infer.data.requests.reading import Files, read_requests
from ctr_infer.encoding import Encoding
from ctr_infer.schema import Group, Input

Request = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Queries:
    """The values stay raw, since a retriever and its ranker each encode them in their own way."""

    notes: list[str]
    _samples: Samples
    _inputs: Sequence[Input]  # of the user and the context
    _users: pa.Table  # for each sample, its user's id and then those inputs
    _events: pa.Table  # by column name: those that the samples' `start` and `stop` point into

    def __len__(self) -> int:
        return len(self._samples)

    def __iter__(self) -> Iterator[tuple[str, Request]]:
        """Each user's id, or else their row's number, and their request."""
        rows = zip(rows_of(self._users), self._samples.start, self._samples.stop, strict=True)
        columns = dict(zip(self._events.column_names, self._events.columns, strict=True))
        for number, ((user, *values), start, stop) in enumerate(rows, 1):
            history = {
                name: x.slice(start, stop - start).to_pylist() for name, x in columns.items()
            }
            request: Request = {Group.USER: {}, Group.CONTEXT: {}, Group.HISTORY: history}
            for each, value in zip(self._inputs, values, strict=True):
                request[each.group][each.column.name] = value
            yield user or f"row {number}", request


def read_queries(
    files: Files, encoding: Encoding, inputs: Sequence[Input], folder: Path
) -> Queries:
    """`data` is a log, a list of users whose `history` is a log, or rows with history lists."""
    item = encoding.schema.item
    own = [each for each in inputs if each.group in (Group.USER, Group.CONTEXT)]
    past = dict.fromkeys([item, *(x.column.name for x in inputs if x.group == Group.HISTORY)])
    with read_requests(files, encoding, inputs, Purpose.RETRIEVE, folder) as read:
        rows, db = read.rows, read.rows.db
        if read.layout.is_log and files.history is None:
            _ask_after_last_rows(rows)
        samples = read.samples([])
        items = (samples.past.item_rows[each] for each in samples.event_rows())
        if unknown := read.share_of_unknown(items, rows.path):
            rows.notes.append(f"Unknown items: {unknown:.1%} of the histories.")
        cells = ", ".join([read.kept["user"], *(rows[each.column.name] for each in own)])
        query = f"SELECT {cells} FROM {rows.only(SCORED).name} JOIN kept USING (row) ORDER BY row"
        users = mapped(db, query, folder / "users.arrow")

        table = read.lists or rows
        names = [name for name in past if name == item or table.find(name)]
        query = f"SELECT {', '.join(map(table.get, names))} FROM "
        if read.lists:
            query += f"{table.name} ORDER BY row, step"
        else:
            numbers = (
                pa.table({"row": samples.past.facts["row"][x]}) for x in samples.event_rows()
            )
            fill(db, "events", "row BIGINT", numbers)
            query += f"{rows.only(PAST).name} SEMI JOIN events USING (row) ORDER BY {LOG_ORDER}"
        events = mapped(db, query, folder / "events.arrow").rename_columns(names)
    return Queries(rows.notes, samples, own, users, events)


def _ask_after_last_rows(rows: Relation) -> None:
    """Makes a log the past of one row for each user: a copy of their last, an instant later."""
    rows.rewrite(f"""
        SELECT * REPLACE ({PAST:d}::TINYINT AS part) FROM {rows.name} UNION ALL
        SELECT * REPLACE (
            nextafter(t::DOUBLE, 'infinity'::DOUBLE) AS t,
            min(row) OVER (PARTITION BY user_key) AS row)
        FROM {rows.name} AS own
        QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY own.t DESC, own.row DESC) = 1""")
