"""An imported bundle is an ordinary one, and what cannot be imported is refused by name."""

import numpy as np
import pandas as pd
import pytest
import torch
from peer_models import (
    FIELDS,
    SIZES,
    STEPS,
    deepctr,
    own_scores,
    rechub,
    requests,
    two_histories,
    with_lists,
)
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import LabelEncoder

from ctr_infer import InputError, Ranker, evaluate, import_model, score_file
from ctr_infer.bench.latency import measure
from ctr_infer.bench.workloads import Workload
from ctr_infer.runtime.session import open_session


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    model = deepctr("dien", gru_type="AUGRU")
    return model, import_model(model, tmp_path_factory.mktemp("imported") / "dien", raw_ids=True)


def as_rows(model, bundle, *, padded):
    """The requests as a file of samples, with the peer's scores."""
    tables = []
    for each in requests(bundle):
        table = pd.DataFrame(each["candidates"]).assign(expected=own_scores(model, each))
        for name, value in each["user"].items():
            table[name] = [value] * len(table)
        for name, ids in each["history"].items():
            table[f"hist_{name}"] = "|".join(map(str, ids + [0] * (STEPS - len(ids)) * padded))
        tables.append(table)
    rows = pd.concat(tables, ignore_index=True)
    return rows.assign(label=np.random.default_rng(0).binomial(1, rows.expected))


@pytest.mark.parametrize("padded", [False, True])
def test_ctr_score_and_ctr_eval_read_the_peers_rows(imported, padded, tmp_path):
    model, bundle = imported
    rows = as_rows(model, bundle, padded=padded)
    score_file(bundle.folder, rows, tmp_path / "scores.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").score, rows.expected, atol=1e-5)
    report = evaluate(bundle.folder, rows)
    auc = report["labels"]["label"]["slices"]["all"]["figures"]["dien"]["auc"]
    assert auc["value"] == pytest.approx(roc_auc_score(rows.label, rows.expected), abs=1e-4)


def test_ctr_bench_times_it(imported):
    report = measure(imported[1].folder, Workload("small", 1, 20, 5), seconds=0.01)
    assert set(report["latency"]) == {"stock", "unfused", "fused", "ranker"}


def test_without_a_catalogue_an_items_attributes_must_be_given(imported, tmp_path):
    model, bundle = imported
    assert {"history.cate_id", "candidate.cate_id"} < set(bundle.manifest["inputs"])
    for group in "history", "candidates":
        *_, request = requests(bundle)
        del request[group]["cate_id"]
        with pytest.raises(InputError, match=f"{group}: Column 'cate_id' is missing"):
            Ranker(bundle.folder).score(**request)
    rows = as_rows(model, bundle, padded=False)
    for name in "cate_id", "hist_cate_id":
        with pytest.raises(InputError, match=f"no column '{name}'"):
            score_file(bundle.folder, rows.drop(columns=name), tmp_path / "scores.csv")


def test_raw_ids_and_a_catalogue_stand_for_the_peers_integers(tmp_path):
    model, items = rechub("dien"), np.arange(1, SIZES["item_id"])
    categories = 1 + items % (SIZES["cate_id"] - 1)
    users = LabelEncoder().fit([f"u{i}" for i in range(SIZES["user_id"])])
    ids = {
        "user_id": users,
        "item_id": {f"i{x}": x for x in items[::-1]},
        "cate_id": pd.Series({f"c{x}": x for x in set(categories)}),
    }
    table = pd.DataFrame({"item_id": [f"i{x}" for x in items]})
    table["cate_id"] = [f"c{x}" for x in categories]
    bundle = import_model(model, tmp_path / "bundle", ids=ids, items=table, raw_ids=True)
    session = open_session(bundle.model_path, threads=1, fused=True)
    for each in requests(bundle):
        raw = {"user": {"user_id": f"u{each['user']['user_id']}"}}
        for group in "history", "candidates":
            each[group]["cate_id"] = [categories[x - 1] for x in each[group]["item_id"]]
            raw[group] = {"item_id": [f"i{x}" for x in each[group]["item_id"]]}
        expected = own_scores(model, each)
        np.testing.assert_allclose(Ranker(bundle.folder).score(**raw), expected, atol=1e-5)
        inputs = {
            "user.user_id": np.array([raw["user"]["user_id"]], object),
            "history.item_id": np.array([raw["history"]["item_id"]], object),
            "candidate.item_id": np.array([raw["candidates"]["item_id"]], object),
            "history_length": np.array([len(raw["history"]["item_id"])]),
        }
        np.testing.assert_allclose(session.run(None, inputs)[0][0], expected, atol=1e-5)


def test_rounded_tables_say_how_far_they_move_a_score(tmp_path):
    model = torch.nn.DataParallel(deepctr("din"))
    bundle = import_model(model, tmp_path / "bundle", embedding_precision="fp16", portable=True)
    tables, ranker = bundle.manifest["embeddings"], Ranker(bundle.folder)
    assert tables["fp32_bytes"] >= 1.9 * tables["bytes"]
    assert 0 < tables["largest_change"] < 1e-3
    for each in requests(bundle):
        np.testing.assert_allclose(ranker.score(**each), own_scores(model.module, each), atol=1e-3)


def scored(bundle, rows, folder, **options):
    score_file(bundle.folder, rows, folder / "scores.csv", **options)
    return pd.read_csv(folder / "scores.csv").score


def test_a_named_padding_id_is_no_event_or_member_even_in_one_row(tmp_path):
    model, tags = deepctr("din", combiner="mean"), {x: x for x in range(1, SIZES["tags"])}
    bundle = import_model(
        model, tmp_path / "bundle", ids={"tags": tags}, padding_id=0, raw_ids=True
    )
    row = as_rows(model, bundle, padded=True)[60:61]
    row["tags"] = [[0] * 5 + each for each in row.tags]
    np.testing.assert_allclose(scored(bundle, row, tmp_path), row.expected, atol=1e-5)


