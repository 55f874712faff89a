"""A table in memory whose cells need no parsing, encoded without starting a database."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctr_infer.columns.lists import JOINER
from ctr_infer.data.prepare.store import encode_column
from ctr_infer.data.read.names import fold
from ctr_infer.encoding import Encoding
from ctr_infer.schema import Column, Group, Input, Kind


def encode_plain_rows(
    table: pa.Table, encoding: Encoding, inputs: Sequence[Input]
) -> dict[str, np.ndarray] | None:
    """The graph inputs that `read_for_scoring` gives, with a request for each row.

    None if the rows need that function: for their history, their items, or to parse or refuse.
    """
    places = {fold(name): i for i, name in enumerate(table.column_names)}
    if encoding.schema.item or len(places) < table.num_columns:
        return None
    encoded = {}
    for each in inputs:
        place = places.get(fold(each.column.name))
        cells = None if place is None else _plain(table[place].combine_chunks(), each.column)
        if cells is None:
            return None
        array = encode_column(each.column, cells, encoding)
        encoded[each.name] = array[:, None] if each.group == Group.CANDIDATE else array
    return encoded


def _plain(cells: pa.Array, column: Column) -> pa.Array | None:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(pa.dictionary(cells.type.index_type, _flat(cells.type.value_type)))
        cells = cells.dictionary_decode()
    if column.kind not in (Kind.NUMBER, Kind.CATEGORY, Kind.LIST):
        return None
    if cells.null_count == len(cells):  # whichever type it was given
        return pa.nulls(len(cells), pa.float64() if column.kind == Kind.NUMBER else pa.string())
    if cells.type == pa.float32():  # 0.1 is the id or the marker 0.1, not 0.10000000149
        cells = cells.cast(pa.string()).cast(pa.float64())
    dtype = _flat(cells.type)
    is_number = pa.types.is_integer(dtype) or dtype == pa.float64()
    if column.kind == Kind.NUMBER:
        return cells.cast(pa.float64(), safe=False) if is_number else None
    if column.kind == Kind.CATEGORY and (is_number or dtype == pa.bool_()):
        return cells
    if column.kind == Kind.LIST and isinstance(dtype, pa.ListType | pa.LargeListType):
        member = _flat(dtype.value_type)
        is_of_ids = pa.types.is_integer(member) or member in (pa.string(), pa.null())
        if is_of_ids and not cells.values.null_count:
            return pc.binary_join(cells.cast(pa.list_(pa.string())), JOINER)
    return cells.cast(dtype) if dtype == pa.string() else None


def _flat(dtype: pa.DataType) -> pa.DataType:
    """Each library has its own layout for text."""
    return pa.string() if dtype in (pa.large_string(), pa.string_view()) else dtype
