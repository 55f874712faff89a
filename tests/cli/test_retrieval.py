"""From a retrieval bundle to recommendations, in Python and on the command line."""

import csv
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch

from ctr_infer import InputError, Ranker, Recommender, Retriever, reindex
from ctr_infer.training.objectives.catalogue import item_columns


def rows_of(path):
    return csv.DictReader(Path(path).read_text().splitlines())


@pytest.fixture(scope="module")
def sdm(bundle_of):
    return Retriever(bundle_of("sdm").folder)


@pytest.fixture(scope="module")
def logs(small_log):
    """Each user's (time, item), oldest first."""
    events = defaultdict(list)
    for row in rows_of(small_log):
        events[row["user_id"]].append((int(row["timestamp"]), row["item_id"]))
    return {user: sorted(each, key=lambda event: event[0]) for user, each in events.items()}


def as_history(events):
    return {"timestamp": [time for time, _ in events], "item_id": [item for _, item in events]}


def written(path="retrieved.csv"):
    lists = defaultdict(list)
    for row in rows_of(path):
        lists[row["user"]].append(row["item"])
    return dict(lists)


@pytest.mark.parametrize("model", ["sdm", "two-tower"])
def test_the_bundle_has_the_hit_rate_that_training_reported(bundle_of, logs, model):
    retriever = Retriever(bundle_of(model).folder)
    times = sorted(time for events in logs.values() for time, _ in events)
    start = times[-round(len(times) / 10)]  # of the test rows
    hits = [
        item in retriever.top(history=as_history([e for e in events if e[0] < time]))[0]
        for events in logs.values()
        for time, item in events
        if time >= start
    ]
    metrics = retriever.bundle.manifest["metrics"]
    assert np.mean(hits) == pytest.approx(metrics["test"]["hr@10"], abs=1e-9)
    assert np.mean(hits) > 1.5 * metrics["popularity"]["test"]["hr@10"]


def test_seen_items_are_left_out_however_long_ago_and_k_still_come_back(sdm):
    everything = sdm.top(history={}, k=10**9)[0]
    assert sorted(everything) == sorted(sdm.bundle.encoding.item_vocabulary.ids)
    history = {"ITEM_ID": everything[:-12]}
    ids, scores = sdm.top(history=history, keep_seen=False)
    assert (len(ids), set(ids) < set(everything[-12:])) == (10, True)
    assert (np.diff(scores) <= 0).all()
    assert len(sdm.top(history=history, k=50, keep_seen=False)[0]) == 12
    assert len(sdm.top(history=history, k=50)[0]) == 50  # this log's users repeat
    assert sdm.top(history={"item_id": everything}, keep_seen=False)[0] == []


@pytest.mark.parametrize("items", [[], ["nobody's", None]])
def test_a_stranger_gets_common_items(sdm, items):
    ids, _ = sdm.top(user={"user_id": "a stranger"}, history={"item_id": items})
    commonness = sdm.bundle.encoding.item_rows(ids)  # rows run from the commonest item down
    assert np.median(commonness) < len(sdm.bundle.encoding.item_vocabulary) / 4  # chance gives half


@pytest.mark.parametrize("k", [0, -1, 2.5, True, "3"])
def test_k_must_be_a_count(sdm, k):
    with pytest.raises(InputError, match="k must be a whole number"):
        sdm.top(history={}, k=k)


def test_a_bundle_of_the_other_task_is_refused(sdm, bundle_of):
    with pytest.raises(InputError, match="use Retriever"):
        Ranker(sdm.bundle.folder)
    with pytest.raises(InputError, match="use Ranker"):
        Retriever(bundle_of("dien").folder)


def test_a_ranker_reorders_what_was_retrieved(shell, sdm, bundle_of):
    ranker, history = Ranker(bundle_of("dien").folder), {"item_id": ["7", "9"]}
    found = sdm.top(history=history, k=30)[0]
    scores = dict(
        zip(found, ranker.score(history=history, candidates={"item_id": found}), strict=True)
    )
    best = sorted(found, key=scores.get, reverse=True)[:5]
    assert Recommender(sdm, ranker, 30).top(history=history, k=5)[0] == best != found[:5]
    options = f"--history 7,9 --top 5 --candidates 30 --rank-with {ranker.bundle.folder}"
    assert shell(f"ctr-retrieve {sdm.bundle.folder} {options}").out.split()[2::2] == best


def test_filters_come_as_lists_or_files(shell, sdm, small_log, logs):
    Path("stock.csv").write_text("Item ID;left\n3;1\n5;2\n8;1\n11;4\n;1\nnew;9\n")
    flags = "--history 3 --no-keep-seen --only stock.csv --exclude 5,x"
    outcome = shell(f"ctr-retrieve {sdm.bundle.folder} {flags}")
    assert set(outcome.out.split()[2::2]) == {"8", "11"}
    assert "--only, passed over: new" in outcome.err
    shell(f"ctr-retrieve {sdm.bundle.folder} {small_log} --only 3,5,8 --exclude 5 --keep-seen")
    assert {user: set(ids) for user, ids in written().items()} == {u: {"3", "8"} for u in logs}


