"""A run's config.toml decides everything, and inference only fills what a file leaves blank."""

import hashlib
import tomllib
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from ctr_infer import DataOptions, InputError, TrainingOptions, export_run, train
from ctr_infer.cli import train as ctr_train
from ctr_infer.config import Config
from ctr_infer.training import report

QUICK = TrainingOptions(epochs=2, threads=1)


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "draw_training", lambda path, *_: path.touch())


def impressions(path, *, moved=0.0, users=100, each=12):
    """A share of the rows have `moved` to another country than their user's."""
    rng, user = np.random.default_rng(0), np.tile(np.arange(users), each)
    item = rng.integers(400, size=len(user))
    frame = pd.DataFrame({"user_id": user, "item_id": item})
    frame["timestamp"] = 1_700_000_000 + 60 * frame.index
    frame["country"] = [f"c{x}" for x in (user + (rng.random(len(user)) < moved)) % 5]
    frame["slot"] = [f"s{x}" for x in rng.integers(3, size=len(user))]
    frame["click"] = (rng.random(len(user)) < np.where(frame.slot == "s0", 0.8, 0.2)).astype(int)
    frame.to_csv(path, index=False)
    return frame


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monday")
    impressions(folder / "monday.csv")
    return train("din", folder / "run", DataOptions(folder / "monday.csv"), options=QUICK)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def contract(run):
    """What a client or a list would notice."""
    schema = run.encoding.schema
    inputs = [(each.name, each.column.kind) for each in run.model.inputs]
    return inputs, schema.max_history, schema.window, schema.repeats, schema.has_skips


@pytest.mark.parametrize(("model", "refit"), [("dien", None), ("fnn", None), ("two-tower", True)])
def test_a_runs_file_gives_its_weights_again(model, refit, few_rows, tmp_path, monkeypatch):
    monkeypatch.chdir(few_rows.data.parent)
    options = TrainingOptions(epochs=2, seed=3, refit=refit)
    first = train(model, tmp_path / "first", DataOptions(few_rows.data.name), options=options)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        ctr_train.main(["--config", "first/config.toml"])
    assert weights(tmp_path / f"{model}-run") == weights(first.folder)


def test_so_does_that_of_an_impression_log(monday, tmp_path):
    again = train(out=tmp_path / "run", config=monday.folder / "config.toml")
    assert weights(again.folder) == weights(monday.folder)


def with_moves(path):
    impressions(path, moved=0.05)


def with_heavy_users(path):
    impressions(path, users=8, each=160)


@pytest.mark.parametrize("write", [with_moves, with_heavy_users])
def test_a_file_that_would_be_read_otherwise_changes_nothing(write, monday, tmp_path):
    write(path := tmp_path / "tuesday.csv")
    frame = pd.read_csv(path)
    frame.assign(timestamp=frame.timestamp + 86_400).to_csv(path, index=False)
    data, once = DataOptions(path), {"epochs": 1, "threads": 1}
    afresh = train("din", tmp_path / "afresh", data, options=TrainingOptions(**once))
    assert contract(afresh) != contract(monday)
    configured = train(out=tmp_path / "a", data=data, config=monday.folder / "config.toml")
    options = TrainingOptions(init_from=monday.folder, **once)
    continued = train(out=tmp_path / "b", data=data, options=options)
    assert contract(configured) == contract(continued) == contract(monday)


def test_one_empty_label_cell_changes_nothing(tmp_path):
    """A skip with no value in the label's column would pass for a positive in a history."""
    frame = impressions(tmp_path / "log.csv").rename(columns={"click": "stars"})
    frame["stars"] = 1.5 + 3 * frame.stars
    first = train("din", tmp_path / "first", DataOptions(frame, label="stars>=4"), options=QUICK)
    frame["timestamp"] += 86_400
    frame.loc[frame.stars.idxmin(), "stars"] = None
    options = TrainingOptions(init_from=first.folder, epochs=1)
    assert contract(
        train(out=tmp_path / "a", data=DataOptions(frame), options=options)
    ) == contract(first)
    configured = train(
        out=tmp_path / "b", data=DataOptions(frame), config=first.folder / "config.toml"
    )
    assert contract(configured) == contract(first)


