"""Types that only Arrow has, and folders in which not every file is data."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from ctr_infer.data.read.load import load as load_text
from ctr_infer.data.read.relation import Part
from ctr_infer.data.read.sources import expand
from ctr_infer.data.read.sql import connect
from ctr_infer.errors import InputError

ROWS = np.arange(60)
LOG = pd.DataFrame(
    {
        "user_id": ROWS % 4,
        "item_id": [f"é{n % 7}" for n in ROWS],
        "timestamp": pd.date_range("2024-01-01", periods=60, freq="MS"),
        "price": ROWS * 7 % 11 * 10_000 + 0.25,
        "label": ROWS % 3 % 2,
    }
)
WIDE_IDS = [10**45 + n % 7 for n in range(60)]
TYPED = {  # a column, its values in some type, and their plain form if LOG has not got it
    "nanoseconds": ("price", pd.to_timedelta(LOG["price"], "s").dt.as_unit("ns"), None),
    "milliseconds": ("price", pd.to_timedelta(LOG["price"], "s").dt.as_unit("ms"), None),
    "bytes": ("item_id", LOG["item_id"].str.encode("utf-8"), None),
    "packed": (
        "item_id",
        [bytes([0, 9 + n % 3]) if n % 2 else b"\xff" for n in ROWS],
        [["0x0009", "0x000a", "0x000b"][n % 3] if n % 2 else "0xff" for n in ROWS],
    ),
    "months": ("timestamp", LOG["timestamp"].dt.to_period("M"), None),
    "weeks": (
        "timestamp",
        pd.period_range("2024-01-03", periods=60, freq="W"),
        pd.date_range("2024-01-01", periods=60, freq="7D"),
    ),
    "46 digits": ("item_id", list(map(Decimal, WIDE_IDS)), list(map(str, WIDE_IDS))),
}


@pytest.mark.parametrize("name", TYPED)
def test_a_type_has_one_meaning_in_memory_in_files_and_in_requests(load, rows_of, tmp_path, name):
    column, values, plain = TYPED[name]
    plain = LOG if plain is None else LOG.assign(**{column: plain})
    dataset, typed = load(plain.to_csv(index=False)), LOG.assign(**{column: values})
    typed.to_parquet(tmp_path / "log.parquet")
    typed.to_feather(tmp_path / "log.feather")
    for data in (typed, tmp_path / "log.parquet", tmp_path / "log.feather"):
        assert rows_of(load(data)) == rows_of(dataset)

    expected = dataset.encoding.encode(column, plain[column].tolist())
    assert len(set(expected)) > 3
    series = typed[column]
    for given in (series, series.tolist(), series.to_numpy(), pa.table(typed)[column]):
        np.testing.assert_array_equal(dataset.encoding.encode(column, given), expected)


@pytest.fixture
def cells(tmp_path):
    """`cells(data)`: each column's type and text, with bars between members."""

    def cells(data):
        with connect(tmp_path / "scratch", 1) as db:
            table = load_text(db, "t", {Part.TRAIN: data}, tmp_path / "scratch", [], None)
            texts = {
                x: f"list(replace({table[x]}, chr(2), '|') ORDER BY row)" for x in table.columns
            }
            return {x: (table.source_type(x), *table.one(texts[x])[0]) for x in texts}

    return cells


