"""What `evaluate` and training report, for models that were trained with the defaults."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from sklearn.metrics import ndcg_score, roc_auc_score

from ctr_infer import DataOptions, TrainingOptions, evaluate, load_run, score_file, train_and_export
from ctr_infer.cli.summary import print_summary

BRIEF = TrainingOptions(epochs=2, threads=1)


def values(section):
    figures = section["slices"]["all"]["figures"]
    return {name: {key: x["value"] for key, x in own.items()} for name, own in figures.items()}


def test_a_bundle_keeps_its_own_rule_about_repeats_beside_another(tmp_path, monkeypatch):
    rng, users = np.random.default_rng(0), np.tile(np.arange(100), 24)
    log = pd.DataFrame({"user_id": users, "item_id": (users + rng.integers(4, size=2400)) % 80})
    log["timestamp"] = 1_700_000_000 + 60 * log.index
    past, later = log[:2000], log[2000:]
    once = past.drop_duplicates(["user_id", "item_id"])
    for name, rows in ("old", past), ("new", once):
        bundle = train_and_export("youtube-dnn", tmp_path / name, DataOptions(rows), options=BRIEF)
        assert bundle.repeats == (name == "old")

    drawn, folders = [], [tmp_path / "old", tmp_path / "new"]
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    both = evaluate(folders, later, history=past, threads=1, plot=tmp_path / "plot.png")
    for folder in folders:
        alone = evaluate(folder, later, history=past, threads=1)
        for part in "next_event", "one_list":
            assert (
                values(alone[part])[folder.name].items() <= values(both[part])[folder.name].items()
            )
    had = set(zip(past.user_id, past.item_id, strict=True))
    are_new = [pair not in had for pair in zip(later.user_id, later.item_id, strict=True)]
    hits = {name: own["hr@50"] for name, own in values(both["next_event"]).items()}
    assert hits["new"] <= np.mean(are_new) < 0.1 < 0.5 < hits["old"]
    assert any("Only the lists of old" in note for note in both["notes"])

    bars, *_, curves = drawn[0].axes
    for bar, line in zip(bars.patches, curves.lines, strict=True):
        assert bar.get_facecolor() == to_rgba(line.get_color())
    assert len({bar.get_facecolor() for bar in bars.patches}) == len(bars.patches)


@pytest.mark.parametrize("as_samples", [False, True])
def test_training_and_evaluation_measure_within_requests_alike(as_samples, tmp_path, capsys):
    rng, requests = np.random.default_rng(0), np.arange(600).repeat(5)
    items = rng.integers(30, size=len(requests))
    log = pd.DataFrame({"user_id": requests % 50, "item_id": items})
    log["timestamp"] = 1_700_000_000 + 60 * requests
    log["click"] = rng.random(len(log)) < items / 50
    if as_samples:
        log["hist_item_id"] = [f"{x % 7}|{x % 11}" for x in requests]
    past, later, folder = log[:2500], log[2500:], tmp_path / "lr"
    bundle = train_and_export(
        "lr", folder, DataOptions(past, test=later), options=BRIEF, keep_run=tmp_path / "run"
    )
    print_summary(load_run(tmp_path / "run").manifest)
    assert "request NDCG" in capsys.readouterr().out

    score_file(folder, later, tmp_path / "scores.csv", history=None if as_samples else log)
    scored = later.assign(score=pd.read_csv(tmp_path / "scores.csv").score.to_numpy())
    mixed = [x for _, x in scored.groupby("timestamp") if x.click.nunique() == 2]
    expected = {
        "request_auc": np.mean([roc_auc_score(x.click, x.score) for x in mixed]),
        "request_ndcg": np.mean([ndcg_score([x.click], [x.score]) for x in mixed]),
    }
    found = values(evaluate(folder, later, history=past, threads=1)["labels"]["click"])["lr"]
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    some = evaluate(folder, later, history=past, threads=1, sample=100)["labels"]["click"]
    assert some["slices"]["all"]["rows"] == 100
    assert values(some)["lr"]["request_auc"] == pytest.approx(expected["request_auc"], abs=0.2)
    trained = bundle.manifest["metrics"]["test"]
    assert {key: trained[key] for key in expected} == pytest.approx(expected, abs=0.05)
