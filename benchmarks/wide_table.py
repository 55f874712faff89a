"""Times preparing tables of 10,000 rows and more and more columns, as CSV and as Parquet.

python -m benchmarks.wide_table [COLUMNS ...]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.report import print_markdown
from ctr_infer.data import DataOptions, load_dataset

ROWS = 10_000


def table(columns: int) -> pa.Table:
    """A label, and in turn measurements, counts, words, and measurements with gaps."""
    rng = np.random.default_rng(0)
    kinds = (
        lambda: rng.normal(size=ROWS).round(4),
        lambda: rng.poisson(20, ROWS),
        lambda: np.char.add("v", rng.integers(50, size=ROWS).astype(str)),
        lambda: pa.array(rng.lognormal(size=ROWS).round(2), mask=rng.random(ROWS) < 0.2),
    )
    features = {f"feature_{i}": kinds[i % len(kinds)]() for i in range(columns - 1)}
    return pa.table({"label": rng.integers(2, size=ROWS), **features})


def main(widths: list[int]) -> None:
    rows = []
    for columns in widths:
        for name, write in ("CSV", csv.write_csv), ("Parquet", parquet.write_table):
            with TemporaryDirectory() as folder:
                write(table(columns), path := Path(folder, name))
                wall, cpu = time.perf_counter(), time.process_time()
                load_dataset(DataOptions(path), Path(folder), seed=0)
                wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            rows.append([f"{columns:,}", name, f"{wall:.1f}", f"{cpu:.1f}"])
    print_markdown(["Columns", "Format", "Seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [250, 500, 1000])