@pytest.mark.parametrize("by", ["config", "init_from"])
def test_a_column_that_has_begun_to_leak_is_refused(by, monday, tmp_path):
    frame = impressions(tmp_path / "tuesday.csv")
    frame = frame.assign(timestamp=frame.timestamp + 86_400, slot="s" + frame.click.astype(str))
    how = {"config": monday.folder / "config.toml"}
    how = how if by == "config" else {"options": TrainingOptions(init_from=monday.folder)}
    with pytest.raises(InputError, match="must not read 'slot', as it gives away 'click'"):
        train(out=tmp_path / "run", data=DataOptions(frame), **how)


def test_what_is_given_overrides_the_file_even_if_it_is_the_default(tmp_path):
    (file := tmp_path / "config.toml").write_text(
        'model = "lr"\n[data]\ndata = "a.csv"\nnegatives = 3\n'
        "[settings]\nuser_id = false\n[training]\nseed = 5\nlearning_rate = 1\n"
    )
    own = Config.of(None, DataOptions("b.csv"), None, TrainingOptions(epochs=2), file)
    assert own == Config(
        "lr",
        DataOptions("b.csv", negatives=3),
        {"user_id": False},
        TrainingOptions(epochs=2, seed=5, learning_rate=1),
    )
    other = Config.of("dien", options=TrainingOptions(seed=0), file=file)
    assert (other.settings, other.options) == ({}, TrainingOptions())


def test_a_file_overrides_the_earlier_runs_rule_about_repeats(monday, tmp_path):
    frame = impressions(tmp_path / "tuesday.csv")
    (file := tmp_path / "config.toml").write_text("[schema]\nrepeats = true\n")
    options = TrainingOptions(init_from=monday.folder, epochs=1)
    data = DataOptions(frame.assign(timestamp=frame.timestamp + 86_400))
    run = train(out=tmp_path / "run", data=data, options=options, config=file)
    assert (monday.encoding.schema.repeats, run.encoding.schema.repeats) == (False, True)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[training]\nepoch = 3", "cannot have training.epoch"),
        ('[training]\nepochs = "3"', "training.epochs has the wrong type"),
        ('[data]\nignore = "a"', "data.ignore has the wrong type"),
        ("[schema]\nrepeats = 1", "repeats must be a bool"),
        ("epochs = 3", "cannot have epochs"),
        ("[data", "config.toml: Expected"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, named, tmp_path):
    (file := tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=named):
        train("lr", tmp_path / "run", config=file)


def test_a_bundle_says_when_and_from_what_it_was_made_but_has_no_path(monday, tmp_path):
    bundle, log = export_run(monday, tmp_path / "bundle"), monday.folder.with_name("monday.csv")
    age = datetime.now(UTC) - datetime.fromisoformat(bundle.manifest["created"])
    assert timedelta(0) <= age < timedelta(hours=1)
    checksum = hashlib.sha256(log.read_bytes()).hexdigest()
    assert bundle.manifest["sources"] == {"data": [{"name": log.name, "sha256": checksum}]}
    assert tomllib.loads((bundle.folder / "config.toml").read_text())["data"]["data"] == log.name
    for path in filter(lambda each: each.is_file(), bundle.folder.rglob("*")):
        assert str(log.parent).encode() not in path.read_bytes()


def test_help_shows_the_settings_of_the_model_that_is_named(capsys):
    def text(*arguments):
        with pytest.raises(SystemExit):
            ctr_train.main([*arguments, "--help"])
        return capsys.readouterr().out

    assert "auxiliary=" not in text() + text("--model=lr")
    assert "auxiliary=" in text("--model", "dien")
    assert len(text().splitlines()) < 90
