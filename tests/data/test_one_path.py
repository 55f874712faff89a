"""Training, every command, Python and the server make the same request of the same rows."""

import asyncio
import json
import random
import shutil
from itertools import product
from math import inf
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ctr_infer import InputError, Ranker, Recommender, Retriever, retrieve_file, score_file
from ctr_infer.data import read_for_scoring
from ctr_infer.data.requests.eval_data import read_eval_data
from ctr_infer.data.requests.queries import read_queries
from ctr_infer.data.requests.reading import Files
from ctr_infer.runtime.request import RequestEncoder
from ctr_infer.schema import HISTORY_LENGTH, Group, input_names
from ctr_infer.serving.app import create_app
from ctr_infer.serving.models import Models

EPOCH, LONGEST = 1_700_000_000, 4
OF_EVENTS = ("item_id", "brand", "rating", "label", "timestamp")
OF_CANDIDATES = ("item_id", "brand", "slot", "discount", "badges")
ORDERS = ("clock", "counter", "file", "slates", "delayed")
SCHEMA = """
[columns]
user_id = { role = "user", kind = "category", missing = ["NULL"] }
age = { role = "user", kind = "number" }
device = { role = "context", kind = "category" }
item_id = { role = "item", kind = "category" }
brand = { role = "item", kind = "category" }
rating = { role = "history", kind = "number" }
"""


def random_log(seed, order="clock", *, has_label=False):
    """The earlier rows and the later ones. `when` is the truth, which no file is given."""
    rng, rows = random.Random(seed), []
    for _ in range(90):
        user, item, when = rng.randrange(6), rng.randrange(10, 18), rng.randrange(24)
        row = {"user_id": str(user), "age": 20 + user, "city": "c1", "tastes": "a|b"}
        row |= {"item_id": str(item), "brand": f"b{item % 3}", "device": f"d{when % 2}"}
        row |= {"slot": 1, "discount": 0.5, "badges": "x", "rating": rng.choice([1, 3, 5, None])}
        row |= {"label": rng.randrange(2)} if has_label else {"qty": rng.choice([1, 1, 1, 2, -1])}
        row |= {"clock": {"timestamp": EPOCH + 600 * when}, "counter": {"step": when}}.get(
            order, {}
        )
        row |= {"request_id": f"r{user}-{when}"} if order == "slates" else {}
        rows.append(row | {"when": when} | ({"user_id": "NULL"} if rng.random() < 0.05 else {}))
    past, later = [[x for x in rows if (x["when"] >= 18) == is_later] for is_later in (0, 1)]
    firsts = {}
    for number, row in enumerate(events(past + later)) if order in ("file", "slates") else ():
        row["when"] = firsts.setdefault(row.get("request_id", number), number)
    return past, later


def table(rows):
    return pd.DataFrame(rows).drop(columns="when", errors="ignore")


def events(rows):
    return [row for row in rows if row["user_id"] != "NULL" and row.get("qty", 1) > 0]


def request(row, log, before=None):
    """By hand: the user's events from strictly before the row, oldest first, ties in file order."""
    before = row["when"] if before is None else before
    own = [x for x in events(log) if x["user_id"] == row["user_id"] and x["when"] < before]
    own.sort(key=lambda x: x["when"])
    return {
        "user": {name: row[name] for name in ("user_id", "age", "city", "tastes")},
        "context": {name: row[name] for name in ("device", "timestamp") if name in row},
        "history": {name: [x[name] for x in own] for name in OF_EVENTS if name in row},
        "candidates": {name: [row[name]] for name in OF_CANDIDATES},
    }


def only(schema, asked):
    """Without the columns that this model never heard of."""
    known = {column.name for column in schema.columns}
    return {group: {k: own[k] for k in own if k in known} for group, own in asked.items()}


def last_rows(log):
    """Each user's, in the order of their first rows."""
    users = dict.fromkeys(row["user_id"] for row in events(log))
    lasts = {row["user_id"]: row for row in sorted(events(log), key=lambda x: x["when"])}
    return [lasts[user] for user in users]


