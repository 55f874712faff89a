"""Ids, numbers and labels; inferred roles; attribute files; schema.toml."""

import numpy as np
import pytest

from ctr_infer.errors import InputError

COUNT = 400
NOISE = np.random.default_rng(0).integers(1000, size=(4, COUNT)).tolist()
USER, ITEM, LABEL = (
    [n % 25 for n in NOISE[0]],
    [n % 30 for n in NOISE[1]],
    [n % 2 for n in NOISE[2]],
)


def log(**columns):
    """Rows in time order. A column is given as a function of the row's index."""
    columns = {"user_id": USER.__getitem__, "item_id": ITEM.__getitem__, **columns}
    return [list(columns), *([value(i) for value in columns.values()] for i in range(COUNT))]


def described(dataset):
    return {each.name: f"{each.role} {each.kind}" for each in dataset.schema.columns}


def test_ids_stay_text(load):
    ids = ["16777216", "16777217", "007", "7", "7.0", "1" * 20, "1" * 19 + "2", "NA", "null", "1e5"]
    dataset = load(log(item_id=lambda i: ids[i % len(ids)]))
    assert sorted(dataset.encoding.vocabularies["item_id"].ids) == sorted(ids)


def test_roles_and_kinds_are_inferred(load):
    dataset = load(
        log(
            brand=lambda i: ITEM[i] % 4,
            weight_kg=lambda i: ITEM[i] / 4,
            tags=lambda i: f"t{ITEM[i] % 3}|t{ITEM[i] % 5}",
            hex=lambda i: ["68e10123", "80e26c9b", "12345678"][ITEM[i] % 3],
            country=lambda i: "abc"[USER[i] % 3 if i else 2 - USER[i] % 2],
            age=lambda i: 20 + USER[i],
            rating=lambda i: NOISE[3][i] % 5,
            returned=lambda i: int(i % 150 == 0),
        )
    )
    assert described(dataset) == {
        "user_id": "user category",
        "item_id": "item category",
        "brand": "item category",
        "weight_kg": "item number",
        "tags": "item list",
        "hex": "item category",
        "country": "user category",
        "age": "user number",
        "rating": "history number",
        "returned": "history number",
    }


def test_columns_that_leak_or_only_identify_are_ignored_with_a_reason(load):
    useless = {
        "index": lambda i: i * 7 % COUNT,
        "uuid": lambda i: f"x{i}",
        "order": lambda i: USER[i] * 100 + i // 100,
        "title": lambda i: f"Film {ITEM[i]}",
        "constant": lambda i: "x",
        "nothing": lambda i: "",
        "joined": lambda i: f"2020-01-{USER[i] + 1:02}",
        "copy": LABEL.__getitem__,
        "opposite": lambda i: ["yes", "no"][LABEL[i]],
    }
    afterwards = {
        "action": lambda i: [["skip", "hide"], ["buy", "like"]][LABEL[i]][i % 2],
        "dwell": lambda i: LABEL[i] * 30 + NOISE[3][i] / 33,
        "purchase": lambda i: LABEL[i] * (i % 4 == 0),
        "shelf": lambda i: "abc"[ITEM[i] % 3] if LABEL[i] else "",
    }
    fair = {"device": lambda i: "ab"[i % 2], "position": lambda i: NOISE[3][i] % 9 - 2 * LABEL[i]}
    dataset = load(log(click=LABEL.__getitem__, **useless, **afterwards, **fair))
    assert dataset.schema.ignored == tuple(useless)
    assert all(f"Ignored column {name!r}: " in "".join(dataset.notes) for name in useless)
    assert [each.name for each in dataset.schema.with_role("history")] == [*afterwards, "click"]
    assert (described(dataset)["device"], dataset.schema.time) == ("context category", None)
    assert not dataset.sampled_negatives


def test_positives_and_negatives_share_one_table_of_attributes(load, rows_of):
    schema = '[columns]\npaid = { role = "item", kind = "number" }'
    rows = rows_of(load(log(paid=lambda i: ITEM[i] + 100 * (i % 7 == 0)), schema=schema), "train")
    assert all(row["candidate.paid"] == int(row["candidate.item_id"]) for row in rows)


