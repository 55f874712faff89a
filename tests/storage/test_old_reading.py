"""A bundle of an old format reads a file's cells as its training did."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctr_infer import score_file
from ctr_infer.columns.ids import Ids, save_ids
from ctr_infer.storage import manifest


@pytest.fixture
def stored(shared, tmp_path):
    """`stored(version)`: a copy of a bundle, the log that it scored, and those scores."""

    def stored(version):
        archive = Path(__file__).parent / f"formats/run-{version}-bundle-{version}.tar.xz"
        folder = shared(
            archive.stem, lambda out: shutil.unpack_archive(archive, out, filter="data")
        )
        bundle = shutil.copytree(folder / "dien-impressions/plain", tmp_path / "bundle")
        scores = np.loadtxt(folder / "dien-impressions/scores.csv", skiprows=1)
        return bundle, pd.read_csv(folder / "data/impressions.csv", dtype=str), scores

    return stored


def respell(bundle, spellings):
    """As though training had met these spellings of its ids."""
    paths = bundle / "vocabularies.json", bundle / "vocabularies.npz"
    known = json.loads(paths[0].read_text())
    save_ids({c: Ids.of(spellings.get(c, {}).get(x, x) for x in known[c]) for c in known}, *paths)
    fields = json.loads((bundle / "manifest.json").read_text())
    del fields["checksum"]
    fields["files"] |= {path.name: manifest.sha256(path) for path in paths}
    fields["checksum"] = manifest._own_checksum(fields)
    (bundle / "manifest.json").write_text(json.dumps(fields))


def check_scores(bundle, rows, history, expected):
    score_file(bundle, rows, out := bundle.with_name("scores.csv"), history=history)
    np.testing.assert_allclose(np.loadtxt(out, skiprows=1), expected, rtol=1e-5, atol=1e-5)


def test_format_1_tells_an_id_with_zeros_from_one_without(stored):
    bundle, log, scores = stored(1)
    items = {each: f"{each}.000" for each in log["item_id"]} | {"26": "11"}
    spellings = {"item_id": items, "device": {"x": "44", "y": "44.00", "z": "7.00"}}
    respell(bundle, spellings)
    chosen = (log["item_id"] != "26") & (log["device"] != "x")
    log = log.replace(spellings)
    check_scores(bundle, log[chosen], log, scores[chosen])


@pytest.mark.parametrize("version", [1, 2])
def test_ids_that_all_have_zeros_are_known(stored, version):
    bundle, log, scores = stored(version)
    spellings = {"device": {"x": "44.000", "y": "45.000", "z": "7.000"}}
    respell(bundle, spellings)
    check_scores(bundle, log := log.replace(spellings), log, scores)


def test_format_1_takes_no_column_from_a_folder(stored, tmp_path):
    bundle, log, _ = stored(1)
    (folder := tmp_path / "device=x").mkdir()
    log.drop(columns="device").to_csv(folder / "rows.csv", index=False)
    with pytest.raises(ValueError, match="no column 'device'"):
        score_file(bundle, folder / "rows.csv", tmp_path / "scores.csv", history=log)


@pytest.mark.parametrize("version", [1, 2])
def test_a_duration_in_parquet_is_still_a_count_of_its_units(stored, tmp_path, version):
    bundle, log, scores = stored(version)
    slots = log["slot"].astype(int).map(lambda n: timedelta(milliseconds=n))
    log.assign(slot=slots.astype("timedelta64[ms]")).to_parquet(path := tmp_path / "log.parquet")
    check_scores(bundle, path, path, scores)
