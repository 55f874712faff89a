"""Files of a label and features, and the flags that describe their columns."""

from collections import Counter

import numpy as np
import pytest

from ctr_infer.data import read_for_scoring
from ctr_infer.errors import InputError

COUNT = 400
NOISE = np.random.default_rng(0).integers(1000, size=(4, COUNT)).tolist()


def table(**columns):
    """A column is given as a function of the row's index."""
    columns = {"label": lambda i: NOISE[0][i] % 2, **columns}
    return [list(columns), *([value(i) for value in columns.values()] for i in range(COUNT))]


def described(dataset):
    return {each.name: f"{each.role} {each.kind}" for each in dataset.schema.columns}


def batch_of(split):
    (rows,) = split.batches(10**6)
    return rows


SHOP = table(
    colour=lambda i: "rgb"[NOISE[1][i] % 3],
    price=lambda i: NOISE[2][i] / 8 if i % 9 else -1,
    tags=lambda i: f"t{i % 3}|u{i % 2}",
    age=lambda i: NOISE[3][i] % 50 if i % 7 else "unk",
)


def test_a_tables_columns_are_the_candidates_and_it_is_split_at_random(load):
    dataset = load(SHOP)
    assert described(dataset) == {
        "colour": "candidate category",
        "price": "candidate number",
        "tags": "candidate list",
        "age": "candidate category",
    }
    assert {each.group for each in dataset.schema.inputs()} == {"candidate"}
    assert "Split at random: 320 train, 40 valid, 40 test rows." in dataset.notes


def test_flags_mark_columns_and_the_saved_schema_keeps_their_effect(load):
    dataset = load(SHOP, user_columns=["Age"], missing=["-1", "unk"], valid=SHOP)
    assert described(dataset)["age"] == "user number"
    inputs = batch_of(dataset.valid).inputs
    assert np.isnan(inputs["candidate.price"]).sum() == len(range(0, COUNT, 9))
    assert np.isnan(inputs["user.age"]).sum() == len(range(0, COUNT, 7))
    again = load(SHOP, schema=dataset.schema_toml(), valid=SHOP)
    assert again.schema.columns == dataset.schema.columns
    assert described(load(SHOP, categories=["price"]))["price"] == "candidate category"


def test_quantiles_come_from_training_rows_that_are_not_missing(load):
    dataset = load(SHOP, missing=["-1"])
    prices = batch_of(dataset.train).inputs["candidate.price"]
    expected = np.nanquantile(prices, np.linspace(0, 1, 17))
    assert dataset.schema.columns[1].quantiles == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [({}, 2, None), ({"min_count": 1}, 1, None), ({"min_count": 4, "max_vocabulary": 9}, 4, 9)],
)
def test_rare_ids_are_unknown(load, options, least, most):
    ids = [f"v{int(1000 / (n + 1))}" for n in NOISE[1]]
    data = table(a=ids.__getitem__, tags=lambda i: f"{ids[i]}|all")
    vocabularies = load(data, valid=data, **options).encoding.vocabularies
    for name, counts in ("a", Counter(ids)), ("tags", Counter(ids + ["all"] * COUNT)):
        kept = [counts[each] for each in vocabularies[name].ids]
        assert kept == [count for _, count in counts.most_common(most) if count >= least]


def test_a_rare_item_keeps_its_attributes_and_can_be_a_negative(load):
    log = [
        ["user", "item", "brand"],
        *([i % 40, i % 7 or i, f"b{i % 7 % 2}"] for i in range(COUNT)),
    ]
    dataset = load(log, min_count=3, item="item")
    assert set(dataset.encoding.vocabularies["item"].ids) == set("123456")
    inputs = batch_of(dataset.train).inputs
    rare = inputs["candidate.item"] == 1
    assert rare.any(0).all()
    assert set(inputs["candidate.brand"][rare]) == set(dataset.encoding.encode("brand", ["b0"]))


