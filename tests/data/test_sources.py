"""Every format, and every type that one can hold, gives what the plain CSV gives."""

import bz2
import errno
import gzip
import json
import lzma
import tarfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from ctr_infer.data.read import load as loading
from ctr_infer.data.read.relation import Part
from ctr_infer.data.read.sql import connect
from ctr_infer.errors import InputError
from ctr_infer.schema import PRINTED, Column, Kind, Layout, Role, Schema

LOG = pd.DataFrame(
    {
        "user_id": np.arange(60) % 4,
        "item_id": [f"é{n % 7}" for n in range(60)],
        "timestamp": 1_700_000_000 + 60 * np.arange(60),
        "price": np.arange(60) * 7 % 11 + 0.25,
        "label": np.arange(60) % 3 % 2,
    }
)
CSV, TABLE = LOG.to_csv(index=False).encode(), pa.table(LOG)
LINES = LOG.to_json(orient="records", lines=True).encode()


def zipped(path, *names):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CSV)


def compressed(path):
    with pa.output_stream(path) as file:
        file.write(CSV)


def streamed(path):
    with pa.ipc.new_stream(path, TABLE.schema) as file:
        file.write_table(TABLE, max_chunksize=7)


def with_types_in_the_header(path):
    names = ["user_id:token", "item_id:token", "timestamp:float", "price:float", "label:float"]
    LOG.set_axis(names, axis=1).to_csv(path, sep="\t", index=False)


def in_folders(path):
    LOG.to_parquet(path, partition_cols=["label", "item_id"], index=False)
    (path / "_SUCCESS").write_text("{}")
    (path / "label=0" / "part-00009").touch()


