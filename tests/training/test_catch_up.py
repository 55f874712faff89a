"""By default, the model that ships has learnt the rows that were held out to judge it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ctr_infer import DataOptions, TrainingOptions, train
from ctr_infer.layers.batch import Batch
from ctr_infer.training.catch_up import CatchUp

OPTIONS = TrainingOptions(epochs=6, threads=1, batch_size=64, learning_rate=0.03)


@pytest.fixture(scope="module")
def table():
    """The last fifth brings two shops, of which one sells and one does not."""
    rng, step = np.random.default_rng(0), np.arange(3000)
    shop = rng.integers(np.where(step < 2400, 4, 6))
    label = rng.random(len(step)) < np.where(shop % 2, 0.9, 0.1)
    return pd.DataFrame(
        {"shop": [f"s{x}" for x in shop], "timestamp": 1_700_000_000 + step, "label": label}
    )


@torch.no_grad()
def scores(run):
    shops = run.encoding.encode("shop", [f"s{each}" for each in range(6)])
    return run.model.score(Batch.from_inputs({"candidate.shop": shops[None]}))[0].numpy()


def test_it_learns_new_ids_keeps_the_old_and_reports_the_earlier_figures(table, tmp_path):
    run = train("lr", tmp_path / "run", DataOptions(table), options=OPTIONS)
    validated = train(
        "lr", tmp_path / "v", DataOptions(table), options=replace(OPTIONS, refit=False)
    )
    assert (scores(run) > 0.5).tolist() == [False, True] * 3
    assert scores(run)[5] - scores(run)[4] > 0.2
    assert scores(validated)[4] == scores(validated)[5]
    assert run.metrics["test"] == validated.metrics["test"]


@pytest.mark.parametrize("given_as", ["valid", "test"])
def test_a_file_that_was_given_to_judge_by_is_never_trained_on(table, given_as, tmp_path):
    data = DataOptions(table[:2400], **{given_as: table[2400:]})
    run = train("lr", tmp_path / "run", data, options=replace(OPTIONS, epochs=1))
    assert sorted(run.encoding.vocabularies["shop"].ids) == ["s0", "s1", "s2", "s3"]
    assert ("refit" in run.metrics) == (given_as == "test")


@given(st.integers(1, 100), st.integers(0, 5))
def test_it_takes_under_half_the_work_so_far(best, patience):
    plan = CatchUp.plan([best, best + patience, 800], new=200, usual=1000)
    assert 200 <= plan.epochs * (200 + plan.old_share * 1000) < (best + patience) * 800 / 2
