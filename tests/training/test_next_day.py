"""Daily updates with default options: what ships is what was measured."""

import numpy as np
import pandas as pd
import pytest
import torch

from ctr_infer import (
    DataOptions,
    InputError,
    Reporter,
    TrainingOptions,
    evaluate,
    export_run,
    train,
)
from ctr_infer.cli.ending import describe_ending
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.training import report
from ctr_infer.training.warm_start import PreviousRun

DAY = 86_400


class Notes(Reporter, list):
    note = list.append


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "draw_training", lambda path, *_: path.touch())


def table(day, chances, rows=3000):
    """`chances` are those of a click in an even and in an odd shop."""
    rng = np.random.default_rng(day)
    shop, when = rng.integers(20, size=rows), 1_700_000_000 + day * DAY + np.arange(rows)
    label = rng.random(rows) < np.where(shop % 2, chances[1], chances[0])
    return pd.DataFrame({"shop": [f"s{x}" for x in shop], "timestamp": when, "label": label})


def update(run, data, out, **keywords):
    options = TrainingOptions(init_from=run.folder, threads=1)
    return train(out=out, data=DataOptions(data), options=options, **keywords)


@torch.no_grad()
def scores(run):
    shops = run.encoding.encode("shop", [f"s{each}" for each in range(20)])
    return run.model.score(Batch.from_inputs({"candidate.shop": shops[None]}))[0]


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    return train("lr", tmp_path_factory.mktemp("day") / "monday", DataOptions(table(0, (0.2, 0.8))))


@pytest.mark.parametrize("day", [1, 2, 3])
def test_a_day_of_noise_leaves_the_model_as_it_was_and_says_so(monday, day, tmp_path):
    run = update(monday, table(day, (0.5, 0.5)), tmp_path / "run")
    assert torch.equal(scores(run), scores(monday))
    assert "The weights are monday's" in list(describe_ending(run.manifest))[-1]


def test_a_day_of_flipped_labels_stops_the_run(monday, tmp_path):
    with pytest.raises(InputError, match="far below chance"):
        update(monday, table(1, (0.8, 0.2)), tmp_path / "run")


def test_where_no_epoch_beats_the_old_model_any_further_training_is_measured(monday, tmp_path):
    options = TrainingOptions(init_from=monday.folder, learning_rate=30, epochs=1)
    run = train(out=tmp_path / "run", data=DataOptions(table(1, (0.2, 0.8))), options=options)
    assert (run.metrics["best_epoch"], run.metrics["trial"]["harms"]) == (0, True)
    assert torch.equal(scores(run), scores(monday))
    assert "The weights are monday's" in next(describe_ending(run.manifest))


def test_held_out_rows_that_would_mislead_are_not_learnt(tmp_path):
    """The first half of the validation rows is a fault, whose labels are reversed."""
    rows = table(0, (0.45, 0.55), 40_000)
    fault = rows[32_000:34_000]
    rows.loc[fault.index, "label"] = fault.shop.str[1:].astype(int) % 2 == 0
    later = rows[34_000:36_000]
    rows.loc[later.index, "label"] = later.shop.str[1:].astype(int) % 2 == 1
    run = train("lr", tmp_path / "run", DataOptions(rows))
    validated = train("lr", tmp_path / "v", DataOptions(rows), options=TrainingOptions(refit=False))
    assert run.metrics["trial"]["gain"]["high"] < 0
    assert torch.equal(scores(run), scores(validated))
    assert "those of what ships" in list(describe_ending(run.manifest))[-1]


def test_test_rows_play_no_part_in_the_trial(monday, tmp_path):
    rows = table(0, (0.2, 0.8))
    rows.loc[2700:, "label"] = ~rows.label[2700:]
    run = train("lr", tmp_path / "run", DataOptions(rows))
    assert run.metrics["trial"] == monday.metrics["trial"]


def test_rows_of_any_ancestor_cannot_judge_a_bundle(tmp_path):
    def noise(day):
        rng = np.random.default_rng(day)
        return table(day, (0.5, 0.5)).assign(ad=[f"a{x}" for x in rng.integers(900, size=3000)])

    run = train("lr", tmp_path / "0", DataOptions(noise(0)))
    for day in 1, 2:
        run = update(run, noise(day), tmp_path / str(day))
    bundle = export_run(run, tmp_path / "bundle").folder
    with pytest.raises(InputError, match="was trained on about"):
        evaluate(bundle, noise(0))
    assert evaluate(bundle, noise(3))["labels"]