def test_such_types_may_be_nested_or_missing(cells, tmp_path):
    wait, big = timedelta(seconds=1.5), pa.decimal256(76, 38)
    table = pa.table(
        {
            "wait": [-wait, None],
            "waits": [[wait, 2 * wait], None],
            "tags": [["é".encode(), b"a\\b"], []],
            "watched": pa.array(
                [[("é".encode(), wait)], []], pa.map_(pa.binary(), pa.duration("ms"))
            ),
            "ad": [{"id": Decimal(10**45 + 1), "name": "ü".encode()}, None],
            "id": pa.array([Decimal(10**30 + 1), Decimal(0)], big),
            "cost": pa.array([Decimal("1.5"), Decimal("0.00000001")], big),
            "day": pa.array(pd.PeriodIndex(["2024-01-31", None], freq="D")),
        }
    )
    parquet.write_table(table, tmp_path / "t.parquet")
    feather.write_feather(table, tmp_path / "t.feather")
    for data in (table, tmp_path / "t.parquet", tmp_path / "t.feather"):
        assert cells(data) == {
            "wait": ("float", "-1.5", None),
            "waits": ("floats", "1.5|3.0", None),
            "tags": ("ids", "é|a\\b", None),
            "watched": ("weights", "é:1.5", None),
            "ad.id": ("string", str(10**45 + 1), None),
            "ad.name": ("string", "ü", None),
            "id": ("float", str(10**30 + 1), "0"),
            "cost": ("float", "1.5", "1e-08"),
            "day": ("time", "2024-01-31 00:00:00", None),
        }
    pl.DataFrame({"wait": [wait]}).write_parquet(tmp_path / "polars.parquet")
    assert cells(tmp_path / "polars.parquet") == {"wait": ("float", "1.5")}


def test_periods_without_pandas_are_refused_with_the_remedy(cells, tmp_path, monkeypatch):
    pd.DataFrame({"day": pd.period_range("2024-01-31", periods=2)}).to_parquet(tmp_path / "t.pq")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(InputError, match=r"'day' holds pandas periods.*to_timestamp"):
        cells(tmp_path / "t.pq")


NEW_PROCESS = """
import sys
from pathlib import Path
from ctr_infer.data.read.load import load
from ctr_infer.data.read.sql import connect, stream_values

folder = Path(sys.argv[1])
with connect(folder, 1) as db:
    load(db, "t", {0: folder / "t.parquet"}, folder, [], None)
    print(*stream_values(db, "SELECT epoch(c0::TIMESTAMPTZ)::BIGINT FROM t"))
"""


def test_a_new_process_in_another_zone_reads_a_period_and_streams_it_in_utc(tmp_path):
    days = pd.period_range("2024-01-31", periods=1)
    pd.DataFrame({"day": days}).to_parquet(tmp_path / "t.parquet")
    command = [sys.executable, "-c", NEW_PROCESS, tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"TZ": "Asia/Tokyo"})
    assert int(printed) == datetime(2024, 1, 31, tzinfo=UTC).timestamp()


def files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x\n1\n")
    return [folder / name for name in names]


@pytest.mark.parametrize("pattern", ["", "day=1", "*/*.parquet", "day=1/*", "../**/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "metadata"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_that_keeps_old_files_is_refused_however_it_is_named(
    tmp_path, kind, metadata, pattern
):
    table = tmp_path / "clicks"
    _, part = files(table, metadata, "day=1/part-0.parquet")
    with pytest.raises(InputError, match=f"clicks is an? {kind} table.*Export it"):
        expand(table / pattern)
    assert expand(part) == [part]


def test_sparks_drafts_are_not_read_unless_they_are_named(tmp_path):
    folder = tmp_path / "_exports"
    finished = files(folder, "_kind=a/part-0.csv", "day=1/part-0.csv")
    drafts = files(folder, "_temporary/0/day=1/part-0.csv", "day=1/_temporary/part-0.csv")
    files(folder, "_SUCCESS", "day=1/.part-0.csv.crc")
    assert expand(folder) == expand(folder / "**/*.csv") == expand(folder / "**") == finished
    assert expand(folder / "_temporary/**/*.csv") == drafts[:1]


@pytest.mark.parametrize("first", [0, 1, 2, 3, 4])
def test_criteos_own_file_is_refused_for_its_missing_header(load, real_data, first):
    with (real_data / "criteo/train.csv").open() as file:
        rows = [next(file).split(",")[1:] for _ in range(300)][1 + first :]
    for cells in (rows, [row[1:] for row in rows]):  # its test file has no label
        with pytest.raises(InputError, match="has no header"):
            load("".join(map("\t".join, cells)))
