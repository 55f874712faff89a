"""What a model and its ancestors were trained on, so that those rows never judge it.

A run keeps the hashes of a sample of each log. A full hash would let whoever has a bundle test
guesses, such as "this user bought that item then". So a bundle's are cut down until a quarter as
many strangers match as do training rows, and which rows are in the sample is a secret of the data.
"""

import json
from dataclasses import asdict, dataclass, replace
from math import sqrt
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ctr_infer.data.read.relation import Part, Relation
from ctr_infer.data.read.sql import fill
from ctr_infer.errors import InputError
from ctr_infer.schema import Layout, Role, Schema
from ctr_infer.storage.upgrades import upgrade_trained_rows

SAMPLE = 8192  # rows of a log
MOST_SAMPLES = 8  # beyond which the smallest logs share one
FEWEST, MARGIN = 10, 0.1  # rows and a share that are seen again, beyond what chance explains
DEVIATIONS = 4  # beyond chance, for an overlap to be believed
VALUES_PER_ROW = 4  # so in a bundle, a match multiplies the odds of a guess by about 5


@dataclass(frozen=True)
class RowSample:
    hashes: tuple[int, ...]  # of some of the distinct rows
    rate: float  # the share of the distinct rows that those are
    repeated: float  # the share of the rows that have a twin, as a new row may have too
    modulus: int = 2**64  # by which the hashes have been cut down
    function: str = "md5"  # a key of _HASHES

    @property
    def rows(self) -> float:
        return len(self.hashes) / self.rate

    def merged(self, other: Self) -> Self:
        rate = min(self.rate, other.rate, SAMPLE / max(1, self.rows + other.rows))
        rng = np.random.default_rng([*self.hashes[:2], *other.hashes[:2]])
        kept = {x for each in (self, other) for x in each.hashes if rng.random() < rate / each.rate}
        return type(self)(tuple(sorted(kept)), rate, max(self.repeated, other.repeated))

    def cut_down(self) -> Self:
        """Hashes of another function were chosen by their values, which would give them away."""
        modulus = 1 + round(VALUES_PER_ROW * self.rows)
        hashes = {each % modulus for each in self.hashes if self.function == "md5"}
        return replace(self, hashes=tuple(sorted(hashes)), modulus=modulus)

    def share_of(self, old: int, matches: int, margin: float) -> float | None:
        """Of so many `old` rows: the share that was trained on, or None if there is no telling."""
        chance = len(self.hashes) / self.modulus
        signal = old * self.rate * (1 - chance)  # the further matches if all were trained on
        innocent = old * chance + signal * (self.repeated + margin)
        bar = max(FEWEST, innocent + DEVIATIONS * sqrt(innocent))
        if matches >= bar:
            return min(1, (matches - old * chance) / signal)
        return 0 if self.hashes and old * chance + signal >= 1.5 * bar else None


@dataclass(frozen=True)
class TrainedRows:
    until: float | None  # the newest one's time, if there is a clock
    samples: tuple[RowSample, ...]

    @classmethod
    def of(cls, rows: Relation, schema: Schema, is_clock: bool, ancestors: Self | None) -> Self:
        training, cells = f"part = {Part.TRAIN:d}", _cells(rows, schema)
        newest = "max(t)::DOUBLE" if is_clock else "NULL"
        count, until, salt = rows.one(f"count(*), {newest}, sum({_duckdb(cells)})", training)
        # DuckDB's own hash is fast enough for every row, but may change, so it only picks some.
        picker = _duckdb([*cells, f"'{salt}'"])
        bound = min(2**64 * SAMPLE // max(count, 1), 2**64 - 1)
        counts = rows.db.execute(f"""
            SELECT {_md5(cells)} AS h, count(*) FROM {rows.name}
            WHERE {training} AND {picker} <= {bound} GROUP BY h ORDER BY h""").fetchall()
        repeated = sum(n for _, n in counts if n > 1) / max(1, sum(n for _, n in counts))
        own = RowSample(tuple(each for each, _ in counts), bound / 2**64, repeated)
        if ancestors and ancestors.until is not None and until is not None:
            until = max(until, ancestors.until)
        samples = list(ancestors.samples if ancestors else ())
        if len(samples) >= MOST_SAMPLES:
            samples.sort(key=lambda each: (each.function != "md5", each.rows))
            samples[:2] = [samples[0].merged(samples[1])]
        return cls(until, (*samples, own))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields: dict[str, Any] = upgrade_trained_rows(json.loads(text))
        samples = (RowSample(**x | {"hashes": tuple(x["hashes"])}) for x in fields["samples"])
        return cls(fields["until"], tuple(samples))

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def for_bundle(self) -> Self:
        return replace(self, samples=tuple(each.cut_down() for each in self.samples))

    @property
    def has_hashes(self) -> bool:
        return all(each.hashes for each in self.samples)

    def share_of(self, rows: Relation, schema: Schema, margin: float = MARGIN / 2) -> float | None:
        """About what share of the typed rows were trained on, or None if there is no telling."""
        is_old = "true" if self.until is None else f"t <= {self.until}"
        if not rows.any(is_old):
            return 0
        if not self.samples:
            return None
        functions = {each.function for each in self.samples}
        hashes = ", ".join(f"{_HASHES[x](_cells(rows, schema))} AS {x}" for x in functions)
        rows.db.execute(f"""
            CREATE OR REPLACE TABLE hashed AS
            SELECT DISTINCT {hashes}, {is_old} AS old FROM {rows.name}""")
        hashed, shares = replace(rows, name="hashed"), []
        count, old = hashed.one("count(*), count_if(old)")
        for each in self.samples:
            known = pa.table({"h": pa.array(each.hashes, pa.uint64())})
            fill(rows.db, "trained", "h UBIGINT", [known])
            is_match = f"old AND {each.function} % {each.modulus} IN (FROM trained)"
            shares.append(each.share_of(old, hashed.one("count(*)", is_match)[0], margin))
        if share := min(1, sum(filter(None, shares))):
            return share * old / count
        is_conclusive = None not in shares or (self.has_hashes and old < MARGIN / 10 * count)
        # Samples with no user are hashed with one that training made up from all their rows.
        is_alike = schema.layout != Layout.SAMPLES or schema.user
        return 0 if is_conclusive and is_alike else None

    def refuse_held_out(self, rows: Relation, schema: Schema) -> None:
        for part, name in (Part.VALID, "validation"), (Part.TEST, "test"):
            if share := self.share_of(rows.only(part), schema, MARGIN):
                raise InputError(
                    f"The earlier run trained on about {share:.0%} of the {name} rows, so they "
                    "cannot judge it. Give new rows alone as --data, or as --valid."
                )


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
