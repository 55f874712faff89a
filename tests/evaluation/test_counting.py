"""The counting baselines, and intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctr_infer import DataOptions, TrainingOptions, train
from ctr_infer.cli.summary import print_summary
from ctr_infer.evaluation import intervals
from ctr_infer.evaluation.counting import Counting
from ctr_infer.evaluation.ranks import NOTHING
from ctr_infer.training import baselines


def shown(counting, past, *, keep_seen):
    lists = counting.lists([np.array(past)], keep_seen=keep_seen)
    return {name: each[0][each[0] != NOTHING].tolist() for name, each in lists.items()}


def test_each_way_of_counting_has_its_own_order():
    items, earlier = np.array([2, 2, 2, 3, 3, 5, 4]), np.array([-1, -1, -1, -1, -1, 4, -1])
    counting = Counting.of(7, items, None, earlier[:, None])
    assert shown(counting, [6, 6, 1, 3, 4], keep_seen=True) == {
        "recent_popularity": [2, 3, 4, 5],
        "own_items": [6, 4, 3, 2, 5],
        "item_to_item": [5, 2, 3, 4],
    }
    assert shown(counting, [3, 4], keep_seen=False) == {
        "recent_popularity": [2, 5],
        "item_to_item": [5, 2],
    }


def test_popularity_forgets_where_tastes_move_on():
    rng = np.random.default_rng(0)
    items = np.append(rng.integers(2, 100, 9000), rng.integers(100, 200, 2000))
    counting = Counting.of(200, items, np.arange(len(items)), None)
    assert min(shown(counting, [2], keep_seen=True)["recent_popularity"]) >= 100


def test_an_interval_is_as_wide_as_resampling_users_makes_it():
    rng = np.random.default_rng(0)
    users, weights = np.arange(200).repeat(10), rng.random(2000)
    labels = rng.random(2000) < 0.3
    scores = (rng.normal(size=2000) + labels * rng.normal(1, 2, 200)[users]).round(1)
    draws = (np.bincount(rng.integers(200, size=200), minlength=200)[users] for _ in range(200))
    aucs = [roc_auc_score(labels, scores, sample_weight=weights * each) for each in draws]
    found = intervals.auc(scores, labels, weights, users).to_dict()
    assert found["value"] == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(aucs, [0.025, 0.975]), 0.015)


def test_on_noise_with_repeats_nothing_beats_chance(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user_id": rng.integers(300, size=9000), "item_id": rng.integers(100, size=9000)}
    )
    monkeypatch.setattr(baselines, "MOST_BATCHES", 1)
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
