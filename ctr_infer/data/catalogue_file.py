"""An updated catalogue: the items on offer now, and what is known of each."""

from pathlib import Path

import numpy as np

from ctr_infer.data.attributes import read_by_key
from ctr_infer.data.earlier import in_locale_of
from ctr_infer.data.files import rereadable
from ctr_infer.data.learn import add_items
from ctr_infer.data.options import MEMORY
from ctr_infer.data.sql import connect, stream
from ctr_infer.data.stage import typed
from ctr_infer.encoding import Encoding
from ctr_infer.errors import InputError
from ctr_infer.schema import Role


def read_catalogue(
    path: str | Path, encoding: Encoding, folder: Path, notes: list[str]
) -> tuple[Encoding, np.ndarray]:
    """An encoding that knows the file's items, and their rows in its catalogue, in order."""
    schema = encoding.schema
    with connect(folder, MEMORY) as db:
        table = read_by_key(
            db, "item", schema.item, rereadable(path, folder / "piped"), folder, notes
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