def test_anonymous_integers_are_categories_if_their_histogram_is_jagged(load):
    codes = [11, 11, 11, 11, 11, 11, 40, 52, 52, 52, 52, 52, 52, 77] * 2
    codes += [code + 100 for code in codes]
    counts = np.random.default_rng(0).poisson(4, COUNT)
    data = table(
        f1=lambda i: codes[i % len(codes)],
        f2=counts.__getitem__,
        C3=counts.__getitem__,
        cents=lambda i: codes[i % len(codes)],
    )
    kinds = [each.kind for each in load(data).schema.columns]
    assert kinds == ["category", "number", "category", "number"]


def test_what_differs_within_a_request_is_the_candidates(load):
    data = table(
        user=lambda i: i // 4 % 25,
        item=lambda i: NOISE[1][i] % 30,
        time=lambda i: 1_700_000_000 + i // 4,
        page=lambda i: "abc"[NOISE[2][i // 4] % 3],
        slot=lambda i: i % 4,
    )
    dataset = load(data)
    assert (described(dataset)["page"], described(dataset)["slot"]) == (
        "context category",
        "candidate number",
    )
    assert batch_of(dataset.train).inputs["candidate.slot"].tolist() == [[0, 1, 2, 3]] * 80


def test_a_table_of_items_joins_their_attributes_and_has_no_history(load):
    items = [["item_id", "size"], *([n, n / 2] for n in range(30))]
    dataset = load(table(item_id=lambda i: NOISE[1][i] % 30), items=items)
    assert [each.name for each in dataset.schema.inputs()] == [
        "candidate.item_id",
        "candidate.size",
    ]
    inputs, ids = batch_of(dataset.train).inputs, dataset.encoding.vocabularies["item_id"].ids
    sizes = [int(ids[index - 2]) / 2 for index in inputs["candidate.item_id"].ravel()]
    assert inputs["candidate.size"].ravel().tolist() == sizes


def test_a_table_is_scored_in_order_and_a_missing_column_is_named(load, write, tmp_path):
    encoding, names = load(SHOP).encoding, ["candidate.price", "candidate.colour"]
    rows = read_for_scoring(write("price,colour\n3,r\n,\n1,\n2,b\n"), encoding, names, tmp_path)
    ((inputs, _),) = rows.batches(100)
    assert set(inputs) == set(names)
    assert inputs["candidate.price"].ravel().tolist() == pytest.approx(
        [3, float("nan"), 1, 2], nan_ok=True
    )
    with pytest.raises(InputError, match="no column 'colour'"):
        read_for_scoring(write("price,x\n3,r\n"), encoding, names, tmp_path)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([["a", "b"], ["x", "y"]], {}, "Name the label column"),
        (table(same=lambda i: "x"), {}, "no column by which to tell.*'same': it has one value"),
        (SHOP, {"user_columns": ["size"]}, "--user-columns cannot take 'size'. Choose from colour"),
        (SHOP, {"min_count": 0}, "--min-count is 0"),
        (SHOP, {"schema": '[columns]\nage = {role="history", kind="number"}'}, "no history"),
        (SHOP, {"schema": '[columns]\nage = {role="item", kind="number"}'}, "no item column"),
        (
            SHOP,
            {"label": "", "user": "age", "item": "colour"}
            | {"schema": '[columns]\nprice = {role="candidate", kind="number"}'},
            "a sampled negative has no value",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_reason(load, data, options, message):
    with pytest.raises(InputError, match=message):
        load(data, **options)


def test_true_and_false_are_known_in_any_letter_case(load):
    encoding = load(table(member=lambda i: ["true", "false"][i % 2])).encoding
    plain = encoding.encode("member", ["true", "false"]).tolist()
    assert encoding.encode("member", ["TRUE", "False"]).tolist() == plain != [1, 1]


def test_public_tables_need_no_flag(load, real_data):
    avazu, criteo = (load(real_data / name / "train.csv") for name in ("avazu", "criteo"))
    assert all(described(avazu)[f"C{n}"] == "candidate category" for n in (1, *range(14, 22)))
    assert [each.kind for each in criteo.schema.columns] == ["number"] * 13 + ["category"] * 26
    assert (avazu.schema.ignored[0], criteo.schema.ignored) == ("id", ("Id",))
