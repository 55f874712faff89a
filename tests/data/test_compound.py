"""Vectors, weighted lists and codes, from a file to a batch."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ctr_infer.errors import InputError
from ctr_infer.schema import Kind, Role

ROWS = 120
VECTORS = np.random.default_rng(0).integers(-400, 400, (ROWS, 5)) / 8
TAGS = [{f"t{(row + 7 * k) % 23}": (1 + row * k % 7) / 4 for k in (1, 2, 3)} for row in range(ROWS)]


def table(cells, **others):
    labels = np.random.default_rng(1).integers(2, size=len(cells))
    return {"label": labels, "item": np.arange(len(cells)) * 7 % 11, "x": cells, **others}


def csv(cells):
    return pd.DataFrame(table(cells)).to_csv(index=False)


def column(dataset, name="x"):
    return next(each for each in dataset.schema.columns if each.name == name)


def values(dataset, rows_of):
    return sorted((row["candidate.x"] for row in rows_of(dataset)), key=str)


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: str(v.tolist()),
        lambda v: str(v),
        lambda v: str(list(v)),
        lambda v: repr(v.astype(np.float32)),
        lambda v: "|".join(map(str, v)),
        lambda v: " ".join(map(str, v)),
        lambda v: ";".join(map(str, v)).replace(".", ","),
        lambda v: "{" + ",".join(f"{x:e}" for x in v) + "}",
    ],
)
def test_a_vector_is_read_however_it_was_printed(load, rows_of, spell):
    dataset = load(csv([None, *map(spell, VECTORS[1:])]))
    assert (column(dataset).kind, column(dataset).length) == (Kind.VECTOR, 5)
    assert values(dataset, rows_of) == sorted([None, *VECTORS[1:].tolist()], key=str)


@pytest.mark.parametrize(
    "vectors",
    [
        np.random.default_rng(0).normal(size=(ROWS, 768)).astype(np.float32),
        (8 * VECTORS).astype(np.int16),
        (VECTORS > 0).astype(np.float32),
    ],
    ids=["long", "quantised", "multi-hot"],
)
def test_a_typed_vector_keeps_its_numbers(load, rows_of, vectors):
    dataset = load(pa.table(table(list(vectors))))
    assert values(dataset, rows_of) == sorted(vectors.astype(float).tolist(), key=str)


@pytest.mark.parametrize("part", ["data", "test"])
def test_a_vector_of_another_length_is_refused_by_name(load, part):
    cells = [str(each) for each in VECTORS.tolist()]
    with pytest.raises(InputError, match=r"'x'.* 5 numbers.* starts 1.5, 2 has 2"):
        load(**{"data": csv(cells)} | {part: csv([*cells, "[1.5, 2.0]"])})


def test_a_vector_that_numpy_cut_short_is_refused(load):
    with pytest.raises(InputError, match=r"'x'.*cut short"):
        load(csv([str(np.tile(each, 300)) for each in VECTORS]))


@pytest.mark.parametrize(
    "spell",
    [
        lambda tags: "|".join(f"{k}:{v}" for k, v in tags.items()),
        lambda tags: ", ".join(f"{k}:{v}" for k, v in tags.items()),
        lambda tags: " ".join(f"{k}:{v}" for k, v in tags.items()),
        lambda tags: ";".join(f"{k}:{v}" for k, v in tags.items()).replace(".", ","),
        lambda tags: str([f"{k}:{v}" for k, v in tags.items()]),
        lambda tags: str(list(tags.items())),
        str,
        json.dumps,
    ],
)
def test_a_weighted_list_is_read_however_it_was_printed(load, rows_of, spell):
    assert values(load(csv(list(map(spell, TAGS)))), rows_of) == sorted(TAGS, key=str)


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(TAGS, pa.map_(pa.string(), pa.float32())),
        pa.array([[{"tag": k, "score": v} for k, v in tags.items()] for tags in TAGS]),
    ],
    ids=["map", "structs"],
)
def test_a_typed_weighted_list_keeps_its_weights(load, rows_of, cells):
    assert values(load(pa.table(table(cells))), rows_of) == sorted(TAGS, key=str)


@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        (lambda n: f"t{n % 17}:{n % 5 + 1}|u{n % 13}:{n % 3 + 1}", Kind.WEIGHTED),
        (lambda n: f"t{n % 17}:0.{n % 9 + 1}", Kind.WEIGHTED),
        (lambda n: f"age:{n % 7}|city:{n % 5}", Kind.LIST),
        (lambda n: f"tag:{n % 7}|tag:{7 + n % 5}", Kind.LIST),
        (lambda n: f"{n % 12}:{n % 4 * 15:02}", Kind.CATEGORY),
        (lambda n: ("16:9", "4:3", "1:1")[n % 3], Kind.CATEGORY),
        (lambda n: f"[{n % 7 + 50}, {n % 13 + 50}, -1, -1]", Kind.LIST),
        (lambda n: f"{n % 7 + 1},{n * 37 % 900 + 100}.5", Kind.NUMBER),
        (lambda n: f"48.{n * 37 % 991}, 2.{n * 31 % 997}", Kind.VECTOR),
    ],
)
def test_what_only_looks_alike_keeps_its_kind(load, spell, kind):
    assert column(load(csv(list(map(spell, range(ROWS)))))).kind == kind


def test_an_items_vector_and_weights_reach_its_rows_and_the_catalogue(load, rows_of):
    items = pa.table({"item": range(ROWS), "x": list(VECTORS), "tags": list(map(str, TAGS))})
    log = [["user", "item"], *([n % 9, n * 7 % 100] for n in range(400))]
    dataset = load(log, items=items)
    assert column(dataset).role == column(dataset, "tags").role == Role.ITEM
    for row in rows_of(dataset, "train"):
        assert row["candidate.x"] == VECTORS[int(row["candidate.item"])].tolist()
        assert row["history.tags"] == [TAGS[int(each)] for each in row["history.item"]]
    unseen = dataset.encoding.items({"item": [110, "unlisted"]}, ["x"])["x"]
    np.testing.assert_equal(unseen, [VECTORS[110], [np.nan] * 5])


def test_the_schema_file_says_it_all_again(load):
    data = pd.DataFrame(table(list(map(str, VECTORS)), tags=TAGS)).to_csv(index=False)
    first = load(data)
    assert load(data, schema=first.schema_toml()).schema.columns == first.schema.columns


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([-1, 7, 7, 3000] * 30, (-1, 7, 3000)),
        ([0, 1] * 60, ()),
        ([0.5, 1, 2] * 40, ()),
        ([n * 37 % 100 for n in range(300)], ()),
    ],
)
def test_few_integers_are_codes_as_well_as_numbers(load, cells, codes):
    found = column(load(csv(cells)))
    assert (found.kind, found.codes) == (Kind.NUMBER, codes)
