"""Samples with no user column: finds those that are windows on one user's events."""

import numpy as np
import pyarrow as pa

from ctr_infer.data.lists import declared_lists, member, split_lists
from ctr_infer.data.table import Table
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

CONTEXT = 8
"""An answer is a positive after this many events, or fewer where the history is shorter."""


def join_windows(log: Table, rows: Table, schema: Schema) -> None:
    """Gives samples one `who` wherever the history of one holds the answer of another."""
    members = split_lists(log, schema.item, declared_lists(schema))[schema.item]
    (longest,) = log.one(f"coalesce(max(len({members})), 0)")
    context = max(1, min(CONTEXT, longest - 1))  # a window that slides has lost its first event
    bare = rf"regexp_replace({member('m')}, '\.0$', '')"
    log.db.execute(f"""
        CREATE TABLE windows AS
        SELECT row_number() OVER (ORDER BY min(row)) - 1 AS node, who, count(*) AS size,
            list_transform(any_value(members), lambda m: hash({bare})) AS events,
            list(hash(item)) FILTER (label) AS positives
        FROM (SELECT row, {log[schema.item]} AS item, {members} AS members FROM {log.name})
        JOIN (SELECT row, who, label FROM {rows.name} WHERE part = 0) USING (row)
        GROUP BY who""")
    links = log.db.execute(f"""
        WITH answers AS (
            SELECT node, hash(list_append(events[-{context}:], positive)) AS answer
            FROM (SELECT node, events, unnest(positives) AS positive FROM windows)
            WHERE len(events) > 0),
        held AS (
            SELECT node, unnest(list_transform(
                range(2, len(events) + 1), lambda i: hash(events[greatest(1, i - {context}):i])
            )) AS answer FROM windows)
        SELECT DISTINCT node, min(node) OVER (PARTITION BY answer) AS other FROM (
            FROM answers SEMI JOIN held USING (answer)
            UNION ALL FROM held SEMI JOIN answers USING (answer))""").fetchnumpy()
    sizes = log.db.execute("SELECT size FROM windows ORDER BY node").fetchnumpy()["size"]
    root = _components(len(sizes), np.asarray(links["node"]), np.asarray(links["other"]))
    if np.bincount(root, sizes).max() > max(sizes.sum() / 2, sizes.max()):
        raise InputError(
            f"Most histories in {log.path} hold each other's answers, so no split at random is "
            "fair. Name the users with --user, or give a --valid file."
        )
    log.db.register("roots", pa.table({"node": np.arange(len(root)), "root": root}))
    log.db.execute(f"""
        UPDATE {rows.name} SET who = head.who FROM windows own, roots, windows head
        WHERE own.who = {rows.name}.who AND roots.node = own.node AND head.node = roots.root""")


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The least node that each is connected to, by the edges `a[i]` to `b[i]`."""
    root = np.arange(count)
    while (root[a] != root[b]).any():
        np.minimum.at(root, np.maximum(root[a], root[b]), np.minimum(root[a], root[b]))
        while (root != root[root]).any():
            root = root[root]
    return root
