import json
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from ctr_infer.encoding import Encoding, Vocabulary
from ctr_infer.errors import InputError
from ctr_infer.limits import MAX_MEMBERS
from ctr_infer.schema import NO_TIME, UNKNOWN, Column, Kind, Layout, Role, Schema

ITEMS = ["42", "007", "7", "16777216", "16777217", "1" * 20, "1" * 19 + "2", "NA", "null", "é"]
GENRE = '../the "genre\'s"'


def make_encoding(items=ITEMS):
    columns = (
        Column("item", Role.ITEM, Kind.CATEGORY, size=len(items) + 2),
        Column(GENRE, Role.ITEM, Kind.LIST, size=5),
        Column("price", Role.ITEM, Kind.NUMBER, missing=("-1", "?")),
        Column("rating", Role.HISTORY, Kind.NUMBER),
        Column("when", Role.CONTEXT, Kind.TIME),
    )
    schema = Schema(Layout.EVENTS, columns, "item", time="when")
    blank = Encoding(schema, {"item": Vocabulary(items), GENRE: Vocabulary("abc")})
    return blank.with_items({"item": ["42", "new"], GENRE: ["a|b", "c"], "price": [1.5, 2.5]})


@pytest.fixture(scope="module")
def encoding():
    return make_encoding()


def test_ids_that_look_alike_as_numbers_stay_apart(encoding):
    assert encoding.encode("item", ITEMS).tolist() == list(range(2, 12))
    assert encoding.encode("item", [16777216, 16777217, int("1" * 20)]).tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    "values",
    [[42], ["42"], [42.0], ["42.0"], [" 42 "], (np.int32(42),), range(42, 43)]
    + [np.array([42], dtype) for dtype in (np.int64, np.float32, str, object)],
)
def test_an_id_is_the_same_in_every_type(encoding, values):
    assert encoding.encode("item", values).tolist() == [2]


def test_an_accent_is_the_same_composed_or_not(encoding):
    assert encoding.encode("item", ["e\N{COMBINING ACUTE ACCENT}"]).tolist() == [11]


def test_an_exact_spelling_wins_over_an_equal_number():
    assert Vocabulary(["1.0", "1", "2.0"]).lookup(["1.0", "1", 1, 2]).tolist() == [2, 3, 3, 4]


def test_unseen_and_missing_ids_are_unknown(encoding):
    assert set(encoding.encode("item", ["x", 43, None, np.nan, "", "new"])) == {UNKNOWN}


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("item", "42", "expected a list"),
        ("item", 42, "expected a list"),
        ("item", [["42"]], "not an id"),
        ("item", [1.1e19], "lost digits"),
        ("item", np.array([16777216], np.float32), "lost digits"),
        ("price", ["cheap"], "'price': 'cheap' is not a number"),
        ("when", ["01/02/2024"], "'01/02/2024' is not a time"),
        ("when", [np.inf], "not a time"),
        ("colour", [], "no column 'colour'"),
    ],
)
def test_an_unusable_value_is_named(encoding, column, values, message):
    with pytest.raises(InputError, match=message):
        encoding.encode(column, values)


def test_a_missing_number_is_not_zero(encoding):
    numbers = encoding.encode("price", [0, "2.5", None, "", "?", -1, "-1.0", np.nan, np.inf])
    assert numbers.dtype == np.float32
    np.testing.assert_array_equal(numbers, [0, 2.5] + [np.nan] * 7)


def test_a_time_is_the_same_in_every_spelling(encoding):
    midnight = datetime(2024, 2, 1, tzinfo=UTC)
    seconds = int(midnight.timestamp())
    spellings = [
        *(seconds * 1000**power for power in range(4)),
        seconds + 0.5,
        np.int64(seconds),
        str(seconds),
        midnight.replace(tzinfo=None),
        midnight.astimezone(timezone(timedelta(hours=-5))),
        date(2024, 2, 1),
        np.datetime64("2024-02-01", "ns"),
        "2024-02-01T01:00:00+01:00",
    ]
    assert encoding.encode("when", spellings).tolist() == [seconds] * len(spellings)
    assert set(encoding.encode("when", [None, np.nan, np.datetime64("NaT", "s")])) == {NO_TIME}


def test_lists_are_padded_whichever_way_they_are_given(encoding):
    lists = encoding.encode(GENRE, [["a", "b"], "b|z", "c", [], None])
    assert lists.tolist() == [[2, 3], [3, UNKNOWN], [4, 0], [0, 0], [0, 0]]
    assert encoding.encode(GENRE, []).shape == (0, 1)
    assert encoding.encode(GENRE, [["a"] * 1000]).shape == (1, MAX_MEMBERS)


def test_attributes_left_out_come_from_the_catalogue(encoding):
    items = encoding.items({"item": ["42", "new", "7", "never"]}, ["item", GENRE, "price"])
    assert items["item"].tolist() == [2, UNKNOWN, 4, UNKNOWN]
    assert items[GENRE].tolist() == [[2, 3], [4, 0], [0, 0], [0, 0]]
    np.testing.assert_array_equal(items["price"], [1.5, 2.5, np.nan, np.nan])


def test_a_given_attribute_wins_and_a_gap_in_it_is_filled(encoding):
    values = {"item": ["42", "42"], "price": [9, None], GENRE: ["c", None]}
    items = encoding.items(values, ["price", GENRE])
    assert items["price"].tolist() == [9, 1.5]
    assert items[GENRE].tolist() == [[4, 0], [2, 3]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rating": [1]}, "'item' is missing"),
        ({"item": ["7"]}, "'rating' is missing"),
        ({"item": ["7"], "rating": [1, 2]}, "'rating' has 2 values, but 'item' has 1"),
    ],
)
def test_items_need_whole_columns(encoding, values, message):
    with pytest.raises(InputError, match=message):
        encoding.items(values, ["rating"])


def test_saving_and_loading_gives_the_same_arrays(encoding, tmp_path):
    encoding.save(tmp_path / "saved")
    schema = Schema.from_dict(json.loads(json.dumps(encoding.schema.to_dict())))
    assert schema == encoding.schema
    request = ({"item": [*ITEMS, "new", "never"]}, ["item", GENRE, "price"])
    loaded = Encoding.load(tmp_path / "saved", schema)
    np.testing.assert_equal(loaded.items(*request), encoding.items(*request))
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


@pytest.mark.parametrize(
    "name", [f"{a}.{b}" for a in ("vocabularies", "catalogue") for b in ("json", "npz")]
)
def test_a_truncated_file_is_refused_by_name(encoding, tmp_path, name):
    encoding.save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        Encoding.load(tmp_path, encoding.schema)


def test_another_models_vocabulary_is_refused_by_name(encoding, tmp_path):
    make_encoding(["42", "43"]).save(tmp_path)
    with pytest.raises(InputError, match=r"vocabularies\.json"):
        Encoding.load(tmp_path, encoding.schema)


@pytest.mark.parametrize(
    ("package", "forbidden"), [("encoding", {"torch", "duckdb", "pyarrow"}), ("data", {"torch"})]
)
def test_importing_stays_light(package, forbidden):
    script = f"import sys, ctr_infer.{package}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not forbidden & set(modules)
