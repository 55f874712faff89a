"""An untidy file gives the clean file's result, or a message that names the cause."""

import gzip
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ctr_infer.errors import InputError

HEADER = ["user_id", "item_id", "timestamp", "price"]
START = datetime(2024, 1, 9, 14, 30, tzinfo=UTC)
EVENTS = [
    (str(i % 3), f"é{i % 7}", START + timedelta(days=i * 7 % 30), 1000 + i * 10.25)
    for i in range(30)
]


def csv(delimiter=",", header=HEADER, time="{:%Y-%m-%d %H:%M:%S}".format, price=str):
    rows = [header, *((user, item, time(t), price(p)) for user, item, t, p in EVENTS)]
    return "".join(delimiter.join(row) + "\n" for row in rows)


def with_line(number, line):
    lines = csv().splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


@pytest.fixture
def assert_reads_cleanly(rows_of):
    def check(dataset):
        names = [
            name.lower().replace(" ", "_") for name in (i.name for i in dataset.schema.inputs())
        ]
        rows = [dict(zip(names, row.values(), strict=False)) for row in rows_of(dataset)][::2]
        assert len(rows) == len(EVENTS)
        for row in rows:
            earlier = sorted(
                (t.timestamp(), item, price)
                for user, item, t, price in EVENTS
                if user == row["user.user_id"] and t.timestamp() < row["context.timestamp"]
            )
            history = (row[f"history.{name}"] for name in ("timestamp", "item_id", "price"))
            assert list(zip(*history, strict=True)) == earlier
        assert {row["context.timestamp"] for row in rows} == {e[2].timestamp() for e in EVENTS}

    return check


