"""A new log may repeat an earlier run's training rows, which must then not be held out."""

import json
from hashlib import md5

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from ctr_infer import DataOptions, InputError
from ctr_infer.data import load_dataset
from ctr_infer.data.prepare import trained_rows

DRAWS = np.random.default_rng(0).integers([40, 60, 2, 10**6], size=(1500, 4)).tolist()
START = 1_700_000_000
LOG = [
    "user_id,item_id,timestamp",
    *(f"{u},{i:03},{START + 60 * n}" for n, (u, i, *_) in enumerate(DRAWS)),
]
TABLE = ["shop,price,label", *(f"s{u},{x / 8},{y}" for u, _, y, x in DRAWS)]
FEW_KINDS = ["shop,label", *(f"s{u % 5},{y}" for u, _, y, _ in DRAWS)]


@pytest.fixture
def read(tmp_path):
    def read(lines, rows, earlier=None):
        (path := tmp_path / "rows.csv").write_text("\n".join([lines[0], *lines[1:][rows]]))
        known = {"earlier": earlier.encoding, "trained": earlier.trained_rows} if earlier else {}
        return load_dataset(DataOptions(path), tmp_path, seed=0, **known)

    return read


def test_with_a_clock_only_later_rows_are_held_out(read, tmp_path):
    monday = read(LOG, slice(1000)).refit(tmp_path)
    tuesday = read(LOG, slice(100, 1100), monday)
    splits = tuesday.valid, tuesday.test
    times = [split.batches(10**6)[0].inputs["context.timestamp"] for split in splits]
    assert sorted(np.concatenate(times)) == [START + 60 * n for n in range(1080, 1100)]
    with pytest.raises(InputError, match="trained on about 100% of the validation rows"):
        read(LOG, slice(1000), monday)


def test_with_no_clock_an_overlap_is_refused_and_new_rows_are_not(read):
    monday = read(TABLE, slice(1000))
    with pytest.raises(InputError, match="cannot judge it"):
        read(TABLE, slice(250, 1250), monday)
    assert len(read(TABLE, slice(1000, None), monday).valid) == 50


def test_rows_that_are_alike_by_chance_are_no_overlap(read):
    assert len(read(FEW_KINDS, slice(1000, None), read(FEW_KINDS, slice(1000))).valid) == 50


def test_ids_that_have_lost_their_leading_zeros_are_refused(read):
    bare = [line.replace(",0", ",") for line in LOG]
    with pytest.raises(InputError, match="'item_id' are known ones respelt"):
        read(bare, slice(1000, None), read(LOG, slice(1000)))


def test_a_sample_of_the_rows_is_enough_to_find_an_overlap(read, monkeypatch):
    monkeypatch.setattr(trained_rows, "SAMPLE", 300)
    monday = read(TABLE, slice(1000))
    assert 200 < len(monday.trained_rows.samples[0].hashes) < 400
    with pytest.raises(InputError, match="cannot judge it"):
        read(TABLE, slice(250, 1000), monday)
    assert read(TABLE, slice(1000, None), monday).valid


def test_rows_are_remembered_by_a_hash_that_any_program_can_compute(read):
    digests = (
        md5(f"{y}\x1fs{n}".encode()).hexdigest() for y in ("true", "false") for n in range(5)
    )
    assert set(read(FEW_KINDS, slice(1000)).trained_rows.samples[0].hashes) == {
        int(x[:16], 16) for x in digests
    }


def test_the_hashes_of_format_1_still_find_an_overlap(read):
    monday = read(TABLE, slice(1000))
    cells = "y = 1, 's' || u, x / 8"
    rows = pa.table(dict(zip("uiyx", np.transpose(DRAWS[:1000]), strict=True)))
    hashes = duckdb.from_arrow(rows).select(f"hash({cells})").fetchall()
    stored = {"until": None, "hashes": sorted(each for (each,) in hashes), "repeated": 0}
    monday.trained_rows = trained_rows.TrainedRows.from_json(json.dumps(stored))
    with pytest.raises(InputError, match="cannot judge it"):
        read(TABLE, slice(250, 1000), monday)


def test_the_rows_of_every_ancestor_are_known_in_bounded_space(read, monkeypatch):
    monkeypatch.setattr(trained_rows, "MOST_SAMPLES", 2)
    run = None
    for start in range(0, 1200, 300):
        run = read(TABLE, slice(start, start + 300), run)
    assert len(run.trained_rows.samples) == 2
    with pytest.raises(InputError, match="cannot judge it"):
        read(TABLE, slice(7, 300), run)
    assert read(TABLE, slice(1200, None), run).valid
