"""Keeps the rows that an earlier run trained on from judging the run that continues it."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import pyarrow as pa

from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import fill
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Role, Schema
from ctr_infer.storage.upgrades import upgrade_trained_rows

SAMPLE = 8192
FEWEST, MARGIN = 10, 0.1  # rows and a share that are seen again, beyond what chance explains


@dataclass(frozen=True)
class TrainedRows:
    """Where they end, and a sample by which to know them again."""

    until: float | None  # the newest one's time, if there is a clock
    hashes: tuple[int, ...]  # of some of the distinct rows
    rate: float  # the share of the distinct rows that those are
    repeated: float  # the share of the rows that have a twin, as a new row may have too
    function: str = "md5"  # a key of _HASHES

    @classmethod
    def of(cls, rows: Relation, schema: Schema, is_clock: bool, earlier: Self | None) -> Self:
        training, cells = f"part = {Part.TRAIN:d}", _cells(rows, schema)
        newest = "max(t)::DOUBLE" if is_clock else "NULL"
        count, until, salt = rows.one(f"count(*), {newest}, sum({_duckdb(cells)})", training)
        if earlier and earlier.until is not None and until is not None:
            until = max(until, earlier.until)
        # DuckDB's own hash is fast enough for every row, but may change, so it only picks some.
        # The salt is kept nowhere, so that which rows it picked is a secret of the whole data.
        picker = _duckdb([*cells, f"'{salt}'"])
        bound = min(2**64 * SAMPLE // max(count, 1), 2**64 - 1)
        counts = rows.db.execute(f"""
            SELECT {_md5(cells)} AS h, count(*) FROM {rows.name}
            WHERE {training} AND {picker} <= {bound} GROUP BY h ORDER BY h""").fetchall()
        repeated = sum(n for _, n in counts if n > 1) / max(1, sum(n for _, n in counts))
        return cls(until, tuple(each for each, _ in counts), bound / 2**64, repeated)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(**upgrade_trained_rows({**fields, "hashes": tuple(fields["hashes"])}))

    def refuse_held_out(self, rows: Relation, schema: Schema) -> None:
        sample = pa.table({"h": pa.array(self.hashes, pa.uint64())})
        fill(rows.db, "trained", "h UBIGINT", [sample])
        own = _HASHES[self.function](_cells(rows, schema))
        for part, name in (Part.VALID, "validation"), (Part.TEST, "test"):
            count, seen = rows.db.execute(f"""
                SELECT count(*), count(*) FILTER (h IN (FROM trained))
                FROM (SELECT DISTINCT {own} AS h FROM {rows.only(part).name})""").fetchall()[0]
            surely = seen - 2 * sqrt(seen * (1 - self.rate))
            if seen >= FEWEST and surely / self.rate / count > self.repeated + MARGIN:
                raise InputError(
                    f"The earlier run trained on about {min(1, seen / self.rate / count):.0%} of "
                    f"the {name} rows, so they cannot judge it. Give new rows alone as --data, or "
                    "as --valid."
                )


def row_hash(rows: Relation, schema: Schema) -> str:
    """SQL for a typed row's hash, as a new run keeps it."""
    return _md5(_cells(rows, schema))


def _cells(rows: Relation, schema: Schema) -> list[str]:
    """What stays the same from file to file: not a row's number, nor attributes."""
    columns = [c for c in schema.columns if c.role != Role.ITEM or c.name == schema.item]
    cells = ["label", *(rows[c.name] for c in columns if c.name in rows.columns)]
    return cells + ["user_key"] * (schema.layout == Layout.SAMPLES) + ["t"] * bool(schema.time)


def _md5(cells: list[str]) -> str:
    texts = ", ".join(f"coalesce({cell}::VARCHAR, '')" for cell in cells)
    return f"('0x' || md5(concat_ws(chr(31), {texts}))[:16])::UBIGINT"


def _duckdb(cells: list[str]) -> str:
    return f"hash({', '.join(cells)})"


_HASHES = {"md5": _md5, "duckdb": _duckdb}
