"""Training, from a file to a run and back to a model."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from variety import SEQUENCE_MODELS

from ctr_infer import DataOptions, InputError, TrainingOptions, load_run, register_model, train
from ctr_infer.data import load_dataset
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.embedding import FieldEmbedding
from ctr_infer.models import MODELS, RankingModel, Settings, setting
from ctr_infer.schema import Role
from ctr_infer.training import loop

ONE_EPOCH = TrainingOptions(epochs=1, threads=1, refit=False)


class Tiny(RankingModel):
    """A user's own model, with a tied layer, running statistics and a loss of its own."""

    @dataclass(frozen=True)
    class Settings(Settings):
        own_loss: float = setting(0.0, "added to the loss")

    def __init__(self, schema, settings):
        super().__init__(schema, settings)
        self.items = FieldEmbedding(schema.with_role(Role.ITEM), settings.embedding_dim)
        self.head = self.tied = torch.nn.Linear(self.items.width, 1)
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, batch):
        self.steps += self.training
        return self.head(self.items(batch.candidate)).squeeze(-1)

    def training_step(self, batch, sample_items):
        return self(batch), {"own": torch.tensor(self.settings.own_loss)}


@pytest.fixture
def tiny():
    register_model("tiny", Tiny)
    yield "tiny"
    del MODELS["tiny"]


@pytest.fixture
def data(small_log):
    return DataOptions(data=small_log, max_history=20)


