"""Samples with no user column: finds those that are windows on one user's events."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ctr_infer.data.arrays import ArrayFile, chunks, span
from ctr_infer.data.read.lists import declared_lists, member, split_lists
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import Database, fill, stream
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

CONTEXT = 8
"""An answer is a positive after this many events, or fewer where the history is shorter."""


def join_windows(log: Relation, rows: Relation, schema: Schema, scratch: Path) -> None:
    """Gives samples one `user_key` wherever the history of one holds the answer of another."""
    members = split_lists(log, schema.item, declared_lists(schema))[schema.item]
    (longest,) = log.one(f"coalesce(max(len({members})), 0)")
    context = max(1, min(CONTEXT, longest - 1))  # a window that slides has lost its first event
    bare = rf"regexp_replace({member('m')}, '\.0$', '')"
    log.db.execute(f"""
        CREATE TABLE windows AS  -- a node is the first row of a history
        SELECT node, user_key, size, list_transform({members}, lambda m: hash({bare})) AS events
        FROM {log.name} JOIN (
            SELECT min(row) AS node, user_key, count(*) AS size FROM {rows.name}
            WHERE part = 0 GROUP BY user_key
        ) ON node = row;

        CREATE TABLE links AS
        WITH answers AS (
            SELECT node, hash(list_append(events[-{context}:], hash({rows[schema.item]}))) AS answer
            FROM windows JOIN {rows.name} USING (user_key)
            WHERE part = 0 AND label AND len(events) > 0),
        held AS (
            SELECT node, unnest(list_transform(
                range(2, len(events) + 1), lambda i: hash(events[greatest(1, i - {context}):i])
            )) AS answer FROM windows)
        SELECT DISTINCT node, min(node) OVER (PARTITION BY answer) AS other FROM (
            FROM answers SEMI JOIN held USING (answer)
            UNION ALL FROM held SEMI JOIN answers USING (answer))""")
    arrays, (count,) = ArrayFile(scratch / "windows.bin"), rows.one("max(row) + 1")
    arrays.keep("root", map(span, chunks(count)))
    root = np.memmap(arrays.path, np.int64, "r+", shape=count)
    _connect(root, log.db)
    roots = (
        pa.table({"node": span(chunk), "root": np.array(root[chunk])}) for chunk in chunks(count)
    )
    fill(log.db, "roots", "node BIGINT, root BIGINT", roots)
    arrays.path.unlink()

    (is_one_lump,) = log.db.execute("""
        SELECT max(total) > greatest(sum(total) / 2, max(largest)) FROM (
            SELECT sum(size) AS total, max(size) AS largest
            FROM windows JOIN roots USING (node) GROUP BY root)""").fetchall()[0]
    if is_one_lump:
        raise InputError(
            f"Most histories in {log.path} hold each other's answers, so no split at random is "
            "fair. Name the users with --user, or give a --valid file."
        )
    heads = """(
        SELECT own.user_key, head.user_key AS head FROM windows own, roots, windows head
        WHERE roots.node = own.node AND head.node = roots.root)"""
    rows.update({"user_key": "coalesce(head, user_key)"}, f"LEFT JOIN {heads} USING (user_key)")


def _connect(root: np.ndarray, db: Database) -> None:
    """Lowers each node's root to the least node that the table `links` connects it to."""
    has_changed = True
    while has_changed:
        has_changed = False
        for batch in stream(db, "FROM links"):
            a, b = (root[nodes.to_numpy()] for nodes in batch.columns)
            has_changed |= bool((a != b).any())
            np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        for chunk in chunks(len(root)):
            while ((above := root[root[chunk]]) != root[chunk]).any():
                root[chunk] = above
