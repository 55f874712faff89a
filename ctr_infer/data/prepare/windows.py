"""Samples with no user column: finds those that are windows on one user's events."""

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ctr_infer.data.arrays import CHUNK
from ctr_infer.data.read.lists import declared_lists, member, split_lists
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import Database, fill, stream
from ctr_infer.errors import InputError
from ctr_infer.schema import Schema

CONTEXT = 8
"""An answer is a positive after this many events, or fewer where the history is shorter."""


def join_windows(log: Relation, rows: Relation, schema: Schema) -> None:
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
    _number_groups(log.db)

    (is_one_lump,) = log.db.execute("""
        SELECT max(total) > greatest(sum(total) / 2, max(largest)) FROM (
            SELECT sum(size) AS total, max(size) AS largest
            FROM windows JOIN groups USING (node) GROUP BY number)""").fetchall()[0]
    if is_one_lump:
        raise InputError(
            f"Most histories in {log.path} hold each other's answers, so no split at random is "
            "fair. Name the users with --user, or give a --valid file."
        )
    heads = """(
        SELECT user_key, arg_min(user_key, node) OVER (PARTITION BY number) AS head
        FROM windows JOIN groups USING (node))"""
    rows.update({"user_key": "coalesce(head, user_key)"}, f"LEFT JOIN {heads} USING (user_key)")


def _number_groups(db: Database) -> None:
    """Makes the table `groups`, in which the nodes that `links` connects have one `number`."""
    nodes = db.sql("SELECT node FROM windows ORDER BY node").to_arrow_table()[0].to_numpy()
    numbers, shape = np.arange(len(nodes)), (len(nodes), len(nodes))
    for batch in stream(db, "FROM links", CHUNK):  # they may be many times the rows
        ends = tuple(numbers[nodes.searchsorted(each.to_numpy())] for each in batch.columns)
        graph = coo_array((np.ones(len(batch), bool), ends), shape)
        numbers = connected_components(graph, directed=False)[1][numbers]
    fill(db, "groups", "node BIGINT, number BIGINT", [pa.table({"n": nodes, "g": numbers})])
