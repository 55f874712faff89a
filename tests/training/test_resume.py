"""Runs that are stopped, and carry on."""

import itertools
import math
import os
import random
import shutil
from dataclasses import replace

import pytest
import torch

from ctr_infer import InputError, Reporter, TrainingOptions, train
from ctr_infer.training import loop, report
from ctr_infer.training.checkpoints import checkpointer as checkpoints
from ctr_infer.training.checkpoints.checkpointer import CHECKPOINT, DiskCheckpointer
from ctr_infer.training.comparison import compare

OPTIONS = TrainingOptions(epochs=2, batch_size=200, threads=1, device="cpu")
RESUME = replace(OPTIONS, resume=True)


class Stop(Reporter):
    """Presses Ctrl-C at that many signs of progress."""

    def __init__(self, after=math.inf):
        self.after, self.events, self.notes = after, 0, []

    def begin(self, *_):
        self.events += 1
        if self.events >= self.after:
            raise KeyboardInterrupt

    advance = begin

    def note(self, text):
        self.notes.append(text)


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "COST", math.inf)
    monkeypatch.setattr(loop, "SYNC_STEPS", 4)
    monkeypatch.setattr(report, "draw_training", lambda path, *_: path.touch())  # the slowest part


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def stopped(out, few_rows):
    with pytest.raises(KeyboardInterrupt) as interruption:
        train("lr", out, few_rows, options=OPTIONS, reporter=Stop(after=12))
    assert "--resume" in interruption.value.__notes__[0]
    return out.with_suffix(".partial") / "checkpoints" / CHECKPOINT


def outcome(run):
    epochs = [{**epoch, "seconds": 0} for epoch in run.metrics["epochs"]]
    return (run.folder / "weights.safetensors").read_bytes(), epochs, run.metrics["test"]


@pytest.mark.usefixtures("large_tables")
@pytest.mark.parametrize(
    ("model", "refit"), [("dien", False), ("fnn", True), ("youtube-dnn", False)]
)
def test_a_run_stopped_again_and_again_ends_with_the_same_weights(model, refit, few_rows, tmp_path):
    options, whole = replace(OPTIONS, refit=refit), Stop()
    expected = train(model, tmp_path / "whole", few_rows, options=options, reporter=whole)
    moments, options = random.Random(0), replace(options, resume=True)
    for stops in range(whole.events):  # noqa: B007
        try:
            reporter = Stop(after=moments.randint(6, 15))
            resumed = train(model, tmp_path / "run", few_rows, options=options, reporter=reporter)
            break
        except KeyboardInterrupt:
            assert not (tmp_path / "run").exists()
    assert stops >= whole.events // 15
    assert outcome(resumed) == outcome(expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "whole"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "fm"}, '--model is "fm", not "lr";'),
        ({"settings": {"user_id": False}}, "the setting user_id is false, not true"),
        ({"options": replace(RESUME, learning_rate=0.5)}, "--learning-rate is 0.5, not unset"),
        ({"options": replace(RESUME, seed=1)}, "--seed is 1, not 0"),
    ],
)
def test_another_job_cannot_resume(stopped, out, few_rows, change, named):
    before = stopped.read_bytes()
    with pytest.raises(InputError, match=named):
        train(**{"model": "lr", "out": out, "data": few_rows, "options": RESUME} | change)
    assert stopped.read_bytes() == before


def test_data_may_move_but_not_change(stopped, out, few_rows, tmp_path):
    moved = replace(few_rows, data=shutil.copy(few_rows.data, tmp_path / "moved.csv"), memory=1)
    with pytest.raises(InputError, match="--negatives is 2, not 1"):
        train("lr", out, replace(moved, negatives=2), options=RESUME)
    (tmp_path / "edited.csv").write_text(moved.data.read_text().replace("\n1,", "\n2,", 1))
    with pytest.raises(InputError, match="the content of --data differs"):
        train("lr", out, replace(moved, data=tmp_path / "edited.csv"), options=RESUME)
    train("lr", out, moved, options=replace(RESUME, threads=2), reporter=(reporter := Stop()))
    assert reporter.notes[0].startswith("Resuming after")


def test_starting_afresh_discards_only_a_trifle_and_says_so(stopped, out, few_rows, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "MIN_SECONDS_TO_KEEP", 0)
        with pytest.raises(InputError, match="unfinished training; pass --resume"):
            train("lr", out, few_rows, options=OPTIONS, overwrite=True)
    assert stopped.exists()
    train("lr", out, few_rows, options=OPTIONS, reporter=(reporter := Stop()))
    assert reporter.notes[0].startswith("Starting afresh, over")


def test_a_damaged_checkpoint_is_named(stopped, out, few_rows):
    os.truncate(stopped, stopped.stat().st_size - 1)
    with pytest.raises(InputError, match=f"{CHECKPOINT} is damaged"):
        train("lr", out, few_rows, options=RESUME)


def test_resuming_keeps_a_finished_run_and_replaces_no_other(out, few_rows):
    first = train("lr", out, few_rows, options=OPTIONS)
    assert train("lr", out, few_rows, options=RESUME).manifest == first.manifest
    with pytest.raises(InputError, match="--overwrite"):
        train("lr", out, few_rows, options=replace(RESUME, seed=1))
    assert list(out.parent.iterdir()) == [out]


def test_a_comparison_resumes_at_the_model_that_was_stopped(out, few_rows):
    train("lr", out.with_name("alone"), few_rows, options=OPTIONS, reporter=(alone := Stop()))
    with pytest.raises(KeyboardInterrupt):
        compare(["lr", "fm"], out, few_rows, options=OPTIONS, reporter=Stop(alone.events + 12))
    compare(["lr", "fm"], out, few_rows, options=RESUME, reporter=(reporter := Stop()))
    assert ["has finished" in reporter.notes[-2], "Resuming" in reporter.notes[-1]] == [True] * 2
    assert sorted(path.name for path in out.iterdir()) == ["fm", "lr"]


def test_the_checkpoint_and_its_best_weights_are_whole_at_every_moment(tmp_path, monkeypatch):
    folder, copies = tmp_path / "live", (tmp_path / str(n) for n in itertools.count())
    live, moments = DiskCheckpointer(folder, {}, False, Reporter()), []

    def watched(call):
        def copy_first(*arguments, **keywords):
            moments.append(shutil.copytree(folder, next(copies)))  # as a kill would leave it
            return call(*arguments, **keywords)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "fsync"):
            patch.setattr(os, name, watched(getattr(os, name)))
        for epoch in range(1, 7):
            live.keep_best({"w": torch.tensor(-epoch)})
            if epoch % 2:
                live.save({"w": torch.tensor(epoch)}, {"epoch": epoch})
    found = set()
    for moment in moments:
        resumed = DiskCheckpointer(moment, {}, True, Reporter())
        now, best = torch.tensor(0), torch.tensor(0)
        if progress := resumed.restore({"w": now}):
            resumed.load_best({"w": best})
            assert progress["epoch"] == now == -best
        found.add(int(now))
    assert found == {0, 1, 3, 5}
    assert len(list(folder.iterdir())) == 3
