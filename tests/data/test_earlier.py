"""A new day's log, read with the encoding of the day before."""

from dataclasses import replace

import numpy as np
import pytest

from ctr_infer.data import DataOptions, load_dataset
from ctr_infer.errors import InputError
from ctr_infer.schema import UNKNOWN

HEADER = ["user_id", "item_id", "timestamp", "brand", "rating"]
EPOCH = 1_700_000_000


def day(items, users=range(8), brand="b", rating=1):
    return [
        [
            f"u{users[n % 8]}",
            f"i{(i := items[n * 7 % len(items)])}",
            EPOCH + n,
            f"{brand}{i % 3}",
            n % 7 * rating,
        ]
        for n in range(120)
    ]


def written(path, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Knows i0 to i29. It has seen i30 only in testing, and i99 only in a list of items."""
    folder = tmp_path_factory.mktemp("monday")
    log = written(
        folder / "log.csv", [HEADER, *day(range(30)), ["u0", "i30", EPOCH + 999, "b0", 1]]
    )
    encoding = load_dataset(DataOptions(log, max_history=9), folder, seed=0).encoding
    return encoding.with_items({"item_id": ["i99"], "brand": ["b1"]})


@pytest.fixture(scope="module")
def grown(earlier, tmp_path_factory):
    """Has i25 to i44, some new users, other brands for every item, and other ratings."""
    folder = tmp_path_factory.mktemp("tuesday")
    header = [name.upper() for name in [*HEADER, "extra"]]
    rows = [[*row, n] for n, row in enumerate(day(range(25, 45), range(4, 12), "c", 10))]
    options = DataOptions(written(folder / "log.csv", [header, *rows]))
    return load_dataset(options, folder, seed=0, earlier=earlier)


def brands(encoding, items):
    indices = encoding.items({"item_id": items}, ["brand"])["brand"]
    return [encoding.vocabularies["brand"].ids[index - 2] for index in indices]


def test_only_the_sizes_of_the_schema_change(earlier, grown):
    def sizeless(schema):
        columns = tuple(replace(each, size=0) for each in schema.columns)
        return replace(schema, columns=columns, repeats=None)  # which each log shows anew

    assert sizeless(grown.schema) == sizeless(earlier.schema)
    assert "Ids new since the earlier run: user_id 4, item_id 15, brand 3." in grown.notes
    assert "Ignored, as the earlier run did not have them: EXTRA." in grown.notes


def test_known_ids_keep_their_indices(earlier, grown, tmp_path):
    for dataset in (grown, grown.refit(tmp_path)):
        for name, known in earlier.vocabularies.items():
            ids = dataset.encoding.vocabularies[name].ids
            assert ids[: len(known.ids)] == list(known.ids)
            assert len(set(ids)) == len(ids) > len(known.ids)


def test_known_items_keep_their_attributes_and_the_rest_take_the_logs(grown):
    items = ["i1", "i26", "i30", "i40", "i99"]
    assert brands(grown.encoding, items) == ["b1", "b2", "c0", "c1", "b1"]
    assert (grown.encoding.encode("item_id", items) == UNKNOWN).tolist() == [False] * 4 + [True]


def test_a_file_of_items_changes_a_known_items_attributes(earlier, write, tmp_path):
    items = write([["item_id", "brand"], ["i1", "b2"], ["i2", ""]], "items.csv")
    options = DataOptions(write([HEADER, *day(range(2, 10))]), items=items)
    encoding = load_dataset(options, tmp_path, seed=0, earlier=earlier).encoding
    assert brands(encoding, ["i1", "i2", "i0"]) == ["b2", "b2", "b0"]


def test_items_that_the_new_log_lacks_are_never_negatives(grown):
    present = set(grown.encoding.encode("item_id", [f"i{i}" for i in range(25, 45)]).tolist())
    splits = (grown.train, grown.valid, grown.test)
    drawn = [rows.items[:, 1] for split in splits for rows in split.batches(64)]
    assert set(np.concatenate(drawn).tolist()) <= present
    assert set(grown.sample_items(500, np.random.default_rng(0))["item_id"].tolist()) == present
    assert not grown.items.counts[grown.encoding.item_rows(["i0", "i24"])].any()


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ([*HEADER[:4], "stars"], {}, "no column 'rating'"),
        ([*HEADER[:4], "label"], {}, "the earlier run had no label"),
        (HEADER, {"user": "brand"}, "has --user 'user_id', not 'brand'"),
        (HEADER, {"max_history": 100}, "has --max-history 9"),
        (HEADER, {"categories": ["rating"]}, "did not read 'rating' in this way"),
    ],
)
def test_a_log_that_means_something_else_is_refused(
    earlier, write, tmp_path, header, options, message
):
    data = DataOptions(write([header, *day(range(30))]), **options)
    with pytest.raises(InputError, match=message):
        load_dataset(data, tmp_path, seed=0, earlier=earlier)
