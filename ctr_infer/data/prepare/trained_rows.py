"""Keeps the rows that an earlier run trained on from judging the run that continues it."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import fill
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Role, Schema

SAMPLE = 2048
FEWEST, MARGIN = 10, 0.1  # rows and a share that are seen again, beyond what chance explains


@dataclass(frozen=True)
class TrainedRows:
    """Where they end, and a sample by which to know them again."""

    until: float | None  # the newest one's time, if there is a clock
    hashes: tuple[int, ...]  # the lowest, so that a later log can draw the same sample
    repeated: float  # the share of those rows that have a twin, as a new row may have too

    @classmethod
    def of(cls, rows: Relation, schema: Schema, is_clock: bool, earlier: Self | None) -> Self:
        training = f"part = {Part.TRAIN:d}"
        count, until = rows.one(
            "count(*), max(t)::DOUBLE" if is_clock else "count(*), NULL", training
        )
        if earlier and earlier.until is not None and until is not None:
            until = max(until, earlier.until)
        bound = min(2**64 * SAMPLE // max(count, 1), 2**64 - 1)
        counts = rows.db.execute(f"""
            SELECT {_hash(rows, schema)} AS h, count(*) FROM {rows.name}
            WHERE {training} AND h <= {bound} GROUP BY h ORDER BY h""").fetchall()
        repeated = sum(n for _, n in counts if n > 1) / max(1, sum(n for _, n in counts))
        return cls(until, tuple(each for each, _ in counts), repeated)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(fields["until"], tuple(fields["hashes"]), fields["repeated"])

    def refuse_held_out(self, rows: Relation, schema: Schema) -> None:
        sample = pa.table({"h": pa.array(self.hashes, pa.uint64())})
        fill(rows.db, "trained", "h UBIGINT", [sample])
        own = _hash(rows, schema)
        for part, name in (Part.VALID, "validation"), (Part.TEST, "test"):
            sampled = f"part = {part:d} AND {own} <= {max(self.hashes, default=0)}"
            count, seen = rows.one(f"count(*), count(*) FILTER ({own} IN (FROM trained))", sampled)
            if seen >= FEWEST and seen / count > self.repeated + MARGIN:
                raise InputError(
                    f"The earlier run trained on about {seen / count:.0%} of the {name} rows, so "
                    "they cannot judge it. Give new rows alone as --data, or as --valid."
                )


def _hash(rows: Relation, schema: Schema) -> str:
    """Of what stays the same from file to file: not a row's number, nor attributes."""
    columns = [c for c in schema.columns if c.role != Role.ITEM or c.name == schema.item]
    cells = ["label", *(rows[c.name] for c in columns if c.name in rows.columns)]
    cells += ["user_key"] * (schema.layout == Layout.SAMPLES) + ["t"] * bool(schema.time)
    return f"hash({', '.join(cells)})"