def test_a_missing_number_is_not_zero(load, rows_of):
    cells = ["0", "", "NA", "-1.0", "2.5", "3-", "\N{MINUS SIGN}4", "(5)", "50%"]
    data = log(label=LABEL.__getitem__, x=lambda i: cells[i % 9])

    def counts(dataset):
        values = [row["candidate.x"] for row in rows_of(dataset)]
        return {value: round(values.count(value) * 9 / COUNT) for value in values}

    inferred = load(data)
    others = dict.fromkeys([0, 2.5, -3, -4, -5, 0.5], 1)
    assert counts(inferred) == {None: 2, -1: 1, **others}
    edited = inferred.schema_toml().replace('["NA"]', '["NA", -1]')
    assert counts(load(data, schema=edited)) == {None: 3, **others}


def test_vocabularies_and_statistics_come_from_training_rows(load, rows_of):
    data = log(
        timestamp=lambda i: 1_700_000_000 + i,
        label=LABEL.__getitem__,
        page=lambda i: "abc"[i % 2 if i < 320 else 2],
        x=lambda i: NOISE[3][i] / 8 + 1e6 * (i >= 320),
    )
    dataset = load(data)
    assert {row["context.page"] for row in rows_of(dataset, "valid", "test")} == {"?"}
    (x,) = (column for column in dataset.schema.columns if column.name == "x")
    lower, median, upper = np.quantile(NOISE[3][:320], [0.25, 0.5, 0.75]) / 8
    assert (x.center, x.scale) == pytest.approx((median, upper - lower))


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), ("false", "TRUE"), (0.0, 1.0)])
def test_labels_have_three_spellings(load, rows_of, classes):
    rows = rows_of(load(log(label=lambda i: classes[LABEL[i]], w=lambda i: i), weight="w"))
    assert [row["label"] for row in sorted(rows, key=lambda row: row["weight"])] == LABEL


@pytest.mark.parametrize(
    ("cell", "message"),
    [(2, "'2'"), (0.5, "'0.5'"), ("", "an empty cell"), (-1, "'-1' is a third")],
)
def test_any_other_label_is_named(load, cell, message):
    with pytest.raises(InputError, match=f"line 11, column 'click': {message}"):
        load(log(click=lambda i: cell if i == 9 else LABEL[i]))


def test_one_class_or_a_negative_weight_is_refused(load):
    with pytest.raises(InputError, match="'label' is the same in every training row"):
        load(log(label=lambda i: 1))
    with pytest.raises(InputError, match="line 2, column 'w': '-1' is not a weight"):
        load(log(w=lambda i: i - 1), weight="w")


ITEMS = [["id", "name", "Genres"], *([n, f"Film {n}", f"g{n % 3}|h{n % 2}"] for n in range(1, 40))]
USERS = [["User ID", "age"], *([n, 20 + n // 2] for n in range(25))]


def test_attribute_files_are_joined(load, rows_of):
    dataset = load(log(), items=ITEMS, users=USERS)
    assert dataset.schema.ignored == ("name",)
    assert any("1 of 30 items are not in" in note for note in dataset.notes)
    for row in rows_of(dataset, "train"):
        items = map(int, [*row["history.item_id"], row["candidate.item_id"]])
        genres = [[f"g{n % 3}", f"h{n % 2}"] if n else [] for n in items]
        assert [*row["history.Genres"], row["candidate.Genres"]] == genres
        assert row["user.age"] == 20 + int(row["user.user_id"]) // 2
    cold = dataset.encoding.items({"item_id": ["39"]}, ["item_id", "Genres"])
    assert cold["item_id"].tolist() == [1]
    assert cold["Genres"].tolist() == dataset.encoding.encode("Genres", ["g0|h1"]).tolist()


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([*ITEMS, [1, "Again", "g"]], "line 41, column 'id': '1' is listed twice"),
        ([["id", "x"], ["001", "a"]], "No item_id of .* leading zeros"),
        ([["sku", "x"], ["1", "a"]], "no column 'item_id'"),
    ],
)
def test_an_attribute_file_that_cannot_be_joined_is_refused(load, items, message):
    with pytest.raises(InputError, match=message):
        load(log(), items=items)


def test_the_schema_file_reproduces_the_data_set(load, rows_of):
    data = log(at=lambda i: 1_700_000_000 + i, row=lambda i: i, rating=lambda i: NOISE[3][i] % 5)
    inferred = load(data, items=ITEMS, users=USERS, time="at")
    declared = load(data, items=ITEMS, users=USERS, schema=inferred.schema_toml())
    assert declared.schema == inferred.schema
    assert rows_of(declared) == rows_of(inferred)


def test_the_schema_file_overrides_inference(load):
    data = log(timestamp=lambda i: 1_700_000_000 + i, label=LABEL.__getitem__, x=lambda i: i % 3)
    dataset = load(data, schema='[columns]\nX = { role = "history", kind = "category" }')
    assert described(dataset)["x"] == "history category"
    assert (dataset.schema.label, dataset.schema.clock) == ("label", None)
    assert any("Split by time" in note for note in dataset.notes)
    assert load(data, schema='label = ""').sampled_negatives


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("user = ", r"schema\.toml: .*line 1|end of document"),
        ('usr = "x"', "'usr'"),
        ("user = 3", "user must be a str"),
        ('[columns]\nx = { role = "item", kind = "text" }', "column 'x': kind is 'text'"),
        ('[columns]\nz = { role = "item", kind = "number" }', "no column 'z'"),
        ('[columns]\nitem_id = { role = "user", kind = "category" }', 'needs role = "item"'),
        ('[columns]\nlabel = { role = "context", kind = "number" }', "is the label"),
    ],
)
def test_a_mistake_in_the_schema_file_is_named(load, schema, message):
    with pytest.raises(InputError, match=message):
        load(log(label=LABEL.__getitem__), schema=schema)


