"""The files given as --items and --users: one row of attributes for each id."""

from dataclasses import replace
from pathlib import Path

from ctr_infer.data.detect.keys import USUAL_NAMES, drop_incomplete_rows
from ctr_infer.data.detect.shapes import advice_on_repeats
from ctr_infer.data.options import Data
from ctr_infer.data.read.ids import settle_ids
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import Database
from ctr_infer.errors import InputError
from ctr_infer.schema import Role, Schema


def read_attributes(
    log: Relation, subject: str, key: str | None, pattern: Data | None, scratch: Path
) -> Relation | None:
    """Reads the file about "item"s or "user"s. It has to be about those of the log."""
    if pattern is None:
        return None
    if not key or not log.find(key):
        raise InputError(f"--{subject}s needs the {subject} column of {log.path} to join on.")
    table = read_by_key(log.db, subject, key, pattern, scratch, log.notes, log.known)
    ids, listed = log[key], f"(SELECT {table[key]} FROM {table.name})"
    total, found = log.one(
        f"count(DISTINCT {ids}), count(DISTINCT {ids}) FILTER ({ids} IN {listed})"
    )
    if total and not found:
        raise InputError(
            f"No {key} of {log.path} is in {table.path}. Write the ids alike in both, "
            "leading zeros included."
        )
    if found < total:
        log.notes.append(f"{total - found:,} of {total:,} {subject}s are not in {table.path}.")
    return table


def read_by_key(
    db: Database,
    subject: str,
    key: str,
    pattern: Data,
    scratch: Path,
    notes: list[str],
    known: Schema | None,
) -> Relation:
    """One row for each id, in a column that takes the name `key`."""
    table = load(db, f"{subject}s", {Part.TRAIN: pattern}, scratch, notes, known)
    own_key = table.require(table.find(key, *USUAL_NAMES[subject], "id") or key)
    drop_incomplete_rows(table, [own_key])
    settle_ids(table, own_key)

    firsts = f"SELECT min(row) FROM {table.name} GROUP BY"
    table.drop(f"row NOT IN ({firsts} {', '.join(table.columns.values())})", "repeating another")
    if table.any(is_again := f"row NOT IN ({firsts} {table[own_key]})"):
        advice = advice_on_repeats(table, subject, own_key)
        table.refuse(own_key, is_again, f"is listed twice, with different attributes. {advice}")
    columns = {key if name == own_key else name: sql for name, sql in table.columns.items()}
    return replace(table, columns=columns)


def join_attributes(
    log: Relation, schema: Schema, items: Relation | None, users: Relation | None
) -> None:
    """Copies attributes onto the log's rows. Where both have a value, the attribute file's wins.

    Item attributes reach rows through the catalogue, so only those that the log has too are copied.
    """
    for table, role, key in ((items, Role.ITEM, schema.item), (users, Role.USER, schema.user)):
        if not (table and key):
            continue
        names = [c.name for c in schema.with_role(role) if c.name != key and table.find(c.name)]
        values = {}
        for name in names if role == Role.USER else filter(log.find, names):
            target = log[log.find(name) or log.add_column(name)]
            values[target] = f"coalesce(joined.{table[name]}, {log.name}.{target})"
        if values:
            same = f"joined.{table[key]} = {log.name}.{log[key]}"
            log.update(values, f"LEFT JOIN {table.name} joined ON {same}")
