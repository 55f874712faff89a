"""An updated catalogue: the items on offer now, and what is known of each."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ctr_infer.columns import codec_of
from ctr_infer.data.detect.attributes import read_by_key
from ctr_infer.data.detect.keys import USUAL_NAMES
from ctr_infer.data.detect.previous_run import in_locale_of
from ctr_infer.data.options import MEMORY, Data
from ctr_infer.data.prepare.learn import add_items
from ctr_infer.data.read.ids import refuse_respelt_ids, settle_ids
from ctr_infer.data.read.load import load
from ctr_infer.data.read.relation import Part
from ctr_infer.data.read.sources import rereadable
from ctr_infer.data.read.sql import connect, stream
from ctr_infer.data.read.typed import typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import FIRST_ID, NO_TIME, Role


def read_catalogue(
    path: Data, encoding: Encoding, folder: Path, notes: list[str]
) -> tuple[Encoding, np.ndarray]:
    """An encoding that knows the file's items, and their rows in its catalogue, in order."""
    schema = encoding.schema
    with connect(folder, MEMORY) as db:
        table = read_by_key(
            db, "item", schema.item, rereadable(path, folder, "items"), folder, notes, schema
        )
        if not table.any("true"):
            raise InputError(f"{table.path} lists no item.")
        columns = schema.with_role(Role.ITEM)
        for name in (column.name for column in columns if column.name != schema.item):
            table.require(name, "The model describes an item by it.")
        items = typed(table, "typed_items", in_locale_of(schema, table), columns, {})
        updated = add_items(encoding, items)
        ids = stream(db, f"SELECT {items[schema.item]} FROM {items.name}")
        rows = np.concatenate([updated.item_rows(batch[0].to_pylist()) for batch in ids])
    return updated, np.unique(rows)


def read_item_ids(path: str | Path, item: str) -> list[str]:
    """The ids in a file's column `item`, whatever else it holds."""
    with TemporaryDirectory() as scratch, connect(folder := Path(scratch), MEMORY) as db:
        table = load(db, "items", {Part.TRAIN: rereadable(path, folder, "items")}, folder, [], None)
        column = table.require(table.find(item, *USUAL_NAMES["item"], "id") or item)
        settle_ids(table, column)
        batches = stream(db, f"SELECT DISTINCT {table[column]} FROM {table.name} ORDER BY ALL")
        return [each for batch in batches for each in batch[0].to_pylist() if each is not None]


def offered_rows(
    old: Encoding,
    before: np.ndarray,
    new: Encoding,
    listed: np.ndarray,
    read: Collection[str],
    notes: list[str],
) -> np.ndarray:
    """The `listed` rows that a model which `read`s these columns can place.

    Refuses a file that spells ids or attributes another way, which would look like an update.
    """
    item, ids = new.schema.item, new.catalogue.rows.ids
    kept, gone = np.intersect1d(listed, before), np.setdiff1d(before, listed)
    added = listed[listed >= len(old.catalogue.rows)]
    refuse_respelt_ids(item, ids.take(added - FIRST_ID), ids.take(gone - FIRST_ID), most=0)
    if not len(kept):
        raise InputError(
            "The catalogue has none of the model's items. Write the ids as they were in training, "
            "and list the items that stay too."
        )
    is_placed = listed < len(new.item_vocabulary)
    for name in (name for name in read if name != item):
        was, is_known = _is_known(old, name, kept), _is_known(new, name, listed)
        if _is_known(new, name, kept)[was].sum() < was.sum() / 2:
            raise InputError(
                f"Most items now have a {name!r} that the model does not know. Write its values "
                "as they were in training."
            )
        if not is_known.all():
            notes.append(f"{name!r} is missing or unknown for {1 - is_known.mean():.1%} of items.")
        is_placed |= is_known
    if len(unplaced := listed[~is_placed]):
        notes.append(
            f"Left out items with neither a trained id nor a known attribute: {len(unplaced):,}, "
            f"such as {ids[unplaced[0] - FIRST_ID]!r}."
        )
    rows = listed[is_placed]
    staying = int(np.isin(rows, before).sum())
    notes.append(
        f"Items: {staying:,} kept, {len(rows) - staying:,} new, {len(before) - staying:,} removed."
    )
    return rows


def _is_known(encoding: Encoding, name: str, rows: np.ndarray) -> np.ndarray:
    (column,) = (each for each in encoding.schema.columns if each.name == name)
    values = codec_of(column).indices(encoding.catalogue.columns[name][rows]).reshape(len(rows), -1)
    if name in encoding.vocabularies:
        return (values >= FIRST_ID).any(1)
    return (values == values).any(1) & (values != NO_TIME).all(1)
