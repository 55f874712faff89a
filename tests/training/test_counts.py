"""What counting knows: against plain loops, in training and in a bundle alike."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from variety import SCHEMA

from ctr_infer import DataOptions, Ranker, TrainingOptions, export_run, train
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.counts import HALF_LIVES, Counts
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import FIRST_ID, POPULARITY_CODES, POPULARITY_HALF_LIVES

EPOCH = 1_700_000_000
QUICK = TrainingOptions(epochs=3, threads=1, refit=False)


def frame(users, items, start=EPOCH):
    times = start + 600 * np.arange(len(users))
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times})


def decayed(log, encoding, when):
    """By item index, of the events before `when`."""
    past, schema = log[log.timestamp < when], encoding.schema
    lives = schema.trend_span * np.array(POPULARITY_HALF_LIVES)
    counts = np.zeros((len(encoding.item_vocabulary), len(lives)))
    for index, time in zip(
        encoding.encode("item_id", list(past.item_id)), past.timestamp, strict=True
    ):
        counts[index] += 0.5 ** ((when - time) / lives) * (index >= FIRST_ID)
    return counts


def check_codes(codes, counts):
    np.testing.assert_allclose(np.asarray(codes) / POPULARITY_CODES, np.log1p(counts), atol=2e-3)


@pytest.fixture(scope="module")
def loyal():
    """Each user keeps returning to five items of their own."""
    rng = np.random.default_rng(0)
    users, favourites = rng.integers(12, size=3000), rng.integers(300, size=(12, 5))
    own = favourites[users, rng.integers(5, size=len(users))]
    return frame(users, np.where(rng.random(len(users)) < 0.75, own, rng.integers(300, size=3000)))


@pytest.fixture(scope="module")
def loyal_run(loyal, tmp_path_factory):
    return train("dien", tmp_path_factory.mktemp("loyal"), DataOptions(loyal), options=QUICK)


def test_counts_are_those_of_a_plain_loop():
    inputs = random_inputs(SCHEMA.inputs(), 6, 40, 30, np.random.default_rng(0), ragged=True)
    found = Counts(replace(SCHEMA, trend_span=0))(Batch.from_inputs(inputs))
    for user, length in enumerate(inputs["history_length"]):
        for place in range(40):
            expected = [
                sum(
                    0.5 ** ((length - 1 - step) / life)
                    for step in range(length)
                    for had in np.ravel(inputs[f"history.{column}"][user, step])
                    for wanted in np.ravel(inputs[f"candidate.{column}"][user, place])
                    if had == wanted >= FIRST_ID
                )
                for column in ("item", "genres")
                for life in HALF_LIVES
            ]
            bought = [each for each in inputs["user.bought"][user] if each][::-1]
            wanted = inputs["candidate.item"][user, place]
            expected += [
                sum(0.5 ** (age / life) for age, had in enumerate(bought) if had == wanted > 1)
                for life in HALF_LIVES
            ]
            features = [math.log1p(each) / 2 for each in [*expected, length]]
            assert found[user, place].tolist() == pytest.approx(features, abs=1e-5)


def test_a_training_row_sees_the_popularity_of_its_past_alone(loyal, tmp_path):
    dataset = load_dataset(DataOptions(loyal), tmp_path, seed=0)
    trends, (rows,) = dataset.items.trends(), dataset.train.batches(10**6)
    codes = trends.at(rows.times, rows.inputs["candidate.item_id"])
    for row in range(0, len(codes), 97):
        edge = trends.edges[trends.periods(rows.times[row])]
        assert 0 <= rows.times[row] - edge < dataset.schema.trend_span / 50
        counts = decayed(loyal, dataset.encoding, edge)
        check_codes(codes[row], counts[rows.inputs["candidate.item_id"][row]])


def test_a_model_keeps_the_figures_where_training_ends_and_the_next_carries_them_on(
    loyal, loyal_run, tmp_path
):
    def check(run, log, newest):
        for popularity in run.model.counts.popularity, run.model.retriever.item_popularity:
            assert popularity.until == newest + 1
            check_codes(popularity.codes, decayed(log, run.encoding, newest + 1))

    check(loyal_run, loyal, loyal.timestamp[2399])
    later = frame(loyal.user_id[:600], loyal.item_id[600:1200].to_numpy(), loyal.timestamp[2400])
    options = replace(QUICK, epochs=1, refit=None, init_from=loyal_run.folder)
    run = train("dien", tmp_path / "run", DataOptions(later), options=options)
    check(run, pd.concat([loyal[:2400], later]), later.timestamp.max())


def test_a_bundle_scores_held_out_rows_as_validation_did(loyal, loyal_run, tmp_path):
    schema, ranker = (
        loyal_run.model.schema,
        Ranker(export_run(loyal_run, tmp_path / "bundle").folder),
    )
    assert schema.max_history > schema.window == 100
    assert set(ranker.bundle.input_names) == {
        "history.item_id",
        "history_length",
        "candidate.item_id",
    }
    rows = load_dataset(DataOptions(loyal), tmp_path / "data", seed=0).valid.batches(40)[0]
    with torch.no_grad():
        expected = loyal_run.model.score(Batch.from_inputs(rows.inputs))
    for time, items, scores in zip(rows.times, rows.items, expected, strict=True):
        (user,) = loyal.user_id[loyal.timestamp == time]
        past = loyal.item_id[(loyal.user_id == user) & (loyal.timestamp < time)]
        ids = ranker.bundle.encoding.catalogue.rows.ids.take(items - FIRST_ID)
        found = ranker.score(history={"item_id": list(past)}, candidates={"item_id": ids})
        np.testing.assert_allclose(found, scores, atol=1e-5)


def test_a_ranker_finds_the_items_that_a_user_returns_to(loyal_run):
    assert loyal_run.model.schema.repeats
    assert loyal_run.metrics["test"]["hr@10"] > 0.7


@pytest.mark.parametrize(("model", "repeats"), [("base", True), ("base", False), ("fm", True)])
def test_noise_scores_chance(model, repeats, tmp_path):
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.choice(30, 10, replace=repeats) for _ in range(1500)])
    order = rng.permutation(len(items))
    data = DataOptions(frame(order // 10, items[order]))
    test = train(model, tmp_path / "run", data, options=replace(QUICK, epochs=2)).metrics["test"]
    assert test["auc"] == pytest.approx(0.5, abs=0.03)
    if "hr@10" in test:  # without repeats, about 21.5 items are left to choose from
        assert test["hr@10"] == pytest.approx(10 / (30 if repeats else 21.5), abs=0.04)
