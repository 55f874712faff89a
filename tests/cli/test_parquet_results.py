"""An output named `.parquet` is Parquet, and holds what the CSV does."""

import errno
import resource
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from ctr_infer.reporter import SILENT
from ctr_infer.storage import results


@pytest.fixture
def score(shell, stored_bundle):
    rows = ["007,5,7|9,=1+1", '1,6,,"a,b"', "1,7,3,"]
    Path("rows.csv").write_text("\n".join(["user_id,item_id,hist_item_id,note", *rows]))
    return lambda rest: shell(f"ctr-score {stored_bundle('din-samples')} rows.csv {rest}")


def test_scores_are_numbers_and_kept_cells_are_text_as_written(score, monkeypatch):
    monkeypatch.setattr("ctr_infer.scoring.BATCH_ROWS", 1)
    monkeypatch.setattr(results, "GROUP_ROWS", 2)
    assert score("").status == score("--out s.PARQUET").status == 0
    for _ in range(2):
        status, _, err = score("--keep user_id,note --out s.PARQUET")
        assert status == 0
    table = parquet.read_table("s.PARQUET")
    assert table.schema.types == [pa.string(), pa.string(), pa.float32()]
    assert table.to_pydict() == {
        "user_id": ["007", "1", "1"],
        "note": ["=1+1", "a,b", None],
        "score": pd.read_csv("scores.csv", dtype="float32")["score"].tolist(),
    }
    assert "apostrophe" not in err
    assert parquet.read_metadata("s.PARQUET").num_row_groups == 2


def test_retrieved_lists_are_those_of_the_csv(shell, stored_bundle):
    bundle = stored_bundle("sdm")
    data = bundle.parent.with_name("data")
    for out in ("lists.csv", "lists.parquet"):
        line = f"ctr-retrieve {bundle} {data}/log.csv --users {data}/users.csv --top 3 --out {out}"
        assert shell(line).status == 0
    expected = pd.read_csv("lists.csv", dtype={"user": str, "item": str, "score": "float32"})
    assert expected["rank"].tolist() == [1, 2, 3] * 20
    pd.testing.assert_frame_equal(pd.read_parquet("lists.parquet"), expected, check_exact=True)


def test_other_parquet_is_not_replaced(score):
    parquet.write_table(pa.table({"user_id": [1], "score": [2]}), "mine.parquet")
    status, _, err = score("--out mine.parquet")
    assert (status, "holds something else" in err) == (1, True)


def write_scores(out, count):
    with results.result_file(out, {"score": float}, [], SILENT) as (write, _):
        write([[n / 7 for n in range(count)]])


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_disk_that_takes_no_more_says_so_and_keeps_the_earlier_results(tmp_path, name):
    write_scores(out := tmp_path / name, 0)
    before, limits = out.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 14, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large") as failure:
            write_scores(out, 50_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == {out: before}
