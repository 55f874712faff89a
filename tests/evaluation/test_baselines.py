"""The counting baselines, and intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctr_infer import DataOptions, TrainingOptions, train
from ctr_infer.cli.summary import print_summary
from ctr_infer.data import load_dataset
from ctr_infer.evaluation import baselines
from ctr_infer.evaluation.lists import NOTHING, ask
from ctr_infer.evaluation.predictions import Predictions
from ctr_infer.schema import FIRST_ID
from ctr_infer.training import report


def shown(tmp_path, users, items, *, keep_seen):
    """The baselines' lists for user 0, after those events."""
    log = pd.DataFrame({"user_id": users, "item_id": list(map(str, items))})
    log["timestamp"] = 1_700_000_000 + 60 * log.index
    later = log[-1:].assign(user_id=0, timestamp=1_800_000_000)
    options = DataOptions(log, valid=later, min_count=1)
    dataset = load_dataset(options, tmp_path / str(keep_seen), seed=0)
    listers = baselines.listers(dataset.items, keep_seen=keep_seen)
    ids, lists = (
        dataset.encoding.catalogue.rows.ids,
        ask(listers, dataset.valid.samples, np.arange(1)),
    )
    return {
        name: [ids[x - FIRST_ID] for x in own if x != NOTHING] for name, (own,) in lists.items()
    }


def test_each_way_of_counting_has_its_own_order(tmp_path):
    alone = "aaaaaaabbbbbbcccc"
    users, items = [*range(2, 2 + len(alone)), 1, 1, 0, 0, 0], alone + "cd" + "eec"
    with_seen, without = (shown(tmp_path, users, items, keep_seen=x) for x in (True, False))
    assert with_seen["popularity"][:1] + with_seen["popularity"][3:] == list("aed")
    assert with_seen["own_items"] == list("ecabd")
    assert with_seen["item_to_item"] == list("ecdab")
    assert {name: "".join(each) for name, each in without.items()} == {
        "popularity": "abd",
        "recent_popularity": "abd",
        "item_to_item": "dab",
    }


def test_popularity_forgets_where_tastes_move_on(tmp_path):
    rng = np.random.default_rng(0)
    items = np.append(rng.integers(2, 100, 9000), rng.integers(100, 200, 2000))
    lists = shown(tmp_path, rng.integers(500, size=len(items)), items, keep_seen=True)
    assert max(map(int, lists["popularity"])) < 100 <= min(map(int, lists["recent_popularity"]))


def test_an_interval_is_as_wide_as_resampling_users_makes_it():
    rng = np.random.default_rng(0)
    users, weights = np.arange(200).repeat(10), rng.random(2000)
    labels = rng.random(2000) < 0.3
    scores = (rng.normal(size=2000) + labels * rng.normal(1, 2, 200)[users]).round(1)
    draws = (np.bincount(rng.integers(200, size=200), minlength=200)[users] for _ in range(200))
    aucs = [roc_auc_score(labels, scores, sample_weight=weights * each) for each in draws]
    found = Predictions(scores, labels, weights, users).auc().to_dict()
    assert found["value"] == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(aucs, [0.025, 0.975]), 0.015)


def test_on_noise_with_repeats_nothing_beats_chance(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user_id": rng.integers(300, size=9000), "item_id": rng.integers(100, size=9000)}
    )
    monkeypatch.setattr(report, "MOST_BATCHES", 1)
    data = DataOptions(data=log.assign(timestamp=1_700_000_000 + 60 * log.index))
    run = train("lr", tmp_path / "run", data, options=TrainingOptions(epochs=1, refit=False))
    counting = run.metrics["counting"]["test"]
    assert counting.pop("model")["auc"] == pytest.approx(0.5, abs=0.06)
    assert len(counting) == 3
    for figures in run.metrics["test"], *counting.values():
        assert figures["auc"] == pytest.approx(0.5, abs=0.06)
        assert figures["hr@10"] == pytest.approx(0.1, abs=0.035)

    counting["own_items"]["hr@10"] = 0.9
    print_summary(run.manifest)
    printed = capsys.readouterr().out
    assert "The model loses to counting: its test HR@10" in printed
    assert "against 0.9000 for own items" in printed
    assert "validation sample" in printed
    assert max(map(len, printed.splitlines())) <= 100