def samples(path, rows, header="label,item_id,hist_item_id"):
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def weights_of(run):
    return (run.folder / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_the_loaded_model_earns_the_reported_metrics(model, run_of, data, tmp_path):
    run = load_run(run_of(model).folder)
    reported = json.loads((run.folder / "metrics.json").read_text())
    dataset = load_dataset(data, tmp_path, seed=0)
    for name, split in {"valid": dataset.valid, "test": dataset.test}.items():
        (rows,) = split.batches(len(split))
        scores = run.model.score(Batch.from_inputs(rows.inputs)).detach().numpy().ravel()
        labels = rows.labels.ravel()
        popularity = dataset.items.counts[rows.items].ravel()
        assert reported[name]["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)
        assert reported[name]["logloss"] == pytest.approx(log_loss(labels, scores), abs=1e-5)
        baseline = reported["popularity"][name]["auc"]
        assert baseline == pytest.approx(roc_auc_score(labels, popularity))
    seconds = [epoch["seconds"] for epoch in reported["epochs"]]
    assert reported["samples_per_second"] == pytest.approx(
        len(dataset.next_items()[0]) / np.mean(seconds)
    )


def test_a_seed_fixes_the_weights_even_on_several_threads(data, tmp_path):
    def weights(name, seed):
        options = replace(ONE_EPOCH, seed=seed, threads=2)
        return weights_of(train("dien", tmp_path / name, data, options=options))

    assert weights("first", 3) == weights("again", 3) != weights("other", 4)


def test_training_is_silent_and_leaves_torch_as_it_was(tiny, data, tmp_path, capfd):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    train(tiny, tmp_path / "run", data, options=replace(ONE_EPOCH, threads=threads + 1))
    assert capfd.readouterr() == ("", "")
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.are_deterministic_algorithms_enabled()


def test_training_stops_after_its_patience_and_keeps_the_best_epoch(
    tiny, data, tmp_path, monkeypatch
):
    steps_per_epoch = train(tiny, tmp_path / "one", data, options=ONE_EPOCH).model.steps
    aucs = iter([0.6, 0.5, 0.7, 0.7, 0.65, 0.99])
    validated = loop.Trainer._validated_epoch
    monkeypatch.setattr(
        loop.Trainer,
        "_validated_epoch",
        lambda *arguments: replace(validated(*arguments), valid={"auc": next(aucs), "logloss": 1}),
    )
    run = train(tiny, tmp_path / "run", data, options=replace(ONE_EPOCH, epochs=9, patience=2))
    assert (run.metrics["best_epoch"], len(run.metrics["epochs"])) == (3, 5)
    assert run.model.steps == 3 * steps_per_epoch


def test_a_nan_loss_stops_the_run_and_writes_nothing(tiny, data, tmp_path, monkeypatch):
    forward = Tiny.forward
    monkeypatch.setattr(Tiny, "forward", lambda self, batch: forward(self, batch) * torch.nan)
    with pytest.raises(InputError, match="training loss became nan"):
        train(tiny, tmp_path / "run", data, options=ONE_EPOCH)
    assert not any(tmp_path.iterdir())


def test_a_models_own_loss_is_kept_out_of_the_reported_log_loss(tiny, data, tmp_path):
    run = train(tiny, tmp_path / "run", data, settings={"own_loss": "50"}, options=ONE_EPOCH)
    assert run.model.settings.own_loss == 50
    assert run.metrics["epochs"][0]["train_logloss"] == pytest.approx(np.log(2), abs=0.05)


@pytest.mark.parametrize("model", SEQUENCE_MODELS)
def test_a_last_batch_of_one_row_trains(model, tmp_path):
    rows = samples(tmp_path / "a.csv", ["1,a,b|c", "0,b,a", "1,c,a|b|c", "0,a,c", "1,b,c|c"])
    options = replace(ONE_EPOCH, batch_size=4)
    run = train(model, tmp_path / "run", DataOptions(data=rows, valid=rows), options=options)
    assert all(value.isfinite().all() for value in run.model.state_dict().values())
    assert "test" not in run.metrics


@pytest.mark.parametrize(("flag", "name"), [("valid", "validation"), ("test", "test")])
def test_held_out_rows_of_one_class_are_refused(tiny, tmp_path, flag, name):
    both = samples(tmp_path / "both.csv", ["1,a,b|c", "0,b,a"])
    files = {"data": both, "valid": both, flag: samples(tmp_path / "one.csv", ["1,a,b", "1,b,a|c"])}
    with pytest.raises(InputError, match=f"every {name} row has label 1"):
        train(tiny, tmp_path / "run", DataOptions(**files), options=ONE_EPOCH)


def test_a_row_counts_as_often_as_its_weight_says(tiny, tmp_path):
    rows = ["1,a,a|b,3", "0,a,b|a,1", "1,b,a|b,1", "0,b,b|a,3"] * 50
    path = samples(tmp_path / "a.csv", rows, "label,item_id,hist_item_id,w")
    options = replace(ONE_EPOCH, batch_size=4, learning_rate=0.02)
    data = DataOptions(data=path, valid=path, weight="w")
    run = train(tiny, tmp_path / "run", data, options=options)
    assert run.metrics["valid"]["auc"] == 0.75
    entropy = -(0.75 * np.log(0.75) + 0.25 * np.log(0.25))
    assert run.metrics["valid"]["logloss"] == pytest.approx(entropy, abs=0.05)


def test_refit_learns_from_every_row_and_reports_the_held_out_figures(tiny, data, tmp_path):
    plain = train(tiny, tmp_path / "plain", data, options=ONE_EPOCH)
    refitted = train(tiny, tmp_path / "refitted", data, options=replace(ONE_EPOCH, refit=True))
    events = np.loadtxt(data.data, str, delimiter=",", skiprows=1)
    assert set(refitted.encoding.vocabularies["item_id"].ids) == set(events[:, 1])
    assert refitted.model.steps == np.ceil(2 * len(events) / 256) > plain.model.steps
    assert refitted.metrics["test"] == plain.metrics["test"]
    assert refitted.validation_sample()


def test_an_edited_schema_can_replace_the_run_that_it_came_from(tiny, data, tmp_path):
    folder = train(tiny, tmp_path / "run", data, options=ONE_EPOCH).folder
    schema = folder / "schema.toml"
    lines = schema.read_text().splitlines()
    schema.write_text("\n".join(line for line in lines if "category_id" not in line))
    assert "category_id" in load_run(folder).encoding.vocabularies
    run = train(tiny, folder, replace(data, schema=schema), options=ONE_EPOCH, overwrite=True)
    assert "category_id" not in run.encoding.vocabularies


def test_a_run_of_a_model_that_has_changed_or_gone_says_so(tiny, data, tmp_path, monkeypatch):
    folder = train(tiny, tmp_path / "run", data, options=ONE_EPOCH).folder
    with monkeypatch.context() as patch:
        patch.setitem(MODELS, tiny, MODELS["base"])
        patch.setattr(MODELS["base"], "__init__", RankingModel.__init__)
        patch.setattr(MODELS["base"], "Settings", Tiny.Settings)
        with pytest.raises(InputError, match="does not fit tiny"):
            load_run(folder)
        patch.delitem(MODELS, tiny)
        with pytest.raises(InputError, match="tiny"):
            load_run(folder)


def test_truncated_weights_are_refused_by_name(run_of, tmp_path):
    folder = shutil.copytree(run_of("dien").folder, tmp_path / "run")
    (folder / "weights.safetensors").write_bytes(weights_of(run_of("dien"))[:-10])
    with pytest.raises(InputError, match=r"weights\.safetensors is cut short"):
        load_run(folder)


def test_the_validation_sample_is_bounded_and_holds_only_what_the_model_reads(tiny, tmp_path):
    run = train(tiny, tmp_path / "run", options=ONE_EPOCH)
    batches = run.validation_sample()
    assert sum(batch["candidate.item_id"].size for batch in batches) == 2048
    assert set(batches[0]) == {each.name for each in run.model.inputs} | {"history_length"}
