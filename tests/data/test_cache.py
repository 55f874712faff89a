"""Prepared data is reused exactly while nothing that it depends on has changed."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from ctr_infer.data import DataOptions, load_dataset
from ctr_infer.data.prepare import cache
from ctr_infer.data.prepare import job as prepared

LOG = [["user_id", "item_id", "position"], *([f"u{n % 5}", f"i{n % 9}", n] for n in range(40))]


@pytest.fixture
def options(write, tmp_path):
    return DataOptions(write(LOG), cache=tmp_path / "cache")


@pytest.fixture
def entries(tmp_path):
    return lambda: sorted((tmp_path / "cache").glob("*/????????*"))


def is_reused(dataset):
    return dataset.notes[-1].startswith("Reused the data prepared in")


def epoch(dataset):
    return [vars(rows) for split in (dataset.train, dataset.test) for rows in split.batches(16, 0)]


def test_a_second_run_gets_the_same_batches_without_reading_again(options, tmp_path, monkeypatch):
    first = load_dataset(options, tmp_path / "a", seed=0)
    shutil.rmtree(tmp_path / "a")
    monkeypatch.delattr(prepared, "ingest")
    second = load_dataset(replace(options, memory=1), tmp_path / "b", seed=0)
    assert is_reused(second)
    assert (second.schema, second.notes[:-1]) == (first.schema, first.notes)
    np.testing.assert_equal(epoch(second), epoch(first))


def test_any_change_prepares_afresh(options, write, tmp_path, monkeypatch):
    first = load_dataset(options, tmp_path, seed=0)
    assert not is_reused(load_dataset(options, tmp_path, seed=1))
    assert not is_reused(load_dataset(options, tmp_path, seed=0, earlier=first.encoding))
    assert not is_reused(load_dataset(replace(options, split="time"), tmp_path, seed=0))
    assert not is_reused(first.refit(tmp_path))
    for text in ('decimal = "."', 'decimal = ","'):
        schema = write(text, "schema.toml")
        assert not is_reused(load_dataset(replace(options, schema=schema), tmp_path, seed=0))

    before = options.data.stat()
    options.data.write_text(options.data.read_text().replace("i3", "j3"))
    os.utime(options.data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "j3" in load_dataset(options, tmp_path, seed=0).encoding.item_vocabulary.ids
    monkeypatch.setattr(cache, "_software", lambda: b"the next release")
    assert not is_reused(load_dataset(options, tmp_path, seed=0))


def test_of_several_at_once_only_one_prepares(options, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        datasets = list(pool.map(lambda _: load_dataset(options, tmp_path, seed=0), range(3)))
    assert sorted(map(is_reused, datasets)) == [False, True, True]


def test_a_damaged_entry_is_made_again(options, entries, tmp_path):
    expected = epoch(load_dataset(options, tmp_path, seed=0))
    (entry,) = entries()
    (entry / "arrays.bin").write_bytes(bytes((entry / "arrays.bin").stat().st_size))
    shutil.copytree(entry, entry.with_name("f" * 32 + ".partial"))  # as a kill leaves one
    again = load_dataset(options, tmp_path, seed=0)
    assert not is_reused(again)
    assert entries() == [entry]
    np.testing.assert_equal(epoch(again), expected)


def test_a_file_that_changes_while_it_is_read_is_not_kept(options, entries, tmp_path, monkeypatch):
    def ingest(*arguments, real=prepared.ingest, **keywords):
        with options.data.open("a") as file:
            file.write("u0,late,99\n")
        return real(*arguments, **keywords)

    monkeypatch.setattr(prepared, "ingest", ingest)
    assert "changed while they were read" in load_dataset(options, tmp_path, seed=0).notes[-1]
    assert not entries()


@pytest.mark.parametrize(("bound", "value"), [("ENTRIES", 1), ("BYTES", 1), ("SECONDS", -1)])
def test_old_entries_go_and_their_readers_carry_on(
    options, entries, tmp_path, monkeypatch, bound, value
):
    monkeypatch.setattr(cache, f"MOST_{bound}", value)
    first = load_dataset(options, tmp_path, seed=0)
    expected, (old,) = epoch(first), entries()
    (old.parent / "notes").mkdir()
    load_dataset(options, tmp_path, seed=1)
    assert len(entries()) == 1
    assert not old.exists()
    assert (old.parent / "notes").exists()
    np.testing.assert_equal(epoch(first), expected)


def test_data_is_kept_only_where_the_user_says_and_in_private(options, tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for nowhere in (None, None, ""):
        assert not is_reused(load_dataset(replace(options, cache=nowhere), tmp_path, seed=0))
    assert not (tmp_path / "home").exists()
    load_dataset(options, tmp_path, seed=0)
    assert [each.stat().st_mode & 0o777 for each in options.cache.iterdir()] == [0o700]


def test_a_cache_that_cannot_be_written_costs_only_a_note(options, tmp_path):
    dataset = load_dataset(replace(options, cache=options.data), tmp_path, seed=0)
    assert "is not kept" in dataset.notes[-1]
    assert epoch(dataset)