def each_row(wanted, inputs, mask=None):
    """The graph's inputs as text, for one candidate at a time and without padding."""
    for user, place in np.argwhere([[True]] if mask is None else mask):
        cuts = {Group.HISTORY: slice(inputs[HISTORY_LENGTH][user]), Group.CANDIDATE: place}
        yield str([inputs[x.name][user][cuts.get(x.group, ())].tolist() for x in wanted])


def all_rows(samples, wanted):
    members = np.arange(len(samples))[:, None]
    return samples.inputs(wanted, members), members >= 0


@pytest.mark.parametrize(
    ("seed", "case"),
    [*enumerate(product(ORDERS, ["events", "positives", "skips"]))],
)
def test_every_path_gives_the_graph_the_same_inputs(load, tmp_path, seed, case):
    order, history = case
    slow = ["rating=1h"] * (history != "events")
    order, delay = ("clock", ["20m", *slow]) if order == "delayed" else (order, ())
    past, later = random_log(seed, order, has_label=history != "events")
    time = {"clock": "timestamp", "counter": "step"}.get(order, "")
    schema = SCHEMA + 'timestamp = { role = "context", kind = "time" }\n' * (order == "clock")
    if history == "events":
        schema = 'quantity = "qty"' + schema
    else:
        schema += 'label = { role = "history", kind = "number" }'
    options = {"schema": schema, "time": time, "max_history": LONGEST, "delay": delay}
    dataset = load(table(past), valid=table(later), **options)
    encoding, log = dataset.encoding, past + later
    wanted = [
        x for x in encoding.schema.inputs() if x.name != "history.label" or history == "skips"
    ]
    names = input_names(wanted)
    assert encoding.schema.reads_skips(names) == (history == "skips")
    encoder = RequestEncoder(encoding, names)

    def served(asked):
        return next(each_row(wanted, encoder.encode(**only(encoding.schema, asked))))

    expected = sorted(served(request(row, log)) for row in events(later))
    batches = dataset.splits_for(names)[1].batches(16)
    real = ((x.inputs, x.mask & (x.labels > 0 if history == "events" else True)) for x in batches)
    assert sorted(row for each in real for row in each_row(wanted, *each)) == expected

    files = Files(table(later), table(past))
    judged = read_eval_data(files, encoding, wanted, None, tmp_path / "eval").samples
    assert sorted(each_row(wanted, *all_rows(judged, wanted))) == expected

    known, before = (log, None) if time else (past, inf)  # a row with no time sees all of --history
    scored = read_for_scoring(table(later), encoding, names, tmp_path / "s", history=table(known))
    found = [row for each in scored.batches(16) for row in each_row(wanted, *each)]
    assert found == [served(request(row, known, before)) for row in later]

    for files, rows, asked in (
        (Files(table(later), table(known)), later, (known, before)),
        (Files(table(log)), last_rows(log), (log, inf)),
    ):
        queries = list(read_queries(files, encoding, wanted, tmp_path / f"top{len(rows)}"))
        assert [user for user, _ in queries] == [row["user_id"] for row in rows]
        for row, (_, own) in zip(rows, queries, strict=True):
            by_hand = request(row, *asked)
            assert served(by_hand | own) == served(by_hand)


@pytest.fixture(scope="module")
def stored(shared):
    archive = Path(__file__).parents[1] / "storage/formats/run-2-bundle-2.tar.xz"
    folder = shared(archive.stem, lambda out: shutil.unpack_archive(archive, out, filter="data"))
    return lambda model: folder / model / "plain"


def over_http(model, path, body):
    app = create_app("m", SimpleNamespace(models=Models("m", model), refusals=0), 60)

    async def post(text):
        sent, headers = asyncio.Queue(), [(b"content-length", b"%d" % len(text))]
        scope = {"type": "http", "method": "POST", "path": path, "headers": headers}
        await app(scope, lambda: asyncio.sleep(0, {"type": "http.request", "body": text}), sent.put)
        assert sent.get_nowait()["status"] == 200
        return json.loads(sent.get_nowait()["body"])

    async def post_all():
        return [await post(json.dumps(each).encode()) for each in body]

    return asyncio.run(post_all())


def scores_of(folder, rows, tmp_path, **files):
    score_file(folder, rows, tmp_path / "scores.csv", threads=1, **files)
    return pd.read_csv(tmp_path / "scores.csv").score.tolist()