def test_a_log_gives_each_of_its_users_a_list(shell, sdm, small_log, logs):
    assert shell(f"ctr-retrieve {sdm.bundle.folder} {small_log} --top 3").status == 0
    assert written() == {user: sdm.top(history=as_history(e), k=3)[0] for user, e in logs.items()}


def test_listed_users_see_their_events_before_their_time(shell, sdm, small_log, logs):
    user, events = max(logs.items(), key=lambda pair: len(pair[1]))
    Path("users.csv").write_text(f"User ID;timestamp\n{user};{events[3][0]}\n=1+1;{events[3][0]}\n")
    assert shell(f"ctr-retrieve {sdm.bundle.folder} users.csv --history {small_log}").status == 0
    own, nothing = (sdm.top(history=as_history(each))[0] for each in (events[:3], []))
    assert written() == {user: own, "'=1+1": nothing}


def test_rows_may_hold_their_histories(shell, sdm):
    Path("rows.csv").write_text('user_id,history\na,"[7, 9, 0]"\nb,"[9, 0, 0]"\nc,"[0, 0, 0]"\n')
    assert shell(f"ctr-retrieve {sdm.bundle.folder} rows.csv --out lists.csv").status == 0
    histories = {"a": [7, 9], "b": [9], "c": []}
    assert written("lists.csv") == {
        u: sdm.top(history={"item_id": h})[0] for u, h in histories.items()
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user_id\n1\n", "rows.csv", "neither users' events"),
        ("user_id,item_id,timestamp\n1,x,1700000000\n", "rows.csv", "knows no item_id"),
        ("user_id,history\n1,7\n", "rows.csv --out rows.csv", "also an input"),
        ("user_id,history\n1,7\n", "--history rows.csv", "as FILE"),
        ("", "--history 7 --user height=3", "no column 'height'"),
        ("", "--history 7 --exclude sold.csv", "neither a file nor an item"),
        ("", "--history 7 --weight like=2", "goes with --rank-with"),
        ("", "--user 3", "by their history"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(shell, sdm, text, options, message):
    Path("rows.csv").write_text(text)
    outcome = shell(f"ctr-retrieve {sdm.bundle.folder} {options}")
    assert (outcome.status, message in outcome.err) == (1, True)
    assert [(each.name, each.read_text()) for each in Path().iterdir()] == [("rows.csv", text)]


def test_a_new_catalogue_adds_and_removes_items_with_no_training(
    shell, bundle_of, run_of, small_log
):
    shutil.copytree(bundle_of("two-tower").folder, "towers")
    categories = {row["item_id"]: row["category_id"] for row in rows_of(small_log)}
    history, before = {"item_id": ["7"]}, Retriever("towers")
    (gone, *staying), scores = before.top(history=history, k=6)
    offered = {item: categories[item] for item in staying} | {"new": categories["7"], "odd": "?"}
    Path("items.csv").write_text(
        "id,category_id\n" + "".join(f"{i},{c}\n" for i, c in offered.items())
    )

    assert "--overwrite" in shell("ctr-index towers --items items.csv").err
    outcome = shell("ctr-index towers --items items.csv --overwrite")
    assert "5 kept, 1 new" in outcome.err
    after = Retriever("towers")
    found = dict(zip(*after.top(history=history, k=99), strict=True))
    assert found.keys() == offered.keys() - {"odd"}
    np.testing.assert_allclose([found[item] for item in staying], scores[1:], atol=1e-5)
    assert (
        after.top(history={"item_id": [gone]}, k=1)[1]
        != after.top(history={"item_id": ["?"]}, k=1)[1]
    )

    ranker = Ranker(bundle_of("dien").folder)
    ranked = dict(zip(*Recommender(after, ranker).top(history=history), strict=True))
    described = {"item_id": ["new"], "category_id": [categories["7"]]}
    assert ranked["new"] == pytest.approx(
        ranker.score(history=history, candidates=described)[0], abs=1e-6
    )

    encoding = after.bundle.encoding
    with torch.no_grad():
        items = item_columns(encoding, np.load("towers/item_rows.npy"), None)
        expected = run_of("two-tower").model.served_item_vectors(items)
    np.testing.assert_allclose(np.load("towers/item_vectors.npy"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("sdm", "item_id,category_id\n7,1\n", "no item tower"),
        ("two-tower", "item_id\n7\n", "no column 'category_id'"),
        ("two-tower", "item_id,category_id\n", "lists no item"),
        ("two-tower", "item_id,category_id\nx,1\n", "none of the model's items"),
        ("two-tower", "item_id,category_id\n9,9\n007,7\n", "respelt, such as '007' for '7'"),
        ("two-tower", "item_id,category_id\n7,C7\n", "'category_id' that the model does not"),
    ],
)
def test_a_catalogue_that_cannot_be_indexed_is_refused(bundle_of, tmp_path, model, text, message):
    (tmp_path / "items.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        reindex(bundle_of(model).folder, tmp_path / "items.csv", tmp_path / "out")
    assert not (tmp_path / "out").exists()
