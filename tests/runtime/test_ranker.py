"""`Ranker` on a log with every kind of column, against PyTorch on indices encoded by hand."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ctr_infer import (
    DataOptions,
    InputError,
    Ranker,
    TrainingOptions,
    export_run,
    score_file,
    train,
)
from ctr_infer.layers.batch import Batch

MAX_HISTORY = 5
SCHEMA = """
user = "User"
item = "Item"
time = "position"
label = "click"

[columns]
User = { role = "user", kind = "category" }
age = { role = "user", kind = "number" }
Item = { role = "item", kind = "category" }
price = { role = "item", kind = "number" }
tags = { role = "item", kind = "list" }
device = { role = "context", kind = "category" }
rating = { role = "history", kind = "number" }
"""
REQUEST = {
    "user": {"User": "3", "age": 23},
    "context": {"device": "phone"},
    "history": {"Item": ["7", "2", "11"], "rating": [5, None, 1]},
    "candidates": {"Item": ["4", "9", "2"]},
}


def price(item):
    return 1.5 * int(item)


def tags(item):
    return [f"t{int(item) % 3}", f"u{int(item) % 4}"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    lines = ["User,age,Item,price,tags,device,rating,position,click,comment"]
    for position in range(900):
        user, item, rating = rng.integers([30, 20, 6])
        device = rng.choice(["phone", "desk"])
        click = int(rng.random() < (0.8 if (item + user) % 3 else 0.2))
        row = [user, 20 + user, item, price(item), "|".join(tags(item)), device, rating, position]
        lines.append(",".join(map(str, [*row, click, "none"])))
    (folder / "log.csv").write_text("\n".join(lines))
    (folder / "schema.toml").write_text(SCHEMA)
    data = DataOptions(folder / "log.csv", schema=folder / "schema.toml", max_history=MAX_HISTORY)
    options = TrainingOptions(epochs=2, batch_size=32, threads=1)
    return train("dien", folder / "run", data, options=options)


@pytest.fixture(scope="module")
def ranker(run):
    """BundleRunner from somewhere other than where it was exported, with an awkward name."""
    exported = export_run(run, run.folder.with_name("ex port ß")).folder
    return Ranker(exported.rename(exported.with_name("mövéd 模型")))


def changed(**arguments):
    return REQUEST | arguments


def test_raw_ids_score_as_pytorch_scores_their_indices(run, ranker):
    vocabularies = json.loads((ranker.bundle.folder / "vocabularies.json").read_text())

    def indices(column, ids):
        return [vocabularies[column].index(each) + 2 for each in ids]

    inputs = {
        "user.age": [23.0],
        "context.device": indices("device", ["phone"]),
        "history.rating": [[5.0, np.nan, 1.0]],
        "history_length": [3],
    }
    for group, argument in {"history": "history", "candidate": "candidates"}.items():
        items = REQUEST[argument]["Item"]
        inputs[f"{group}.Item"] = [indices("Item", items)]
        inputs[f"{group}.price"] = [[price(item) for item in items]]
        inputs[f"{group}.tags"] = [[indices("tags", tags(item)) for item in items]]
    expected = run.model.score(Batch.from_inputs(inputs)).detach()[0]
    for each in (ranker, Ranker(ranker.bundle.folder, fused=False)):
        scores = each.score(**REQUEST)
        assert (scores.shape, scores.dtype) == ((3,), np.float32)
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)


def test_the_bundle_keeps_no_ids_that_the_model_never_reads(run, ranker):
    kept = json.loads((ranker.bundle.folder / "vocabularies.json").read_text())
    assert set(run.encoding.vocabularies) - set(kept) == {"User"}


def test_scoring_a_file_agrees_with_scoring_its_rows_as_requests(ranker, tmp_path):
    history, rows, out = (tmp_path / name for name in ("history.csv", "rows.csv", "scores.csv"))
    history.write_text("User,Item,rating,position\n3,2,,2\n3,11,1,3\n3,7,5,1\n3,5,4,9\n")
    rows.write_text(
        "device,Item,position,age,User\nphone,4,5,23,3\ndesk,9,5,28,8\nphone,2,5,23,3\n"
    )
    assert score_file(ranker.bundle.folder, rows, out, history=history) == 3
    newcomer = changed(user={"User": 8, "age": 28}, context={"device": "desk"}, history={})
    regular = ranker.score(**REQUEST)
    scores = [float(row["score"]) for row in csv.DictReader(out.read_text().splitlines())]
    assert scores == pytest.approx([regular[0], ranker.score(**newcomer)[1], regular[2]], abs=1e-6)


def test_a_given_attribute_wins_over_the_catalogue(ranker):
    listed = ranker.score(**REQUEST)
    given = ranker.score(**changed(candidates={"Item": [4, 9, 2], "price": [price(4), 500, None]}))
    assert (given == listed).tolist() == [True, False, True]


@pytest.mark.parametrize("items", [[4, 9, 2], (4.0, 9.0, 2.0), np.array([4, 9, 2])])
def test_ids_may_be_numbers_and_keys_in_any_case(ranker, items):
    scores = ranker.score(**changed(candidates={"ITEM": items}, user={"user": 3, "Age": "23"}))
    np.testing.assert_array_equal(scores, ranker.score(**REQUEST))


def test_unseen_ids_all_score_as_unknown(ranker):
    first, second, known = ranker.score(**changed(candidates={"Item": ["new", "004", "4"]}))
    assert first == pytest.approx(second, abs=1e-7)
    assert first != pytest.approx(known, abs=1e-5)


def test_a_long_history_keeps_its_newest_items(ranker):
    def score(items):
        return ranker.score(**changed(history={"Item": items, "rating": items})).tolist()

    items = list(range(12))
    assert score(items) == score(items[-MAX_HISTORY:]) != score(items[-MAX_HISTORY + 1 :])


def test_an_empty_history_and_no_candidates_are_requests_like_any_other(ranker):
    empty = ranker.score(**changed(history={}))
    assert ((empty > 0) & (empty < 1)).all()
    np.testing.assert_array_equal(ranker.score(**changed(history={"Item": []})), empty)
    assert ranker.score(**changed(candidates={"Item": []})).shape == (0,)


def test_outcomes_that_a_history_leaves_out_are_missing(ranker):
    left_out = ranker.score(**changed(history={"Item": [1, 2]}))
    missing = ranker.score(**changed(history={"Item": [1, 2], "rating": [None, None]}))
    np.testing.assert_array_equal(left_out, missing)


def test_known_columns_that_the_model_does_not_use_are_ignored(ranker):
    history = REQUEST["history"] | {"position": [1, 2, 3], "click": [1, 1, 1]}
    scores = ranker.score(**changed(history=history, context={"device": "phone", "comment": "x"}))
    np.testing.assert_array_equal(scores, ranker.score(**REQUEST))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": {"Item": [1], "prize": [2]}}, "candidates has no column 'prize'"),
        ({"user": {"age": 23, "device": "desk"}}, "user has no column 'device'"),
        ({"context": None}, "context needs the key 'device'"),
        ({"history": None}, "needs a history"),
        ({"history": {"rating": [1]}}, "history: .*'Item' is missing"),
        ({"history": {"Item": [], "rating": [1]}}, "history: .*'rating' has 1 values"),
        ({"history": {"Item": ""}}, "history: .*expected a list"),
        ({"history": ["7", "2"]}, "history must be a dict"),
        ({"candidates": {"Item": "49"}}, "candidates: .*expected a list"),
        ({"candidates": {"Item": [1], "item": [2]}}, "'Item' twice"),
        ({"candidates": {}}, "candidates: .*'Item' is missing"),
        ({"user": {"User": "3", "age": "old"}}, "'age'.*'old' is not a number"),
    ],
)
def test_a_faulty_request_names_its_fault(ranker, arguments, message):
    with pytest.raises(InputError, match=message):
        ranker.score(**changed(**arguments))


def test_threads_that_share_a_ranker_get_the_single_threaded_answers(ranker):
    requests = [changed(candidates={"Item": list(range(count))}) for count in range(60)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda request: ranker.score(**request), requests))
    np.testing.assert_equal(together, [ranker.score(**request) for request in requests])