def lists_of(source, rows, tmp_path, **options):
    retrieve_file(source, rows, tmp_path / "top.csv", k=5, **options)
    found = pd.read_csv(tmp_path / "top.csv", dtype=str, keep_default_na=False)
    return found.groupby("user", sort=False).item.agg(list).to_dict()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", ["dsin", "dien-impressions", "din-samples"])
def test_a_file_a_call_and_the_server_give_the_same_scores(stored, tmp_path, model, seed):
    ranker = Ranker(stored(model))
    schema = ranker.bundle.schema
    past, later = (events(x) for x in random_log(seed, has_label=bool(schema.labels)))
    log = [row for row in past + later if model != "din-samples" or row["label"]]
    asked = [only(schema, request(row, log)) for row in later]
    expected = pytest.approx([ranker.score(**each)[0] for each in asked], abs=1e-6)
    assert scores_of(stored(model), table(later), tmp_path, history=table(past + later)) == expected
    assert [each["scores"][0] for each in over_http(ranker, "/score", asked)] == expected

    listed = table(later).drop(columns=["label", "rating"], errors="ignore")
    for name in asked[0]["history"]:
        cells = (["" if x is None else str(x) for x in each["history"][name]] for each in asked)
        listed[f"hist_{name}"] = list(map("|".join, cells))
    assert scores_of(stored(model), listed, tmp_path) == expected


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("ranker", [None, "dsin", "dien-impressions"])
def test_a_file_a_call_and_the_server_give_the_same_lists(stored, tmp_path, ranker, seed):
    source = retriever = Retriever(stored("sdm"))
    known = {column.name for column in retriever.bundle.schema.columns}
    if ranker:
        source = Recommender(retriever, Ranker(stored(ranker)))
        known |= {column.name for column in source.ranker.bundle.schema.columns}
    past, later = random_log(seed, has_label=ranker == "dien-impressions")
    log, asked = events(past + later), {}
    for row in last_rows(log):
        own = request(row, log, inf)
        del own["candidates"]
        asked[row["user_id"]] = {g: {k: x[k] for k in x if k in known} for g, x in own.items()}
    expected = {user: source.top(**each, k=5)[0] for user, each in asked.items()}
    assert lists_of(source, table(log), tmp_path) == expected
    if not ranker:
        answers = over_http(retriever, "/retrieve", [each | {"k": 5} for each in asked.values()])
        assert [each["items"] for each in answers] == list(expected.values())


@pytest.mark.parametrize("model", ["dsin", "dien-impressions"])
def test_a_history_that_comes_newest_first_with_its_times_is_sorted(stored, model):
    ranker = Ranker(stored(model))
    log = events(random_log(0, has_label=model != "dsin")[0])
    log = list({row["when"]: row for row in log if row["user_id"] == "1"}.values())
    asked = only(ranker.bundle.schema, request(log[0], log, inf))
    backwards = {name: each[::-1] for name, each in asked["history"].items()}
    assert ranker.score(**asked | {"history": backwards}) == ranker.score(**asked)


def test_a_past_label_that_is_missing_or_new_is_read_as_in_a_request(load, decode, tmp_path):
    log = table(events(random_log(0, has_label=True)[0]))[["user_id", "item_id", "label"]]
    log = log.assign(event=log.pop("label").map({0: "view", 1: "click"}))
    encoding = load(log, label="event=click").encoding
    names = ["history.item_id", "history.event", "candidate.item_id"]
    past = {"item_id": [10, 11, 12, 13], "event": ["view", None, "hover", "click"]}
    rows, history = log[:1].assign(item_id=17), pd.DataFrame(past).assign(user_id=log.user_id[0])
    ((inputs, _),) = read_for_scoring(rows, encoding, names, tmp_path, history=history).batches(9)
    served = RequestEncoder(encoding, names).encode(None, past, {"item_id": [17]}, None)
    assert decode(encoding, inputs) == decode(encoding, served)


def test_negatives_under_another_name_never_pass_for_positives(stored, tmp_path):
    past, later = (table(events(x)) for x in random_log(0, has_label=True))
    renamed, positives = past.rename(columns={"label": "clicked"}), past[past.label > 0]
    found, expected = (
        scores_of(stored("dien-impressions"), later, tmp_path, history=each)
        for each in (renamed, positives.drop(columns="label"))
    )
    assert found == expected


