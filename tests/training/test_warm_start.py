"""A new day's run, started from the day before's."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from variety import SCHEMA

from ctr_infer import DataOptions, InputError, TrainingOptions, train
from ctr_infer.data import write_synthetic_log
from ctr_infer.layers.batch import Batch
from ctr_infer.models import MODELS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import UNKNOWN
from ctr_infer.storage.manifest import RUN
from ctr_infer.training.run import WEIGHTS
from ctr_infer.training.warm_start import PreviousRun
from ctr_infer.training.weights import save_tensors, state_of

GROWN = replace(
    SCHEMA, columns=tuple(replace(c, size=c.size and c.size + 3) for c in SCHEMA.columns)
)


@torch.no_grad()
def outputs(model, inputs):
    return model.eval().infer(Batch.from_inputs(inputs))[model.outputs[0]]


@pytest.fixture(scope="module")
def new_day(tmp_path_factory):
    """Other events, in which some users and items have new names."""
    path = tmp_path_factory.mktemp("log") / "tuesday.csv"
    write_synthetic_log(path, users=150, seed=1)
    path.write_text(path.read_text().replace("7,", "7new,"))
    return DataOptions(path)


def continuing(run, **options):
    return TrainingOptions(init_from=run.folder, threads=1, **options)


@pytest.mark.parametrize("name", MODELS)
def test_known_ids_score_as_they_did_and_new_ones_as_unknown(name, tmp_path):
    torch.manual_seed(0)
    settings = MODELS[name].Settings.parse({"embedding_dim": 4})
    old, new = (MODELS[name](schema, settings) for schema in (SCHEMA, GROWN))
    for each in filter(torch.is_floating_point, state_of(old).values()):
        each.add_(torch.randn_like(each) / 20)
    save_tensors(tmp_path / WEIGHTS, state_of(old))
    RUN.seal(tmp_path, {"model": name, "settings": asdict(settings), "schema": SCHEMA.to_dict()})
    PreviousRun(tmp_path).copy_into(new)

    known, mixed = (random_inputs(m.inputs, 20, 5, 6, np.random.default_rng(0)) for m in (old, new))
    assert outputs(old, known).std() > 0
    assert torch.equal(outputs(new, known), outputs(old, known))
    # A new id that is in the history too is counted, which an unknown one cannot be.
    for group in "history", "candidate":
        apart = mixed | {key: each for key, each in known.items() if key.startswith(group)}
        is_same = torch.equal(outputs(new, apart), outputs(old, apart))
        assert is_same == (name != "wide-deep")


@pytest.mark.parametrize("name", ["dien", "fnn", "youtube-dnn"])
def test_a_run_of_no_epochs_only_makes_room_for_new_ids(name, run_of, new_day, tmp_path):
    old = run_of(name)
    new = train(name, tmp_path / "run", new_day, options=continuing(old, epochs=0))
    assert len(new.encoding.item_vocabulary) > len(old.encoding.item_vocabulary)
    for inputs in old.validation_sample():
        assert torch.equal(outputs(new.model, inputs), outputs(old.model, inputs))


def test_it_beats_both_the_old_model_and_the_new_day_alone(run_of, new_day, tmp_path):
    run = train("dien", tmp_path / "both", new_day, options=continuing(run_of("dien"), epochs=4))
    alone = train("dien", tmp_path / "alone", new_day, options=TrainingOptions(epochs=4, threads=1))
    assert [each["number"] for each in run.metrics["epochs"]] == [0, 1, 2, 3, 4]
    before = run.metrics["epochs"][0]["valid"]["ndcg@50"]
    assert run.metrics["valid"]["ndcg@50"] > max(before, alone.metrics["valid"]["ndcg@50"])


def test_plms_penalties_spare_the_ids_that_the_new_day_lacks(run_of, new_day, tmp_path):
    old = run_of("plm")
    new = train("plm", tmp_path / "run", new_day, options=continuing(old, epochs=3))
    absent = np.setdiff1d(old.encoding.encode("user_id", list(range(151, 200))), UNKNOWN)
    before, after = (
        run.model.weights.roles["user"].kinds["category"].table[absent] for run in (old, new)
    )
    assert new.metrics["best_epoch"]
    torch.testing.assert_close(after, before, rtol=0.05, atol=0)


def test_a_day_that_does_harm_leaves_the_weights_as_they_were(run_of, new_day, tmp_path):
    old = run_of("fnn")
    options = continuing(old, epochs=1, learning_rate=3, refit=True)
    new = train("fnn", tmp_path / "run", new_day, options=options)
    inputs = old.validation_sample()[0]
    assert new.metrics["best_epoch"] == 0
    assert torch.equal(outputs(new.model, inputs), outputs(old.model, inputs))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "din"}, "is a run of dien, not of din"),
        ({"settings": {"embedding-dim": "5"}}, "trained with embedding_dim=18"),
        ({"data": None}, "needs --data"),
    ],
)
def test_the_model_and_its_settings_are_the_earlier_runs(run_of, new_day, tmp_path, change, named):
    job = {"model": "dien", "data": new_day, "options": continuing(run_of("dien"))}
    with pytest.raises(InputError, match=named):
        train(out=tmp_path / "run", **job | change)
    assert not any(tmp_path.iterdir())


def test_the_earlier_runs_bounds_on_vocabularies_still_hold(small_log, new_day, tmp_path):
    data, options = DataOptions(small_log, max_vocabulary=30), TrainingOptions(epochs=1, threads=1)
    monday = train("lr", tmp_path / "monday", data, options=options)
    tuesday = train("lr", tmp_path / "tuesday", new_day, options=continuing(monday, epochs=0))
    assert len(tuesday.encoding.item_vocabulary.ids) == 30


def test_a_default_that_is_given_wins_over_the_earlier_runs_choice(new_day, tmp_path):
    chosen = replace(new_day, split="random", negatives=3)
    train("lr", tmp_path / "run", chosen, options=TrainingOptions(epochs=1))
    earlier, given = PreviousRun(tmp_path / "run"), replace(new_day, split="auto", negatives=1)
    assert earlier.data_options(new_day) == replace(chosen, min_count=1)
    assert earlier.data_options(given) == replace(given, min_count=1)
