"""Public data sets, given nothing but their column names."""

import pytest

from ctr_infer.errors import InputError


def described(dataset):
    return {each.name: f"{each.role} {each.kind}" for each in dataset.schema.columns}


def test_amazon_samples_pair_each_positive_with_its_negative(load, real_data):
    path = real_data / "amazon-beauty" / "valid.tsv"
    dataset = load(path, valid=path)
    (batch,) = dataset.valid.batches(10**6)
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    assert batch.labels.tolist() == [[0, 1]] * (len(lines) // 2)
    assert batch.inputs["history_length"].tolist() == [x[4].count("\x02") + 1 for x in lines[::2]]


def test_amazon_positions_are_an_order(load, real_data):
    dataset = load(real_data / "amazon-beauty" / "events.csv")
    assert (dataset.schema.time, dataset.schema.clock) == ("position", None)
    assert described(dataset)["category_id"] == "item category"
    assert (len(dataset.valid), len(dataset.test)) == (2 * 2_236, 2 * 22_363)


def test_movie_ratings_are_history_and_titles_are_ignored(load, real_data):
    folder = real_data / "movietweetings"
    dataset = load(folder / "events.csv", items=folder / "items.csv")
    assert described(dataset).items() >= {("genres", "item list"), ("rating", "history number")}
    assert dataset.schema.ignored == ("title",)
    assert "0104257" in dataset.encoding.vocabularies["item_id"].ids


def test_retail_invoices_and_descriptions_are_ignored(load, real_data):
    path = real_data / "online-retail" / "events.parquet"
    dataset = load(path, user="customerid", item="StockCode", time="InvoiceDate")
    assert described(dataset) == {
        "CustomerID": "user category",
        "StockCode": "item category",
        "Quantity": "history number",
        "UnitPrice": "history number",
        "Country": "user category",
        "InvoiceDate": "context time",
    }
    assert "17850" in dataset.encoding.vocabularies["CustomerID"].ids
    assert "Dropped 8,905 rows with a negative 'Quantity'" in "".join(dataset.notes)
    assert "Dropped 135,080 rows with no CustomerID" in "".join(dataset.notes)


def test_a_header_without_a_name_for_its_row_numbers_is_refused(load, real_data):
    with pytest.raises(InputError, match="header has 24 fields, but line 2 has 25"):
        load(real_data / "avazu" / "row-names.csv")