UNTIDY = {
    "clean": csv(),
    "byte-order mark": csv().encode("utf-8-sig"),
    "utf-16": csv("\t").encode("utf-16"),
    "cp1252": csv().encode("cp1252"),
    "crlf": csv().replace("\n", "\r\n"),
    "mixed line ends": csv().replace("\n", "\r\n", 9).replace("5\n", "5\r"),
    "decimal commas": csv(";", price=lambda p: str(p).replace(".", ",")),
    "thousands": csv(";", price=lambda p: f"{p:_.2f} €".replace(".", ",").replace("_", ".")),
    "quoted thousands": csv(price='"${:,.2f}"'.format),
    "title": "Orders, January\n\n" + csv(),
    "padded title": "sep=;\nOrders;;;\n;;;\n" + csv(";"),
    "blank rows": with_line(5, "\n,,,\n  "),
    "repeated header": with_line(9, ",".join(HEADER)),
    "header spelling": csv(header=[" User ID", "ITEM_ID ", "TimeStamp", "Price"]),
    "padded cells": csv(" , "),
    "trailing delimiter": csv().replace("\n", ",\n"),
    "float ids": re.sub(r"(?m)^(\d),", r"\1.0,", csv()),
    "day first": csv(time="{:%d.%m.%Y %H:%M}".format),
    "month first": csv(time=lambda t: f"{t.month}/{t.day}/{t:%Y %I:%M %p}"),
    "month names": csv(time='"{:%b %d, %Y %H:%M}"'.format),
    "offsets": csv(time=lambda t: f"{t + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00"),
    "compact": csv(time="{:%Y%m%d%H%M%S}".format),
    "seconds": csv(time=lambda t: f"{t.timestamp():.0f}"),
    "milliseconds": csv(time=lambda t: f"{t.timestamp():.0f}000"),
    "serial dates": csv(time=lambda t: f"{t.timestamp() / 86400 + 25569:.8f}"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_reads_as_the_clean_one(load, assert_reads_cleanly, name):
    assert_reads_cleanly(load(UNTIDY[name]))


def test_gzip_and_parquet_read_as_text_does(load, write, tmp_path, assert_reads_cleanly):
    assert_reads_cleanly(load(write(gzip.compress(csv().encode()), "log.csv.gz")))
    rows = [dict(zip(HEADER, (float(user), *rest), strict=True)) for user, *rest in EVENTS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log[1].parquet")
    assert_reads_cleanly(load(tmp_path / "log[1].parquet"))


def test_files_of_a_glob_may_order_columns_differently(load, write, tmp_path, assert_reads_cleanly):
    header, *rows = (line.split(",") for line in csv().splitlines())
    write([header, *rows[:10]], "day1.csv")
    write([row[::-1] for row in [header, *rows[10:]]], "day2.csv")
    assert_reads_cleanly(load(tmp_path / "day*.csv"))


def test_a_validation_file_may_have_been_through_a_spreadsheet(load, rows_of):
    valid = "user_id;item_id;timestamp;price\n0;é1;45400,5;2,5\n0;é2;45401,5;1,25\n"
    last = rows_of(load(csv(), valid=valid), "valid")[-1]
    assert last["history.price"][-1] == 2.5
    assert last["context.timestamp"] == datetime(2024, 4, 19, 12, tzinfo=UTC).timestamp()


def test_quotes_in_paths_names_and_values_stay_text(load, write, rows_of):
    name = 'it\'s "x"); DROP TABLE log; --'
    header = ["user_id", '"' + name.replace('"', '""') + '"', "row", "part"]
    path = write(
        [header, *([i % 2, f"o'{i % 3}", i, "o'"] for i in range(12))], 'it\'s [a] "b".csv'
    )
    columns = '[columns]\npart = { role = "history", kind = "number", missing = ["o\'"] }'
    dataset = load(path, item=name, time="row", schema=columns)
    first = rows_of(dataset, "valid")[0]
    assert first[f"history.{name}"] == ["o'0", "o'2", "o'1", "o'0"]
    assert first["history.part"] == [None] * 4
    assert load(path, schema=dataset.schema_toml()).schema == dataset.schema


def test_rows_that_start_with_a_hash_and_long_rows_are_kept(load):
    rows = [["#1", "a"], ["#1", "b"], ["#1", "c"], ["#1", "x" * 3_000_000]]
    dataset = load([["user_id", "item_id"], *rows])
    splits = dataset.train, dataset.valid, dataset.test
    assert sum(len(batch.labels) for split in splits for batch in split.batches(9)) == len(rows)


def test_dropped_rows_are_counted_and_named(load, assert_reads_cleanly):
    dataset = load(with_line(4, "\n,é1,2024-01-01,1\n,é2,2024-01-01,1\n1,,2024-01-01,1\n1,é1,,1"))
    assert_reads_cleanly(dataset)
    notes = "\n".join(dataset.notes)
    assert re.search(r"Dropped 2 rows with no user_id, .*data\.csv line 5\.", notes)
    assert re.search(r"Dropped 1 row with no item_id, .* line 7\.", notes)
    assert re.search(r"Dropped 1 row with no timestamp, .* line 8\.", notes)
    assert "runs from 2024-01-09 14:30:00 to 2024-02-07 14:30:00 UTC" in notes


def thousands(price):
    return "1.382" if price > 1100 else f"{price - 1000:.0f}"


def early(time):
    return f"{time.day % 12 + 1:02}/02/2024"


REFUSED = {
    "empty": ("", "is empty"),
    "header only": (",".join(HEADER), "has no row"),
    "no header": ("1,2,3\n4,5,6\n", "has no header"),
    "workbook": (b"PK\x03\x04" + bytes(26) + b"[Content_Types].xml", "Excel.*Save it as UTF-8 CSV"),
    "broken parquet": (b"PAR1 and no more", "cannot be read"),
    "short header": (csv(header=HEADER[1:]), "header has 3 fields, but line 2 has 4"),
    "column twice": (csv(header=[*HEADER[:3], "Item ID"]), "two columns called"),
    "no item": (
        csv(header=["user_id", "sku", "timestamp", "price"]),
        "--item. It has user_id, sku",
    ),
    "short row": (with_line(12, "\n1,é1"), "line 13 has 2 fields, not 4"),
    "long row": (with_line(31, "1,é1,2024-01-01,1,2"), "line 31 has 5 fields, not 4"),
    "open quote": (with_line(29, '1,"é1,2024-01-01,1'), "line 29 has a quote"),
    "bad number": (with_line(7, "1,é1,2024-01-01,#REF!"), "line 7, column 'price': '#REF!'"),
    "bad date": (with_line(7, "1,é1,2024-13-45,1"), "line 7, column 'timestamp': '2024-13-45'"),
    "two-digit year": (csv(time="{:%d/%m/%y}".format), "'09/01/24' has a two-digit year"),
    "day or month": (csv(time=early), "'10/02/2024' could have its day or its month first"),
    "rounded time": (csv(time=lambda t: f"{t.timestamp():.5E}"), "has been rounded"),
    "rounded id": (with_line(3, "1.23457E+11,é1,2024-01-01,1"), "line 3.*has been rounded"),
    "1.382": (csv(price=thousands), "'1.382' could have a decimal mark or a thousands mark"),
    "unnamed time": (csv(header=["user_id", "item_id", "at", "price"]), "--time 'at'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_cause(load, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as refusal:
        load(content)
    assert "data.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_schema_file_settles_what_is_ambiguous(load, rows_of):
    dataset = load(csv(time=early, price=thousands), schema='decimal = ","\nday_first = true')
    rows = rows_of(dataset)
    assert max(price for row in rows for price in row["history.price"]) == 1382
    assert {datetime.fromtimestamp(row["context.timestamp"], UTC).month for row in rows} == {2}


def test_a_missing_file_or_column_is_named(load, tmp_path):
    with pytest.raises(InputError, match=r"no file .*absent\.csv"):
        load(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        load(tmp_path)
    with pytest.raises(InputError, match="no column 'customer'"):
        load(csv(), user="customer")
    with pytest.raises(InputError, match=r"valid\.csv has no column 'price'"):
        load(csv(), valid="user_id,item_id,timestamp\n1,é1,2025-01-01\n")


def test_a_pipe_reads_as_a_file_does_and_can_be_refitted(
    load, pipe, assert_reads_cleanly, tmp_path
):
    dataset = load(pipe(csv()))
    assert_reads_cleanly(dataset)
    assert len(dataset.refit(tmp_path / "refit").train) == 2 * len(EVENTS)