def test_a_retrievers_ranker_takes_a_log_of_positives_as_a_request_does(stored, tmp_path):
    source = Recommender(Retriever(stored("sdm")), Ranker(stored("dien-impressions")))
    log = table(events(random_log(0)[0]))
    assert lists_of(source, log, tmp_path) == lists_of(source, log.assign(label=1), tmp_path)


def test_the_ratings_of_the_users_to_retrieve_for_are_not_read(stored, tmp_path):
    sdm, (past, later) = Retriever(stored("sdm")), (table(events(x)) for x in random_log(0))
    expected = lists_of(sdm, later, tmp_path, history=past)
    assert lists_of(sdm, later.assign(rating="to come"), tmp_path, history=past) == expected


def test_a_model_of_samples_retrieves_by_a_logs_usual_time(stored, tmp_path):
    encoding = Ranker(stored("din-samples")).bundle.encoding
    log = pd.DataFrame({"user_id": 1, "item_id": [11, 12], "timestamp": [EPOCH + 1, EPOCH]})
    ((_, asked),) = read_queries(Files(log), encoding, [], tmp_path)
    assert asked["history"] == {"item_id": ["12", "11"]}


SAMPLES = pd.DataFrame(
    {"user_id": str(n % 9), "item_id": n % 7, "label": n % 2, "hist_item_id": [n % 5, 5, 6, n % 3]}
    for n in range(60)
)


def test_lists_are_evaluated_without_any_item_of_a_long_history(load, tmp_path):
    encoding = load(SAMPLES, max_history=2).encoding
    wanted = [each for each in encoding.schema.inputs() if each.group == Group.HISTORY]
    rows = SAMPLES.rename(columns={"hist_item_id": "item_id_seq"})  # as ctr-score takes it too
    samples = read_eval_data(Files(rows), encoding, wanted, None, tmp_path).samples
    assert samples.past_items(1).tolist() == encoding.item_rows([1, 5, 6, 1]).tolist()
    assert set(all_rows(samples, wanted)[0][HISTORY_LENGTH]) == {2}


def test_nobody_is_an_unknown_user_in_training_as_in_a_request(load, rows_of):
    rows = SAMPLES.assign(user_id=SAMPLES.user_id.where(SAMPLES.index % 2 > 0, "NULL"))
    dataset = load(rows, valid=rows)
    assert {row["user.user_id"] for row in rows_of(dataset)} == {"?", *map(str, range(9))}


def test_a_further_history_is_never_taken_for_the_main_one(load, tmp_path):
    log = table(events(random_log(0)[0]))[["user_id", "item_id"]]
    further = '[columns]\nuser_id = { role = "user", kind = "category" }\n'
    further += 'item_id = { role = "item", kind = "category" }\n'
    further += 'history = { role = "user", kind = "history" }'
    users = pd.DataFrame({"user_id": range(6), "history": "90|91"})
    encoding = load(log, users=users, schema=further).encoding
    names = input_names(encoding.schema.inputs())
    with pytest.raises(InputError, match="needs each row's history"):
        read_for_scoring(log.assign(history="10|11"), encoding, names, tmp_path)


def test_new_items_with_attributes_are_evaluated_as_they_are_scored(stored, tmp_path):
    bundle, (past, later) = Ranker(stored("dsin")).bundle, (events(x) for x in random_log(0))
    items = pd.DataFrame({"item_id": ["new"], "brand": "b1"})
    files = Files(table(later).assign(item_id="new"), table(past), items)
    judged = read_eval_data(files, bundle.encoding, bundle.inputs, None, tmp_path)
    assert len(judged.samples) == len(later)


def test_a_history_in_folders_by_its_label_has_no_order(load, tmp_path):
    log = table(events(random_log(0, has_label=True)[0]))[["user_id", "item_id", "label"]]
    log.to_parquet(tmp_path / "log", partition_cols=["label"])
    encoding, names = load(log).encoding, ["history.item_id", "candidate.item_id"]
    with pytest.raises(InputError, match="in folders by 'label'"):
        read_for_scoring(log[:1], encoding, names, tmp_path / "s", history=tmp_path / "log")