def test_a_stray_negative_does_not_hide_a_leak_and_a_sparse_feature_is_none(load):
    stray = LABEL.index(0)
    data = log(
        click=LABEL.__getitem__,
        dwell=lambda i: NOISE[3][i] * (i == stray or LABEL[i] * (i % 3 > 0)),
        coupon=lambda i: int(i % (5 if LABEL[i] else 25) == 0),
        rare=lambda i: int(i < 8 and (i == stray or LABEL[i])),
    )
    assert [each.column for each in load(data).schema.findings] == ["dwell"]


@pytest.mark.parametrize(
    ("columns", "name", "other"),
    [
        ({"event_timestamp": lambda i: 1_700_000_000 - i}, "event_timestamp", ""),
        ({"date": lambda i: f"2023-11-{i // 20 + 1:02}", "time": lambda i: i % 59}, "date", "time"),
    ],
)
def test_a_clock_is_not_passed_over_for_an_order_unless_asked(load, columns, name, other):
    data = log(**columns)
    with pytest.raises(InputError, match=f"--time '{name}', or .* --time '{other}'"):
        load(data)
    assert load(data, time=name).schema.clock
    assert not load(data, time=other).schema.clock


def test_a_release_date_or_a_long_id_is_no_clock(load):
    data = log(released=lambda i: 1_600_000_000 + ITEM[i], order_id=lambda i: 1_700_000_000 + i)
    assert load(data).schema.time is None


@pytest.mark.parametrize("negative", [0, -1])
def test_an_outcome_under_another_name_is_not_read_as_all_positives(load, negative):
    data = log(clicks=lambda i: LABEL[i] or negative)
    with pytest.raises(InputError, match=r"--label 'clicks', or .* --label ''"):
        load(data)
    assert load(data, label="").sampled_negatives
    notes = load(log(mobile=LABEL.__getitem__, buyable=lambda i: ITEM[i] % 2)).notes
    assert "It could be 'mobile'." in "".join(notes)


def test_rows_of_one_slate_do_not_see_each_other(load, rows_of):
    data = log(
        user_id=lambda i: i // 40,
        impression_id=lambda i: i // 4,
        click=lambda i: int(i % 4 == 0),
        w=lambda i: i,
    )
    rows = rows_of(load(data, weight="w"))
    assert all(len(row["history.item_id"]) == row["weight"] % 40 // 4 for row in rows)


def test_a_column_is_the_candidates_unless_requests_or_its_name_say_otherwise(load):
    def roles(rows_in_a_request):
        columns = {
            "user_id": lambda i: USER[i // rows_in_a_request],
            "timestamp": lambda i: 1_700_000_000 + i // rows_in_a_request,
            "click": LABEL.__getitem__,
            "discount": lambda i: NOISE[3][i] % 7,
            "weather": lambda i: "abc"[i // 4 % 3],
            "device": lambda i: "ab"[i // 4 % 2],
        }
        return [column.role for column in load(log(**columns)).schema.columns[2:5]]

    assert roles(1) == ["candidate", "candidate", "context"]
    assert roles(4) == ["candidate", "context", "context"]


def test_options_that_would_mislead_are_refused(load, write):
    data = log(click=LABEL.__getitem__)
    held_out = write(data, "held-out.csv")
    with pytest.raises(InputError, match="both --valid and --test"):
        load(data, valid=held_out, test=held_out)
    with pytest.raises(InputError, match="Leave out --negatives"):
        load(data, negatives=4)
