"""`ctr-eval` and `evaluate`, against figures worked out from real requests."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from ctr_infer import (
    Bundle,
    DataOptions,
    InputError,
    Ranker,
    Recommender,
    Retriever,
    TrainingOptions,
    evaluate,
    score_file,
    train_and_export,
)

YEAR = 365 * 86_400


@pytest.fixture(scope="module")
def logs(small_log):
    """The log that the shared bundles learnt, and a few events of the year after."""
    past = pd.read_csv(small_log).sort_values("timestamp", kind="stable")
    later = past.sample(150, random_state=0).sort_values("timestamp")
    later = later.assign(timestamp=later.timestamp + YEAR)
    later.iloc[::10, later.columns.get_loc("user_id")] += 1000
    later.iloc[5::25, later.columns.get_loc("item_id")] += 5000
    return past, later


@pytest.fixture(scope="module")
def clicks(shared):
    """A table's bundle, and the files before and after. Only `site` decides a click."""

    def make(folder):
        folder.mkdir()
        rng, count = np.random.default_rng(0), 3000
        site, noise = rng.integers(4, size=(2, count))
        rows = pd.DataFrame({"site": np.array(list("abcd"))[site], "size": rng.random(count)})
        rows = rows.assign(noise=[f"n{x}" for x in noise], click=rng.random(count) < site / 5 + 0.1)
        rows[:2000].to_csv(folder / "past.csv", index=False)
        rows[2000:].to_csv(folder / "later.csv", index=False)
        options = TrainingOptions(epochs=8, threads=1)
        data = DataOptions(data=folder / "past.csv")
        train_and_export("lr", folder / "lr", data, options=options, keep_run=folder / "run")

    return shared("clicks", make)


def values(section, metric, name="all"):
    figures = section["slices"][name]["figures"]
    return {model: own[metric]["value"] for model, own in figures.items() if metric in own}


def test_lists_are_those_that_requests_get(bundle_of, logs):
    (past, later), sdm, dien = logs, bundle_of("sdm").folder, bundle_of("dien").folder
    report = evaluate(sdm, later, history=past, rank_with=dien, threads=1)
    both = pd.concat(logs)

    def top(source, row, **options):
        events = both[(both.user_id == row.user_id) & (both.timestamp < row.timestamp)]
        history = {name: events[name].tolist() for name in ("item_id", "category_id", "timestamp")}
        request = {"user": {"user_id": row.user_id}, "context": {"timestamp": row.timestamp}}
        return set(map(int, source.top(history=history, **request, **options)[0]))

    retriever = Retriever(sdm)
    firsts = later[later.user_id.isin(past.user_id)].drop_duplicates("user_id")
    wanted, had = (each.groupby("user_id").item_id.agg(set) for each in (later, past))
    for name, source in ("sdm", retriever), ("sdm + dien", Recommender(retriever, Ranker(dien))):
        hits = [row.item_id in top(source, row) for row in later.itertuples()]
        assert values(report["next_event"], "hr@10")[name] == pytest.approx(np.mean(hits))
        shares = [len(top(source, row) & wanted[row.user_id]) / 10 for row in firsts.itertuples()]
        assert values(report["one_list"], "precision@10")[name] == pytest.approx(np.mean(shares))
    new = [
        len(top(retriever, row, keep_seen=False) & unseen) / 10
        for row in firsts.itertuples()
        if (unseen := wanted[row.user_id] - had[row.user_id])
    ]
    assert values(report["one_list"], "new_precision@10")["sdm"] == pytest.approx(np.mean(new))
    sizes = {name: own["rows"] for name, own in report["next_event"]["slices"].items()}
    assert (sizes["cold users"], sizes["known users"]) == (15, 135)
    assert sizes["cold items"] >= 6