WRITERS = {
    "log.csv.GZ": lambda path: path.write_bytes(gzip.compress(CSV[:99]) + gzip.compress(CSV[99:])),
    "log.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "log.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "log.csv.zst": compressed,
    "log.csv.lz4": compressed,
    "log.csv.zip": lambda path: zipped(path, "log.csv", "__MACOSX/._log.csv"),
    "log.jsonl": lambda path: path.write_bytes(b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n")),
    "log.ndjson.gz": lambda path: path.write_bytes(gzip.compress(LINES)),
    "log.json": lambda path: LOG.to_json(path, orient="records", indent=2),
    "log.feather": lambda path: feather.write_feather(TABLE, path, chunksize=7),
    "log.arrow": streamed,
    "log.parquet.gz": lambda path: LOG.to_parquet(path, compression="gzip"),
    "whole.parquet.gz": lambda path: path.write_bytes(gzip.compress(LOG.to_parquet())),
    "log.inter": with_types_in_the_header,
    "partitions": in_folders,
    "index.parquet": lambda path: LOG.set_axis(np.arange(60) ** 2 % 61).to_parquet(path),
    "index.csv": lambda path: LOG.set_axis(np.arange(60) % 9).to_csv(path),
    "keys.parquet": lambda path: LOG.set_index(["user_id", "timestamp"]).to_parquet(path),
}


@pytest.fixture
def expected(load, rows_of):
    return rows_of(load(CSV))


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_rows_of_the_csv(load, rows_of, expected, tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert rows_of(load(tmp_path / name)) == expected


def test_a_table_in_memory_gives_the_rows_of_the_csv(load, rows_of, expected, tmp_path):
    tables = LOG, LOG.set_index("timestamp"), pl.from_arrow(TABLE), TABLE.to_reader(7)
    for table in tables:
        assert rows_of(load(table)) == expected
    load(LOG, cache=tmp_path / "cache")
    assert load(LOG.copy(), cache=tmp_path / "cache").notes[-1].startswith("Reused")
    assert not load(LOG[1:], cache=tmp_path / "cache").notes[-1].startswith("Reused")


def test_a_table_is_named_in_a_refusal(load):
    with pytest.raises(InputError, match=r"<valid table> row 2, column 'label': '7'"):
        load(LOG, valid=LOG[:2].assign(label=[0, 7]))
    with pytest.raises(InputError, match="is both --valid and --test"):
        load(LOG, valid=LOG[:9], test=LOG[:9])
    with pytest.raises(InputError, match=r"<data table> needs .* column price"):
        load(LOG.assign(price=[1, "a"] * 30))
    with pytest.raises(InputError, match="items must be a path, or a pandas"):
        load(LOG, items={"item_id": [1]})


@pytest.fixture
def cells(tmp_path):
    """`cells(data)`: each column's type and text, with bars between members."""

    def cells(data, known=None):
        with connect(tmp_path / "scratch", 1) as db:
            table = loading.load(db, "t", {Part.TRAIN: data}, tmp_path / "scratch", [], known)
            texts = (
                f"list(replace({x}, chr(2), '|') ORDER BY row)" for x in table.columns.values()
            )
            found = zip(table.columns, table.one(", ".join(texts)), strict=True)
            return {name: (table.source_type(name), *values) for name, values in found}

    return cells


TYPED = pa.table(
    {
        "tab": pa.array([3, 5]).dictionary_encode(),
        "id": [Decimal("44.000"), Decimal("100.000")],
        "price": [Decimal("1.500"), Decimal("20.000")],
        "vector": pa.array([np.float16([0.5, 1]), None], pa.list_(pa.float16())),
        "tags": [["a", "b"], []],
        "likes": pa.array([[("a", 0.5), ("b", 2)], []], pa.map_(pa.string(), pa.float64())),
        "pairs": [[{"tag": 7, "w": 0.5}], None],
        "sparse": [{"indices": [1, 9], "values": [0.5, 2.0]}, None],
        "device": [{"os": " ios", "size": {"x": 3}}, None],
        "hist": [[{"item": 1, "ts": 8}, {"item": 2, "ts": 9}], []],
    }
)


def test_types_are_kept_from_memory_and_from_files(cells, tmp_path):
    parquet.write_table(TYPED, tmp_path / "typed.parquet")
    feather.write_feather(TYPED, tmp_path / "typed.feather")
    for data in (TYPED, tmp_path / "typed.parquet", tmp_path / "typed.feather"):
        assert cells(data) == {
            "tab": ("category", "3", "5"),
            "id": ("float", "44", "100"),
            "price": ("float", "1.5", "20.0"),
            "vector": ("floats", "0.5|1.0", None),
            "tags": ("ids", "a|b", None),
            "likes": ("weights", "a:0.5|b:2.0", None),
            "pairs": ("weights", "7:0.5", None),
            "sparse": ("weights", "1:0.5|9:2.0", None),
            "device.os": ("string", "ios", None),
            "device.size.x": ("integer", "3", None),
            "hist.item": ("ids", "1|2", None),
            "hist.ts": ("ids", "8|9", None),
        }


def test_a_run_with_printed_cells_gets_the_text_that_it_was_trained_on(cells, write):
    names = "id", "price", "likes", "pairs", "tags:token_seq"
    columns = (Column(name, Role.USER, Kind.CATEGORY, notation=PRINTED) for name in names)
    known = Schema(Layout.TABLE, tuple(columns))
    found = cells(TYPED, known)
    assert (found["id"][1], found["price"][1]) == ("44.000", "1.500")
    assert (found["likes"][1], found["pairs"][1]) == ("{a=0.5, b=2.0}", "{'tag': 7, 'w': 0.5}")
    header = write("n:float\ttags:token_seq\n1\ta b\n")
    assert cells(header, known)["tags:token_seq"][1] == "a b"
    for data in (header, pd.read_csv(header, sep="\t")):
        assert cells(data) == {"n": ("float", "1"), "tags": ("ids", "a|b")}


def test_json_keeps_long_ids_and_dates_as_written_and_finds_maps(cells, write):
    rows = [
        {"id": 10**21 + n, "day": f"01-0{n + 1}-2024", "x": [1, "NA", 3][n], "likes": {f"t{n}": n}}
        for n in range(3)
    ]
    found = cells(write("\n".join(map(json.dumps, rows)), "rows.jsonl"))
    assert found["id"][1:] == tuple(str(row["id"]) for row in rows)
    assert found["day"] == ("string", "01-01-2024", "01-02-2024", "01-03-2024")
    assert found["x"] == ("text", "1", "NA", "3")
    assert found["likes"] == ("weights", "t0:0", "t1:1", "t2:2")
    known = Schema(Layout.TABLE, (Column("likes", Role.USER, Kind.LIST),))
    assert cells(write(json.dumps(rows[1]), "one.jsonl"), known)["likes"] == ("weights", "t1:1")
    sparse = "\n".join(json.dumps({f"f{n}": n}) for n in range(250))
    assert len(cells(write(sparse, "sparse.jsonl"))) == 250


def test_only_folders_that_differ_or_that_a_run_needs_are_columns(cells, write, tmp_path):
    for day in ("a%2Fb", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"seed=1/day={day}").mkdir(parents=True)
        write("x\n1\n", f"seed=1/day={day}/rows.csv")
    assert cells(tmp_path / "seed=1/*/*") == {"x": ("text", "1", "1"), "day": ("text", None, "a/b")}
    known = Schema(Layout.TABLE, (Column("day", Role.CONTEXT, Kind.CATEGORY),))
    assert cells(tmp_path / "seed=1/day=a%2Fb/rows.csv", known)["day"] == ("text", "a/b")


def test_a_log_in_folders_by_label_has_no_file_order(load, tmp_path):
    LOG.drop(columns="timestamp").to_parquet(tmp_path / "log", partition_cols=["label"])
    with pytest.raises(InputError, match=r"folders by 'label'.*--time"):
        load(tmp_path / "log/*/*.parquet")


@pytest.mark.parametrize("ids", ["{}.0", "{}.00", "{}.000", "{}.000000000"])
def test_ids_written_as_decimals_join_integers(load, rows_of, ids):
    log = LOG.assign(item_id=[ids.format(n % 7 * 10) for n in range(60)])
    items = pd.DataFrame({"brand": [*"abababc"]}, pd.RangeIndex(0, 70, 10, name="item_id"))
    for data in (log.to_csv(index=False), log.assign(item_id=log["item_id"].map(Decimal))):
        rows = rows_of(load(data, items=items))
        assert {(x["candidate.item_id"], x["candidate.brand"]) for x in rows} == {
            (str(item), brand) for item, brand in items["brand"].items()
        }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_symbols_survive_each_encoding_wherever_the_head_ends(cells, write, monkeypatch, encoding):
    path = write(("n,price\n" + "1,12 €\n2,£ é\x02½\n" * 200).encode(encoding))
    for size in (1 << 20, 61, 62, 63, 64):
        monkeypatch.setattr("ctr_infer.data.read.formats.streams.HEAD_BYTES", size)
        assert set(cells(path)["price"][1:]) == {"12 €", "£ é|½"}


def test_names_may_be_numbers(cells, write):
    assert list(cells(write("label,0,1,2\n1,0.5,0.25,2\n0,1,2,3\n"))) == ["label", "0", "1", "2"]


def tarred(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(__file__, "log.csv")


HASHES = "".join(f"{n % 2}\t{n}\t\t68fd1e64\t80e26c9{n}\tfb936136\t7b4723c4\n" for n in range(9))
REFUSED = {
    "criteo.txt": (HASHES.encode(), "has no header"),
    "pairs.csv": (b"ann,tea\nbob,tea\nann,jam\n", "has no header"),
    "ratings.dat": (b"1::1193::5::978300760\n1::661::3::978302109\n", "separated by '::'"),
    "movies.dat": (b"1::Heat, The::Action|Crime\n2::Big::Comedy\n", "separated by '::'"),
    "spaces.txt": (b"user item time\n1 2 3\n", "separated by spaces"),
    "book.xlsx": (lambda path: zipped(path, "[Content_Types].xml", "xl/a.xml"), "Excel"),
    "book.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Excel"),
    "two.zip": (lambda path: zipped(path, "a.csv", "b.csv"), "holds 2 files"),
    "log.tar.gz": (tarred, "tar archive"),
    "log.csv": (gzip.compress(CSV), "compressed, but its name"),
    "cut.csv.gz": (gzip.compress(CSV)[:-30], "cannot be read"),
    "cut.csv.xz": (lzma.compress(CSV)[:-30], "cannot be read"),
    "cut.feather": (b"ARROW1\0\0", "cannot be read"),
    "cut.jsonl": (LINES[:-9], "line 60 is not a JSON object"),
    "list.jsonl": (LINES + b"[1]\n", "line 61 is not a JSON object"),
    "columns.json": (LOG.to_json().encode(), "orient='records'"),
    "padded.csv": (b"user,item\nann,tea\nbob,jam\0\n", "line 3 has a NUL byte"),
    "image.png": (b"\x89PNG\r\n\x1a\n\0\0\0\r", "is not text"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_read_is_refused_for_its_cause(load, tmp_path, name):
    content, message = REFUSED[name]
    content(tmp_path / name) if callable(content) else (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(tmp_path / name)


def test_a_full_disk_is_not_blamed_on_the_file(load, write, monkeypatch):
    def open_or_fail(path, mode="r", *arguments, real=Path.open, **keywords):
        if "w" in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *arguments, **keywords)

    path = write(CSV)
    monkeypatch.setattr(Path, "open", open_or_fail)
    with pytest.raises(InputError, match="no room in"):
        load(path)


def test_a_counter_in_the_range_of_serial_dates_is_only_an_order(load):
    counter = LOG.assign(timestamp=40_000 + 50 * np.arange(60))
    assert load(counter.to_csv(index=False)).schema.clock is None
    assert load(counter.rename(columns={"timestamp": "date"}).to_csv(index=False)).schema.clock


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M%S"])
def test_a_request_reads_a_compact_date_as_the_file_did(load, rows_of, form):
    days = pd.date_range("2024-01-31", periods=60, tz="UTC")
    dataset = load(LOG.assign(timestamp=days.strftime(form).astype(int)))
    first, written = (
        min(row["context.timestamp"] for row in rows_of(dataset)),
        days[0].strftime(form),
    )
    assert first == days[0].timestamp()
    spellings = [written, int(written), float(written), int(first)]
    assert dataset.encoding.encode("timestamp", spellings).tolist() == [first] * 4