def baskets(day):
    """Each of 60 customers buys five of their own eight items, at one time."""
    rng = np.random.default_rng(day)
    rows = [
        (user, f"i{(user * 3 + item) % 150}", 1_700_000_000 + day * DAY + 60 * place)
        for place, user in enumerate(rng.permutation(60))
        for item in rng.choice(8, 5, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


@pytest.fixture
def shop(tmp_path):
    """A run on days 0 to 3, and the files of two more."""
    pd.concat(map(baskets, range(4))).to_csv(tmp_path / "3.csv", index=False)
    for day in 4, 5:
        baskets(day).to_csv(tmp_path / f"{day}.csv", index=False)
    options = TrainingOptions(epochs=1, threads=1)
    return train("youtube-dnn", tmp_path / "run", DataOptions(tmp_path / "3.csv"), options=options)


def history_lengths(run, data, tmp_path, reporter=None):
    known = PreviousRun(run.folder).knowledge(data, Notes() if reporter is None else reporter)
    (rows,) = load_dataset(data, tmp_path, seed=0, **known).train.batches(10**6)
    return set(rows.inputs["history_length"].tolist())


def test_one_day_of_baskets_keeps_repeats_and_has_whole_histories(shop, tmp_path):
    options = TrainingOptions(init_from=shop.folder, epochs=1, threads=1)
    run = train(out=tmp_path / "next", data=DataOptions(tmp_path / "4.csv"), options=options)
    assert shop.encoding.schema.repeats
    assert run.encoding.schema.repeats
    assert history_lengths(run, DataOptions(tmp_path / "5.csv"), tmp_path) == {25}


def test_logs_that_overlap_give_each_event_once(shop, tmp_path):
    pd.concat(map(baskets, (3, 4))).to_csv(tmp_path / "both.csv", index=False)
    options = TrainingOptions(init_from=shop.folder, epochs=0)
    run = train(out=tmp_path / "next", data=DataOptions(tmp_path / "both.csv"), options=options)
    assert history_lengths(run, DataOptions(tmp_path / "5.csv"), tmp_path) == {25}


def test_a_log_that_has_changed_is_not_used_and_is_named(shop, tmp_path):
    baskets(0).to_csv(tmp_path / "3.csv", index=False)
    assert history_lengths(shop, DataOptions(tmp_path / "4.csv"), tmp_path, notes := Notes()) == {0}
    assert "3.csv cannot be found unchanged" in notes[0]


def test_a_history_that_is_given_replaces_the_earlier_logs(shop, tmp_path):
    data = DataOptions(tmp_path / "5.csv", history=tmp_path / "4.csv")
    assert history_lengths(shop, data, tmp_path) == {5}


def test_with_no_clock_an_earlier_log_never_holds_a_rows_answer(tmp_path):
    def log(name, steps):
        rows = [(u, f"i{(u * 7 + n * 37) % 90}") for u in range(50) for n in steps]
        pd.DataFrame(rows, columns=["user_id", "item_id"]).to_csv(tmp_path / name, index=False)
        return DataOptions(tmp_path / name)

    run = train("lr", tmp_path / "run", log("old.csv", range(6)), options=TrainingOptions(epochs=1))
    assert min(history_lengths(run, log("later.csv", range(6, 12)), tmp_path)) == 6
    assert min(history_lengths(run, log("again.csv", range(3, 12)), tmp_path)) == 0


def test_validation_rows_that_are_given_again_are_not_their_own_history(tmp_path):
    def log(name, steps):
        rows = [(u, f"i{(u * 7 + n * 37) % 90}") for u in range(50) for n in steps]
        pd.DataFrame(rows, columns=["user_id", "item_id"]).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    valid, options = log("valid.csv", [40]), TrainingOptions(epochs=1)
    run = train("lr", tmp_path / "run", DataOptions(log("a.csv", range(6)), valid), options=options)
    assert min(history_lengths(run, DataOptions(log("b.csv", range(6, 12)), valid), tmp_path)) == 6