def test_the_command_prints_counting_and_writes_a_plot(shell, bundle_of, logs):
    for name, rows in zip(("past.csv", "later.csv"), logs, strict=True):
        rows.assign(half=np.where(rows.user_id % 2, "odd", "it's $even$")).to_csv(name, index=False)
    line = f"ctr-eval {bundle_of('dien').folder} --data later.csv --history past.csv --threads 1"
    status, out, _ = shell(f"{line} --by half --importance")
    assert status == 0
    assert all(x in out for x in ("own items", "item-to-item", "half=it's $even$", "(history)"))
    assert max(map(len, out.splitlines())) <= 100
    assert Path("evaluation.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(shell(f"{line} --json --sample 20").out)["next_event"]["margins"]["dien"]
    assert "holds something else" in shell(f"{line} --plot past.csv").err
    assert "no column 'halve'" in shell(f"{line} --by halve").err
    assert "--history" in shell(line.replace("--history past.csv", "")).err


def test_a_history_that_holds_the_rows_gives_nothing_away(bundle_of, logs):
    past, later = logs
    plain, whole = (
        evaluate(bundle_of("sdm").folder, later, history=each, threads=1)
        for each in (past, pd.concat(logs))
    )
    assert (plain["next_event"], plain["one_list"]) == (whole["next_event"], whole["one_list"])


def test_training_rows_are_refused_even_among_later_ones(bundle_of, logs, clicks):
    past, later = logs
    mixed = pd.concat([past[1000:1100], later])
    with pytest.raises(InputError, match=r"sdm was trained on about [34]\d% of the rows"):
        evaluate(bundle_of("sdm").folder, mixed, history=past[:1000])
    with pytest.raises(InputError, match="lr was trained on about 100% of the rows"):
        evaluate(clicks / "lr", clicks / "past.csv")


def test_other_rows_of_the_same_period_are_not_refused(bundle_of, logs):
    past, _ = logs
    others = past[1000:1600].assign(timestamp=past.timestamp[1000:1600] + 1)
    report = evaluate(bundle_of("sdm").folder, others, history=past[:1000], sample=20)
    assert not any("Could not check" in note for note in report["notes"])


def test_a_bundle_holds_no_hash_by_which_one_row_could_be_known(clicks):
    (kept,) = json.loads((clicks / "lr/trained_on.json").read_text())["samples"]
    (whole,) = json.loads((clicks / "run/trained_rows.json").read_text())["samples"]
    assert max(kept["hashes"]) < kept["modulus"] < 5 * len(whole["hashes"])


def test_a_bundle_of_format_1_is_judged_unchecked(stored_bundle, logs):
    ids = Bundle(stored_bundle("sdm")).encoding.item_vocabulary.ids[:9]
    own = {"rating": 3, "age": 30, "tastes": "a|b", "city": "c"}
    past, later = (x.assign(item_id=np.resize(ids, len(x)), **own) for x in logs)
    report = evaluate(stored_bundle("sdm"), later, history=past, threads=1)
    assert any("Could not check" in note for note in report["notes"])


def test_labelled_rows_give_what_their_scores_do(clicks, tmp_path):
    rows = pd.read_csv(clicks / "later.csv")
    score_file(clicks / "lr", rows, tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv").score
    report = evaluate(
        clicks / "lr", rows, by=["noise", "size"], negative_rate=0.25, importance=True
    )
    section, weights = report["labels"]["click"], np.where(rows.click, 1, 4)
    expected = {
        "auc": roc_auc_score(rows.click, scores, sample_weight=weights),
        "logloss": log_loss(rows.click, scores, sample_weight=weights),
        "predicted_rate": np.average(scores, weights=weights),
        "observed_rate": np.average(rows.click, weights=weights),
    }
    assert {key: values(section, key)["lr"] for key in expected} == pytest.approx(expected, 1e-5)
    own = rows.noise == "n2"
    assert values(section, "auc", "noise=n2")["lr"] == pytest.approx(
        roc_auc_score(rows.click[own], scores[own])
    )
    assert [each["rows"] for name, each in section["slices"].items() if "size" in name] == [250] * 4
    (first, lost), *others = report["importance"]["lr"]["click"].items()
    assert (first, lost["value"]) == ("site", pytest.approx(expected["auc"] - 0.5, abs=0.05))
    assert all(abs(each["value"]) < 0.02 for _, each in others)


def test_evaluating_never_imports_torch(clicks, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from ctr_infer.cli.eval import main; main()"
    arguments = [clicks / "lr", "--data", clicks / "later.csv"]
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)


def test_the_run_to_keep_is_checked_before_training(shell, clicks):
    line = f"ctr-export --model lr --data {clicks}/past.csv --out lr --keep-run"
    for run, complaint in (clicks / "run", "--overwrite"), ("lr/run", "overlap"), (".", "overlap"):
        status, out, err = shell(f"{line} {run}")
        assert (status, out, complaint in err) == (1, "", True)
    assert not list(Path().iterdir())