def test_the_padding_of_one_history_drops_no_event_of_another(tmp_path):
    model, rng = two_histories(), np.random.default_rng(0)
    bundle = import_model(model, tmp_path / "bundle", raw_ids=True)
    own = {"user_id": rng.integers(9, size=60), "item_id": rng.integers(1, 40, 60)}
    lists = {x: rng.integers(1, 40, (60, 4)) for x in ("hist_item_id", "buys")}
    lists["hist_item_id"][:, 2:] = 0
    expected = model.eval()({k: torch.tensor(x) for k, x in (own | lists).items()})[0].detach()
    rows = pd.DataFrame(own | {k: x.tolist() for k, x in lists.items()})
    np.testing.assert_allclose(scored(bundle, rows, tmp_path), expected, atol=1e-5)


def test_ctr_bench_times_histories_that_hold_a_masked_id(tmp_path):
    bundle = import_model(rechub("dien"), tmp_path / "bundle")
    report = measure(bundle.folder, Workload("small", 1, 4, 30), seconds=0.01)
    assert report["largest_difference"] < 1e-5


@pytest.mark.parametrize("time", ["at", None])
def test_with_a_named_or_usual_time_a_row_sees_only_the_events_before_it(time, tmp_path):
    model, at = rechub("din"), time or "timestamp"
    bundle = import_model(model, tmp_path / "bundle", user="who", time=time)
    events = pd.DataFrame({"item_id": [5, 4, 3], "cate_id": 1, at: [40, 20, 10], "who": "a"})
    row = pd.DataFrame([{"who": "a", "user_id": 1, "item_id": 7, "cate_id": 2, at: 30}])
    request = {
        "user": {"user_id": 1},
        "history": {"item_id": [3, 4], "cate_id": [1, 1]},
        "candidates": {"item_id": [7], "cate_id": [2]},
    }
    actual = scored(bundle, row, tmp_path, history=events)
    np.testing.assert_allclose(actual, own_scores(model, request), atol=1e-5)
    rows = as_rows(model, bundle, padded=False).assign(who="a", at=30)
    assert evaluate(bundle.folder, rows)["labels"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_weights_of_another_type_are_computed_in_float32(dtype, tmp_path):
    model = rechub("dien", padding_idx=None).to(dtype)
    bundle = import_model(model, tmp_path / "bundle", padded_to=np.int64(STEPS))
    assert {each.dtype for each in model.parameters()} == {dtype}
    *_, request = requests(bundle)
    expected = own_scores(model.float(), request)
    np.testing.assert_allclose(Ranker(bundle.folder).score(**request), expected, atol=1e-5)


def with_another_forward():
    model = rechub("din")
    model.register_forward_hook(lambda module, inputs, scores: scores + 1e-4)
    return model


def with_empty_histories_apart():
    model = deepctr("din")
    place = model.feature_index["seq_length"][0]
    model.register_forward_hook(lambda _, x, scores: scores * (x[0][:, [place]] > 0))
    return model


def ordinary():
    return rechub("din")


REFUSALS = {
    "1.0e-04 from those of torch-rechub's DIN": (with_another_forward, {}),
    "from those of DeepCTR-Torch's DIN": (with_empty_histories_apart, {}),
    "own forward fails": (lambda: rechub("din", profile=["age"]), {}),
    "padding of 'hist_item_id'.*padded_to=": (lambda: rechub("din", padding_idx=None), {}),
    "activation Tanh": (lambda: deepctr("din", dnn_activation=torch.nn.Tanh), {}),
    "task='regression'": (lambda: deepctr("din", task="regression"), {}),
    "'AGRU' with att_weight_normalization=False": (
        lambda: deepctr("dien", gru_type="AGRU", att_weight_normalization=False),
        {},
    ),
    "none of its lists is hist_item_id": (lambda: with_lists(history="n"), {}),
    "cuts its history at 'm'": (lambda: with_lists(tags="m", hist_item_id="n"), {}),
    "leave out padding_id": (two_histories, {"padding_id": 0}),
    "user names 'item_id'": (ordinary, {"user": "item_id"}),
    "knows no 'item_id'": (ordinary, {"items": pd.DataFrame({"item_id": ["a"], "cate_id": 1})}),
    "knows no 'cate_id'": (ordinary, {"items": pd.DataFrame({"item_id": [1], "cate_id": "a"})}),
    "maxlen=8": (lambda: deepctr("din"), {"padded_to": 9}),
    "linear.Linear": (lambda: torch.nn.Linear(1, 1), {}),
    "the model itself, not a str": (lambda: "model.pth", {}),
    "ids names 'item'": (ordinary, {"ids": {"item": {}}}),
    "rows 0 to 39": (ordinary, {"ids": {"item_id": {"a": 40}}}),
    "'7' twice": (ordinary, {"ids": {"item_id": {7: 1, "7": 2}}}),
    "may have been shifted": (ordinary, {"ids": {"item_id": LabelEncoder().fit(range(39))}}),
    "candidate_columns takes several": (ordinary, {"candidate_columns": "user_id"}),
    f"no column '{FIELDS[1]}'": (ordinary, {"items": pd.DataFrame({"item_id": [1, 2]})}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause_and_leaves_nothing(message, tmp_path):
    make, options = REFUSALS[message]
    with pytest.raises(InputError, match=message):
        import_model(make(), tmp_path / "bundle", **options)
    assert not list(tmp_path.iterdir())
