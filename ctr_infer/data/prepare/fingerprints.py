"""What a bundle keeps of its training rows: enough to know a file of them, and not any one.

A full hash would let whoever has the bundle test guesses, such as "this user bought that item
then". So only a sample is kept, which cannot be told from the rows themselves, and each hash is
cut down until a quarter as many strangers match as do training rows.
"""

import json
from dataclasses import asdict, dataclass
from math import sqrt
from typing import Self

import pyarrow as pa

from ctr_infer.data.prepare.trained_rows import FEWEST, MARGIN, TrainedRows, row_hash
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.sql import fill
from ctr_infer.schema import Layout, Schema

VALUES_PER_ROW = 4  # so a match multiplies the odds that a row was trained on by about 5
DEVIATIONS = 4  # beyond chance, for an overlap to be believed


@dataclass(frozen=True)
class Fingerprints:
    until: float | None  # as in `TrainedRows`
    rate: float
    repeated: float
    modulus: int
    remainders: list[int]  # of the sample's hashes

    @classmethod
    def of(cls, trained: TrainedRows) -> Self:
        """Hashes of another function were chosen by their values, which would give them away."""
        modulus = 1 + round(VALUES_PER_ROW * len(trained.hashes) / trained.rate)
        hashes = trained.hashes if trained.function == "md5" else ()
        remainders = sorted({each % modulus for each in hashes})
        return cls(trained.until, trained.rate, trained.repeated, modulus, remainders)

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def share_of(self, rows: Relation, schema: Schema) -> float | None:
        """About what share of the typed rows were trained on, or None if there is no telling."""
        is_old = "true" if self.until is None else f"t <= {self.until}"
        if not rows.any(is_old):
            return 0
        if not self.remainders:
            return None
        fill(rows.db, "trained", "h UBIGINT", [pa.table({"h": self.remainders})])
        distinct = (
            f"SELECT DISTINCT {row_hash(rows, schema)} AS h, {is_old} AS old FROM {rows.name}"
        )
        count, old, matches = rows.db.execute(f"""
            SELECT count(*), count_if(old), count_if(old AND h % {self.modulus} IN (FROM trained))
            FROM ({distinct})""").fetchall()[0]
        chance = len(self.remainders) / self.modulus
        signal = old * self.rate * (1 - chance)  # the further matches if all were trained on
        innocent = old * chance + signal * (self.repeated + MARGIN / 2)
        bar = max(FEWEST, innocent + DEVIATIONS * sqrt(innocent))
        if matches >= bar:
            return min(1, (matches - old * chance) / signal) * old / count
        is_conclusive = old * chance + signal >= 1.5 * bar or old < MARGIN / 10 * count
        # Samples with no user are hashed with one that training made up from all their rows.
        is_alike = schema.layout != Layout.SAMPLES or schema.user
        return 0 if is_conclusive and is_alike else None
